"""`adjusted_iqr` and `gesd` against direct implementations of their published definitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from benchmarks.matrices import build_sample, fit_and_detect
from outlier_pipeline.rules.detectors.univariate.adjusted_iqr import AdjustedIqr
from outlier_pipeline.rules.detectors.univariate.gesd import Gesd
from outlier_pipeline.rules.statistics import medcouple
from outlier_pipeline.rules.statistics.grouped import GroupedValues


def build_column_sample(values):
    return build_sample(np.array(values, float)[:, None])


def build_grouped_sample(group_values):
    groups = np.repeat(
        np.arange(len(group_values), dtype=np.int32), [len(group) for group in group_values]
    )
    return replace(
        build_column_sample(np.concatenate(group_values)),
        group_indices=groups,
        group_count=len(group_values),
    )


def compute_reference_medcouple(values):
    deviations = values - np.median(values)
    ties = range(np.count_nonzero(deviations == 0))
    pairs = [
        (a + b) / (a - b)
        for a in deviations[deviations >= 0]
        for b in deviations[deviations <= 0]
        if a != b
    ]
    return np.median(pairs + [np.sign(i + j + 1 - len(ties)) for i in ties for j in ties])


def compute_reference_esd(values, max_outliers, alpha=0.05):
    retained, removed, count = list(values), [], 0
    for step in range(min(max_outliers, (len(values) - 1) // 2)):
        n, deviates = len(retained), np.abs(retained - np.mean(retained)) / np.std(retained, ddof=1)
        removed.append((retained.pop(deviates.argmax()), deviates.max()))
        t = stats.t.ppf(1 - alpha / (2 * n), n - 2)
        if deviates.max() > (n - 1) * t / np.sqrt((n - 2 + t * t) * n):
            count = step + 1
    return dict(removed[:count])


def test_medcouple_matches_reference_with_ties():
    rng = np.random.default_rng(0)
    group_values = [
        rng.choice([-1, 1]) * rng.lognormal(size=size).round(decimals)
        for size in range(3, 60)
        for decimals in (0, 1, 6)
    ]
    actual = medcouple.compute_medcouple(
        GroupedValues(np.concatenate(group_values), np.array([len(p) for p in group_values]))
    )
    np.testing.assert_allclose(
        actual, [compute_reference_medcouple(group) for group in group_values], atol=1e-11
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_adjusted_iqr_matches_reference_fences(sign):
    values = np.append(np.random.default_rng(1).lognormal(size=300), 80)
    skew, (q1, q3) = compute_reference_medcouple(values), np.quantile(values, [0.25, 0.75])
    iqr = q3 - q1
    fences = np.array([q1 - 1.5 * np.exp(-4 * skew) * iqr, q3 + 1.5 * np.exp(3 * skew) * iqr])
    actual = fit_and_detect(AdjustedIqr(), build_column_sample(sign * values))
    assert (actual.lower[-1], actual.upper[-1]) == pytest.approx(sorted(sign * fences))
    assert actual.flagged_rows[-1] == 300
    assert actual.score[-1] == pytest.approx(sign * (80 - q3) / iqr)


def test_adjusted_iqr_subsamples_large_column_with_note():
    # The medcouple of the exponential distribution is one third.
    values = stats.expon.ppf((np.arange(150_000) + 0.5) / 150_000)
    assert medcouple.compute_medcouple(GroupedValues(values, np.array([150_000]))) == pytest.approx(
        1 / 3, 1e-3
    )
    assert (
        "sample of 100,000 values"
        in AdjustedIqr().fit(build_column_sample(values)).stats["note"][0]
    )


@pytest.mark.parametrize("max_outliers", [1, 4, 10, 1000])
def test_gesd_matches_reference_per_group(max_outliers):
    rng = np.random.default_rng(max_outliers)
    group_values = [rng.standard_t(2, size) for size in range(3, 50)]
    sample = build_grouped_sample(group_values)
    expected = {
        value: r
        for group in group_values
        for value, r in compute_reference_esd(group, max_outliers).items()
    }
    actual = fit_and_detect(Gesd(max_outliers=max_outliers), sample)
    assert len(expected) > 10
    assert dict(
        zip(sample.values[actual.flagged_rows], actual.score, strict=True)
    ) == pytest.approx(expected)


@pytest.mark.parametrize("extreme_value", [1e3, 1e40, 1e300])
def test_gesd_is_not_masked_by_extreme_value(extreme_value):
    values = [*np.random.default_rng(2).normal(size=60), 7, extreme_value]
    assert fit_and_detect(Gesd(), build_column_sample(values)).flagged_rows.tolist() == [60, 61]


def test_gesd_unlocked_bounds_are_retained_range():
    fit = Gesd().fit(build_column_sample([*range(1, 21), 500]))
    actual = Gesd().detect(fit, build_column_sample([0.5, 1, 20, 20.5, np.inf]))
    assert (actual.flagged_rows.tolist(), actual.lower[0], actual.upper[0]) == ([0, 3, 4], 1, 20)


@pytest.mark.parametrize("detector_type", [AdjustedIqr, Gesd])
@pytest.mark.parametrize(
    ("values", "flagged"),
    [
        ([0.1] * 30, []),
        ([0] * 29 + [1], []),
        ([4.99] * 29 + [499], [29]),
        ([0] * 29 + [1e-10], [29]),
    ],
)
def test_detect_handles_zero_spread(detector_type, values, flagged):
    assert (
        fit_and_detect(detector_type(), build_column_sample(values)).flagged_rows.tolist()
        == flagged
    )
