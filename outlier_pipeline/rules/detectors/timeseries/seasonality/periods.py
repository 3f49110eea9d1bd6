"""Period inference: autocorrelation proposes periods, and the prediction error confirms them."""

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.timeseries.seasonality.profiles import (
    MIN_CYCLES,
    Cycle,
    estimate_profiles,
    estimate_robust_profiles,
)
from outlier_pipeline.rules.detectors.timeseries.smoothing import (
    compute_adjacent_means,
    compute_moving_mean,
    compute_moving_median,
    estimate_scale,
    winsorize,
)

MAX_PERIODS = 3
_MAX_TICKS = 1 << 16
_MIN_SEARCH_TICKS = 10_000
_SEARCH_CYCLES = 400
_MAX_MULTIPLES = 8
_MAX_REFINEMENT_TICKS = 8
_MIN_VALIDATION_ROWS = 4000
_MIN_T_STATISTIC = 2.5
_MAX_ROUNDING = 0.02
_MIN_GAIN = 0.02
_CLIP_SIGMAS = 4


def infer_periods(values: Floats, ticks: Indices) -> list[int]:
    """Return the periods of an ordered series in ticks, ascending."""
    # The densest stretch of bounded length keeps the cost independent of the size and of gaps.
    ends = np.searchsorted(ticks, ticks + min(_MAX_TICKS, 8 * len(ticks)))
    start = int(np.argmax(ends - np.arange(len(ticks))))
    values, ticks = values[start : ends[start]], ticks[start : ends[start]] - ticks[start]
    periods: list[int] = []
    rejected: set[int] = set()
    for _ in range(MAX_PERIODS):
        best, best_periods, best_gain = 0, periods, 0.0
        adjusted = _remove_seasonality(values, ticks, periods)
        for candidate in sorted(_propose_periods(adjusted, ticks) - rejected):
            # A multiple of the best candidate gets its turn once that one is removed.
            if any(period % candidate == 0 for period in periods) or (
                best and candidate % best == 0
            ):
                continue
            extended = sorted([*(p for p in periods if not _is_harmonic(p, candidate)), candidate])
            gain = _measure_gain(values, ticks, periods, extended)
            if not gain:
                rejected.add(candidate)
            elif gain > best_gain:
                best, best_periods, best_gain = candidate, extended, gain
        if not best:
            break
        periods = best_periods
        # A longer period is sought only up to a multiple of this one, which bounds the cost.
        end = np.searchsorted(ticks, max(_MIN_SEARCH_TICKS, _SEARCH_CYCLES * periods[-1]))
        values, ticks = values[:end], ticks[:end]
    # An early choice may only have approximated a later one, as 3 does half of 7.
    for period in periods.copy():
        others = [other for other in periods if other != period]
        is_divisor = any(other % period == 0 for other in others)
        if others and not is_divisor and not _measure_gain(values, ticks, others, periods):
            periods = others
    return periods


def _is_harmonic(period: int, longer: int) -> bool:
    """Whether `period` is part of the shape of `longer` (6 of 12), unlike a day in a week."""
    return longer % period == 0 and (period < 7 or longer < 5 * period)


