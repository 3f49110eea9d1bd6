"""Exact nearest neighbors among reference rows, for `lof` and `knn`."""

from importlib import import_module
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.core.options import OptionError
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.features import MAX_SCALED_VALUE
from outlier_pipeline.rules.detectors.multivariate.model import CannotFitError, ScoringModel

MIN_LARGE_REFERENCE_COUNT = 50_000
_MAX_PYKDTREE_FEATURES = 127
_MIN_ROWS_FOR_THREADS = 2_000
_BLOCK_CELLS = 1_000_000
_QUANTIZATION_SCALE = 2.0**32


def quantize_points(points: Floats) -> Floats:
    """Transpose and quantize `points`, so that rounding error breaks no tie or duplicate."""
    scaled = np.multiply(points.T, _QUANTIZATION_SCALE, order="C")
    return np.rint(scaled) / _QUANTIZATION_SCALE + 0.0


def check_row_count(count: int, neighbors: int, noun: str) -> None:
    if count <= neighbors:
        raise CannotFitError(
            f"neighbors: {neighbors} needs {format_count(neighbors + 1, noun)} to fit on; "
            "lower neighbors, or use isolation_forest"
        )


def check_sample_count(samples: int, neighbors: int) -> None:
    if samples <= neighbors:
        raise OptionError("neighbors", f"expected fewer neighbors than samples ({samples:,})")


def load_references(arrays: Arrays, feature_count: int, neighbors: int) -> Floats:
    references = get_validated_array(arrays, "references", None, feature_count)
    # A search returns invalid indices if too few references lie at a finite distance.
    is_in_range = np.abs(references).max() <= MAX_SCALED_VALUE
    check_lock_array(len(references) > neighbors and is_in_range, "references")
    return references


def compute_tree_order(rows: Floats) -> Indices:
    """Return the k-d tree order of `rows`, whose locality makes queries several times faster."""
    from scipy.spatial import KDTree

    order: Indices = KDTree(rows, balanced_tree=False, compact_nodes=False).indices
    return order


class NearestNeighborsModel(ScoringModel):
    """Scores a point by the mean distance to its `neighbors` nearest `references`."""

    is_multithreaded = True

    def __init__(self, references: Floats, neighbors: int) -> None:
        self.references, self.neighbor_count = references, neighbors
        self.is_large = len(references) >= MIN_LARGE_REFERENCE_COUNT
        self.block_rows = _BLOCK_CELLS // neighbors + 1
        self._tree: Any = None

    def _query_neighbors(self, rows: Floats, count: int) -> tuple[Floats, Indices]:
        # pykdtree searches a large tree faster than SciPy does.
        use_pykdtree = self.is_large and rows.shape[1] <= _MAX_PYKDTREE_FEATURES
        if self._tree is None:
            library = import_module("pykdtree.kdtree" if use_pykdtree else "scipy.spatial")
            self._tree = library.KDTree(self.references)
        workers = pl.thread_pool_size() if len(rows) >= _MIN_ROWS_FOR_THREADS else 1
        options = {} if use_pykdtree else {"workers": workers}
        distances, indices = self._tree.query(rows, count, **options)
        return distances, indices

    def find_nearest_neighbors(self, rows: Floats) -> tuple[Floats, Indices]:
        """Return the distances and indices of the nearest references of `rows`.

        One reference equal to a row is skipped, so that a score depends only on the row's values.
        """
        distances, indices = self._query_neighbors(rows, self.neighbor_count + 1)
        is_reference = distances[:, :1] == 0
        return (
            np.where(is_reference, distances[:, 1:], distances[:, :-1]),
            np.where(is_reference, indices[:, 1:], indices[:, :-1]),
        )

    def score_rows(self, rows: Floats) -> Floats:
        """Return the mean distance from each of the quantized `rows` to its neighbors."""
        means: Floats = self.find_nearest_neighbors(rows)[0].mean(axis=1)
        return means

    def score_points(self, points: Floats) -> Floats:
        return self.map_point_blocks(lambda block: self.score_rows(quantize_points(block)), points)

    def compute_contributions(self, points: Floats) -> Floats:
        rows = quantize_points(points)
        squared_differences = np.zeros_like(rows)
        for indices in self.find_nearest_neighbors(rows)[1].T:
            squared_differences += np.square(rows - self.references[indices])
        return squared_differences.T
