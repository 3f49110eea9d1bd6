"""Dates outside the years 1 to 9999, which Python's datetime cannot hold."""

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.reporting.renderers.html.charts import _parse_bound

TEXTS = ["-1000-01-01", "2024-01-01", "9999-12-31T23:59:59.999999", "12000-06-01T12:00"]
MICROSECONDS = pl.Series("d", np.array(TEXTS, "M8[us]").astype(np.int64))
RULE = {"column": "d", "detector": "range", "action": "keep", "reason": "Test."}


@pytest.mark.parametrize(
    ("bound", "expected"),
    [
        ("+10000-01-01", "10000-01-01"),
        ("-0001-01-01", "-0001-01-01"),
        ("+10000-01-01T00:00:00-05:00", "10000-01-01T05:00"),
        ("2024-03-01T10:00:00.250+09:00", "2024-03-01T01:00:00.25"),
        ("2024-03-01T23:59:59.999999", "2024-03-01T23:59:59.999999"),
    ],
)
def test_chart_parses_a_bound_in_any_year(bound, expected):
    assert _parse_bound(bound) == np.datetime64(expected, "us").astype(np.int64)


def test_report_renders_a_bound_at_the_end_of_year_9999(tmp_path):
    (tmp_path / "in.csv").write_text("d\n2024-01-01 00:00:00\n9999-12-31 23:59:59.999999\n")
    pipeline = Pipeline.from_dict({"rules": [RULE | {"max": "9999-12-31"}]})
    result = pipeline.check(tmp_path / "in.csv", report=tmp_path / "report.html")
    assert result.summary["flagged_rows"] == 0
    assert "<figure>" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("time_zone", [None, "America/New_York"])
def test_report_renders_values_beyond_year_9999(tmp_path, time_zone):
    frame = MICROSECONDS.cast(pl.Datetime("us", time_zone)).to_frame()
    pipeline = Pipeline.from_dict({"rules": [RULE | {"min": "0001-01-01", "max": "9999-12-31"}]})
    result = pipeline.check(frame, report=tmp_path / "report.html")
    assert result.audit["row"].to_list() == [1, 4]
    assert "12000-06-01" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("dtype", [pl.Datetime("us"), pl.Datetime("us", "UTC"), pl.Date])
@pytest.mark.parametrize(
    "nested",
    [pl.struct("d"), pl.concat_list(pl.struct("d")), pl.concat_list("d").list.to_array(1)],
    ids=["struct", "list", "array"],
)
def test_suggest_reads_nested_dates_beyond_year_9999(command, dtype, nested):
    dates = pl.concat([MICROSECONDS.cast(pl.Datetime("us")).cast(dtype)] * 25).to_frame()
    prices = pl.Series(np.random.default_rng(0).normal(50, 5, dates.height))
    dates.select(nested, price=prices).write_parquet("in.parquet")
    result = command("suggest", "in.parquet")
    assert result.status == 0, result.err
    assert "column: price" in result.out


@pytest.mark.parametrize("day", ["2024-03-01", "2300-12-31", "9999-12-31"])
@pytest.mark.parametrize(
    ("dtype", "time"),
    [
        (pl.Datetime("us"), "T23:59:59.999999"),
        (pl.Datetime("us", "UTC"), "T23:59:59.999999+00:00"),
        (pl.Datetime("ms"), "T23:59:59.999"),
        (pl.Date, ""),
    ],
)
def test_summary_shows_last_instant_of_date_only_max(day, dtype, time):
    frame = MICROSECONDS.cast(pl.Datetime("us")).slice(1, 1).cast(dtype).to_frame()
    summary = Pipeline.from_dict({"rules": [RULE | {"max": day}]}).check(frame).summary
    assert summary["rules"][0]["upper"] == day + time
