"""A bounded, stratified sample of rows that does not depend on how the input is partitioned."""

from functools import lru_cache

import numpy as np

from outlier_pipeline.core.column import Indices

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def compute_sampling_level(row_count: int, max_rows: int) -> int:
    """Return the lowest level at which `row_count` rows give a sample of at most `max_rows`."""
    return (max(row_count - 1, 0) // max_rows).bit_length()


@lru_cache(maxsize=4)
def sample_row_indices(start: int, stop: int, level: int) -> Indices:
    """Return one row of every 2**`level` in [`start`, `stop`), in ascending order.

    Each level's rows are a subset of the level below. The choice within a block is pseudo-random,
    because a fixed stride would sample only one of several interleaved sensors.
    """
    blocks = np.arange(start >> level, (stop >> level) + 1, dtype=np.uint64)
    for step in range(level, 0, -1):
        hashes = (blocks * np.uint64(64) + np.uint64(step)) * _HASH_MULTIPLIER
        random_bits = ((hashes ^ (hashes >> np.uint64(31))) * _HASH_MULTIPLIER) >> np.uint64(63)
        blocks = 2 * blocks + random_bits
    rows = blocks.astype(np.intp)
    return rows[(rows >= start) & (rows < stop)]
