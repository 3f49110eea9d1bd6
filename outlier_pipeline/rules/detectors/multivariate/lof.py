from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.base import MAX_FIT_ROWS, RowStoringDetector
from outlier_pipeline.rules.detectors.multivariate.calibration import compute_log_fence
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.model import ModelParameters, ScoringModel
from outlier_pipeline.rules.detectors.multivariate.neighbors import (
    NearestNeighborsModel,
    check_row_count,
    check_sample_count,
    compute_tree_order,
    load_references,
    quantize_points,
)

# Keyed by maximum feature count. In high dimensions a k-d tree query visits most references.
_DEFAULT_SAMPLES = {8: 500_000, 12: 50_000}
_HIGH_DIMENSION_SAMPLES = 20_000
# Duplicates above this fraction of the rows are not outliers, however sparse their neighborhood.
_MIN_DUPLICATE_FRACTION = 0.02


class Lof(RowStoringDetector):
    """Flags rows whose local density is much lower than their neighbors': the local outlier factor.

    `neighbors` is the neighborhood size, and `samples` the maximum number of reference rows. It
    misses a cluster of more than `neighbors` outliers. The base classes describe the other options.

    Reference: Breunig, Kriegel, Ng and Sander (2000), LOF: identifying density-based local
    outliers.
    """

    names = ("lof",)

    neighbors: int = Field(20, ge=1, le=1_000, description="The size of a neighborhood.")
    samples: int | None = Field(
        None, ge=2, description="Maximum reference rows: 500,000, or fewer with over 8 columns."
    )

    @model_validator(mode="after")
    def _check_sample_count(self) -> Self:
        check_sample_count(self.samples or _HIGH_DIMENSION_SAMPLES, self.neighbors)
        return self

    @property
    def max_fit_rows(self) -> int:
        return max(MAX_FIT_ROWS, self.samples or max(_DEFAULT_SAMPLES.values()))

    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:
        feature_count, count = points.shape
        defaults = (size for limit, size in _DEFAULT_SAMPLES.items() if feature_count <= limit)
        samples = self.samples or next(defaults, _HIGH_DIMENSION_SAMPLES)
        # More than `neighbors` equal rows would be infinitely dense, and flag all rows near them.
        rows = quantize_points(self.sample_points(points, samples))
        hashes = _hash_rows(rows)
        _, first_indices, counts = np.unique(hashes, return_index=True, return_counts=True)
        check_row_count(len(first_indices), self.neighbors, "distinct row")
        order = compute_tree_order(rows[first_indices])
        is_frequent = counts[order] > max(self.neighbors, _MIN_DUPLICATE_FRACTION * len(rows))
        rows = rows[first_indices[order]]

        search = NearestNeighborsModel(rows, self.neighbors)
        blocks = map_blocks(
            lambda block: search.find_nearest_neighbors(rows[block]),
            len(rows),
            search.block_rows,
            use_threads=False,
        )
        radii = np.concatenate([distances[:, -1] for distances, _ in blocks])
        reachabilities = [_compute_mean_reachability(*block, radii) for block in blocks]
        densities = 1 / np.concatenate(reachabilities)
        factors = [
            _compute_factors(reachability, indices, densities)
            for reachability, (_, indices) in zip(reachabilities, blocks, strict=True)
        ]
        arrays = {
            "references": rows,
            "radii": radii,
            "densities": densities,
            "factors": np.minimum(np.concatenate(factors), np.where(is_frequent, 1, np.inf)),
        }
        note = f"Neighbors come from a seeded sample of {samples:,} rows; samples sets the size."
        return ModelParameters(arrays, [note] if count > samples else [])

    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        return OutlierFactorModel(arrays, feature_count, self.neighbors)

    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        # Clean data scores higher the fewer columns it has.
        floor = 1.5 + 2 / max(feature_count, 2)
        fence = compute_log_fence(scores, initial_threshold=floor, quantile=0.95, sigma_count=4.5)
        return max(floor, fence)


class OutlierFactorModel(NearestNeighborsModel):
    def __init__(self, arrays: Arrays, feature_count: int, neighbors: int) -> None:
        super().__init__(load_references(arrays, feature_count, neighbors), neighbors)
        self.radii, self.densities, self.factors = (
            get_validated_array(arrays, name, len(self.references))
            for name in ("radii", "densities", "factors")
        )
        check_lock_array(self.densities.min() > 0, "densities")
        hashes = _hash_rows(self.references)
        self.hash_order = np.argsort(hashes)
        self.sorted_hashes = hashes[self.hash_order]

    def score_rows(self, rows: Floats) -> Floats:
        # The fit has scored the references, so only the other rows need a search.
        hash_indices = np.searchsorted(self.sorted_hashes, _hash_rows(rows))
        match_indices = self.hash_order.take(hash_indices, mode="clip")
        scores: Floats = self.factors[match_indices]
        unseen = np.flatnonzero((self.references.take(match_indices, axis=0) != rows).any(axis=1))
        if len(unseen):
            unseen = unseen[compute_tree_order(rows[unseen])] if self.is_large else unseen
            distances, indices = self.find_nearest_neighbors(rows[unseen])
            reachability = _compute_mean_reachability(distances, indices, self.radii)
            scores[unseen] = _compute_factors(reachability, indices, self.densities)
        return scores


def _compute_mean_reachability(distances: Floats, indices: Indices, radii: Floats) -> Floats:
    reachability: Floats = np.maximum(distances, radii.take(indices)).mean(axis=1)
    return reachability


def _compute_factors(reachability: Floats, indices: Indices, densities: Floats) -> Floats:
    factors: Floats = reachability * densities.take(indices).mean(axis=1)
    return factors


def _hash_rows(rows: Floats) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row, using the SplitMix64 mixing function."""
    hashes = np.zeros(len(rows), np.uint64)
    for bits in rows.view(np.uint64).T:
        hashes ^= bits
        for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(multiplier)
    return hashes
