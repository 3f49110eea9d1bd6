import json
import math
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

from outlier_pipeline import Pipeline, SpecError
from outlier_pipeline.core.column import Column, ColumnType
from outlier_pipeline.reporting.checks.batch import distances
from outlier_pipeline.reporting.checks.batch.distributions import summarize_column
from tests.reporting.checks.helpers import RANGE, create_pipeline, get_check, get_checks


def compare_samples(training, batch):
    def build_column(values):
        if values.dtype.kind == "U":
            return Column("x", ColumnType("text"), text=pl.Series(values))
        return Column("x", ColumnType("number"), values.astype(float))

    baseline = summarize_column(build_column(training), slice(None), None).build_baseline()
    distribution = summarize_column(build_column(batch), slice(None), baseline)
    if training.dtype.kind == "U":
        return distances.compare_categories(baseline, distribution)
    return distances.compare_numbers(baseline, distribution, None)


def check_drift(training, batch, limit="10%"):
    pipeline = create_pipeline({"max_drift": {"x": limit}}, [])
    result = pipeline.fit(pl.DataFrame({"x": training})).check(pl.DataFrame({"x": batch}))
    return get_check(result, "max_drift")


@pytest.mark.parametrize("shift", [0, 0.3, -2, 50])
@pytest.mark.parametrize("decimals", [0, 6])
def test_number_distance_is_within_one_bin_of_scipy(shift, decimals):
    rng = np.random.default_rng(0)
    training, batch = (rng.normal(mean, 1, 20_000).round(decimals) for mean in (0, shift))
    expected = ks_2samp(training, batch, method="asymp").statistic
    assert expected - 0.012 <= compare_samples(training, batch).distance <= expected + 1e-12


def test_category_distance_is_total_variation():
    training, batch = np.repeat(["a", "b", "c"], [50, 30, 20]), np.repeat(["a", "d"], [7, 3])
    assert compare_samples(training, batch).distance == pytest.approx((0.2 + 0.3 + 0.2 + 0.3) / 2)


@pytest.mark.parametrize(("training_count", "batch_count"), [(30, 30), (1000, 30), (1000, 20_000)])
@pytest.mark.parametrize("category_count", [None, 2, 130])
def test_allowance_covers_samples_of_one_distribution(training_count, batch_count, category_count):
    rng = np.random.default_rng(1)

    def draw_sample(count):
        if category_count is None:
            return rng.lognormal(size=count)
        return rng.integers(category_count, size=count).astype(str)

    for _ in range(20):
        comparison = compare_samples(draw_sample(training_count), draw_sample(batch_count))
        assert comparison.distance <= comparison.allowance


def test_max_drift_reports_unit_change():
    miles = np.arange(1, 1002) * 2.1 / 501
    check = check_drift(miles, miles * 1.609344)
    allowance = math.sqrt(math.log(2000) / 1001)
    assert check["actual"] == pytest.approx(1 - 1 / 1.609344 - allowance, abs=0.002)
    assert not check["passed"]
    assert "median 2.1 to 3.38, a factor of 1.61" in check["message"]
    for sample in ("baseline", "batch"):
        assert sum(item[sample] for item in check["distribution"]) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("training", "constant", "expected_text"),
    [
        (np.arange(5001.0), 2500.0, "every value is 2,500"),
        ([5.0] * 200, 3.0, "median 5 to 3"),
        (["a", "b", "c"] * 200, "a", '"a": 33.3% to 100%'),
        (["a", "b"] * 200, "z", '"z": 0% to 100%'),
        ([f"sku{index % 500}" for index in range(5000)], "sku7", '"sku7": at most 1% to 100%'),
        ([True, False] * 200, True, '"false": 50% to 0%'),
        ([date(2024, 1, 1), date(2024, 1, 3)] * 99, date(2025, 1, 1), "2024-01-01 to 2025-01-01"),
    ],
)
def test_max_drift_fails_constant_batch(training, constant, expected_text):
    check = check_drift(training, [constant] * 50)
    assert not check["passed"]
    assert expected_text in check["message"]


def test_max_drift_reports_typical_factor_if_median_changes_cluster():
    check = check_drift([2.0] * 51 + [8.0] * 49, [200.0] * 49 + [800.0] * 51)
    assert "a factor of 400 (100 for a typical decile)" in check["message"]


def test_max_drift_accepts_extreme_and_missing_values():
    values = [math.inf, -math.inf, 1e308, -0.0, 5e-324, None] * 40
    assert check_drift(values, values, "0%")["passed"]
    assert not check_drift(values, [math.inf] * 99)["passed"]
    assert "no values to compare" in check_drift(values, [math.nan])["message"]
    assert not check_drift([math.nan] * 9, values)["passed"]


