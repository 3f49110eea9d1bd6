"""The window centered on each row of an ordered series."""

import numpy as np

from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowSize


class CenteredWindows:
    def __init__(self, series: OrderedSeries, window: WindowSize) -> None:
        series.check_duration("window", window)
        self._series, self._window = series, window

    def compute_bounds(self, block: slice) -> tuple[Indices, Indices]:
        """Return each window's start index and exclusive end index. Both are nondecreasing."""
        series, size = self._series, self._window.size
        if self._window.is_duration:
            return (
                series.search_times(block, -size / 2, "left"),
                series.search_times(block, size / 2, "right"),
            )
        starts = np.arange(block.start - size // 2, block.stop - size // 2)
        ends = np.minimum(starts + size, series.broadcast_to_rows(series.ends, block))
        return np.maximum(starts, series.broadcast_to_rows(series.starts, block), out=starts), ends

    def find_coarse_time_groups(self) -> Mask:
        """Per group, return whether times repeat and no window spans two distinct times."""
        series, radius = self._series, self._window.size / 2
        if not self._window.is_duration:
            return np.zeros(len(series.sizes), dtype=bool)
        intervals = series.intervals.copy()
        intervals[series.starts] = np.nan
        has_ties, has_short, has_long = (
            np.logical_or.reduceat(mask, series.starts)
            for mask in (
                intervals == 0,
                (intervals > 0) & (intervals <= radius),
                intervals > radius,
            )
        )
        is_coarse: Mask = has_ties & has_long & ~has_short
        return is_coarse

    def estimate_cell_count(self) -> int:
        """Return the approximate sum of the windows' sizes."""
        row_count = len(self._series.values)
        indices = range(0, row_count, row_count // 16 + 1)
        bounds = np.array([self.compute_bounds(slice(index, index + 1)) for index in indices])
        return int((bounds[:, 1] - bounds[:, 0]).mean() * row_count)
