"""Bottom-k samples of masked rows that do not depend on how the input is partitioned.

Unlike `core.sampling`, which selects from all rows without reading them, these have a fixed size
for any mask, however sparse.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices, Mask

_GOLDEN_RATIO = np.uint32(2_654_435_761)
_CANDIDATE_COUNT = 25_000


def hash_row_indices(rows: Indices) -> Indices:
    """Return the Fibonacci hash of `rows`. The lowest hashes are evenly spread and aperiodic."""
    return (rows.astype(np.uint32) * _GOLDEN_RATIO).astype(np.intp)


def find_smallest_indices(keys: Floats | Indices, limit: int) -> Indices:
    """Return the indices of the `limit` smallest `keys`, in stable ascending order."""
    if len(keys) <= limit:
        indices = np.arange(len(keys))
    else:
        threshold = np.partition(keys, limit - 1)[limit - 1]
        ties = np.flatnonzero(keys == threshold)[:limit]
        indices = np.append(np.flatnonzero(keys < threshold), ties)
    return indices[np.argsort(keys[indices], kind="stable")[:limit]]


@lru_cache(maxsize=4)
def _find_candidate_rows(first_row: int, row_count: int) -> Indices:
    """Return a partition's rows with low hashes. The cache saves each step a full pass."""
    hashes = np.arange(row_count, dtype=np.uint32)
    hashes += np.uint32(first_row % 2**32)
    hashes *= _GOLDEN_RATIO
    return np.flatnonzero(hashes <= min(2**32 * _CANDIDATE_COUNT // max(row_count, 1), 2**32 - 1))


def sample_masked_rows(row_mask: Mask, first_row: int, limit: int) -> Indices:
    """Return the `limit` rows of `row_mask` with the lowest hashes; `first_row` is its offset."""
    rows = _find_candidate_rows(first_row, len(row_mask))
    rows = rows[row_mask[rows]]
    if len(rows) < limit:
        rows = np.flatnonzero(row_mask)
    return rows[find_smallest_indices(hash_row_indices(rows + first_row), limit)]


@dataclass(frozen=True, eq=False)
class TopRows:
    """The rows with the lowest `rank`, out of `total_count`."""

    frame: pl.DataFrame
    total_count: int
    limit: int

    def __add__(self, other: TopRows) -> TopRows:
        rows = pl.concat([self.frame, other.frame], how="diagonal_relaxed")
        top_rows = rows[find_smallest_indices(rows["rank"].to_numpy(), self.limit)]
        return TopRows(top_rows, self.total_count + other.total_count, self.limit)

    @property
    def weight(self) -> float:
        """The number of rows that each retained row represents."""
        return self.total_count / max(self.frame.height, 1)

    def __getitem__(self, name: str) -> Floats:
        return self.frame[name].to_numpy()


def build_row_sample(
    rows: Indices, cells: Mapping[str, Floats | pl.Series], count: int, limit: int
) -> TopRows:
    """Return a sample of `count` rows, where `rows` are indices in the whole input."""
    frame = pl.DataFrame({"rank": hash_row_indices(rows) * 1.0, "row": rows, **cells})
    return TopRows(frame, count, limit)
