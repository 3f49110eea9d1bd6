"""The text that the terminal, Markdown and HTML renderers share."""

import polars as pl

from outlier_pipeline import Pipeline
from outlier_pipeline.reporting.renderers import markdown, terminal
from outlier_pipeline.reporting.renderers.messages import build_total_rows
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult


def run_rule(columns, rule):
    rules = [{"name": "r", "action": "keep", "reason": "Test.", **rule}]
    return Pipeline.from_dict({"rules": rules}).run(pl.DataFrame(columns)).summary


def test_note_names_its_column_unless_all_columns_have_it():
    columns = {"a": [1.0, 2, 3, 4, 0], "b": [1.0, 2, 3, 4, 5]}
    summary = run_rule(columns, {"columns": ["a", "b"], "detector": "iqr", "scale": "log"})
    assert "r (a): 1 row unjudged" in terminal.render_summary(summary)
    assert "| r (a) | 1 row unjudged" in markdown.render_ci_report(
        [SpecRunResult("spec.yaml", summary)]
    )


def test_failed_check_names_its_rule():
    rule = {"column": "a", "detector": "range", "max": 1, "max_flagged": 0}
    assert "FAILED  max_flagged (r)" in terminal.render_summary(run_rule({"a": [1, 2]}, rule))


def test_total_rows_are_sorted_by_relative_change():
    pairs = {"same": (5, 5), "huge": (None, 1), "small": (100, 99), "large": (10, 15)}
    summary = {"columns": {n: {"total_before": b, "total_after": a} for n, (b, a) in pairs.items()}}
    changed = [["large", "10", "15", "+50%"], ["small", "100", "99", "-1%"]]
    assert build_total_rows(summary) == changed
    unchanged = [["same", "5", "5", "none"], ["huge", "too large", "1", ""]]
    assert build_total_rows(summary, include_unchanged=True) == changed + unchanged
