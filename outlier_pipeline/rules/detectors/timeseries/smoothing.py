"""Moving statistics of one ordered series."""

import numpy as np

from outlier_pipeline.core.column import Floats

LEVEL_WIDTHS = (1, 2, 4, 8, 16)
"""Candidate row counts for a level: 1 suits a random walk, and 16 suits white noise."""
_NORMAL_Q90 = 1.6449
"""The 0.9 quantile of the absolute value of a standard normal variable."""
_MAX_QUANTILE_VALUES = 20_011


def estimate_scale(residuals: Floats) -> float:
    """Return a robust standard deviation. Unlike the MAD, it grows with heavy tails."""
    if len(residuals) > _MAX_QUANTILE_VALUES:
        # A regular stride could select a single phase of a cycle.
        residuals = residuals[
            np.random.default_rng(0).integers(len(residuals), size=_MAX_QUANTILE_VALUES)
        ]
    if not len(residuals):
        return 0.0
    rank = int(0.9 * (len(residuals) - 1))
    return float(np.partition(np.abs(residuals), rank)[rank]) / _NORMAL_Q90


def estimate_resolution(values: Floats) -> float:
    """Return the smallest change that finite `values` can express, such as 0.5 for half degrees."""
    distinct = np.unique(values[-_MAX_QUANTILE_VALUES:])
    units = (10.0**-digits for digits in range(7) if (distinct.round(digits) == distinct).all())
    # With few distinct values, their smallest distance may be that of an outlier.
    magnitude = abs(float(np.quantile(values[-_MAX_QUANTILE_VALUES:], 0.5, method="nearest")))
    limit = max(next(units, 0), 0.05 * magnitude) or 1e-12
    return float(np.diff(distinct).min(initial=limit))


def winsorize(residuals: Floats, limit: float) -> Floats:
    """Clip `residuals` at `limit` robust standard deviations from 0."""
    bound = limit * estimate_scale(residuals)
    return residuals.clip(-bound, bound)


def compute_moving_mean(values: Floats, width: int) -> Floats:
    """Return centered means. Near either end, the first or last whole window is used."""
    width = min(width, len(values))
    sums = np.concatenate(([0], values.cumsum()))
    means = (sums[width:] - sums[:-width]) / width
    return np.concatenate(
        (means[:1].repeat(width // 2), means, means[-1:].repeat((width - 1) // 2))
    )


def compute_moving_median(values: Floats, width: int) -> Floats:
    """Return centered medians over an odd `width`, with the ends of `compute_moving_mean`."""
    from scipy.ndimage import median_filter

    margin = (min(width, len(values)) - 1) // 2
    medians: Floats = median_filter(values, 2 * margin + 1)
    last = len(values) - 1 - margin
    medians[:margin], medians[last:] = medians[margin], medians[last]
    return medians


def extrapolate_ends(trend: Floats, width: int) -> Floats:
    """Replace the constant ends of a moving statistic, in place, by continuing its slope."""
    margin = (width - 1) // 2
    distance = min(width, len(trend) - 1 - 2 * margin)
    if distance >= margin > 0:
        for view in (trend, trend[::-1]):
            slope = (view[margin + distance] - view[margin]) / distance
            view[:margin] -= slope * np.arange(margin, 0, -1)
    return trend


def compute_adjacent_means(values: Floats, width: int) -> tuple[Floats, Floats]:
    """Return the means of up to `width` values before each value, and after it.

    The first value has none before it and takes the mean after it, and conversely for the last.
    """
    count, width = len(values), min(width, len(values) - 1)
    before, after = np.empty((2, count))
    if width == 1:
        before[1:], after[:-1] = values[:-1], values[1:]
    else:
        sums, lengths = np.concatenate(([0], values.cumsum())), np.arange(1, width)
        means = (sums[width:] - sums[:-width]) / width
        before[width:], after[: count - width] = means[:-1], means[1:]
        before[1:width] = sums[1:width] / lengths
        after[count - width : -1] = ((sums[-1] - sums[-1 - lengths]) / lengths)[::-1]
    before[0], after[-1] = after[0], before[-1]
    return before, after
