"""Specs that need Great Expectations, on a Python that it has no release for."""

import sys

import pytest


@pytest.mark.parametrize(
    "checks", ["{suite: suite.json}", "{expectations: [{type: expect_column_to_exist, column: x}]}"]
)
def test_run_rejects_expectations_before_reading_input(checks, command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "great_expectations", None)
    monkeypatch.setattr("outlier_pipeline.spec.gx.python_version_tuple", lambda: ("3", "15", "1"))
    (tmp_path / "spec.yaml").write_text(
        f"input: absent.csv\noutput: out.csv\nchecks: {checks}\n"
        "rules: [{column: x, detector: iqr, action: keep, reason: Test.}]\n"
    )
    result = command("spec.yaml")
    assert result.status == 2
    assert "spec.yaml:3:" in result.err
    assert "needs Python 3.14, and this is 3.15" in result.err
