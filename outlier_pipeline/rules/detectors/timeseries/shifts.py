"""Finds the steps between lasting levels in one ordered series."""

from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.timeseries.smoothing import (
    compute_moving_median,
    estimate_scale,
    winsorize,
)
from outlier_pipeline.rules.statistics.spread import MAD_PER_SIGMA

MIN_LEVEL_ROWS = 3
_MAX_DEFAULT_WINDOW = 30
_MIN_CANDIDATE_SCORE = 3
_MIN_WINDOWS_FOR_INFLATION = 10
_MAX_SPIKE_ROWS = 8
_JUMP_SIGMAS = 4.5


@dataclass(frozen=True)
class Noise:
    """An AR(1) model of the variation within a level."""

    innovation_scale: float
    autocorrelation: float
    inflation: float
    """The observed spread of the differences between adjacent windows over the model's, or 1."""


@dataclass(frozen=True)
class Shift:
    """A step at `index`, between the rows from `start` and the rows up to `end`."""

    start: int
    index: int
    end: int
    score: float

    def compute_levels(self, values: Floats) -> tuple[float, float]:
        before, after = values[self.start : self.index], values[self.index : self.end]
        return float(np.median(before)), float(np.median(after))


def infer_window(row_count: int) -> int:
    return max(min(row_count // 4, _MAX_DEFAULT_WINDOW), MIN_LEVEL_ROWS)


def calibrate_threshold(row_count: int) -> float:
    """Return a score that the maximum over a stationary series rarely reaches."""
    return float(np.sqrt(2 * np.log(row_count)) + 1.1 + 12 / row_count)


def estimate_noise(values: Floats, window: int, min_scale: float) -> Noise:
    """Estimate the noise so that the shifts themselves do not inflate it."""
    values = _clip_spikes(values, window)
    steps = np.diff(values, prepend=values[0])
    is_jump = np.abs(steps) > _JUMP_SIGMAS * max(estimate_scale(steps), min_scale)
    values = values - (steps * is_jump).cumsum()
    # A moving median follows the smaller shifts that remain.
    width = min(2 * window + 1, len(values))
    residuals = winsorize(values - compute_moving_median(values, width), 3)
    raw = float(residuals[1:] @ residuals[:-1] / (residuals @ residuals or 1))
    # Subtracting a local level biases the autocorrelation downward.
    autocorrelation = float(np.clip(raw + (1 + 4 * raw) / width, 0, 1))
    scale = max(float(winsorize(residuals[1:] - raw * residuals[:-1], 4).std()), min_scale)
    noise = Noise(scale, autocorrelation, 1)
    if len(values) < _MIN_WINDOWS_FOR_INFLATION * window:
        return noise
    shift_sizes = np.zeros(len(values))
    for shift in find_shifts(values, window, noise, 1.3 * calibrate_threshold(len(values))):
        before, after = shift.compute_levels(values)
        shift_sizes[shift.index] = after - before
    values = values - shift_sizes.cumsum()
    contrasts = _compare_windows(values[1:] - autocorrelation * values[:-1], window)
    spread = float(np.median(np.abs(contrasts))) / MAD_PER_SIGMA
    return Noise(scale, autocorrelation, max(spread / scale, 1))


def find_shifts(values: Floats, window: int, noise: Noise, threshold: float) -> list[Shift]:
    from scipy.ndimage import maximum_filter1d

    if len(values) < 2 * MIN_LEVEL_ROWS:
        return []
    values = _clip_spikes(values, window)
    contrasts = np.abs(_compare_windows(values, window))
    is_peak = contrasts == maximum_filter1d(contrasts, window | 1)
    is_peak &= contrasts > min(_MIN_CANDIDATE_SCORE, threshold) * noise.innovation_scale
    indices = np.unique(
        [_locate_step(values, peak, window) for peak in np.flatnonzero(is_peak).tolist()]
    )
    indices = indices[np.diff(indices, prepend=0) >= MIN_LEVEL_ROWS]
    bounds = [0, *indices.tolist(), len(values)]
    shifts = []
    for previous, index, following in zip(bounds, bounds[1:], bounds[2:], strict=False):
        start, end = max(previous, index - window), min(following, index + window)
        score = _score_step(values[start:end], index - start, noise)
        if abs(score) > threshold:
            shifts.append(Shift(start, index, end, score))
    return shifts


def _clip_spikes(values: Floats, window: int) -> Floats:
    """Replace excursions too short to be a level. Mirroring keeps a level at either end."""
    from scipy.ndimage import median_filter

    radius = min(max(window // 2, MIN_LEVEL_ROWS - 1), _MAX_SPIKE_ROWS, len(values) - 1)
    trend = median_filter(values, 2 * radius + 1, mode="mirror")
    limit = 3 * estimate_scale(np.diff(values))
    return np.where(np.abs(values - trend) > limit, trend, values)


def _standardize_differences(
    sums: Floats, starts: Indices | int, splits: Indices, ends: Indices | int
) -> Floats:
    """Return the mean after each split less the mean before it, scaled to the noise of one row."""
    left, right = splits - starts, ends - splits
    differences = (sums[ends] - sums[splits]) / right - (sums[splits] - sums[starts]) / left
    standardized: Floats = differences / np.sqrt(1 / left + 1 / right)
    return standardized


def _compare_windows(values: Floats, window: int) -> Floats:
    """Compare the `window` rows from each row with those before it. Near the ends, return 0."""
    splits = np.arange(MIN_LEVEL_ROWS, len(values) - MIN_LEVEL_ROWS + 1)
    starts, ends = np.maximum(splits - window, 0), np.minimum(splits + window, len(values))
    contrasts = np.zeros(len(values))
    contrasts[splits] = _standardize_differences(
        np.append(0, values.cumsum()), starts, splits, ends
    )
    return contrasts


def _locate_step(values: Floats, peak: int, window: int) -> int:
    """Return the least-squares position of a single step within `window` rows of `peak`."""
    start = max(peak - window, 0)
    sums = np.append(0, values[start : peak + window].cumsum())
    splits = np.arange(MIN_LEVEL_ROWS, len(sums) - MIN_LEVEL_ROWS)
    return int(
        start + splits[np.abs(_standardize_differences(sums, 0, splits, len(sums) - 1)).argmax()]
    )


def _score_step(values: Floats, index: int, noise: Noise) -> float:
    """Return the generalized least squares z-score of a step, or 0 if a line fits better."""
    rows = np.arange(len(values))
    columns = np.array([np.ones(len(values)), rows >= index, rows, values])
    phi = min(noise.autocorrelation, 0.999)
    whitened = np.hstack(
        (columns[:, :1] * np.sqrt(1 - phi**2), columns[:, 1:] - phi * columns[:, :-1])
    )
    constant, others = whitened[0], whitened[1:]
    step, line, response = others - np.outer(others @ constant / (constant @ constant), constant)
    step_score, line_score = (item @ response / np.sqrt(item @ item) for item in (step, line))
    if abs(step_score) <= abs(line_score):
        return 0.0
    return float(step_score / noise.innovation_scale / noise.inflation)
