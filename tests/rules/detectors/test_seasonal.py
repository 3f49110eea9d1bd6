"""`seasonal` on synthetic series, whose periods, true values and faults are known."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.signal import lfilter

from outlier_pipeline import Pipeline, SpecError

START = datetime(2025, 1, 6)
HOURS = np.arange(24 * 7 * 8)
DAILY = 10 * np.sin(HOURS * 2 * np.pi / 24)
WEEKEND = -15.0 * (HOURS // 24 % 7 >= 5)


def draw_noise(seed=0, count=HOURS.size):
    return np.random.default_rng(seed).normal(size=count)


def build_hourly_frame(values, hours=HOURS):
    return pl.DataFrame({"t": [START + timedelta(hours=float(h)) for h in hours], "x": values})


def build_pipeline(**keys):
    rule = {"column": "x", "detector": "seasonal", "order_by": "t", "action": "impute"}
    return Pipeline.from_dict({"rules": [rule | keys | {"reason": "Test."}]})


def get_flagged(result):
    return [row - 1 for row in result.audit["row"]]


def get_periods(result):
    return result.summary["rules"][0]["periods"]


def add_faults(values, faults):
    corrupted = values.copy()
    corrupted[list(faults)] += list(faults.values())
    return corrupted


@pytest.mark.parametrize(
    ("generate", "periods"),
    [
        pytest.param(lambda noise: noise, [], id="white noise"),
        pytest.param(lambda noise: lfilter([1], [1, -0.8], noise), [], id="AR(1)"),
        pytest.param(np.cumsum, [], id="random walk"),
        pytest.param(lambda noise: noise + DAILY + 0.05 * HOURS, [24], id="trend"),
        pytest.param(lambda noise: noise + DAILY + WEEKEND, [24, 168], id="two periods"),
        pytest.param(lambda noise: noise + 40 * (HOURS % 24 == 3), [24], id="nightly peak"),
        pytest.param(lambda noise: noise + DAILY + 60 * (HOURS > 700), [24], id="level shift"),
        pytest.param(lambda noise: (40 + noise + DAILY) * 1.002**HOURS, [24], id="growth"),
    ],
)
def test_seasonal_infers_periods_and_rarely_flags_clean_series(generate, periods):
    results = [build_pipeline().run(build_hourly_frame(generate(draw_noise(s)))) for s in range(4)]
    assert [get_periods(result) for result in results] == [periods] * 4
    assert sum(len(result.audit) for result in results) <= 0.001 * 4 * len(HOURS)


def test_seasonal_imputes_spikes_bursts_and_extreme_values():
    signal = 50 + DAILY + WEEKEND
    faults = {0: 12, 200: -10, 640: 1e30, 900: np.inf, 1343: -12} | dict.fromkeys(
        range(400, 405), 14
    )
    result = build_pipeline().run(build_hourly_frame(add_faults(signal + draw_noise(), faults)))
    assert get_flagged(result) == sorted(faults)
    np.testing.assert_allclose(
        result.cleaned["x"][sorted(faults)], signal[sorted(faults)], atol=2.5
    )
    assert result.audit["expected"].to_list() == result.audit["new_value"].to_list()


@pytest.mark.parametrize("period", [None, "1d"])
@pytest.mark.parametrize("sampling", ["missing", "jittered", "tied", "random"])
def test_seasonal_handles_unsorted_irregular_times(sampling, period):
    random = np.random.default_rng(1)
    hours = {
        "missing": HOURS[(random.random(len(HOURS)) > 0.2) & (HOURS // 100 != 7)],
        "jittered": HOURS + random.uniform(-0.1, 0.1, len(HOURS)),
        "tied": HOURS.repeat(2),
        "random": random.uniform(0, 600, 3000),
    }[sampling]
    hours = random.permutation(hours)
    values = 10 * np.sin(hours * 2 * np.pi / 24) + draw_noise(count=len(hours))
    frame = build_hourly_frame(add_faults(values, {77: 12}), hours)
    result = build_pipeline(period=period).run(frame)
    assert 77 in get_flagged(result)
    assert len(result.audit) - 1 <= 0.001 * len(hours)
    assert "(1d)" in result.summary["rules"][0]["notes"][0]


@pytest.mark.parametrize("first_day", [datetime(2025, 3, 10), datetime(2025, 10, 6)])
def test_seasonal_follows_local_time_across_dst(first_day):
    instants = [first_day.replace(tzinfo=UTC) + timedelta(hours=int(hour)) for hour in HOURS]
    times = pl.Series(instants).dt.convert_time_zone("Europe/Berlin")
    values = add_faults(draw_noise() + 40 * (times.dt.hour() == 8).to_numpy(), {500: 12})
    assert get_flagged(build_pipeline().run(pl.DataFrame({"t": times, "x": values}))) == [500]


@pytest.mark.parametrize("period", [None, 12, "365d"])
def test_seasonal_counts_calendar_months(period):
    times = pl.date_range(datetime(1990, 1, 1), datetime(2024, 12, 1), "1mo", eager=True)
    values = draw_noise(count=len(times)) + 30 * (times.dt.month() == 12).to_numpy()
    frame = pl.DataFrame({"t": times, "x": add_faults(values, {119: -30})})
    result = build_pipeline(period=period).run(frame)
    assert (get_periods(result), get_flagged(result)) == ([12], [119])


@pytest.mark.parametrize("period", [None, 5])
def test_seasonal_finds_week_of_working_days(period):
    days = np.flatnonzero(np.arange(280) % 7 < 5)
    values = add_faults(draw_noise(count=len(days)) + 20 * (days % 7 == 4), {50: 20})
    result = build_pipeline(period=period).run(build_hourly_frame(values, 24 * days))
    assert (get_periods(result), get_flagged(result)) == ([7], [50])


def test_seasonal_reports_periods_per_group():
    parts = {"daily": DAILY + draw_noise(), "flat": draw_noise(1)}
    frame = pl.concat(build_hourly_frame(x).with_columns(g=pl.lit(g)) for g, x in parts.items())
    (entry,) = build_pipeline(group_by="g").run(frame).summary["rules"]
    assert {g["group"]: g["periods"] for g in entry["group_bounds"]} == {"daily": [24], "flat": []}


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    path = tmp_path_factory.mktemp("lock") / "lock.json"
    build_pipeline().fit(build_hourly_frame(50 + DAILY + WEEKEND + draw_noise())).save(path)
    return build_pipeline().with_lock(path)


def test_seasonal_lock_evaluates_single_row(locked):
    monday_noon, saturday_noon = len(HOURS) + 12, len(HOURS) + 5 * 24 + 12
    assert get_flagged(locked.run(build_hourly_frame([50.0], [monday_noon]))) == []
    assert get_flagged(locked.run(build_hourly_frame([35.0], [saturday_noon]))) == []
    result = locked.run(build_hourly_frame([50.0], [saturday_noon]))
    assert result.cleaned["x"].to_list() == pytest.approx([35], abs=2)


@pytest.mark.parametrize("row_count", [10, 24, len(HOURS)])
def test_seasonal_lock_evaluates_later_batch(locked, row_count):
    values = (50 + DAILY + WEEKEND + draw_noise(5))[:row_count]
    hours = len(HOURS) + HOURS[:row_count]
    assert get_flagged(locked.run(build_hourly_frame(add_faults(values, {6: -12}), hours))) == [6]
    assert len(locked.run(build_hourly_frame(values + 30, hours)).audit) == row_count


def test_seasonal_lock_reproduces_training_audit(locked):
    frame = build_hourly_frame(add_faults(50 + DAILY + WEEKEND + draw_noise(), {300: 20}))
    audit = build_pipeline().fit(frame).run(frame).audit
    assert_frame_equal(audit, build_pipeline().run(frame).audit)
    assert get_flagged(locked.run(frame)) == [300]


def test_seasonal_lock_band_widens_for_random_walk():
    walk = draw_noise(count=2 * len(HOURS)).cumsum()
    fitted = build_pipeline().fit(build_hourly_frame(walk[: len(HOURS)]))
    batch = build_hourly_frame(add_faults(walk[len(HOURS) :], {800: 10}), len(HOURS) + HOURS)
    assert get_flagged(fitted.run(batch)) == [800]


def test_seasonal_fit_requires_order_by_for_periodic_series():
    with pytest.raises(SpecError, match="cannot be locked"):
        build_pipeline(order_by=None).fit(build_hourly_frame(DAILY + draw_noise()))
