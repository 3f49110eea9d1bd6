import numpy as np
import polars as pl
import pytest
from scipy import stats

from outlier_pipeline import Pipeline


def compute_tukey_fences(x):
    return np.quantile(x, [0.25, 0.75]) + np.array([-1.5, 1.5]) * stats.iqr(x)


REFERENCE_BOUNDS = {
    "zscore": lambda x: x.mean() + np.array([-3, 3]) * x.std(),
    "mad": lambda x: np.median(x) + np.array([-3.5, 3.5]) * stats.median_abs_deviation(x) / 0.6745,
    "iqr": compute_tukey_fences,
    "percentile": lambda x: np.quantile(x, [0.01, 0.99]),
}


@pytest.mark.parametrize("detector", REFERENCE_BOUNDS)
@pytest.mark.parametrize("row_count", [1200, 6000], ids=["small groups", "large groups"])
def test_bounds_agree_with_numpy_and_scipy_in_every_group(detector, row_count):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.r_[np.arange(row_count) % 80, rng.integers(0, 80, 99)])
    x = rng.lognormal(groups / 10)
    rule = {"column": "x", "detector": detector, "group_by": "g", "action": "keep", "reason": "."}
    summary = Pipeline.from_dict({"rules": [rule]}).run(pl.DataFrame({"g": groups, "x": x})).summary
    group_bounds = summary["rules"][0]["group_bounds"]
    assert len(group_bounds) == 80
    for bounds in group_bounds:
        expected = REFERENCE_BOUNDS[detector](x[groups == int(bounds["group"])])
        assert [bounds["lower"], bounds["upper"]] == pytest.approx(expected, rel=1e-10)


def test_notes_do_not_count_overall_fit_as_group():
    frame = pl.DataFrame({"x": [5.0] * 22, "shop": ["a"] * 10 + ["b"] * 10 + ["c"] * 2})
    rule = {"column": "x", "detector": "iqr", "group_by": "shop", "small_groups": "overall"}
    pipeline = Pipeline.from_dict({"rules": [{**rule, "action": "keep", "reason": "Odd."}]})
    notes = pipeline.run(frame).summary["rules"][0]["notes"]
    assert [note.split(":")[0] for note in notes] == ["In 2 of 2 groups", "In the overall fit"]
