"""A mergeable histogram of bounded size, which does not depend on how the input is partitioned.

A bucket holds the floats that share a prefix of their bits. The prefix is the longest that gives
at most `MAX_BUCKETS` buckets, so a column with fewer distinct values is represented exactly. Each
bucket keeps its minimum and maximum, at which the cumulative counts are exact.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats

MAX_BUCKETS = 4096
_MAX_FLOAT = np.finfo(np.float64).max

type Counts = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Histogram:
    minima: Floats
    maxima: Floats
    counts: Counts
    ignored_bit_count: int = 0

    @classmethod
    def from_sorted(cls, values: Floats) -> Histogram:
        """`values` is a result of `sort_present_values`."""
        starts, ignored_bit_count = _find_bucket_starts(values, 0)
        counts = np.diff(starts, append=len(values))
        return cls(values[starts], values[starts + counts - 1], counts, ignored_bit_count)

    def __add__(self, other: Histogram) -> Histogram:
        minima = np.concatenate([self.minima, other.minima])
        order = np.argsort(minima, kind="stable")
        starts, ignored_bit_count = _find_bucket_starts(
            minima[order], max(self.ignored_bit_count, other.ignored_bit_count)
        )
        return Histogram(
            minima[order[starts]],
            np.maximum.reduceat(np.concatenate([self.maxima, other.maxima])[order], starts),
            np.add.reduceat(np.concatenate([self.counts, other.counts])[order], starts),
            ignored_bit_count,
        )

    def estimate_quantile(self, fraction: float) -> float:
        """Return the lowest value with that cumulative `fraction`, interpolated in its bucket."""
        cumulative = np.cumsum(self.counts)
        rank = max(np.ceil(fraction * cumulative[-1]), 1)
        index = np.searchsorted(cumulative, rank)
        low, high = self.minima[index], self.maxima[index]
        weight = (cumulative[index] - rank) / max(self.counts[index] - 1, 1)
        return float(low if low == high else low * weight + high * (1 - weight))

    def build_equal_count_bins(self, bin_count: int) -> tuple[tuple[float, float, int], ...]:
        """Return the minimum, maximum and count of about `bin_count` bins.

        A bucket with at least a bin's count is not merged, so a frequent value stays exact.
        """
        total = self.counts.sum()
        quantile_indices = (np.cumsum(self.counts) - self.counts) * bin_count // max(total, 1)
        is_start = np.diff(quantile_indices, prepend=-1) > 0
        starts = np.flatnonzero(is_start | (self.counts * bin_count >= total))
        maxima = np.maximum.reduceat(self.maxima, starts).tolist()
        counts = np.add.reduceat(self.counts, starts).tolist()
        return tuple(zip(self.minima[starts].tolist(), maxima, counts, strict=True))


def sort_present_values(values: Floats) -> Floats:
    """Return a sorted copy without NaN, with -0.0 as 0.0 and an infinity as the nearest float."""
    ordered = values + 0.0
    ordered.sort()
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    if len(ordered) and np.isinf(ordered[[0, -1]]).any():
        return ordered.clip(-_MAX_FLOAT, _MAX_FLOAT)
    return ordered


def _find_bucket_starts(ordered: Floats, min_ignored_bits: int) -> tuple[Counts, int]:
    """Return the index of each bucket's first value, and the number of low bits ignored."""
    bits = ordered.view(np.uint64)
    differences = bits[1:] ^ bits[:-1]
    indices = np.flatnonzero(differences)
    differences, ignored_bit_count = differences[indices], min_ignored_bits
    if len(indices) >= MAX_BUCKETS:
        largest_ignored = np.partition(differences, -MAX_BUCKETS)[-MAX_BUCKETS]
        ignored_bit_count = max(ignored_bit_count, int(largest_ignored).bit_length())
    starts = indices[differences >= np.uint64(1 << ignored_bit_count)] + 1
    return np.insert(starts, 0, 0) if len(ordered) else starts, ignored_bit_count
