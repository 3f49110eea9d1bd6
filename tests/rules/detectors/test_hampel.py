"""`hampel` as a user meets it."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats

from outlier_pipeline import Pipeline, SpecError

START = datetime(2025, 1, 1)


def run(frame, **options):
    rule = {"column": "x", "detector": "hampel", "action": "keep", "reason": "A spike.", **options}
    return Pipeline.from_dict({"rules": [rule]}).run(pl.DataFrame(frame))


def flagged(result):
    return [row - 1 for row in result.audit["row"]]


def plain_scores(values, windows):
    mads = np.array([stats.median_abs_deviation(window) for window in windows])
    enough = np.array([len(window) >= 3 for window in windows])
    mads = np.maximum(mads, np.median(mads[enough & (mads > 0)]))
    return np.where(enough, 0.6745 * (values - [np.median(w) for w in windows]) / mads, np.nan)


@pytest.mark.parametrize(("window", "before", "after"), [(11, 5, 5), (4, 2, 1), (999, 499, 499)])
@pytest.mark.parametrize("count", [200, 201])
def test_hampel_truncates_row_windows_at_boundaries(window, before, after, count):
    x = np.random.default_rng(0).standard_t(2, count).round(1)
    expected = plain_scores(x, [x[max(i - before, 0) : i + after + 1] for i in range(count)])
    result = run({"x": x}, window=window, score_column="z")
    np.testing.assert_allclose(result.cleaned["z"].to_numpy(), expected)
    assert flagged(result) == np.flatnonzero(np.abs(expected) > 3.5).tolist() != []


def test_hampel_duration_windows_handle_unsorted_tied_and_irregular_times_per_group():
    random = np.random.default_rng(1)
    minutes = np.append(random.integers(0, 200, 599) * 15, 90_000)
    site, x = random.integers(0, 2, 600), random.standard_t(2, 600)
    x += 100 * site
    expected = np.empty(600)
    for own in (site == 0, site == 1):
        windows = [x[own & (np.abs(minutes - minute) <= 60)] for minute in minutes[own]]
        expected[own] = plain_scores(x[own], windows)
    frame = {"at": [START + timedelta(minutes=int(m)) for m in minutes], "site": site, "x": x}
    result = run(frame, order_by="at", window="2h", group_by="site", score_column="z")
    np.testing.assert_allclose(result.cleaned["z"].to_numpy(), expected)
    assert flagged(result) == np.flatnonzero(np.abs(expected) > 3.5).tolist() != []
    assert result.summary["rules"][0]["unjudged"] == np.isnan(expected).sum() > 0


def test_hampel_flags_spike_in_time_order_but_not_level_shift():
    random = np.random.default_rng(2)
    x = random.uniform(size=200) + np.repeat([0, 50], 100)
    x[30] = 50
    frame = pl.DataFrame({"t": np.arange(200), "x": x})[random.permutation(200)]
    assert frame[flagged(run(frame, order_by="t"))]["t"].to_list() == [30]


def test_hampel_has_low_false_positive_rate_on_noise():
    share = len(flagged(run({"x": np.random.default_rng(3).normal(size=100_000)}))) / 100_000
    assert 0.0008 < share < 0.0016


def test_impute_uses_window_median_for_infinity():
    x = np.arange(40.0)
    x[[10, 30]] = 900, np.inf
    assert run({"x": x}, window=5, action="impute").audit["new_value"].cast(float).to_list() == [
        11,
        30,
    ]


def test_hampel_flags_and_caps_infinite_run_longer_than_window():
    x = np.random.default_rng(5).uniform(size=100)
    x[20:40] = np.inf
    result = run({"x": x}, side="upper", action="cap")
    assert flagged(result) == list(range(20, 40)) and result.cleaned["x"].is_between(0, 4).all()


@pytest.mark.parametrize(
    ("x", "options", "expected"),
    [
        ([5.0] * 30, {}, []),
        ([0] * 15 + [1] + [0] * 14, {}, []),
        ([5.0] * 10 + [5.1] + [5.0] * 10 + [50.0] + [5.0] * 10, {}, [21]),
        ([5.0] * 10 + [5.1] + [5.0] * 10, {"min_spread": 0.01}, [10]),
        ([5.0] * 10 + [5.1] + [5.0] * 10, {"min_spread": "1%"}, []),
    ],
)
def test_hampel_handles_zero_spread(x, options, expected):
    assert flagged(run({"x": x}, **options)) == expected


def test_hampel_fits_minimum_spread_on_training_rows():
    x = np.append(np.random.default_rng(4).normal(size=100), np.tile([0, 0.01, 0.02], 100))
    x[[200, 300]] = 1, 9
    frame = {"x": x, "t": np.arange(400)}
    assert [row for row in flagged(run(frame)) if row > 110] == [200, 300]
    assert [row for row in flagged(run(frame, fit_where="t < 100")) if row > 110] == [300]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 2}, "3 rows or more"),
        ({"window": "1M", "order_by": "t"}, "a duration such as"),
        ({"window": "2h"}, "needs order_by"),
        ({"window": "2h", "order_by": "t"}, '"t" does not hold dates'),
        ({"order_by": "name"}, '"name" does not hold numbers or dates'),
    ],
)
def test_hampel_error_names_invalid_option(options, message):
    with pytest.raises(SpecError, match=message):
        run({"x": range(20), "t": range(20), "name": ["a"] * 20}, **options)


def test_hampel_adds_note_for_hourly_window_on_dates_without_time():
    frame = pl.DataFrame(
        {
            "day": [START.date() + timedelta(days=row // 24) for row in range(72)],
            "clock": [f"{row % 24:02}:00" for row in range(72)],
            "x": np.random.default_rng(0).normal(size=72),
        }
    )
    derive = {"moment": "STRPTIME(STRFTIME(day, '%F ') || clock, '%F %H:%M')"}

    def get_notes(order_by, window):
        rule = {"column": "x", "detector": "hampel", "action": "keep", "reason": "A spike."}
        spec = {"derive": derive, "rules": [rule | {"order_by": order_by, "window": window}]}
        return Pipeline.from_dict(spec).run(frame).summary["rules"][0]["notes"]

    assert "just the rows of one time" in get_notes("day", "6h")[0]
    assert get_notes("day", "2d") == get_notes("day", 11) == get_notes("moment", "6h") == []
