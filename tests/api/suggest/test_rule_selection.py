import re
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from outlier_pipeline.api.suggest import rule_selection
from outlier_pipeline.api.suggest.profile import MAX_SAMPLE_ROWS
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices

ROW_COUNT = 2000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def generate_timestamps(count, repeat=1):
    return [str(datetime(2025, 1, 1) + timedelta(hours=i // repeat)) for i in range(count)]


def test_suggest_selects_detector_by_distribution(draft, random):
    result = draft(
        {
            "gaussian": random.normal(50, 5, ROW_COUNT),
            "amount": random.lognormal(3, 1, ROW_COUNT),
            "heavy": random.standard_t(3, ROW_COUNT),
            "uniform": random.uniform(0, 9, ROW_COUNT),
            "left": -random.gamma(2, 1, ROW_COUNT),
        }
    )
    detectors = {
        rule["column"]: (rule["detector"], rule.get("scale")) for rule in result.spec["rules"]
    }
    assert detectors == {
        "gaussian": ("zscore", None),
        "amount": ("modified_zscore", "log"),
        "heavy": ("modified_zscore", None),
        "uniform": ("iqr", None),
        "left": ("adjusted_iqr", None),
    }
    assert {rule["action"] for rule in result.spec["rules"]} == {"keep"}


def test_suggest_reports_low_flag_counts_on_clean_data(draft, random):
    data = {f"g{i}": random.normal(10**i, 3, ROW_COUNT) for i in range(5)}
    data |= {
        f"l{i}": random.lognormal(2, s, ROW_COUNT) for i, s in enumerate([0.1, 0.2, 0.5, 1, 2])
    }
    result = draft(data)
    assert len(result.spec["rules"]) == len(data)
    for rule, step in zip(result.spec["rules"], result.summary["rules"], strict=True):
        assert step["flagged"] < 0.01 * ROW_COUNT
        stated = re.search(r"It flags (\w+) of 2,000", rule["reason"])[1]
        assert stated == str(step["flagged"] or "none")


@pytest.mark.parametrize(
    ("code", "count", "low", "high"),
    [(999, 1, 18, 90), (-200, 300, 2, 1500), (-1, 40, 18, 90), (-9999, 5, -30, 40), (99, 30, 1, 6)],
)
def test_suggest_nulls_sentinel_first(draft, random, code, count, low, high):
    x = random.integers(low, high, ROW_COUNT)
    x[:count] = code
    result = draft({"x": x})
    first = result.spec["rules"][0]
    assert (first["detector"], first["values"], first["action"]) == ("sentinel", [code], "set_null")
    assert result.count_flagged("x", "sentinel") == count


def test_suggest_treats_valid_values_as_non_sentinels(draft, random):
    result = draft(
        {
            "price": random.choice([9, 19, 49, 99, 199, 499, 799, 999], ROW_COUNT),
            "score": np.append(random.integers(0, 100, ROW_COUNT - 5), [99] * 5),
            "change": np.maximum(random.normal(4, 2, ROW_COUNT).round(), -1),
            "sign": random.integers(-1, 2, ROW_COUNT),
        }
    )
    assert [rule for rule in result.spec["rules"] if rule["action"] != "keep"] == []


def test_suggest_nulls_impossible_age_but_not_building_age(draft, random):
    age = np.append(random.integers(18, 90, ROW_COUNT - 2), [-4, 240])
    result = draft({"age": age, "house_age": random.exponential(25, ROW_COUNT).round()})
    assert result.count_flagged("age", "range") == 2
    assert not result.get_rules("house_age", "range")


def test_suggest_groups_prices_by_product(draft, random):
    product = random.integers(0, 40, ROW_COUNT)
    price = np.geomspace(1, 900, 40)[product] * random.lognormal(0, 0.05, ROW_COUNT)
    price[np.flatnonzero(product == 3)[0]] *= 10
    result = draft(
        {
            "shop": random.choice(["a", "b"], ROW_COUNT),
            "item": [f"p{p}" for p in product],
            "price": price,
        }
    )
    (rule,) = result.get_rules("price")
    assert rule["group_by"] == "item"
    assert 1 <= result.count_flagged("price") < 0.01 * ROW_COUNT


def test_suggest_adds_seasonal_for_interleaved_series(draft, random):
    step = np.arange(ROW_COUNT)
    level = 10 * np.sin(step / 80) + 30 * (step % 2) + random.normal(0, 0.2, ROW_COUNT)
    level[700] -= 8
    result = draft(
        {
            "at": generate_timestamps(ROW_COUNT, 2),
            "probe": ["a", "b"] * (ROW_COUNT // 2),
            "level": level,
        }
    )
    univariate, spikes = result.get_rules("level")
    assert univariate["detector"] != "seasonal"
    assert (spikes["detector"], spikes["order_by"], spikes["group_by"]) == (
        "seasonal",
        "at",
        "probe",
    )
    assert result.spec["key"] == ["at", "probe"]
    assert 1 <= result.count_flagged("level", "seasonal") < 5


def test_suggest_drafts_one_rule_for_correlated_columns(draft, random):
    height = random.normal(170, 10, ROW_COUNT)
    weight = height - 100 + random.normal(0, 2, ROW_COUNT)
    height[0], weight[0] = 185, 55
    result = draft(
        {"h": height, "inches": height / 2.54, "w": weight, "z": random.normal(size=ROW_COUNT)}
    )
    (rule,) = [rule for rule in result.spec["rules"] if "columns" in rule]
    assert (rule["detector"], rule["columns"]) == ("cellwise", ["h", "inches", "w"])
    assert result.count_flagged("w", "cellwise") == 1
    assert 'It flags 1 of 2,000 rows (0.05%). For example: "w" is 55' in rule["reason"]


def test_suggest_gives_cellwise_only_informative_categories(draft, random):
    quantity, kind = random.uniform(10, 90, 500), random.integers(0, 3, 500)
    data = {
        "kind": np.array(["lamp", "desk", "rug"])[kind],
        "clerk": random.choice(["Ann", "Bo"], 500),
        "quantity": quantity,
        "mass": quantity * (2 + kind / 2) * random.lognormal(0, 0.02, 500),
    }
    (rule,) = draft(data).get_rules("mass", "cellwise")
    assert (rule["given"], rule["action"]) == (["kind"], "keep")


def test_suggest_treats_clock_times_as_non_measurements(draft, random):
    times = 100 * random.integers(0, 24, ROW_COUNT) + random.integers(0, 60, ROW_COUNT)
    assert draft({"dep_time": times}).spec["rules"] == []


def test_suggest_drafts_rules_only_for_measurements(draft, random):
    result = draft(
        {
            "order_id": np.arange(ROW_COUNT) + 500,
            "CustomerID": random.integers(1000, 9000, ROW_COUNT),
            "InvoiceNo": random.integers(10**5, 10**6, ROW_COUNT),
            "zip": random.integers(10000, 99999, ROW_COUNT),
            "built": random.integers(1900, 2020, ROW_COUNT),
            "member": random.random(ROW_COUNT) < 0.02,
            "returned": (random.random(ROW_COUNT) < 0.01).astype(int),
            "stars": random.integers(1, 6, ROW_COUNT),
            "Time": np.arange(ROW_COUNT) % 24 * 3600,
            "outcome": np.append(random.normal(size=ROW_COUNT - 9), [-999] * 9),
            "NO2": random.normal(200, 30, ROW_COUNT).round(),
            "paid": random.normal(200, 30, ROW_COUNT).round(),
        },
        "--target",
        "Outcome",
    )
    assert [rule["column"] for rule in result.spec["rules"]] == ["NO2", "paid"]
    assert result.spec["key"] == "order_id"


def test_suggest_excludes_point_mass_at_zero(draft, random):
    pool = np.where(random.random(ROW_COUNT) < 0.04, random.normal(500, 80, ROW_COUNT).round(), 0)
    pool[0] = 50_000
    assert draft({"pool": pool}).count_flagged("pool") == 1


def test_suggest_flags_single_outlier_in_constant_column(draft):
    assert draft({"fee": [2.5] * 99 + [25.0]}).count_flagged("fee") == 1


def test_suggest_groups_prices_with_small_groups(draft, random):
    item = np.concatenate([np.arange(150).repeat(4), np.arange(150, 1050)])
    price = random.lognormal(2, 1, 1050).round(2)[item]
    price[0] *= 10
    result = draft({"item": [f"p{n}" for n in item], "price": price})
    (rule,) = result.get_rules("price")
    assert (rule["group_by"], rule["min_group_size"]) == ("item", 3)
    assert 1 <= result.count_flagged("price") < 10


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_suggest_nulls_unsampled_sentinels_and_impossible_values(draft, random, suffix):
    row_count = 120_000
    unsampled = np.setdiff1d(
        np.arange(row_count),
        sample_row_indices(0, row_count, compute_sampling_level(row_count, MAX_SAMPLE_ROWS)),
    )
    level, age = random.normal(50, 5, row_count).round(1), random.integers(18, 90, row_count)
    level[unsampled[-2:]], level[::50], age[unsampled[-1]] = 9999, -999, 240
    amount = random.lognormal(4, 1, row_count).round()
    amount[unsampled[-1]] = 999
    frame, path = pl.DataFrame({"level": level, "age": age, "amount": amount}), Path(f"d.{suffix}")
    getattr(frame, f"write_{suffix}")(path)
    result = draft(path)
    assert [rule["values"] for rule in result.get_rules("level", "sentinel")] == [[-999], [9999]]
    assert "sampled cells" in result.get_rules("level", "sentinel")[0]["reason"]
    assert "2 cells of 120,000" in result.get_rules("level", "sentinel")[1]["reason"]
    assert result.count_flagged("age", "range") == 1
    assert not result.get_rules("amount", "sentinel")


def test_suggest_flags_under_five_percent_of_sparse_column(draft):
    porch = np.zeros(ROW_COUNT)
    porch[:37] = [*np.linspace(100, 260, 35), 420, 440]
    assert draft({"porch": porch}).count_flagged("porch") < 0.05 * 37


def test_multivariate_rule_excludes_zeros_on_log_scale(draft, random, monkeypatch):
    monkeypatch.setattr(rule_selection, "draft_cellwise_rule", lambda *_, **__: None)
    floor = random.lognormal(7, 0.4, ROW_COUNT)
    basement = floor * random.lognormal(0, 0.05, ROW_COUNT)
    basement[: ROW_COUNT // 40], basement[-1] = 0, floor[-1] * 2
    assert (
        1
        <= draft({"floor": floor, "basement": basement}).count_flagged("floor, basement")
        < ROW_COUNT / 100
    )
