"""Finds points and short bursts that depart from the level on both sides of them."""

from dataclasses import dataclass
from operator import itemgetter
from statistics import NormalDist

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.timeseries.seasonality.profiles import Cycle
from outlier_pipeline.rules.detectors.timeseries.smoothing import (
    LEVEL_WIDTHS,
    compute_adjacent_means,
    compute_moving_mean,
    estimate_scale,
)

MAX_BURST_ROWS = 8
_BURST_FACTOR = 1.15
_RANDOM_WALK_BURST_FACTOR = 1.4
"""A burst's threshold over a point's. Two chance steps of a random walk can resemble a burst."""
_MIN_STEP_RATIO = 0.4
"""The smaller of the steps into and out of a segment over the larger. A level shift has 0."""
_WIDTH_SELECTION_ROWS = 10_000
_SCALE_ROWS = 41
_SCALE_CYCLES = 21
_MIN_TAIL_ROWS = 10
_MAX_TAIL_FACTOR = 1.6


@dataclass(frozen=True, eq=False)
class Segments:
    """Each array has one element per row. A flagged row's level is interpolated across it."""

    flagged_mask: Mask
    levels: Floats
    scales: Floats


def find_segments(
    values: Floats,
    threshold: float,
    min_scale: Floats | float,
    previous: Segments | None = None,
    cycle: Cycle | None = None,
) -> Segments:
    """Test seasonally adjusted `values`, with levels that exclude the `previous` pass's flags.

    With `cycle`, phases that are noisy in the other cycles get a larger scale.
    """
    excluded_mask = np.zeros(len(values), dtype=bool) if previous is None else previous.flagged_mask
    context = values if previous is None else np.where(excluded_mask, previous.levels, values)
    width = min(LEVEL_WIDTHS, key=lambda width: _measure_error(context, width))
    before, after = compute_adjacent_means(context, width)
    levels = (before + after) / 2
    residuals = values - levels
    scales = np.maximum(_estimate_local_scales(residuals, excluded_mask), min_scale)
    if cycle is not None:
        squares = np.minimum((residuals / scales) ** 2, 25)
        scales *= np.sqrt(np.maximum(1, (1 + cycle.compute_means(squares, _SCALE_CYCLES)) / 2))
    if previous is not None:
        scales *= estimate_tail_factor((residuals / scales)[~excluded_mask])

    min_step = threshold * 2 * _MIN_STEP_RATIO / (1 + _MIN_STEP_RATIO)
    entry_steps = (values - before) / scales
    starts = np.union1d(np.flatnonzero(np.abs(entry_steps) > min_step), [0])
    burst_factor = _BURST_FACTOR if width > 1 else _RANDOM_WALK_BURST_FACTOR
    test = _SegmentTest(
        values, before, after, scales, burst_factor, max(1, estimate_scale(entry_steps))
    )
    candidates: list[tuple[float, int, Floats]] = []
    for length in range(1, min(MAX_BURST_ROWS, len(values) // 4) + 1):
        outliers, strengths, lines = test.run(starts, length, threshold)
        # Around a stable level, each row of a burst is independent evidence.
        strengths *= length**0.5 if width > 1 else 1
        candidates += zip(strengths.tolist(), outliers.tolist(), lines, strict=True)

    flagged_mask = np.zeros(len(values), dtype=bool)
    for _, start, line in sorted(candidates, key=itemgetter(0), reverse=True):
        end = start + len(line)
        # Next to a stronger segment that `context` still contains, the step is an artifact.
        padded = slice(max(start - 1, 0), end + 1)
        is_artifact = (flagged_mask[padded] & ~excluded_mask[padded]).any()
        if not (is_artifact or flagged_mask[start:end].any()):
            flagged_mask[start:end], levels[start:end] = True, line
    return Segments(flagged_mask, levels, scales)


@dataclass(frozen=True, eq=False)
class _SegmentTest:
    values: Floats
    before: Floats
    after: Floats
    scales: Floats
    burst_factor: float
    extrapolation_factor: float
    """The error of a level from one side, at either end of the series, relative to `scales`."""

    def run(self, starts: Indices, length: int, threshold: float) -> tuple[Indices, Floats, Floats]:
        """Return the outlying segments' start indices, strengths and interpolated levels."""
        values, scales = self.values, self.scales
        starts = starts[starts + length <= len(values)]
        lasts = starts + length - 1
        is_first, is_last = starts == 0, lasts == len(values) - 1
        left = np.where(is_first, self.after[lasts], self.before[starts])
        right = np.where(is_last, left, self.after[lasts])
        signs = np.sign(values[starts] - left)
        entries, exits = (values[starts] - left) * signs, (values[lasts] - right) * signs
        steps = (entries / scales[starts] + exits / scales[lasts]) / 2
        factors = np.where(
            is_first | is_last,
            self.extrapolation_factor * length**0.5,
            self.burst_factor if length > 1 else 1,
        )
        is_balanced = np.minimum(entries, exits) >= _MIN_STEP_RATIO * np.maximum(entries, exits)
        kept = np.flatnonzero((steps > threshold * factors) & is_balanced)
        rows = starts[kept, None] + np.arange(length)
        fractions = np.arange(1, length + 1) / (length + 1)
        lines = left[kept, None] + (right - left)[kept, None] * fractions
        scores = ((values[rows] - lines) * signs[kept, None] / scales[rows]).min(axis=1)
        strengths = np.minimum(steps[kept], 1.5 * scores) / factors[kept]
        is_outlier = scores > threshold
        return starts[kept][is_outlier], strengths[is_outlier], lines[is_outlier]


def estimate_tail_factor(scores: Floats) -> float:
    """Return how far the tail of standardized `scores` exceeds a normal distribution's."""
    tail_count = max(len(scores) // 200, _MIN_TAIL_ROWS)
    if len(scores) < 10 * tail_count:
        return 1.0
    observed = np.partition(np.abs(scores), -tail_count)[-tail_count]
    expected = NormalDist().inv_cdf(1 - tail_count / len(scores) / 2)
    return float(np.clip(observed / expected, 1, _MAX_TAIL_FACTOR))


def _measure_error(values: Floats, width: int) -> float:
    values = values[-_WIDTH_SELECTION_ROWS:]
    before, after = compute_adjacent_means(values, width)
    return estimate_scale(values - (before + after) / 2)


def _estimate_local_scales(residuals: Floats, excluded_mask: Mask) -> Floats:
    """Blend the variance near each row with the overall variance, which is more precise."""
    variance = estimate_scale(residuals[~excluded_mask]) ** 2
    squares = np.where(excluded_mask, variance, np.minimum(residuals**2, 9 * variance))
    blended = (2 * compute_moving_mean(squares, _SCALE_ROWS) + variance) / 3
    small_sample_factor = 1 + 6 / len(residuals)
    scales: Floats = np.sqrt(np.maximum(blended, 2 / 3 * variance)) * small_sample_factor
    return scales
