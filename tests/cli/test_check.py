import json
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
import yaml
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from outlier_pipeline.cli.parser import parse_arguments
from outlier_pipeline.reporting.renderers.markdown import render_table

ROOT = Path(__file__).parents[2]
SPECIAL_TEXT = 'a "b" | <i>c</i> & \\| `d` **e** _f_ [g](h) ]]> 5%0A,\n::error::i $j$ ~~k~~ &amp;'


@pytest.fixture(autouse=True)
def spec_files(tmp_path, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    (tmp_path / "in.csv").write_text("id,x\n1,5\n2,700\n3,6\n")
    rule = {"name": SPECIAL_TEXT, "column": "x", "detector": "range", "max": 50, "action": "drop"}
    for name, limit in {"passing": 1, "failing": 0}.items():
        spec = {
            "input": "in.csv",
            "key": "id",
            "rules": [rule | {"reason": SPECIAL_TEXT, "max_flagged": limit}],
            "exceptions": [{"key": SPECIAL_TEXT, "reason": "Seen."}],
        }
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    (tmp_path / "invalid.yaml").write_text("input: in.csv\nrules: []\nkee: id\nlok: a\n")


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def parse_markdown_texts(markdown):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inlines for child in children} == {"text"}
    return ["".join(child.content for child in children) for children in inlines]


@pytest.mark.parametrize(
    ("names", "status"),
    [("passing", 0), ("failing passing", 1), ("invalid failing", 2), ("absent passing", 2)],
)
def test_check_exits_with_highest_status_and_writes_nothing(names, status, command):
    before = read_files()
    assert command("check", *(f"{name}.yaml" for name in names.split())).status == status
    assert read_files() == before


def test_check_reports_all_specs_when_one_is_invalid(command):
    reports = "--json", "--junit", "j.xml", "--markdown", "m.md"
    result = command("check", "invalid.yaml", "failing.yaml", "passing.yaml", *reports)

    assert [summary["status"] for summary in json.loads(result.out)] == [
        "error",
        "failed",
        "passed",
    ]
    xml = JUnitXml.fromfile("j.xml")
    assert (xml.tests, xml.failures, xml.errors) == (5, 1, 1)
    results = {suite.name: [type(r) for case in suite for r in case.result] for suite in xml}
    assert results == {"invalid.yaml": [Error], "failing.yaml": [Failure], "passing.yaml": []}
    markdown = Path("m.md").read_text(encoding="utf-8")
    for expected in (
        "Could not run: invalid.yaml",
        '"kee"',
        "Failed: failing.yaml",
        "Passed: passing.yaml",
    ):
        assert expected in markdown


