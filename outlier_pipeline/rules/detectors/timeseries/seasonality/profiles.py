"""The seasonal component of a series: each row's deviation from the trend in nearby cycles."""

from collections.abc import Sequence

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.timeseries.smoothing import (
    compute_moving_mean,
    compute_moving_median,
    extrapolate_ends,
    winsorize,
)

MIN_CYCLES = 3
_MEDIAN_CYCLES = 5
_MEAN_CYCLES = (5, 11, 41)
_MIN_TREND_ROWS = 15
_CLIP_SIGMAS = 4


class Cycle:
    """The rows of a series by phase. `ticks` are their times in whole sampling intervals."""

    def __init__(self, ticks: Indices, period: int) -> None:
        self.period = period
        phases = ticks % period
        self._order = np.argsort(phases.astype(np.min_scalar_type(period)), kind="stable")
        sizes = np.unique_counts(phases).counts if period > len(ticks) else np.bincount(phases)
        self._sizes = sizes.repeat(sizes)
        self._starts = (sizes.cumsum() - sizes).repeat(sizes)
        self._windows: dict[int, tuple[Indices, Indices]] = {}
        self._sparse_rows = self._order[self._sizes < MIN_CYCLES]
        cycle_ends = np.flatnonzero(np.diff((ticks - ticks[0]) // period, append=-1))
        self.row_count = int(np.median(np.diff(cycle_ends, prepend=-1)))
        """The usual number of rows in one cycle."""

    def _get_windows(self, cycle_count: int) -> tuple[Indices, Indices]:
        """Return the start and length of each row's window of `cycle_count` rows of its phase."""
        if cycle_count not in self._windows:
            lengths = np.minimum(self._sizes, cycle_count)
            starts = np.maximum(np.arange(len(lengths)) - cycle_count // 2, self._starts)
            np.minimum(starts, self._starts + self._sizes - lengths, out=starts)
            self._windows[cycle_count] = starts, lengths
        return self._windows[cycle_count]

    def _restore_order(self, by_phase: Floats) -> Floats:
        """Also interpolate the rows of phases that have too few values for an estimate."""
        profile = np.empty(len(by_phase))
        profile[self._order] = by_phase
        if len(self._sparse_rows) == len(profile):
            return np.zeros(len(profile))
        if len(self._sparse_rows):
            rows = np.delete(np.arange(len(profile)), self._sparse_rows)
            profile[self._sparse_rows] = np.interp(self._sparse_rows, rows, profile[rows])
        return profile

    def compute_medians(self, values: Floats) -> Floats:
        """Return the median of each row and the nearest rows of its phase."""
        starts, lengths = self._get_windows(_MEDIAN_CYCLES)
        by_phase = values[self._order]
        a, b, c, d, e = (by_phase.take(starts + i, mode="clip") for i in range(_MEDIAN_CYCLES))
        if lengths.min() < _MEDIAN_CYCLES:
            d, e = np.where(lengths > 3, d, -np.inf), np.where(lengths > 4, e, np.inf)
        # A selection network is several times faster than sorting the windows.
        low = np.maximum(np.minimum(a, b), np.minimum(c, d))
        high = np.minimum(np.maximum(a, b), np.maximum(c, d))
        return self._restore_order(e.clip(np.minimum(low, high), np.maximum(low, high)))

    def compute_means(self, values: Floats, cycle_count: int) -> Floats:
        """Return the mean of the nearest rows of each row's phase, without the row itself."""
        starts, lengths = self._get_windows(cycle_count)
        by_phase = values[self._order]
        sums = np.concatenate(([0], by_phase.cumsum()))
        totals = sums[starts + lengths] - sums[starts] - by_phase
        return self._restore_order(totals / np.maximum(lengths - 1, 1))


def estimate_trend(adjusted: Floats, cycle: Cycle) -> Floats:
    """Return a moving median of seasonally `adjusted` values, which preserves level shifts."""
    width = max(cycle.row_count, _MIN_TREND_ROWS) | 1
    return extrapolate_ends(compute_moving_median(adjusted, width), width)


def estimate_robust_profiles(values: Floats, cycles: Sequence[Cycle]) -> tuple[Floats, Floats]:
    """Return the trend and the seasonal component, from medians that outliers do not affect."""
    longest = cycles[-1].row_count
    width = longest * -(-_MIN_TREND_ROWS // longest)
    center = np.median(values)
    trend = center + compute_moving_mean(winsorize(values - center, _CLIP_SIGMAS), width)
    trend, seasonal = extrapolate_ends(trend, width), np.zeros(len(values))
    # The longest period's profile includes those of its divisors.
    independent = [*(item for item in cycles if cycles[-1].period % item.period), cycles[-1]]
    for cycle in independent:
        seasonal += cycle.compute_medians(values - trend - seasonal)
    trend = estimate_trend(values - seasonal, cycles[-1])
    seasonal = np.zeros(len(values))
    for cycle in independent:
        seasonal += cycle.compute_medians(values - trend - seasonal)
    return trend, seasonal


def estimate_profiles(detrended: Floats, cycles: Sequence[Cycle]) -> list[Floats]:
    """Return one leave-one-out component per cycle, from values without outliers.

    The number of cycles to average, and whether to smooth across phases, minimize the error.
    """
    profiles = []
    for cycle in cycles:
        candidates = [cycle.compute_means(detrended, count) for count in _MEAN_CYCLES]
        if (width := cycle.row_count // 16 | 1) > 1:
            candidates += [compute_moving_mean(item, width) for item in candidates]
        errors = [_measure_error(detrended - item) for item in candidates]
        profiles.append(candidates[np.argmin(errors)])
        detrended = detrended - profiles[-1]
    return profiles


def _measure_error(residuals: Floats) -> float:
    return float(np.abs(np.diff(residuals)).sum())
