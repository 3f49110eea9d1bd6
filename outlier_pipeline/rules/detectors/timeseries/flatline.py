import numpy as np
from pydantic import Field

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.sizes import LengthField, check_duration_has_times
from outlier_pipeline.rules.detectors.timeseries.steps import is_within_limit


class Flatline(Detector):
    """Flags a stuck value: every row after the first of a run that stays within a tolerance."""

    names = ("flatline",)
    tags = DetectorTags(row_context="ordered_group", requires_fit=False)

    window: LengthField = Field(description="The shortest run: rows, or a duration such as 2h.")
    tolerance: float = Field(0, ge=0, description="The largest range of the values in a run.")

    def check_order_by(self, order_by: str | None) -> None:
        check_duration_has_times("window", self.window, order_by)

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a longer window"]

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        series = OrderedSeries(sample)
        series.check_duration("window", self.window)
        firsts, lasts = self._find_runs(series)
        if self.tolerance and len(firsts):
            firsts, lasts = self._find_narrow_windows(series, firsts, lasts)
        return series.restore_detections(Detections(_expand_ranges(firsts + 1, lasts + 1)))

    def _find_runs(self, series: OrderedSeries) -> tuple[Indices, Indices]:
        """Return the first and last index of each long run of steps within `tolerance`."""
        values = series.values
        is_repeat = np.zeros(len(values) + 1, dtype=bool)
        is_repeat[1:-1] = is_within_limit(values[1:], values[:-1], self.tolerance)
        is_repeat[series.starts] = False
        edges = np.flatnonzero(is_repeat[1:] != is_repeat[:-1])
        firsts, lasts = edges[::2], edges[1::2]
        if self.window.is_duration:
            is_long = series.times[lasts] - series.times[firsts] >= self.window.size
        else:
            is_long = lasts - firsts + 1 >= self.window.size
        return firsts[is_long], lasts[is_long]

    def _find_narrow_windows(
        self, series: OrderedSeries, run_firsts: Indices, run_lasts: Indices
    ) -> tuple[Indices, Indices]:
        """Small steps can add up, so return the runs' windows whose range is within `tolerance`."""
        indices = _expand_ranges(run_firsts, run_lasts + 1)
        run_lengths = run_lasts + 1 - run_firsts
        firsts, lasts = (indices - (self.window.size - 1))[None], indices[None]
        if self.window.is_duration:
            # With irregular times, the shortest windows to a row and from a row differ.
            size = self.window.size
            firsts = np.array([series.search_times(indices, -size, "right") - 1, indices])
            lasts = np.array([indices, series.search_times(indices, size, "left")])
        is_in_run = (firsts >= run_firsts.repeat(run_lengths)) & (
            lasts <= run_lasts.repeat(run_lengths)
        )
        run_offsets = (lasts - indices + np.arange(len(indices)))[is_in_run]
        firsts, lasts = firsts[is_in_run], lasts[is_in_run]
        minima, maxima = _compute_trailing_extremes(
            series.values[indices], run_offsets, lasts - firsts + 1
        )
        is_narrow = is_within_limit(maxima, minima, self.tolerance)
        # Windows overlap, so each is trimmed to the rows that no earlier window covers.
        firsts, lasts = np.sort(firsts[is_narrow]), np.sort(lasts[is_narrow])
        firsts[1:] = np.maximum(firsts[1:], lasts[:-1])
        return firsts, lasts


def _expand_ranges(starts: Indices, ends: Indices) -> Indices:
    lengths = ends - starts
    indices: Indices = np.arange(lengths.sum()) + (ends - lengths.cumsum()).repeat(lengths)
    return indices


def _compute_trailing_extremes(values: Floats, lasts: Indices, lengths: Indices) -> Floats:
    """Return the minima and maxima of the `lengths` values up to each of `lasts`, inclusive.

    Two overlapping spans, whose width is a power of 2, cover each window.
    """
    extremes = np.empty((2, len(lasts)))
    for result, combine in zip(extremes, (np.minimum, np.maximum), strict=True):
        spans, width = values, 1
        while width <= lengths.max(initial=0):
            selected = np.flatnonzero((lengths >= width) & (lengths < 2 * width))
            ends = lasts[selected] + 1
            result[selected] = combine(spans[ends - lengths[selected]], spans[ends - width])
            spans, width = combine(spans[:-width], spans[width:]), 2 * width
    return extremes
