"""The distance between a batch and its baseline, and the part of it that sampling explains."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.formatting import format_number, format_percent, quote_text
from outlier_pipeline.engine.baseline import CategoryBaseline, NumberBaseline
from outlier_pipeline.reporting.checks.batch.distributions import (
    CategoryDistribution,
    NumberDistribution,
    compute_min_category_count,
)
from outlier_pipeline.reporting.checks.batch.histogram import Histogram
from outlier_pipeline.reporting.schema import DistributionBin

FALSE_ALARM_PROBABILITY = 0.001
"""Bounds the probability that two samples of one distribution exceed the allowance."""
_MAX_CHART_BINS = 10
_MAX_FACTOR_RATIO = 1.5


@dataclass(frozen=True)
class Comparison:
    distance: float
    allowance: float
    change: str
    """What differs most, for a message."""
    bins: list[DistributionBin]


def compare_numbers(
    baseline: NumberBaseline, batch: NumberDistribution, format_date: Callable[[float], str] | None
) -> Comparison:
    """Compute the Kolmogorov-Smirnov distance at the edges of the bins of `baseline`."""
    minima, maxima, counts = map(np.array, zip(*baseline.bins, strict=True))
    cumulative = np.cumsum(counts)
    expected = np.column_stack([cumulative - counts, cumulative]) / cumulative[-1]
    actual: Floats = batch.cumulative_counts / batch.value_count
    differences = np.abs(actual - expected)
    index, side = divmod(int(differences.argmax()), 2)
    inverse_size = 1 / cumulative[-1] + 1 / batch.value_count
    # The Dvoretzky-Kiefer-Wolfowitz bound, for two samples.
    allowance = math.sqrt(math.log(2 / FALSE_ALARM_PROBABILITY) / 2 * inverse_size)

    new = batch.histogram
    change = _describe_medians(Histogram(minima, maxima, counts), new, format_date)
    format_value = format_date or format_number
    if new.minima[0] == new.maxima[-1] and minima[0] != maxima[-1]:
        change += f"; every value is {format_value(new.minima[0])}"
    else:
        edge = (
            f"up to {format_value(maxima[index])}"
            if side
            else f"below {format_value(minima[index])}"
        )
        change += f"; values {edge}: {_format_shift(expected[index, side], actual[index, side])}"
    bins = _build_number_bins(minima, maxima, expected, actual, format_value)
    return Comparison(float(differences.max()), allowance, change, bins)


def _describe_medians(
    old: Histogram, new: Histogram, format_date: Callable[[float], str] | None
) -> str:
    format_value = format_date or _format_estimate
    old_median, new_median = (format_value(item.estimate_quantile(0.5)) for item in (old, new))
    if old_median == new_median:
        return f"median {old_median} in both"
    change = f"median {old_median} to {new_median}"
    if format_date or not (factor := _compute_factor(old, new, 0.5)):
        return change
    change += f", a factor of {factor:g}"
    # A median between two clusters of values jumps, and then misstates a change of unit.
    typical = sorted(_compute_factor(old, new, decile / 10) for decile in range(1, 10))[4]
    if typical and not 1 / _MAX_FACTOR_RATIO < factor / typical < _MAX_FACTOR_RATIO:
        change += f" ({typical:g} for a typical decile)"
    return change


def _compute_factor(old: Histogram, new: Histogram, fraction: float) -> float:
    """Return the ratio of the quantiles to three digits, or 0 unless it is positive and finite."""
    old_value = old.estimate_quantile(fraction)
    factor = new.estimate_quantile(fraction) / old_value if old_value else 0
    return float(f"{factor:.3g}") if 0 < factor < math.inf else 0


def _format_estimate(value: float) -> str:
    return format_number(float(f"{value:.4g}") if abs(value) < 1000 else round(value))


def _format_shift(old_fraction: float, new_fraction: float) -> str:
    return f"{format_percent(old_fraction, 1)} to {format_percent(new_fraction, 1)}"


def _build_number_bins(
    minima: Floats,
    maxima: Floats,
    expected: Floats,
    actual: Floats,
    format_value: Callable[[float], str],
) -> list[DistributionBin]:
    """Return the baseline's deciles, and a bin on each side of its range."""
    deciles = np.arange(1, _MAX_CHART_BINS + 1) / _MAX_CHART_BINS
    indices = np.unique(expected[:, 1].searchsorted(deciles))
    labels = [
        f"below {format_value(minima[0])}",
        *(f"up to {format_value(value)}" for value in maxima[indices]),
        f"above {format_value(maxima[-1])}",
    ]
    old, new = (np.diff([0, item[0, 0], *item[indices, 1], 1]) for item in (expected, actual))
    return list(map(_build_bin, labels, old, new, strict=True))


def _build_bin(label: str, old_fraction: float, new_fraction: float) -> DistributionBin:
    old, new = round(float(old_fraction), 6), round(float(new_fraction), 6)
    return {"label": label, "baseline": old, "batch": new}


def compare_categories(baseline: CategoryBaseline, batch: CategoryDistribution) -> Comparison:
    """Compute the total variation distance, with the values that `baseline` omits as one."""
    old_count, new_count = sum(baseline.counts.values()) + baseline.other_count, batch.value_count
    batch_counts: dict[str, int] = dict(batch.counts.sort("value").iter_rows())
    expected = {value: count / old_count for value, count in sorted(baseline.counts.items())}
    # An unlisted value was rare in the training data, so it has drifted if it is now frequent.
    max_unlisted = min(compute_min_category_count(old_count), baseline.other_count) / old_count
    unlisted = [value for value in batch_counts if value not in expected]
    top_unlisted = max(unlisted, key=batch_counts.__getitem__, default=None)
    if top_unlisted is not None and batch_counts[top_unlisted] / new_count > max_unlisted:
        expected[top_unlisted] = max_unlisted
    listed_counts = [batch_counts.get(value, 0) for value in expected]
    old = np.array([*expected.values(), max(1 - math.fsum(expected.values()), 0)])
    new = np.array([*listed_counts, new_count - sum(listed_counts)]) / new_count

    inverse_size = 1 / old_count + 1 / new_count
    pooled = (old * old_count + new * new_count) / (old_count + new_count)
    # A bound on the distance's expected value, plus McDiarmid's bound on its deviation.
    allowance = np.sqrt(pooled * (1 - pooled) * inverse_size).sum() / 2
    allowance += math.sqrt(math.log(1 / FALSE_ALARM_PROBABILITY) / 2 * inverse_size)
    if baseline.other_count:
        # Listing only the frequent values selects counts that are too high by chance.
        allowance += np.sqrt(old[:-1] / old_count).sum() / 2

    differences = np.abs(new - old)
    labels = [*map(quote_text, expected), "other values"]
    index = int(differences.round(12).argmax())
    bound = "at most " if max_unlisted and len(baseline.counts) <= index < len(expected) else ""
    change = f"{labels[index]}: {bound}{_format_shift(round(old[index], 12), new[index])}"
    shown = np.argsort(-np.maximum(old, new)[:-1], kind="stable")[:_MAX_CHART_BINS]
    bins = [_build_bin(labels[i], old[i], new[i]) for i in shown]
    bins.append(_build_bin(labels[-1], abs(1 - old[shown].sum()), abs(1 - new[shown].sum())))
    return Comparison(float(differences.sum() / 2), float(allowance), change, bins)
