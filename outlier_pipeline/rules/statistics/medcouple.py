"""The medcouple (Brys, Hubert and Struyf, 2004): a robust measure of skew, from -1 to 1.

It is the median of (a - b) / (a + b) over all pairs of a distance a above the median and a
distance b below it. Bisection finds it by counting pairs, without ever listing them.
"""

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.search_keys import build_group_sort_keys

MAX_MEDCOUPLE_VALUES = 100_000
_BISECTION_STEPS = 44


@np.errstate(over="ignore", invalid="ignore")
def compute_medcouple(values: GroupedValues) -> Floats:
    """Return the medcouple of each group, from at most `MAX_MEDCOUPLE_VALUES` of its values."""
    pairs = _PairCounter(_subsample_by_rank(values))
    low, high = np.full(len(values.sizes), -1.0), np.ones(len(values.sizes))
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        reaches_median = 2 * pairs.count_up_to(middle) >= pairs.total
        low, high = np.where(reaches_median, low, middle), np.where(reaches_median, middle, high)
    # An even count has two middle values, and the second may be a greater one.
    has_two_medians = (high < 1) & (2 * pairs.count_up_to(high) == pairs.total)
    return np.where(has_two_medians, (high + pairs.find_next_above(high)) / 2, high)


def _subsample_by_rank(values: GroupedValues) -> GroupedValues:
    """Return sorted values, with each large group reduced to evenly spaced ranks."""
    sizes = np.minimum(values.sizes, MAX_MEDCOUPLE_VALUES)
    ranks = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    ranks = (2 * ranks + 1) * np.repeat(values.sizes, sizes) // np.repeat(2 * sizes, sizes)
    return GroupedValues(values.sorted_values[np.repeat(values.starts, sizes) + ranks], sizes)


class _PairCounter:
    """Counts, per group, the pairs whose kernel value (a - b) / (a + b) is at most a threshold."""

    def __init__(self, values: GroupedValues) -> None:
        groups = np.repeat(np.arange(len(values.sizes)), values.sizes)
        # Halving keeps the deviations finite.
        deviations = values.values / 2 - values.broadcast_to_values(values.median) / 2
        above_mask, below_mask = deviations > 0, deviations < 0
        self.above = build_group_sort_keys(groups[above_mask], deviations[above_mask])
        self.below, self.groups = -deviations[below_mask], groups[below_mask]
        above, below = values.count_matches(above_mask), values.count_matches(below_mask)
        self.ties = values.sizes - above - below
        self.ends = above.cumsum()[self.groups]
        self.starts = self.ends - above[self.groups]
        self.total = (above + self.ties) * (below + self.ties)
        # Of the pairs of two values on the median, the diagonal is 0, and half of the rest is -1.
        self.minus_one_count = self.ties * below + self.ties * (self.ties - 1) // 2

    def _search_threshold(self, threshold: Floats) -> Indices:
        """For each distance b, return the index of the first a whose kernel exceeds `threshold`."""
        ratio = (1 + threshold) / np.maximum(1 - threshold, np.finfo(np.float64).tiny)
        keys = build_group_sort_keys(self.groups, self.below * ratio[self.groups])
        return np.searchsorted(self.above, keys, "right")

    def count_up_to(self, threshold: Floats) -> Floats:
        pair_counts = self._search_threshold(threshold) - self.starts
        pairs = np.bincount(self.groups, pair_counts, len(threshold))
        count: Floats = pairs + self.minus_one_count + self.ties * (threshold >= 0)
        return count

    def find_next_above(self, threshold: Floats) -> Floats:
        indices = self._search_threshold(threshold)
        valid_mask = indices < self.ends
        above, below = self.above.imag[indices[valid_mask]], self.below[valid_mask]
        next_values = np.where((self.ties > 0) & (threshold < 0), 0.0, 1.0)
        np.minimum.at(next_values, self.groups[valid_mask], (above - below) / (above + below))
        return next_values
