import os
from importlib.util import find_spec
from typing import NamedTuple

import pytest
from hypothesis import settings

from outlier_pipeline.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `run-pipeline` in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run_command(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit_error:
            status = exit_error.code
        return CommandResult(status, *capsys.readouterr())

    return run_command


def pytest_runtest_setup(item):
    if item.get_closest_marker("great_expectations") and not find_spec("great_expectations"):
        pytest.skip("Great Expectations needs Python 3.14")


def _forbid_skip(report):
    """CI installs all that the tests need, so a skip there means that a test no longer runs."""
    if os.environ.get("CI") == "true" and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"a test may not be skipped when CI=true. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