def test_max_drift_describes_input_before_rules():
    pipeline = create_pipeline({"max_drift": "10%"}, [RANGE | {"max": 5, "action": "cap"}])
    frame = pl.DataFrame({"x": np.arange(1000.0)})
    assert get_check(pipeline.fit(frame).check(frame), "max_drift")["actual"] == 0


def test_single_limit_omits_identifying_columns_from_lock(tmp_path):
    indices = range(100)
    frame = pl.DataFrame(
        {
            "x": [index % 7 for index in indices],
            "id": [f"key{index // 10}" for index in indices],
            "email": [f"user{max(index, 9)}@example.com" for index in indices],
            "city": ["Oslo", "Rome"] * 50,
            "day": [date(2024, 1, 1)] * 100,
            "position": [index + 777_000 for index in indices],
            "batch": [index // 10 + 888_000 for index in indices],
            "y": [2, 3] * 50,
        }
    )
    common = {"action": "keep", "reason": "Test."}
    rules = [
        {"columns": ["x", "id", "email", "city", "day", "position"], "detector": "missing"},
        {"column": "x", "detector": "hampel", "order_by": "position"},
        {"columns": ["batch"], "detector": "duplicate"},
        {"detector": "condition", "when": "y > 5"},
    ]
    pipeline = create_pipeline({"max_drift": "10%"}, [rule | common for rule in rules], key="id")
    pipeline.fit(frame).save(tmp_path / "a.lock")
    result = pipeline.with_lock(tmp_path / "a.lock").check(frame)
    assert [check["column"] for check in get_checks(result, "max_drift")] == ["x", "city", "y"]
    content = (tmp_path / "a.lock").read_text()
    assert not [text for text in ("key0", "user", "777000", "888000") if text in content]


def test_lock_has_baseline_only_if_needed_and_asks_for_refit(tmp_path):
    frame, path = pl.DataFrame({"x": [1.0, 2.0] * 9, "y": [1, 2] * 9}), tmp_path / "a.lock"
    create_pipeline({"min_rows": 1}).fit(frame).save(path)
    assert "baseline" not in json.loads(path.read_text())
    for checks in ({"max_drift": "10%"}, {"schema": "locked"}):
        with pytest.raises(SpecError, match=r"run `run-pipeline fit` again"):
            create_pipeline(checks).with_lock(path).check(frame)
        with pytest.raises(SpecError, match="needs a lock"):
            create_pipeline(checks).check(frame)
    create_pipeline({"max_drift": "10%"}).fit(frame).save(path)
    assert create_pipeline({"max_drift": {"X": "1%"}}).with_lock(path).check(frame).passed
    with pytest.raises(SpecError, match='no max_drift baseline for "y"'):
        create_pipeline({"max_drift": {"y": "10%"}}).with_lock(path).check(frame)


def test_lock_with_baseline_accepts_reformatting_and_detects_edits(tmp_path):
    frame, path = pl.DataFrame({"x": [1.0, 1e20] * 9, "y": ["é", "b"] * 9}), tmp_path / "a.lock"
    pipeline = create_pipeline({"max_drift": {"x": "1%", "y": "1%"}, "schema": "locked"})
    pipeline.fit(frame).save(path)
    tree = json.loads(path.read_text(encoding="utf-8"), parse_float=lambda text: int(float(text)))
    path.write_text(json.dumps(tree, indent=4))
    assert pipeline.with_lock(path).check(frame).passed
    tree["baseline"]["drift"]["y"]["other"] = 9
    path.write_text(json.dumps(tree, indent=4))
    with pytest.raises(SpecError, match="corrupt"):
        pipeline.with_lock(path)


@pytest.mark.parametrize(
    ("checks", "expected_text"),
    [
        ({"max_drift": "10"}, "max_drift: expected a"),
        ({"max_drift": {"x": "high"}}, "max_drift.x: x: expected a"),
        ({"schema": "lockd"}, "expected locked"),
        ({"max_age": {"x": 30}}, "expected a duration"),
        ({"min_rows": "5%"}, "expected an integer"),
        ({"warn": ["max_drfit"]}, "max_drift"),
        ({"unique": [[]]}, "one or more names"),
    ],
)
def test_invalid_batch_check_is_one_located_error(checks, expected_text):
    with pytest.raises(SpecError, match=expected_text) as error:
        Pipeline.from_dict({"rules": [], "checks": checks})
    assert len(error.value.problems) == 1
