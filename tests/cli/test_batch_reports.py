import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

RULES = (
    "input: in.csv\nrules: [{column: x, detector: range, max: 9, action: keep, reason: Test.}]\n"
)


def write_spec(name, checks):
    Path("in.csv").write_text("x\n1\n2\n")
    Path(name).write_text(f"{RULES}checks: {checks}\n")


def test_warning_appears_in_every_report_and_blocks_nothing(command, monkeypatch):
    write_spec("spec.yaml", "{min_rows: 3, warn: [min_rows]}")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    reports = ["--junit", "j.xml", "--markdown", "m.md", "--report", "r.html"]
    result = command("run", "spec.yaml", "--output", "out.csv", *reports)
    message = "the input has 2 rows; the minimum is 3"
    assert (result.status, Path("out.csv").read_text()) == (0, "x\n1\n2\n")
    assert "WARNING min_rows" in result.out
    assert result.err == f"spec.yaml:3: min_rows warning: {message}\n"
    assert f"title=min_rows warning::{message}" in result.out.partition("::warning ")[2]
    assert "::error" not in result.out
    assert f"| WARNING | min_rows | {message} |" in Path("m.md").read_text()
    junit = ElementTree.parse("j.xml").getroot()
    assert junit.get("failures") == "0"
    assert junit.findtext(".//testcase[@name='min_rows']/system-out") == f"warning: {message}"
    assert "! Warning</b>" in Path("r.html").read_text(encoding="utf-8")
    summary = json.loads(Path("out.summary.json").read_text())
    assert summary["status"] == "passed"
    assert [(check["passed"], check["severity"]) for check in summary["checks"]] == [
        (False, "warn")
    ]


def test_annotations_are_limited_across_specs(command, monkeypatch):
    write_spec("a.yaml", "{per_file: true, min_rows: 9}")
    write_spec("b.yaml", "{min_rows: 99}")
    Path("feeds").mkdir()
    for index in range(12):
        shutil.copy("in.csv", f"feeds/{index}.csv")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    output = command("check", "a.yaml", "b.yaml", "--input", "feeds/").out
    errors = [line for line in output.splitlines() if line.startswith("::error")]
    assert len(errors) == 10
    assert "b.yaml" in errors[1]
    assert "title=4 more errors" in errors[-1]


def test_job_summary_stays_under_one_mebibyte(command, monkeypatch):
    write_spec("spec.yaml", "{min_rows: 3}")
    Path("step.md").write_text("a" * (2**20 - 200))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "step.md")
    for _ in range(2):
        assert command("check", "spec.yaml", "--markdown", "step.md").status == 1
    content = Path("step.md").read_bytes()
    assert len(content) < 2**20
    assert b"Failed: spec.yaml" in content
    assert b"Truncated" in content


def test_report_draws_baseline_against_batch_with_escaped_labels(command):
    Path("spec.yaml").write_text("input: in.csv\nrules: []\nchecks: {max_drift: {x: 10%}}\n")
    Path("in.csv").write_text("x\n" + "a\nb\n" * 50)
    assert command("fit", "spec.yaml").status == 0
    Path("in.csv").write_text("x\n" + "<i>&\n" * 100)
    arguments = ["--lock", "spec.lock.json", "--report", "r.html"]
    assert command("check", "spec.yaml", *arguments).status == 1
    page = Path("r.html").read_text(encoding="utf-8")
    chart = ElementTree.fromstring(
        page[page.index('<svg class="drift"') :].partition("</svg>")[0] + "</svg>"
    )
    widths = {
        row.findtext("text"): [float(bar.get("width")) for bar in row.iter("rect")] for row in chart
    }
    assert widths == {'"<i>&"': [0, 270], '"a"': [135, 0], '"b"': [135, 0]}


def test_example_web_feed_fails_on_faulty_files(command):
    shutil.copytree(Path(__file__).parents[2] / "examples" / "ci", ".", dirs_exist_ok=True)
    assert command("check", "gate.yaml", "web.yaml").status == 0
    result = command(
        "check", "web.yaml", "--as-of", "2026-07-01", "--input", "web_faulty", "--json"
    )
    checks = json.loads(result.out)["checks"]
    assert {(check["name"], check.get("file")) for check in checks if not check["passed"]} == {
        ("max_age", "america.csv"),
        ("max_drift", "america.csv"),
        ("unique", None),
    }
