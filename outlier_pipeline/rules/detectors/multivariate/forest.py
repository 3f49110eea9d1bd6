"""Isolation trees (Liu, Ting and Zhou, 2008) as complete binary heaps.

The root is node 1. Node i leads to 2i, or to 2i + 1 if the value is above its split value. A branch
that ends early continues to the left, so that every traversal has the same length and no branch
instruction. The trees are built here with scikit-learn's algorithm, because importing its forest
takes longer than scoring millions of rows, and its 32-bit floats cannot represent every value.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)

NO_SPLIT = np.finfo(np.float64).max
_BATCH_CELLS = 2_000_000


def compute_expected_depth(sizes: NDArray[np.integer]) -> Floats:
    """Return the expected number of further splits that isolate one of `sizes` rows."""
    count = np.maximum(sizes, 2).astype(np.float64)
    harmonic = np.log(count - 1) + np.euler_gamma
    depths: Floats = np.where(sizes > 2, 2 * harmonic - 2 * (count - 1) / count, sizes == 2)
    return depths


@dataclass(frozen=True, eq=False)
class Forest:
    split_features: NDArray[np.uint32]
    split_values: Floats
    """One row per tree and one column per inner node."""
    node_sizes: NDArray[np.uint32]
    """The fitted rows that reached each node, the leaves too."""

    @classmethod
    def from_arrays(cls, arrays: Arrays, feature_count: int) -> Forest:
        split_values = get_validated_array(arrays, "cuts", None, None)
        tree_count, leaf_count = split_values.shape
        check_lock_array(leaf_count >= 4 and leaf_count.bit_count() == 1, "cuts")
        features = get_validated_array(arrays, "features", tree_count, leaf_count, dtype=np.uint32)
        check_lock_array(features.max() < feature_count, "features")
        sizes = get_validated_array(arrays, "sizes", tree_count, 2 * leaf_count, dtype=np.uint32)
        check_lock_array(sizes[0, 1] >= 2, "sizes")
        return cls(features, split_values, sizes)

    def to_arrays(self) -> Arrays:
        return {
            "features": self.split_features,
            "cuts": self.split_values,
            "sizes": self.node_sizes,
        }

    @property
    def depth(self) -> int:
        return int(self.split_values.shape[1]).bit_length() - 1

    def compute_path_lengths(self) -> Floats:
        """Return each leaf's split count plus the expected depth of its training rows."""
        lengths = np.zeros((len(self.split_values), 1))
        for level in range(self.depth):
            is_split = self.split_values[:, 1 << level : 2 << level] < NO_SPLIT
            lengths = np.repeat(lengths + is_split, 2, axis=1)
        return lengths + compute_expected_depth(self.node_sizes[:, 1 << self.depth :])

    def traverse_levels(self, points: Floats) -> Iterator[tuple[Indices, Indices]]:
        """Yield, for each level, the split feature and the next node of each tree and point."""
        tree_count, leaf_count = self.split_values.shape
        roots, rows = np.arange(tree_count)[:, None] * leaf_count, np.arange(points.shape[1])
        values = points.ravel()
        nodes = np.ones((tree_count, len(rows)), np.intp)
        for _ in range(self.depth):
            node_indices = nodes + roots
            split_features = self.split_features.take(node_indices).astype(np.intp)
            feature_values = values.take(split_features * len(rows) + rows)
            nodes = 2 * nodes + (feature_values > self.split_values.take(node_indices))
            yield split_features, nodes


def build_forest(
    points: Floats, tree_count: int, sample_size: int, rng: np.random.Generator
) -> Forest:
    """Build `tree_count` trees, each on a random sample of `sample_size` of the `points`."""
    feature_count, count = points.shape
    sample_size = min(sample_size, count)
    leaf_count = max(4, 1 << (sample_size - 1).bit_length())
    forest = Forest(
        np.zeros((tree_count, leaf_count), np.uint32),
        np.full((tree_count, leaf_count), NO_SPLIT),
        np.zeros((tree_count, 2 * leaf_count), np.uint32),
    )
    batch_size = _BATCH_CELLS // (sample_size * feature_count) + 1
    for batch in np.split(np.arange(tree_count), range(batch_size, tree_count, batch_size)):
        rows = np.concatenate([rng.choice(count, sample_size, replace=False) for _ in batch])
        _build_tree_batch(forest, np.repeat(batch, sample_size), points.T[rows], rng)
    return forest


def _build_tree_batch(
    forest: Forest, tree: Indices, rows: Floats, rng: np.random.Generator
) -> None:
    """Split all nodes of a level at once. `rows` stay sorted by `tree` and node."""
    node = np.ones_like(tree)
    for level in range(forest.depth + 1):
        key = tree << (level + 1) | node
        order = np.argsort(key, kind="stable")
        node, rows = node[order], rows[order]
        starts = np.flatnonzero(np.diff(key[order], prepend=-1))
        sizes, node_indices = np.diff(starts, append=len(rows)), (tree[starts], node[starts])
        forest.node_sizes[node_indices] = sizes
        if level == forest.depth:
            return
        minimums, maximums = np.minimum.reduceat(rows, starts), np.maximum.reduceat(rows, starts)
        features = np.where(maximums > minimums, rng.random(minimums.shape), -1).argmax(axis=1)
        low, high = (ends[np.arange(len(starts)), features] for ends in (minimums, maximums))
        splits = np.minimum(low + rng.random(len(starts)) * (high - low), np.nextafter(high, low))
        splits[high == low] = NO_SPLIT
        forest.split_features[node_indices], forest.split_values[node_indices] = features, splits
        values = rows[np.arange(len(rows)), np.repeat(features, sizes)]
        node = 2 * node + (values > np.repeat(splits, sizes))
