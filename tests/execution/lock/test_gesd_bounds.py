"""A locked `gesd` rule flags a new value if Grubbs' test rejects it among the retained values."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from outlier_pipeline import Pipeline


def create_pipeline(**options):
    rule = {"column": "x", "detector": "gesd", "action": "keep", "reason": "Test.", **options}
    return Pipeline.from_dict({"rules": [rule]})


def get_flagged_values(pipeline, values):
    return pipeline.check(pl.DataFrame({"x": values}, strict=False)).audit["value"].to_list()


def is_rejected(value, retained):
    sample = np.append(retained, value)
    count = len(sample)
    t = stats.t.isf(0.05 / (2 * count), count - 2)
    critical = (count - 1) * t / np.sqrt((count - 2 + t**2) * count)
    return abs(value - sample.mean()) / sample.std(ddof=1) > critical


@pytest.mark.parametrize("count", [5, 30, 500])
def test_locked_gesd_matches_grubbs_test(count, tmp_path):
    retained = stats.norm.ppf((np.arange(count) + 0.5) / count)
    fitted = create_pipeline().fit(pl.DataFrame({"x": [*retained, 90.0]}))
    fitted.save(tmp_path / "lock.json")
    values = np.linspace(-12, 12, 481)
    expected = [value for value in values if is_rejected(value, retained)]
    assert 0 < len(expected) < len(values)
    assert get_flagged_values(fitted, values) == expected
    assert get_flagged_values(fitted.with_lock(tmp_path / "lock.json"), values) == expected


@pytest.mark.parametrize("max_outliers", [1, 10])
def test_locked_gesd_reproduces_training_flags(max_outliers):
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), random.integers(3, 40, 300))
    frame = pl.DataFrame({"group": groups, "x": random.standard_t(1.5, len(groups)).round(1)})
    pipeline = create_pipeline(group_by="group", min_group_size=3, max_outliers=max_outliers)
    expected = pipeline.check(frame).audit["row"].to_list()
    assert len(expected) > 100
    assert pipeline.fit(frame).check(frame).audit["row"].to_list() == expected


def test_locked_gesd_uses_fallback_for_zero_spread():
    fitted = create_pipeline().fit(pl.DataFrame({"x": [4.99] * 29 + [499]}))
    assert get_flagged_values(fitted, [4.98, 5.49, 49.9]) == [49.9]


def test_locked_gesd_keeps_stored_bounds():
    """Version 0.1.0 fitted this lock on the integers 1 to 20."""
    path = Path(__file__).parents[2] / "fixtures/format1/gesd.lock.json"
    assert get_flagged_values(create_pipeline().with_lock(path), [0.5, 1, 20, 20.5]) == [0.5, 20.5]
