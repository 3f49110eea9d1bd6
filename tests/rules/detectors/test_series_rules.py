"""The vectorized series rules agree with row-by-row implementations of their definitions."""

from datetime import datetime, timedelta
from itertools import combinations, pairwise
from statistics import median

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.rules.detectors.timeseries import rate_of_change

ROW_COUNT = 400
pytestmark = pytest.mark.parametrize("seed", range(3))


def build_frame(seed):
    """Return unsorted, irregular groups with tied times and missing values."""
    random = np.random.default_rng(seed)
    minutes = random.integers(0, 300, ROW_COUNT)
    values = random.choice([0, 1, 2, 9, np.nan], ROW_COUNT, p=[0.55, 0.2, 0.1, 0.1, 0.05])
    return pl.DataFrame(
        {
            "group": random.choice(["a", "b", "c", "d"], ROW_COUNT, p=[0.5, 0.3, 0.195, 0.005]),
            "minute": minutes,
            "time": [datetime(2025, 1, 1) + timedelta(minutes=int(minute)) for minute in minutes],
            "x": pl.Series(values, nan_to_null=True),
        }
    ).with_row_index("row", offset=1)


def list_series(frame):
    """Return each group's rows that have a value, with their position among all of its rows."""
    groups = frame.sort("minute", "row").partition_by("group")
    return [group.with_row_index("position").drop_nulls("x").to_dicts() for group in groups]


def run_rule(frame, **keys):
    rule = {"column": "x", "group_by": "group", "order_by": "time", "action": "keep"}
    return Pipeline.from_dict({"rules": [rule | keys | {"reason": "Test."}]}).run(frame).audit


@pytest.mark.parametrize("tolerance", [0, 1, 2])
@pytest.mark.parametrize("window", [2, 5, "7m"])
def test_flatline_matches_exhaustive_search(seed, window, tolerance):
    frame, expected = build_frame(seed), set()
    for rows in list_series(frame):
        values = [row["x"] for row in rows]
        for first, last in combinations(range(len(rows)), 2):
            duration = rows[last]["minute"] - rows[first]["minute"]
            is_long = duration >= 7 if window == "7m" else last - first + 1 >= window
            run = values[first : last + 1]
            if is_long and max(run) - min(run) <= tolerance:
                expected.update(row["row"] for row in rows[first + 1 : last + 1])
    audit = run_rule(frame, detector="flatline", window=window, tolerance=tolerance)
    assert expected
    assert audit["row"].to_list() == sorted(expected)


def compute_median_interval(rows):
    intervals = [later["minute"] - earlier["minute"] for earlier, later in pairwise(rows)]
    return median([interval for interval in intervals if interval] or [1])


@pytest.mark.parametrize("min_steps_to_compile", [0, 10**9], ids=["compiled", "interpreted"])
@pytest.mark.parametrize(("per", "axis"), [(1, "position"), ("1m", "minute")])
def test_rate_of_change_matches_sequential_scan(seed, per, axis, min_steps_to_compile, monkeypatch):
    monkeypatch.setattr(rate_of_change, "MIN_STEPS_TO_COMPILE", min_steps_to_compile)
    frame, expected = build_frame(seed), []

    def is_allowed(earlier, later, tie_interval):
        return abs(later["x"] - earlier["x"]) <= (later[axis] - earlier[axis] or tie_interval)

    for rows in filter(None, list_series(frame)):
        anchor, interval = rows[0], compute_median_interval(rows)
        for index, row in enumerate(rows[1:], 1):
            steps = [is_allowed(*pair, interval) for pair in pairwise(rows[index : index + 3])]
            if not is_allowed(anchor, row, interval):
                expected.append(row["row"])
                anchor = row if steps == [True, True] else anchor
            else:
                anchor = row
    audit = run_rule(frame, detector="rate_of_change", max_change=1, per=per)
    assert audit["row"].to_list() == sorted(expected)


def test_gap_matches_median_interval(seed):
    frame = build_frame(seed).fill_null(0)
    expected = [
        later["row"]
        for rows in list_series(frame)
        for earlier, later in pairwise(rows)
        if later["minute"] - earlier["minute"] > 1.5 * compute_median_interval(rows)
    ]
    assert run_rule(frame, detector="gap", column="time")["row"].to_list() == sorted(expected)


@pytest.mark.parametrize("method", ["interpolate", "forward_fill"])
def test_impute_matches_polars(seed, method):
    frame = build_frame(seed).unique(["group", "minute"], maintain_order=True)
    valid = pl.when(pl.col("x") != 9).then("x")
    filled = valid.interpolate_by("minute") if method == "interpolate" else valid.forward_fill()
    expected = frame.with_columns(filled=filled.over("group", order_by="minute")).filter(x=9)
    audit = run_rule(frame, detector="sentinel", values=[9], action="impute", **{"with": method})
    np.testing.assert_allclose(audit["new_value"].cast(pl.Float64), expected["filled"])