def _propose_periods(values: Floats, ticks: Indices) -> set[int]:
    """Differences reveal sharp cycles under a strong trend; levels reveal smooth ones in noise."""
    max_period = (int(ticks[-1]) + 1) // MIN_CYCLES
    if max_period < 2 or len(values) < 4 * MIN_CYCLES:
        return set()
    levels = winsorize(values - np.median(values), _CLIP_SIGMAS)
    levels = levels - compute_moving_mean(levels, len(values) // MIN_CYCLES)
    candidates = set()
    for signal in (np.diff(values, prepend=values[0]), levels):
        signal = winsorize(signal - np.median(signal), _CLIP_SIGMAS)
        contrasts = _compute_contrasts(signal - signal.mean(), ticks, max_period)
        best = int(contrasts.argmax())
        # Under white noise, this z-score reaches about sqrt(2 ln n) among n periods.
        if contrasts[best] * np.sqrt(len(values) * _MAX_MULTIPLES) <= np.sqrt(
            2 * np.log(max_period)
        ):
            continue
        # A multiple of the period has about the same contrast as the period itself.
        fractions = best / np.arange(1, best // 2 + 1)
        nearest = np.rint(fractions).astype(np.intp)
        nearest = nearest[np.abs(nearest - fractions) <= _MAX_ROUNDING * fractions]
        is_peak = (contrasts[nearest] >= contrasts[nearest - 1]) & (
            contrasts[nearest] >= contrasts[np.minimum(nearest + 1, max_period)]
        )
        for ratio in (0.85, 0.5):
            period = nearest[is_peak & (contrasts[nearest] >= ratio * contrasts[best])].min()
            candidates.add(_refine_period(signal, ticks, int(period), max_period))
    return candidates


def _refine_period(signal: Floats, ticks: Indices, period: int, max_period: int) -> int:
    """The autocorrelation of a long, smooth cycle has a flat peak; folding is more precise."""

    def measure_explained_variance(period: int) -> float:
        phases = ticks % period
        return float((np.bincount(phases, signal) ** 2 / np.bincount(phases).clip(1)).sum())

    radius = min(period // 50, _MAX_REFINEMENT_TICKS)
    if not radius:
        return period
    neighbors = range(period - radius, min(period + radius, max_period) + 1)
    return max(neighbors, key=measure_explained_variance)


def _compute_contrasts(signal: Floats, ticks: Indices, max_period: int) -> Floats:
    """Per period, the autocorrelation at its multiples less the mean of the lags around them."""
    from scipy import fft

    grid = np.bincount(ticks, signal)
    size = fft.next_fast_len(2 * len(grid), real=True)
    covariances = fft.irfft(np.abs(fft.rfft(grid, size)) ** 2, size)[: len(grid)]
    contrasts, weights = np.zeros((2, max_period + 1))
    if covariances[0] <= 0:
        return contrasts
    overlaps = np.arange(len(grid), 0, -1) / len(grid)
    correlations = covariances / covariances[0] / overlaps
    integral = correlations.cumsum() - correlations / 2
    for multiple in range(1, _MAX_MULTIPLES + 1):
        periods = np.arange(2, min(max_period, (len(grid) - 2) * 2 // (2 * multiple + 1)) + 1)
        lags = periods * multiple
        starts = lags - periods // 2
        means = (integral[starts + periods] - integral[starts]) / periods
        contrasts[2 : len(periods) + 2] += (correlations[lags] - means) * overlaps[lags]
        weights[2 : len(periods) + 2] += overlaps[lags]
    # Periods with few multiples have noisier estimates, so they are shrunk.
    shrunk: Floats = contrasts / np.sqrt(np.maximum(weights, 1) * _MAX_MULTIPLES)
    return shrunk


def _remove_seasonality(values: Floats, ticks: Indices, periods: list[int]) -> Floats:
    if not periods:
        return values
    cycles = [Cycle(ticks, period) for period in periods]
    trend, seasonal = estimate_robust_profiles(values, cycles)
    detrended = seasonal + winsorize(values - trend - seasonal, _CLIP_SIGMAS)
    adjusted: Floats = values - np.sum(estimate_profiles(detrended, cycles), axis=0)
    return adjusted


def _measure_gain(values: Floats, ticks: Indices, current: list[int], extended: list[int]) -> float:
    """Return the relative reduction of the one-step prediction error, or 0 if insignificant."""
    start = min(
        np.searchsorted(ticks, ticks[-1] - 12 * extended[-1]),
        max(len(ticks) - _MIN_VALIDATION_ROWS, 0),
    )
    values, ticks = values[start:], ticks[start:]
    before, after = (
        _compute_prediction_errors(_remove_seasonality(values, ticks, periods))
        for periods in (current, extended)
    )
    limit = _CLIP_SIGMAS * estimate_scale(before)
    before, after = np.minimum(before, limit), np.minimum(after, limit)
    gains = before - after
    required = max(_MIN_T_STATISTIC * gains.std() / np.sqrt(len(gains)), _MIN_GAIN * before.mean())
    return float(gains.mean() / before.mean()) if gains.mean() > required else 0.0


def _compute_prediction_errors(values: Floats) -> Floats:
    trend = compute_moving_median(values, 15)
    clipped = trend + winsorize(values - trend, _CLIP_SIGMAS)
    errors = [np.abs(values - compute_adjacent_means(clipped, width)[0]) for width in (1, 3, 9, 27)]
    return min(errors, key=np.sum)
