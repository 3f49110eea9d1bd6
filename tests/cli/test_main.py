import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from outlier_pipeline import Pipeline

RULES = "rules: [{column: x, detector: range, max: 5, action: drop, reason: Test.}]\n"


def test_run_resolves_spec_paths_and_option_paths_separately(command, tmp_path, monkeypatch):
    (tmp_path / "specs/data").mkdir(parents=True)
    (tmp_path / "specs/data/in.csv").write_text("x\n1\n9\n")
    (tmp_path / "specs/spec.yaml").write_text("input: ${DIRECTORY}/in.csv\n" + RULES)
    monkeypatch.setenv("DIRECTORY", "data")
    assert command("specs/spec.yaml", "--audit", "audit.jsonl").status == 0
    assert (tmp_path / "specs/data/in.cleaned.csv").read_text() == "x\n1\n"
    assert json.loads((tmp_path / "audit.jsonl").read_text())["value"] == 9


def test_run_prints_only_json_to_stdout_on_failed_check(command, tmp_path):
    (tmp_path / "in.csv").write_text("x\n1\n9\n")
    (tmp_path / "spec.yaml").write_text("input: in.csv\nchecks: {max_dropped: 0}\n" + RULES)
    result = command("spec.yaml", "--json")
    assert (result.status, json.loads(result.out)["status"]) == (1, "failed")
    assert result.err.startswith("spec.yaml:2: max_dropped failed")


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_run_rejects_output_linked_to_input(command, tmp_path, link):
    (tmp_path / "in.csv").write_text("x\n1\n9\n")
    (tmp_path / "spec.yaml").write_text("input: in.csv\noutput: out.csv\n" + RULES)
    link(tmp_path / "in.csv", tmp_path / "out.dropped.csv")
    assert command("spec.yaml").status == 2
    assert (tmp_path / "in.csv").read_text() == "x\n1\n9\n"


@pytest.mark.parametrize("arguments", [[], ["absent.yaml"], ["."], ["run"], ["a.yaml", "--what"]])
def test_main_exits_with_2_on_invalid_arguments(command, arguments):
    result = command(*arguments)
    assert (result.status, result.out) == (2, "")
    assert result.err


@pytest.mark.parametrize(
    ("ci", "expected_counts"), [("true", "1 failed, 1 error"), ("", "2 skipped")]
)
def test_conftest_fails_skipped_tests_in_ci(tmp_path, ci, expected_counts):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    (tmp_path / "test_one.py").write_text("import pytest\ndef test(): pytest.skip()")
    (tmp_path / "test_all.py").write_text("import pytest\npytest.skip(allow_module_level=True)")
    arguments = [sys.executable, "-m", "pytest", "--continue-on-collection-errors"]
    environment = os.environ | {"CI": ci, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    result = subprocess.run(
        arguments, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert expected_counts in result.stdout


def test_verbose_logs_to_stderr_only_when_set(command):
    Path("in.csv").write_text("x\n1\n9\n")
    Path("spec.yaml").write_text("input: in.csv\n" + RULES)
    for _ in range(2):
        result = command("--verbose", "spec.yaml", "--json")
        assert json.loads(result.out)["status"] == "passed"
        assert result.err.count("INFO applying rule 'x-range'") == 1
    assert command("spec.yaml").err == ""


@pytest.mark.parametrize(
    "name", ["run", "check", "fit", "diff", "export", "suggest", "validate", "schema"]
)
def test_help_lists_verbose(command, name):
    assert "--verbose" in command(name, "--help").out


@pytest.mark.parametrize("arguments", ["run --junit j.xml", "check --markdown m.md", "fit"])
def test_command_loads_spec_once(command, monkeypatch, arguments):
    Path("in.csv").write_text("x\n1\n9\n")
    Path("spec.yaml").write_text("input: in.csv\n" + RULES)
    monkeypatch.setattr(Pipeline, "from_yaml", from_yaml := Mock(wraps=Pipeline.from_yaml))
    assert command(*arguments.split(), "spec.yaml").status == 0
    assert from_yaml.call_count == 1


@pytest.mark.parametrize(("argument", "status"), [("--help", 0), ("rnu", 2)])
def test_console_parses_arguments_without_heavy_imports(argument, status):
    arguments = [sys.executable, "-X", "importtime", "-m", "outlier_pipeline", argument]
    result = subprocess.run(arguments, capture_output=True, text=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status
    assert modules & {"argparse", "numpy", "polars", "pydantic", "yaml"} == {"argparse"}