@pytest.mark.parametrize("command_name", ["check", "run"])
def test_ci_reports_escape_user_text(command_name, command, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    result = command(
        command_name, "failing.yaml", "--quiet", "--junit", "j.xml", "--markdown", "m.md"
    )

    assert result.status == 1
    (case,) = [case for suite in JUnitXml.fromfile("j.xml") for case in suite if case.result]
    assert case.name == f"max_flagged ({SPECIAL_TEXT})"
    assert case.result[0].text.endswith(SPECIAL_TEXT)
    cells = parse_markdown_texts(Path("m.md").read_text(encoding="utf-8"))
    rule = cells.index("Reason") + 1
    assert cells[rule : rule + 8] == [
        SPECIAL_TEXT,
        "x",
        "up to 50",
        "3",
        "0",
        "1",
        "drop",
        SPECIAL_TEXT,
    ]
    assert cells[cells.index("Rows exempted") + 1] == SPECIAL_TEXT
    (annotation,) = result.out.splitlines()
    _, properties, message = annotation.split("::", 2)
    file, line, title = properties.split(",")
    assert (file, line) == ("error file=failing.yaml", "line=4")
    assert SPECIAL_TEXT in unquote(title)
    assert unquote(message).endswith(SPECIAL_TEXT)


def test_junit_escapes_control_characters(command):
    Path("failing.yaml").write_text(
        "input: in.csv\nrules: [{column: x, detector: range, max: 9, action: keep, max_flagged: 0,"
        ' reason: "a\\e[31m\\0b"}]'
    )
    command("check", "failing.yaml", "--junit", "j.xml")
    (result,) = [r for suite in JUnitXml.fromfile("j.xml") for case in suite for r in case.result]
    assert result.text.endswith(r"a\x1b[31m\x00b")


def test_markdown_table_truncates_rows_and_escapes_mentions():
    markdown = render_table(["Key"], [["@team"]] * 60)
    assert "@team" not in markdown
    assert "10 more" in markdown


def test_annotations_use_stderr_and_workspace_paths(command, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    result = command("check", "invalid.yaml", "--json")
    assert json.loads(result.out)["status"] == "error"
    locations = [line.split(",")[:2] for line in result.err.splitlines() if line.startswith("::")]
    assert locations == [
        [f"::error file={tmp_path.name}/invalid.yaml", f"line={n}"] for n in (3, 4)
    ]


@pytest.mark.parametrize(
    "arguments",
    [
        "check passing.yaml --junit in.csv",
        "check passing.yaml --junit link.xml",
        "check passing.yaml --audit in.csv",
        "check passing.yaml failing.yaml --markdown failing.yaml",
        "check invalid.yaml --junit in.csv",
        "check passing.yaml --report passing.lock.json",
        "check passing.yaml --lock l.json --junit l.0123456789ab.npz",
        "check passing.yaml --junit same --markdown same",
        "check passing.yaml --input directory --audit directory/audit.csv",
        "check passing.yaml --input *.csv --audit new.csv",
        "check passing.yaml failing.yaml --audit new.csv",
        "check passing.yaml --input directory --junit in.csv",
        "check invalid.yaml --input directory --junit directory/in.csv",
        "run passing.yaml --markdown in.csv",
        "run passing.yaml --markdown in.cleaned.summary.json",
        "run passing.yaml --output new.csv --junit new.csv",
        "diff passing.yaml failing.yaml --markdown passing.yaml",
    ],
)
def test_requested_file_cannot_overwrite_used_file(arguments, command):
    Path("link.xml").symlink_to("in.csv")
    Path("l.0123456789ab.npz").write_text("arrays")
    Path("directory").mkdir()
    shutil.copy("in.csv", "directory")
    before = read_files()
    result = command(*arguments.split())
    assert result.status == 2
    assert "a separate path" in result.err or "takes one spec" in result.err
    assert read_files() == before


def test_check_writes_requested_audit_on_failure(command):
    assert command("check", "failing.yaml", "--audit", "a.jsonl").status == 1
    assert json.loads(Path("a.jsonl").read_text())["value"] == 700


def test_example_gate_detects_unit_change_with_lock(command):
    shutil.copytree(ROOT / "examples" / "ci", ".", dirs_exist_ok=True)
    assert command("check", "gate.yaml").status == 0
    assert command("check", "gate.yaml", "--input", "today_in_cents.csv").status == 1
    assert command("fit", "gate.yaml", "--input", "today_in_cents.csv").status == 0
    # A refit accepts the new unit. The reviewed price has changed, so it is flagged again.
    result = command("check", "gate.yaml", "--input", "today_in_cents.csv", "--json")
    assert json.loads(result.out)["flagged_rows"] == 1


def test_pre_commit_hook_runs_validate(command):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = shlex.split(hook["entry"])
    assert program == "run-pipeline"
    assert command(*arguments, "passing.yaml", "failing.yaml").status == 0
    assert command(*arguments, "passing.yaml", "invalid.yaml").status == 2


def test_export_prints_suite_and_lists_omitted_rules(command):
    Path("both.yaml").write_text(
        "input: in.csv\nrules:\n"
        "  - {column: x, detector: iqr, action: keep, reason: Test.}\n"
        "  - {name: near, column: x, detector: hampel, action: keep, reason: Test.}\n"
    )
    Path("history.csv").write_text("x\n2\n4\n6\n8\n10\n")
    assert command("fit", "both.yaml", "--input", "history.csv").status == 0
    result = command("export", "both.yaml", "--lock", "both.lock.json")
    (expectation,) = json.loads(result.out)["expectations"]
    bounds = [expectation["kwargs"][key] for key in ("min_value", "max_value")]
    assert bounds == pytest.approx([-2, 14])
    assert (result.status, "near" in result.err) == (0, True)


def test_check_rejects_audit_with_cluster(command):
    result = command("check", "passing.yaml", "--audit", "a.csv", "--cluster", "local")
    assert (result.status, "use run" in result.err) == (2, True)


def test_check_json_prints_summary_of_one_spec(command):
    assert json.loads(command("check", "passing.yaml", "--json").out)["status"] == "passed"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (
            ["check", "passing.yaml", "--inptu", "x"],
            'no option --inptu\n  hint: did you mean "--input"',
        ),
        (["check", "passing.yaml", "--lock", ""], "argument --lock: it is empty"),
        (["passing.yaml", "--input="], "argument --input: it is empty"),
        (["passing.yaml", "data.csv"], "name a data file with --input"),
        (["--json", "check", "passing.yaml"], "before its options: run-pipeline check"),
    ],
)
def test_parse_arguments_gives_hint_for_invalid_argument(capsys, arguments, expected_message):
    with pytest.raises(SystemExit, match="2"):
        parse_arguments(arguments)
    assert expected_message in capsys.readouterr().err


def test_parse_arguments_accepts_intermixed_options():
    assert parse_arguments(["check", "a", "--quiet", "b"]).specs == ["a", "b"]
    assert parse_arguments(["diff", "a", "--json", "b"]).new == "b"
    assert parse_arguments(["validate", "--quiet", "--", "a"]).specs == ["a"]


def test_help_command_equals_help_option(command):
    assert command("help") == command("--help")
    assert command("help", "fit") == command("fit", "--help")


def test_fit_reports_lock_that_spec_does_not_reference(command):
    assert "give --lock" in command("fit", "passing.yaml").out
    Path("passing.yaml").write_text(
        Path("passing.yaml").read_text() + "\nlock: passing.lock.json\n"
    )
    result = command("fit", "passing.yaml")
    assert (result.status, "--lock" in result.out) == (0, False)
