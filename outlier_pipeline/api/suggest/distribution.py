"""Classifies a column's distribution, and lists suitable detectors."""

import math
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.api.suggest.grouping import Grouping, compute_group_medians
from outlier_pipeline.api.suggest.rule import RuleMapping
from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.formatting import format_number
from outlier_pipeline.reporting.advice.skew import (
    compute_tail_ratio,
    format_tail_ratio,
    is_skewed_ratio,
)
from outlier_pipeline.rules.statistics.spread import MAD_PER_SIGMA

_MIN_SKEW_RATIO = 1.35
_MIN_LOG_SKEW_RATIO = 1.7
_GAUSSIAN_TAIL_WEIGHT = 2.906
"""The width of the central 95% of a Gaussian, in interquartile ranges."""
_MIN_PROFILE_VALUES = 30
_MIN_POSITIVE_FRACTION = 0.9
_MIN_VALUES_TO_IGNORE_NEGATIVES = 200


@dataclass(frozen=True)
class DistributionProfile:
    description: str
    candidates: list[RuleMapping]
    """Detector options, starting with the best match and increasingly lenient."""
    is_light_tailed: bool = False
    is_log: bool = False
    is_skewed: bool = False


def _build_candidates(detector: str, *thresholds: float, **options: object) -> list[RuleMapping]:
    first = {"detector": detector, **options}
    return [first, *(first | {"threshold": threshold} for threshold in thresholds)]


def estimate_mad_sigma(x: Floats, median: float) -> float:
    return float(np.median(np.abs(x - median)) / MAD_PER_SIGMA)


def _format_rounded(value: float) -> str:
    return format_number(float(f"{value:.4g}"))


@np.errstate(over="ignore", invalid="ignore")
def profile_distribution(x: Floats) -> DistributionProfile:
    """Classify the finite values `x` as skewed, heavy-tailed, light-tailed or Gaussian."""
    robust_candidates, count = _build_candidates("modified_zscore", 5, 7), len(x)
    low, q1, median, q3, high = np.quantile(x / 2, [0.025, 0.25, 0.5, 0.75, 0.975]) * 2
    median_text = f"median {_format_rounded(median)}"
    if count < _MIN_PROFILE_VALUES:
        description = f"Too few values to classify ({median_text}), so the detector is robust."
        return DistributionProfile(description, _build_candidates("modified_zscore", 5, 10, 20, 50))
    if q1 == q3:
        return DistributionProfile(f"Most values are {_format_rounded(median)}.", robust_candidates)
    ratio = compute_tail_ratio(x)
    if is_skewed_ratio(ratio, count, _MIN_SKEW_RATIO):
        return _profile_skewed_distribution(
            x, ratio, f"Skewed ({median_text}): {format_tail_ratio(ratio)}"
        )
    tail_weight = (high - low) / (q3 - q1)
    excess = math.log(tail_weight / _GAUSSIAN_TAIL_WEIGHT) / max(0.12, 2.5 / math.sqrt(count))
    sigma, deviation = estimate_mad_sigma(x, median), float(x.std())
    if excess > 1 or not deviation < (1.2 + 2 / math.sqrt(count)) * sigma:
        description = (
            f"Heavy-tailed ({median_text}): its standard deviation is "
            f"{_format_rounded(deviation)}, and the MAD estimate is {_format_rounded(sigma)}."
        )
        return DistributionProfile(description, robust_candidates)
    if excess < -1:
        description = (
            f"Light-tailed, with quartiles {_format_rounded(q1)} and {_format_rounded(q3)}."
        )
        return DistributionProfile(
            description, _build_candidates("iqr", 2, 3), is_light_tailed=True
        )
    description = (
        f"Gaussian: mean {_format_rounded(x.mean())}, "
        f"standard deviation {_format_rounded(deviation)}."
    )
    return DistributionProfile(
        description, _build_candidates("zscore", 3.5, 4), is_light_tailed=True
    )


def _profile_skewed_distribution(x: Floats, ratio: float, description: str) -> DistributionProfile:
    positive = x[x > 0]
    # In a small sample, one negative value implies that the scale extends below zero.
    is_signed = x.min() < 0 and len(x) < _MIN_VALUES_TO_IGNORE_NEGATIVES
    if ratio > 1 and len(positive) >= _MIN_POSITIVE_FRACTION * len(x) and not is_signed:
        log_ratio = compute_tail_ratio(np.log(positive))
        if 1 / ratio < log_ratio < ratio and not is_skewed_ratio(
            log_ratio, len(positive), _MIN_LOG_SKEW_RATIO
        ):
            description += ". Its logarithms are nearly symmetric."
            candidates = _build_candidates("modified_zscore", 5, scale="log")
            return DistributionProfile(description, candidates, is_log=True, is_skewed=True)
    return DistributionProfile(
        f"{description}.", _build_candidates("adjusted_iqr", 3, 5, 10), is_skewed=True
    )


def profile_bimodal_distribution(x: Floats) -> DistributionProfile:
    """Profile a column whose apparent skew is caused by a distant cluster."""
    description = f"Most values lie around {_format_rounded(float(np.median(x)))}."
    return DistributionProfile(description, _build_candidates("modified_zscore"))


@np.errstate(over="ignore", invalid="ignore")
def profile_grouped_distribution(values: Floats, grouping: Grouping) -> DistributionProfile:
    """Profile the residuals from the group medians, ignoring NaN.

    Groups are often small, so every candidate is a robust detector.
    """
    finite_mask = np.isfinite(values)
    x, codes = values[finite_mask], grouping.grouping_column.codes[finite_mask]
    medians = compute_group_medians(x, codes)
    residuals, positive = x - medians, (x > 0) & (medians > 0)
    ratio = compute_tail_ratio(residuals)
    if positive.mean() >= _MIN_POSITIVE_FRACTION:
        logs = np.log(x[positive]) - np.log(medians[positive])
        # For amounts, the spread grows with the group's median, and no value is near zero.
        high_median_mask = medians[positive] > np.median(np.unique(medians[positive]))
        spreads = [
            np.abs(residuals[positive][mask]).mean()
            for mask in (high_median_mask, ~high_median_mask)
            if mask.any()
        ]
        is_heteroscedastic = len(spreads) == 2 and spreads[0] > 2 * spreads[1]
        is_log_symmetric = (
            is_skewed_ratio(ratio, len(x), _MIN_SKEW_RATIO)
            and 1 / ratio < compute_tail_ratio(logs) < ratio
        )
        if is_heteroscedastic or (ratio > 1 and is_log_symmetric):
            candidates = _build_candidates("modified_zscore", 5, 7, scale="log")
            candidates[1:1] = [candidates[0] | {"min_spread": floor} for floor in ("10%", "25%")]
            description = (
                "Within a group the variation is multiplicative, so logarithms are judged."
            )
            return DistributionProfile(description, candidates, is_log=True, is_skewed=True)
    if is_skewed_ratio(ratio, len(x), 2):
        candidates = [
            *_build_candidates("modified_zscore"),
            *_build_candidates("adjusted_iqr", 3, 5),
        ]
        return DistributionProfile(
            f"Within a group {format_tail_ratio(ratio)}.", candidates, is_skewed=True
        )
    return DistributionProfile("", _build_candidates("modified_zscore", 5, 7), is_light_tailed=True)
