"""A run replaces only its configured output, and never overwrites the audit of another."""

import json
import shutil
from pathlib import Path

import pytest

ROWS = "id,x\n1,5\n2,500\n"
INPUTS = {"d1/a.csv": ROWS, "d1/b.csv": ROWS, "d2/a.csv": "id,x\n3,700\n", "d2/c.csv": ROWS}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("--input d1/a.csv --output out/", "--input d2/c.csv --output out/", "delete out/a.csv"),
        ("--input d1 --output out/", "--input d2 --output out/", "delete out/b.csv"),
        ("--input d1 --output out/", "--input d1/a* --output out/", "delete out/b.csv"),
        ("--output o.csv", "--output o.parquet", "of the output o.csv"),
        ("--output o.csv", "--output o.csv.gz --audit other.csv", "of the output o.csv"),
        ("--output o.csv", "--input o.csv --output o.parquet", "of the output o.csv"),
        ("--output o.csv", "--output o/", "of the output o.csv"),
        ("--output o/", "--output o.csv", "of the output o\n"),
        ("--output o.csv", "--output o.audit.csv", "audit file of the output o.csv"),
        ("--output o.csv", "--output p.csv --audit o.audit.csv", "audit file of the output o.csv"),
        ("--output o.csv", "--output p.csv --junit o.summary.json", "summary file of the output"),
        ("--output o.dropped.csv", "--output o.csv", "cleaned file of the output o.dropped.csv"),
        ("--output o.csv --audit log/a.csv", "--output p.csv --audit log/a.csv", "o.csv"),
        ("--output 1/o.csv --audit a.csv", "--output 2/o.csv --audit a.csv", "1/o.csv"),
        ("--output out/a.csv", "--input d1 --output out/", "cleaned file of the output out/a.csv"),
        ("--output o.csv --audit out/b.csv", "--input d1 --output out/", "audit file of the"),
        ("--input d1 --output out/", "--output out/b.csv", "cleaned file of the output out\n"),
        ("--input d1 --output out/", "--output o.csv --audit out/b.csv", "of the output out\n"),
        ("--input d*/a.csv --output out/", "--output out/d2/", "of the output out\n"),
    ],
)
def test_run_rejects_overwriting_another_output(spec, files, command, first, second, message):
    files(INPUTS)
    name = spec(input="d1/a.csv")
    assert command(name, *first.split()).status == 0
    before, result = files(), command(name, *second.split())
    assert result.status == 2
    assert message in result.err
    assert "hint:" in result.err
    assert files() == before


@pytest.mark.parametrize("option", ["--audit", "--report", "--markdown"])
def test_check_rejects_overwriting_output_audit(spec, files, command, option):
    files(INPUTS)
    assert command(spec(input="d1/a.csv", output="o.csv")).status == 0
    before = files()
    assert command("check", "spec.yaml", option, "o.audit.csv").status == 2
    assert files() == before


@pytest.mark.parametrize("output", ["o.csv", "o/"])
@pytest.mark.parametrize("audit", ["o.audit.csv", "log/audit.csv"])
def test_rerun_with_another_input_replaces_output_and_audit(spec, files, command, output, audit):
    files(INPUTS)
    assert command(spec(input="d1/a.csv", output=output, audit=audit)).status == 0
    assert command("spec.yaml", "--input", "d2/a.csv").status == 0
    assert "700" in Path(audit).read_text()


@pytest.mark.parametrize(("removed", "output"), [("o.csv", "o.parquet"), ("o/a.csv", "o/")])
def test_run_proceeds_once_the_other_output_is_removed(spec, files, command, removed, output):
    files(INPUTS)
    assert command(spec(input="d1/a.csv", output=removed.removesuffix("a.csv"))).status == 0
    Path(removed).unlink()
    assert command("spec.yaml", "--input", "d2/c.csv", "--output", output).status == 0


def test_same_relative_path_in_another_directory_is_another_input(
    spec, files, command, tmp_path, monkeypatch
):
    files(INPUTS)
    spec_path, statuses = tmp_path / spec(output="out/"), []
    for directory in ("d1", "d2"):
        monkeypatch.chdir(tmp_path / directory)
        statuses.append(command(spec_path, "--input", "*.csv").status)
    assert statuses == [0, 2]
    assert (tmp_path / "out/b.csv").exists()


def test_stale_output_is_removed_after_the_project_moves(spec, files, command, tmp_path):
    files({f"old/{name}": text for name, text in INPUTS.items()})
    assert command(spec(name="old/spec.yaml", input="d1", output="out/")).status == 0
    shutil.move("old", "new")
    Path("new/d1/b.csv").unlink()
    assert command(tmp_path / "new/spec.yaml").status == 0
    assert [path.name for path in Path("new/out").iterdir()] == ["a.csv"]


def test_output_of_a_truncated_input_file_is_kept(spec, files, command):
    files(INPUTS)
    assert command(spec(input="d1", output="out/")).status == 0
    before, result = files({"d1/b.csv": ""}), command("spec.yaml")
    assert (result.status, "d1/b.csv, which is now empty" in result.err) == (2, True)
    assert files() == before


@pytest.mark.parametrize(("source", "status"), [("d1", 0), ("d2", 2)])
def test_summary_without_input_location_is_compared_by_path(spec, files, command, source, status):
    files(INPUTS)
    assert command(spec(input="d1", output="out/")).status == 0
    summary = json.loads(Path("out.summary.json").read_text())
    del summary["input_location"]
    files({"out.summary.json": json.dumps(summary)})
    Path("d1/b.csv").unlink()
    assert command("spec.yaml", "--input", source).status == status
    assert Path("out/b.csv").exists() == bool(status)


def test_run_rejects_symbolic_link_to_another_output(spec, files, command):
    files(INPUTS)
    assert command(spec(input="d1/a.csv", output="o.csv")).status == 0
    Path("link.csv").symlink_to("o.csv")
    before, result = files(), command("spec.yaml", "--input", "d2/a.csv", "--output", "link.csv")
    assert (result.status, "cleaned file of the output" in result.err) == (2, True)
    assert files() == before
