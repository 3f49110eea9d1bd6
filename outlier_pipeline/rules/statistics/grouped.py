"""Exact statistics of every group of a sample at once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.rules.statistics.order_statistics import MIN_SELECTION_VALUES, RankSelector

# Above this mean size, sorting each group in place is faster than one two-key sort.
_MIN_MEAN_SIZE_TO_SORT_SEPARATELY = 24
_BLOCK_ROWS = 1 << 17
_MAX_COUNTING_SORT_GROUPS = _BLOCK_ROWS // 8


class GroupedValues:
    """Finite values, stored contiguously by group. Every group must have a value.

    Each statistic is an array with one element per group. No result depends on the thread count or
    on the other groups, so a worker that fits a subset of the groups gets identical results.
    """

    def __init__(self, values: Floats, sizes: Indices, *, owns_values: bool = False) -> None:
        """With `owns_values`, `values` is sorted in place when a statistic needs sorted values."""
        self.values = values
        self.sizes = sizes
        self.starts = np.cumsum(sizes) - sizes
        self._owns_values = owns_values

    @classmethod
    def from_single_group(cls, values: Floats) -> GroupedValues:
        return cls(values, np.array([len(values)]))

    @classmethod
    def from_group_indices(
        cls, values: Floats, groups: NDArray[np.int32] | None, sizes: Indices
    ) -> GroupedValues:
        """Reorder `values` by their indices in `groups` (None: one group), stably."""
        if groups is None:
            return cls(values, sizes)
        if len(sizes) > _MAX_COUNTING_SORT_GROUPS:
            return cls(values.take(argsort_by_group(groups, len(sizes))), sizes, owns_values=True)
        # A counting sort in blocks stays in the cache, and needs no index of all the rows.
        counts = np.array(_count_groups_per_block(groups, len(sizes)))
        cursors = np.cumsum(sizes) - sizes + np.cumsum(counts, axis=0) - counts
        grouped_values = np.empty_like(values)

        def scatter_block(block: slice) -> None:
            block_index = block.start // _BLOCK_ROWS
            count, cursor = counts[block_index], cursors[block_index]
            indices = np.repeat(cursor - (np.cumsum(count) - count), count)
            indices += np.arange(len(indices))
            order = argsort_by_group(groups[block], len(sizes))
            grouped_values[indices] = values[block].take(order)

        map_blocks(scatter_block, len(values), _BLOCK_ROWS)
        return cls(grouped_values, sizes, owns_values=True)

    def broadcast_to_values(self, per_group: Floats) -> Floats:
        return per_group if len(self.sizes) == 1 else np.repeat(per_group, self.sizes)

    @cached_property
    def sorted_values(self) -> Floats:
        ordered = self.values if self._owns_values else self.values.copy()
        if len(ordered) >= _MIN_MEAN_SIZE_TO_SORT_SEPARATELY * len(self.sizes):
            for group in np.split(ordered, self.starts[1:]):
                group.sort()
            return ordered
        # Groups of one size make a matrix, whose rows NumPy sorts in one call.
        by_size = pl.DataFrame({"size": self.sizes, "start": self.starts}).partition_by("size")
        for partition in by_size:
            cells = partition["start"].to_numpy()[:, None] + np.arange(partition["size"][0])
            ordered[cells] = np.sort(ordered[cells], axis=1)
        return ordered

    @property
    def _is_sorted(self) -> bool:
        return "sorted_values" in self.__dict__

    @property
    def _uses_selection(self) -> bool:
        is_large = len(self.values) >= MIN_SELECTION_VALUES
        return is_large and len(self.sizes) == 1 and not self._is_sorted

    def compute_quantile(self, quantile: float, skip_count: Indices | int = 0) -> Floats:
        """Interpolate linearly, as NumPy does, without each group's `skip_count` smallest."""
        return self._interpolate_quantile(self._select_values, quantile, skip_count)

    def compute_mad(self, skip_count: Indices | int = 0) -> Floats:
        """Return the median absolute deviation, without the `skip_count` smallest deviations."""
        if self._uses_selection:
            distances = self.values - self.median
            np.abs(distances, out=distances)
            return GroupedValues.from_single_group(distances).compute_quantile(0.5, skip_count)
        return self._interpolate_quantile(self._select_deviations, 0.5, skip_count)

    def _interpolate_quantile(
        self, select_ranks: Callable[[Indices], Floats], quantile: float, skip_count: Indices | int
    ) -> Floats:
        last = self.sizes - 1
        rank = np.minimum(skip_count + (last - skip_count) * quantile, last)
        below = rank.astype(np.intp)
        low, high = select_ranks(below), select_ranks(np.minimum(below + 1, last))
        # Halving keeps the difference of two very large values finite.
        interpolated: Floats = low + (high / 2 - low / 2) * (rank - below) * 2
        return interpolated

    @cached_property
    def _rank_selector(self) -> RankSelector:
        return RankSelector(self.values)

    def _select_values(self, ranks: Indices) -> Floats:
        if self._uses_selection:
            return np.array([self._rank_selector.select_value(int(ranks[0]))])
        return self.sorted_values.take(self.starts + ranks)

    def _select_deviations(self, ranks: Indices) -> Floats:
        """Bisect for the contiguous range of sorted values that is nearest to the median."""
        ordered, median = self.sorted_values, self.median
        first, last = self.starts, self.starts + self.sizes - 1 - ranks
        while (active_mask := first < last).any():
            middle = (first + last) // 2
            next_value = ordered.take(middle + ranks + 1, mode="clip")
            advance_mask = active_mask & (median - ordered[middle] > next_value - median)
            first = np.where(advance_mask, middle + 1, first)
            last = np.where(advance_mask, last, middle)
        below, above = np.abs(median - ordered[first]), np.abs(ordered[first + ranks] - median)
        return np.where(below > above, below, above)

    @cached_property
    def median(self) -> Floats:
        return self.compute_quantile(0.5)

    @cached_property
    def minimum(self) -> Floats:
        if self._is_sorted:
            return self.sorted_values.take(self.starts)
        return np.minimum.reduceat(self.values, self.starts)

    @cached_property
    def maximum(self) -> Floats:
        if self._is_sorted:
            return self.sorted_values.take(self.starts + self.sizes - 1)
        return np.maximum.reduceat(self.values, self.starts)

    @cached_property
    def _scale(self) -> Floats:
        """A power of two near each group's largest absolute value, to keep squares finite."""
        exponent = np.frexp(np.maximum(-self.minimum, self.maximum))[1]
        scale: Floats = np.ldexp(1.0, np.where(np.abs(exponent) > 400, exponent - 1, 0))
        return scale

    def _scale_values(self) -> Floats:
        if (self._scale == 1).all():
            return self.values
        return self.values / self.broadcast_to_values(self._scale)

    @cached_property
    def mean(self) -> Floats:
        mean: Floats = np.add.reduceat(self._scale_values(), self.starts) / self.sizes * self._scale
        return mean

    @cached_property
    def std(self) -> Floats:
        """The population standard deviation (`ddof=0`)."""
        deviations = self._scale_values() - self.broadcast_to_values(self.mean / self._scale)
        deviations *= deviations
        std: Floats = np.sqrt(np.add.reduceat(deviations, self.starts) / self.sizes) * self._scale
        return std

    def count_matches(self, match_mask: Mask) -> Indices:
        return np.add.reduceat(match_mask, self.starts, dtype=np.intp)

    def filter_groups(self, group_mask: Mask) -> GroupedValues:
        if group_mask.all():
            return self
        values = self.values[np.repeat(group_mask, self.sizes)]
        return GroupedValues(values, self.sizes[group_mask], owns_values=True)


def _count_groups_per_block(groups: NDArray[np.int32], count: int) -> list[Indices]:
    return map_blocks(lambda b: np.bincount(groups[b], minlength=count), len(groups), _BLOCK_ROWS)


def count_group_sizes(groups: NDArray[np.int32], group_count: int) -> Indices:
    if group_count > _MAX_COUNTING_SORT_GROUPS or len(groups) <= _BLOCK_ROWS:
        return np.bincount(groups, minlength=group_count)
    sizes: Indices = np.sum(_count_groups_per_block(groups, group_count), axis=0)
    return sizes


def argsort_by_group(groups: NDArray[np.int32], group_count: int) -> Indices:
    """Return the row indices sorted by group, in input order within each group."""
    if group_count <= 1 << 16:
        # NumPy radix-sorts 16-bit integers.
        return np.argsort(groups.astype(np.uint16), kind="stable")
    packed = groups.astype(np.int64) << 32 | np.arange(len(groups))
    packed.sort()
    return packed & 0xFFFFFFFF
