"""Runs every case of tests/cases/*.yaml through the command.

Input keys:

  x         cells of a column `x`, written to in.csv beside `id`; `7*3` is three 7s, `_` is empty
  files     whole files by name, saved in `encoding` (UTF-8)
  rules     each defaults to column `x` and action `keep`; `extra` adds top-level keys
  spec      the spec's own text, added after `input` and `output`
  commands  argument lists, by default the plain run; assertions apply to the last one

Assertion keys:

  exit       the status (0)
  error      substrings of standard error; `printed`, on standard output
  flagged    the rows of the audit; `audit`, fields of its first entries
  cleaned    cells by column; `output`, the whole text; `identical`, the input's bytes
  unjudged   summed over the rules; `summary`, any part of the summary
  absent     names of files; `present` likewise
"""

import csv
import json
from pathlib import Path

import pytest
import yaml

INPUT_KEYS = {"name", "x", "files", "encoding", "rules", "extra", "spec", "commands"}
ASSERTION_KEYS = {"exit", "error", "printed", "flagged", "audit", "cleaned", "output", "identical"}
ASSERTION_KEYS |= {"unjudged", "summary", "absent", "present"}
CASES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted(Path(__file__).parent.glob("cases/*.yaml"))
    for case in yaml.safe_load(path.read_text(encoding="utf-8"))
]


def parse_cells(text):
    tokens = (word.partition("*") for word in str(text).split())
    return [
        "" if cell == "_" else cell
        for cell, _, repeat_count in tokens
        for _ in range(int(repeat_count or 1))
    ]


def write_case_files(case, directory):
    files = dict(case.get("files", {}))
    if "x" in case:
        rows = (f"{number},{cell}\n" for number, cell in enumerate(parse_cells(case["x"]), 1))
        files["in.csv"] = "id,x\n" + "".join(rows)
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text.encode(case.get("encoding", "utf-8")))
    spec = {"input": "in.csv", "output": "out.csv", **case.get("extra", {})}
    if "rules" in case:
        spec["rules"] = [add_rule_defaults(rule) for rule in case["rules"]]
    text = yaml.safe_dump(spec, sort_keys=False, allow_unicode=True) + case.get("spec", "")
    (directory / "spec.yaml").write_text(text, encoding="utf-8")


def add_rule_defaults(rule):
    return (
        {"action": "keep", "reason": "Test."}
        | ({} if "columns" in rule else {"column": "x"})
        | rule
    )


def read_records(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def assert_cell(actual, expected):
    if isinstance(expected, str):
        assert actual == expected
    else:
        assert float(actual) == pytest.approx(expected, rel=1e-3, abs=1e-9)


def assert_contains(actual, expected):
    """`actual` may have more keys than `expected`, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == (pytest.approx(expected) if isinstance(expected, float) else expected)


def assert_audit(case, directory):
    if "flagged" in case:
        entries = read_records(directory / "out.audit.csv")
        assert sorted({int(entry["row"]) for entry in entries if entry["row"]}) == case["flagged"]
    for index, fields in enumerate(case.get("audit", [])):
        entry = read_records(directory / "out.audit.csv")[index]
        for field, expected in fields.items():
            assert_cell(entry[field], expected)


def assert_cleaned(case, directory):
    for column, expected in case.get("cleaned", {}).items():
        actual = [record[column] for record in read_records(directory / "out.csv")]
        if isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                assert_cell(*pair)
        else:
            assert actual == parse_cells(expected)
    if "output" in case:
        assert (directory / "out.csv").read_bytes() == case["output"].encode()
    if case.get("identical"):
        assert (directory / "out.csv").read_bytes() == (directory / "in.csv").read_bytes()


def assert_summary(case, directory):
    if "unjudged" in case or "summary" in case:
        name = "out.failed.summary.json" if case.get("exit") else "out.summary.json"
        summary = json.loads((directory / name).read_text(encoding="utf-8"))
        assert_contains(summary, case.get("summary", {}))
        if "unjudged" in case:
            assert sum(rule["unjudged"] for rule in summary["rules"]) == case["unjudged"]


@pytest.mark.parametrize("case", CASES)
def test_command_matches_case(case, command, tmp_path):
    assert set(case) <= INPUT_KEYS | ASSERTION_KEYS
    write_case_files(case, tmp_path)
    original_contents = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    for arguments in case.get("commands", [["spec.yaml"]]):
        result = command(*arguments)

    assert result.status == case.get("exit", 0), result.err
    for key, text in (("error", result.err), ("printed", result.out)):
        for substring in case.get(key, []):
            assert substring in " ".join(text.split())
    assert {path: path.read_bytes() for path in original_contents} == original_contents
    for name in case.get("absent", ["out.csv"] if result.status else []):
        assert not (tmp_path / name).exists()
    for name in case.get("present", []):
        assert (tmp_path / name).exists()
    assert_audit(case, tmp_path)
    assert_cleaned(case, tmp_path)
    assert_summary(case, tmp_path)
