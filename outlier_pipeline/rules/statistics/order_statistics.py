"""Selection of order statistics from a large array, without sorting or copying it."""

from functools import cached_property

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.parallel import scan_blocks

MIN_SELECTION_VALUES = 1 << 17
"""Below this count, sorting is as fast as selection."""
_SAMPLE_SIZE = 1 << 14
_RANK_MARGIN = 300
"""Over four standard errors of a rank in the sample."""


class _ValueInterval:
    """The values from `low` to `high`. Ties with those two can be many, so are only counted."""

    def __init__(self, values: Floats, low: float, high: float) -> None:
        def scan_block(block: slice) -> tuple[int, Floats]:
            x = values[block]
            above = x > low
            return len(x) - int(np.count_nonzero(above)), x.compress(above & (x < high))

        counts, interior_blocks = zip(*scan_blocks(scan_block, len(values)), strict=True)
        self._values, self._low, self._high, self._interior_start = values, low, high, sum(counts)
        self._interior = np.sort(np.concatenate(interior_blocks))

    def get_value(self, rank: int) -> float | None:
        """Return the value at `rank` of all values, or None if it is outside the interval."""
        index = rank - self._interior_start
        if index < 0:
            return self._low if rank >= self._start_rank else None
        if index >= len(self._interior):
            return self._high if rank < self._stop_rank else None
        return float(self._interior[index])

    @cached_property
    def _start_rank(self) -> int:
        return int(np.count_nonzero(self._values < self._low))

    @cached_property
    def _stop_rank(self) -> int:
        return len(self._values) - int(np.count_nonzero(self._values > self._high))


class RankSelector:
    """Estimates the interval of a rank from a sample, then finds its exact value in one pass."""

    def __init__(self, values: Floats) -> None:
        self._values = values
        # An odd stride is less likely to coincide with a period in the rows.
        self._sample = np.sort(values[:: len(values) // _SAMPLE_SIZE | 1])
        self._cached: tuple[int, _ValueInterval] | None = None

    def select_value(self, rank: int) -> float:
        """Return the value at `rank`. An adjacent rank reuses the cached interval."""
        value, margin = None, _RANK_MARGIN
        if self._cached and abs(rank - self._cached[0]) <= 2:
            value = self._cached[1].get_value(rank)
        while value is None:
            self._cached = rank, self._build_interval(rank, margin)
            value, margin = self._cached[1].get_value(rank), 8 * margin
        return value

    def _build_interval(self, rank: int, margin: int) -> _ValueInterval:
        index = rank * len(self._sample) // len(self._values)
        low = self._sample[index - margin] if index >= margin else -np.inf
        high = self._sample[index + margin] if index + margin < len(self._sample) else np.inf
        return _ValueInterval(self._values, low, high)
