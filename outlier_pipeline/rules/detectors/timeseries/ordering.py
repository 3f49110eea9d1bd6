"""A sample as one ordered series per group, for every rule that depends on row order."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Column, Floats, Indices, Mask, expand_by_mask
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.rules.detectors.base import Detections, Sample
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowSize
from outlier_pipeline.rules.statistics.grouped import GroupedValues, argsort_by_group
from outlier_pipeline.rules.statistics.search_keys import build_group_sort_keys


class OrderedSeries:
    """The rows sorted by group and then by time. Tied rows keep their input order.

    An index refers to this order, and a row to the sample's. A group may be empty.
    """

    def __init__(self, sample: Sample, default_time_column: Column | None = None) -> None:
        self._sample = sample
        self.time_column = sample.auxiliary_columns.get("order_by", default_time_column)
        self.sizes = sample.group_sizes
        self.ends = np.cumsum(self.sizes)
        self.starts = self.ends - self.sizes
        groups = sample.group_indices
        is_contiguous = groups is None or not (groups[1:] < groups[:-1]).any()
        self.order = (
            None if groups is None or is_contiguous else argsort_by_group(groups, len(self.sizes))
        )
        self._times: Floats | None = None
        if self.time_column is not None:
            _check_time_kind(self.time_column, ("date", "number"), "numbers or dates")
            self._sort_by_time(self.time_column.numbers)

    def _sort_by_time(self, input_times: Floats) -> None:
        self._times = times = self.sort_values(input_times)
        is_unsorted = np.append(False, ~(times[1:] >= times[:-1]))
        is_unsorted[self.first_indices] = False
        if is_unsorted.any():
            self.order = np.argsort(input_times, kind="stable")
            if (groups := self._sample.group_indices) is not None:
                self.order = self.order[argsort_by_group(groups[self.order], len(self.sizes))]
            self._times = input_times.take(self.order)

    def check_duration(self, key: str, size: WindowSize | None) -> None:
        """Raise SpecError if the option `key` is a duration and the times are not dates."""
        if size is not None and size.is_duration and self.time_column is not None:
            _check_time_kind(self.time_column, ("date",), f"dates, as {key}: {size} needs")

    def sort_values[Scalar: np.generic](self, by_row: NDArray[Scalar]) -> NDArray[Scalar]:
        return by_row if self.order is None else by_row.take(self.order)

    def restore_order[Scalar: np.generic](self, by_index: NDArray[Scalar]) -> NDArray[Scalar]:
        if self.order is None:
            return by_index
        by_row = np.empty_like(by_index)
        by_row[self.order] = by_index
        return by_row

    def to_input_rows(self, indices: Indices) -> Indices:
        return indices if self.order is None else self.order[indices]

    def restore_detections(self, by_index: Detections) -> Detections:
        """Convert detections whose `flagged_rows` and row arrays are in series order."""
        if self.order is None:
            return by_index
        rows = self.order[by_index.flagged_rows]
        by_row = replace(by_index.map_row_arrays(self.restore_order), flagged_rows=rows)
        return by_row.take(np.argsort(rows))

    @cached_property
    def values(self) -> Floats:
        return self.sort_values(self._sample.values)

    @cached_property
    def group_indices(self) -> NDArray[np.int32] | None:
        if self._sample.group_indices is None:
            return None
        return np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes)

    @cached_property
    def first_indices(self) -> Indices:
        """The start of each nonempty group."""
        return self.starts[self.sizes > 0]

    @cached_property
    def positions(self) -> Floats:
        """Each row's index within its group, in which rows with a missing value count."""
        if self._sample.compute_positions is None:
            positions = np.arange(self._sample.row_count, dtype=np.float64)
            if len(self.sizes) > 1:
                positions -= self.starts.repeat(self.sizes)
            return positions
        return self.sort_values(self._sample.compute_positions())

    @property
    def times(self) -> Floats:
        """The values of `order_by`, or `positions` without it."""
        return self.positions if self._times is None else self._times

    def get_coordinates(self, size: WindowSize) -> Floats:
        """Return the axis on which `size` is a distance."""
        return self.times if size.is_duration else self.positions

    @cached_property
    def intervals(self) -> Floats:
        """The time since the previous row of the group, or 0 for its first row."""
        intervals = np.empty(len(self.times))
        np.subtract(self.times[1:], self.times[:-1], out=intervals[1:])
        intervals[self.first_indices] = 0
        return intervals

    @cached_property
    def median_intervals(self) -> Floats:
        """Per group, the median of its positive intervals, or 0 if it has none."""
        medians, is_nonempty = np.zeros(len(self.sizes)), self.sizes > 0
        grouped = GroupedValues(self.intervals, self.sizes[is_nonempty])
        zero_counts = grouped.count_matches(self.intervals == 0)
        medians[is_nonempty] = grouped.compute_quantile(0.5, skip_count=zero_counts)
        return medians

    def iter_groups(self) -> Iterator[tuple[int, slice]]:
        """Yield the index and the extent of each nonempty group."""
        for group in np.flatnonzero(self.sizes).tolist():
            yield group, slice(int(self.starts[group]), int(self.ends[group]))

    def find_groups(self, indices: Indices) -> Indices:
        return np.searchsorted(self.ends, indices, side="right")

    def broadcast_to_rows[Scalar: np.generic](
        self, per_group: NDArray[Scalar], indices: Indices | slice
    ) -> NDArray[Scalar]:
        """Without groups, return a single element that broadcasts."""
        if self.group_indices is None:
            return per_group[:1]
        return per_group.take(self.group_indices[indices])

    def search_times(
        self, indices: Indices | slice, offset: float, side: Literal["left", "right"]
    ) -> Indices:
        """Return where the time of each of `indices`, plus `offset`, sorts within its group."""
        return np.searchsorted(self._search_keys, self._build_search_keys(indices, offset), side)

    @cached_property
    def _search_keys(self) -> NDArray[np.float64 | np.complex128]:
        return self._build_search_keys(slice(None), 0)

    def _build_search_keys(
        self, indices: Indices | slice, offset: float
    ) -> NDArray[np.float64 | np.complex128]:
        times = self.times[indices] + offset
        if self.group_indices is None:
            return times
        return build_group_sort_keys(self.group_indices[indices], times)


def compute_row_positions(sample: Sample, counted_mask: Mask) -> Floats:
    """Return each row's index in the series of the rows of `counted_mask`, or NaN outside it."""
    series = OrderedSeries(replace(sample, compute_positions=None).filter_rows(counted_mask))
    return expand_by_mask(series.restore_order(series.positions), counted_mask)


def find_infinite_rows(sample: Sample) -> dict[str, Mask]:
    """Implement `Detector.find_unsupported_rows` for a detector that cannot flag an infinity."""
    return {"the value is infinite; an earlier range rule can remove it": np.isinf(sample.values)}


def _check_time_kind(column: Column, kinds: tuple[str, ...], description: str) -> None:
    if column.column_type.kind not in kinds:
        raise SpecError(
            f"order_by: {quote_text(column.name)} does not hold {description}",
            hint="name another column, or set input.types or input.date_format",
        )
