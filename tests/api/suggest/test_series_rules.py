from datetime import datetime, timedelta

import numpy as np
import pytest

from outlier_pipeline.api.suggest import profile

SERIES_DETECTORS = {"seasonal", "hampel", "gap", "flatline", "level_shift"}
START = datetime(2024, 1, 1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def format_times(hours, pattern="%Y-%m-%d %H:%M:%S"):
    return [f"{START + timedelta(hours=float(hour)):{pattern}}" for hour in hours]


def generate_daily_cycle(random, hours):
    return (50 + 10 * np.sin(hours * np.pi / 12) + random.normal(0, 0.5, len(hours))).round(2)


def list_series_rules(result):
    return [rule for rule in result.spec["rules"] if rule["detector"] in SERIES_DETECTORS]


def test_suggest_drafts_only_seasonal_for_clean_series(draft, random):
    hours = np.arange(600)
    data = {"at": format_times(hours), "load": generate_daily_cycle(random, hours)}
    (rule,) = list_series_rules(draft(data | {"noise": random.normal(size=600)}))
    assert (rule["column"], rule["detector"], rule["order_by"]) == ("load", "seasonal", "at")
    assert "24 intervals (1d)" in rule["reason"]


def test_suggest_drafts_rule_for_each_series_fault(draft, random):
    hours = np.delete(np.arange(600), [100, 101, 102])
    load, flow = generate_daily_cycle(random, hours), random.normal(20, 1, len(hours)).round(2)
    load[50] += 9
    flow[200:212] = flow[200]
    flow[400:] += 4
    times = format_times(hours)
    result = draft({"at": times, "load": load, "flow": flow})
    assert result.count_flagged("at", "gap") == 1
    assert "gap of 4h" in result.get_rules("at", "gap")[0]["reason"]
    assert result.count_flagged("load", "seasonal") == 1
    assert result.count_flagged("flow", "flatline") == 11
    assert result.count_flagged("flow", "level_shift") == 1
    assert not result.get_rules("load", "flatline") + result.get_rules("load", "level_shift")


def test_suggest_runs_series_with_invalid_time(draft, random):
    hours = np.arange(300)
    times = format_times(hours)
    times[70] = "2024-02-30 00:00:00"
    result = draft({"at": times, "load": generate_daily_cycle(random, hours)})
    assert result.count_flagged("at", "not_date") == 1
    assert result.get_rules("load", "seasonal")


def test_suggest_treats_weekday_as_part_of_one_series(draft, random):
    days = np.arange(365)
    data = {"date": format_times(24 * days, "%F"), "name": format_times(24 * days, "%a")}
    births = 9000 - 1500 * (days % 7 > 4) + days + random.normal(0, 100, 365).round()
    (rule,) = list_series_rules(draft(data | {"births": births}))
    assert (rule["detector"], rule.get("group_by")) == ("seasonal", None)
    assert "Period: 7 intervals" in rule["reason"]


def test_suggest_accepts_weekends_in_series_of_working_days(draft, random):
    days = np.array([day for day in range(400) if day % 7 < 5 and not 100 <= day < 110])
    price = 100 + random.normal(size=len(days)).cumsum()
    result = draft({"date": format_times(24 * days, "%F"), "price": price})
    assert result.count_flagged("date", "gap") == 1


def test_suggest_uses_file_order_for_tied_times(draft, random):
    hours = np.arange(24 * 40)
    result = draft({"date": format_times(hours, "%F"), "load": generate_daily_cycle(random, hours)})
    (rule,) = list_series_rules(result)
    assert "order_by" not in rule
    assert "Period: 24 intervals" in rule["reason"]


def test_suggest_groups_series_that_start_after_head_sample(draft, random, monkeypatch):
    monkeypatch.setattr(profile, "MAX_SAMPLE_ROWS", 2000)
    hours = np.tile(np.arange(2100), 2)
    data = {"at": format_times(hours), "site": np.repeat(["a", "b"], 2100)}
    (rule,) = list_series_rules(draft(data | {"load": generate_daily_cycle(random, hours)}))
    assert rule["group_by"] == "site"
    assert "sampled values" in rule["reason"]


@pytest.mark.parametrize("pattern", ["%F", "%F %T"])
def test_suggest_drafts_no_series_rule_for_independent_events(draft, random, pattern):
    hours = random.exponential(1, 2000).cumsum()
    fare = random.lognormal(2 + 0.2 * np.sin(hours * np.pi / 12), 0.5)
    assert list_series_rules(draft({"pickup": format_times(hours, pattern), "fare": fare})) == []
