"""Repeated options, the job summary, and users' text under GitHub Actions."""

import json
from pathlib import Path

import polars as pl
import pytest
import yaml

from outlier_pipeline import Pipeline

INJECTIONS = ["::error::x", "  ::add-mask::x", "a ##[error]x", "a\r::error::x", "a\n::error::x"]


def write_spec(name="x", **options):
    rule = {"name": name, "column": name, "detector": "range", "max": 9, "action": "drop"}
    spec = {"input": "in.csv", "rules": [rule | {"reason": name} | options]}
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    pl.DataFrame({name: [index + 0.5 for index in range(40)]}).write_csv("in.csv")


def find_commands(text):
    """Return the lines that GitHub's runner would parse as commands."""
    return [line for line in text.splitlines() if line.lstrip().startswith("::") or "##[" in line]


@pytest.mark.parametrize(
    "command_line",
    [
        "check spec.yaml --input a.csv --input in.csv",
        "check --junit=a.xml spec.yaml --junit=b.xml",
        "spec.yaml --output a.csv --output a.csv",
        "fit spec.yaml --lock a.json --lock b.json",
        "diff spec.yaml --against a --against b",
        "suggest in.csv --target a --target x",
    ],
)
def test_repeated_option_is_a_usage_error(command, command_line):
    write_spec()
    result = command(*command_line.split())
    assert (result.status, "given more than once" in result.err) == (2, True)
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "spec.yaml"]


@pytest.mark.parametrize("arguments", [["run"], ["check"], ["diff", "spec.yaml"]])
def test_markdown_appends_only_to_the_step_summary(command, monkeypatch, tmp_path, arguments):
    write_spec()
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    for path in (Path("step.md"), Path("other.md")):
        path.write_text("Earlier text")
        assert command(*arguments, "spec.yaml", "--markdown", path).status == 0
    assert Path("other.md").read_text().startswith("## ")
    assert Path("step.md").read_text() == "Earlier text\n\n" + Path("other.md").read_text()


@pytest.mark.parametrize("text", INJECTIONS)
def test_user_text_is_never_a_workflow_command(command, monkeypatch, text):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    write_spec(text)
    Path("old.yaml").write_text("input: in.csv\nrules: []\n")
    for command_line in ("run", "check --json", "fit", "diff old.yaml"):
        result = command(*command_line.split(), "spec.yaml")
        assert (result.status, find_commands(result.out + result.err)) == (0, [])
    for command_line in ("run", "fit"):
        result = command(command_line, "spec.yaml", "--verbose")
        assert "applying rule" in result.err
        assert find_commands(result.err) == []
    assert find_commands(repr(Pipeline.from_yaml("spec.yaml").check())) == []
    assert find_commands(command("validate", text).err) == []
    summary = json.loads(command("check", "spec.yaml", "--json").out)
    assert list(summary["input"]["columns"]) == [text.strip()]


@pytest.mark.parametrize("text", INJECTIONS)
def test_failed_check_prints_only_its_own_annotation(command, monkeypatch, text):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    write_spec(text, max_flagged=0)
    result = command("check", "spec.yaml")
    [annotation] = find_commands(result.out + result.err)
    assert annotation.startswith("::error file=")


@pytest.mark.parametrize("text", [*INJECTIONS, "a" * 90 + " ::error::x"])
def test_printed_draft_is_escaped_without_changing_its_values(command, monkeypatch, text):
    write_spec(text)
    expected = yaml.safe_load(command("suggest", "in.csv").out)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    draft = command("suggest", "in.csv").out
    assert expected["rules"]
    assert (yaml.safe_load(draft), find_commands(draft)) == (expected, [])
