"""Thresholds that need no estimate of the outlier fraction."""

from statistics import NormalDist

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.options import NumberOrPercent
from outlier_pipeline.rules.detectors.multivariate.features import MAX_SCALED_VALUE

_INITIAL_MEDIAN_MULTIPLE = 10
_MAX_ITERATIONS = 50
_GAP_RATIO = 1.6
_MAX_OUTLIER_FRACTION = 1 / 3
_SINGLE_CELL_MARGIN = 10
_MULTI_CELL_MARGIN = 4

QUOTA_NOTE_PREFIX = "contamination is a quota:"
"""The prefix of the note of a fit that uses `contamination`."""


def compute_log_fence(
    scores: Floats,
    *,
    initial_threshold: float | None = None,
    quantile: float = 0.9,
    sigma_count: float = 3,
) -> float:
    """Return the median of the log `scores` plus `sigma_count` σ, with σ estimated from `quantile`.

    The fence rises on skewed data, where a theoretical threshold would flag the whole tail. It is
    first computed from the scores up to `_GAP_RATIO` times `initial_threshold`, then from those up
    to that multiple of the last fence, and so on. It therefore follows a long tail but stops at a
    gap, so that many outliers cannot mask themselves.
    """
    logs = np.sort(np.log(scores[scores > 0]))
    if not len(logs):
        return 0.0

    def compute_fence(count: int) -> float:
        median, high = np.quantile(logs[:count], [0.5, quantile])
        sigma = (high - median) / NormalDist().inv_cdf(quantile)
        return float(np.exp(min(median + sigma_count * sigma, np.log(MAX_SCALED_VALUE / 10))))

    fence = initial_threshold or _INITIAL_MEDIAN_MULTIPLE * float(np.exp(logs[len(logs) // 2]))
    included_count = 0
    for _ in range(_MAX_ITERATIONS):
        next_count = int(np.searchsorted(logs, np.log(fence * _GAP_RATIO), "right"))
        if next_count <= included_count:
            break
        fence, included_count = compute_fence(next_count), next_count
    # A larger fraction beyond a gap is a second population, not outliers.
    is_one_population = included_count >= (1 - _MAX_OUTLIER_FRACTION) * len(logs)
    return fence if is_one_population else compute_fence(len(logs))


def compute_quota_threshold(scores: Floats, quota: NumberOrPercent) -> float:
    """Return a threshold that at most `quota` of `scores` exceed. Ties at it are not flagged."""
    index = len(scores) - 1 - int(quota.to_absolute(len(scores)))
    if index < 0:
        return float(np.nextafter(scores.min(), -np.inf))
    return float(np.partition(scores, index)[index])


def fit_feature_limits(points: Floats) -> Floats:
    """Return each feature's four limits for `find_extreme_cells`, in ascending order."""
    single, multi = _SINGLE_CELL_MARGIN, _MULTI_CELL_MARGIN
    margins = np.array([[-single], [-multi], [multi], [single]])
    limits: Floats = np.quantile(np.sort(points), [0.01, 0.02, 0.98, 0.99], axis=1) + margins
    return limits


def find_extreme_cells(points: Floats, limits: Floats) -> Mask:
    """Return a mask of the cells that flag their row regardless of its score.

    One cell beyond the outer `limits` suffices, since a forest misses it among many columns. Two
    cells beyond the inner `limits` do too: a remote cluster of outliers is dense, so LOF and a
    forest give it normal scores.
    """
    lowest, low, high, highest = limits[:, :, None]
    extreme_mask: Mask = (points < low) | (points > high)
    rows = np.flatnonzero(extreme_mask.any(axis=0))
    single_rows = rows[extreme_mask[:, rows].sum(axis=0) < 2]
    single_points = points[:, single_rows]
    extreme_mask[:, single_rows] = (single_points < lowest) | (single_points > highest)
    return extreme_mask
