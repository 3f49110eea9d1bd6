from typing import Self

import numpy as np
from pydantic import Field, model_validator

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.core.options import OptionError
from outlier_pipeline.rules.detectors.multivariate import forest_kernel
from outlier_pipeline.rules.detectors.multivariate.array_validation import Arrays
from outlier_pipeline.rules.detectors.multivariate.base import MAX_FIT_ROWS, MultivariateDetector
from outlier_pipeline.rules.detectors.multivariate.calibration import compute_log_fence
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.forest import (
    Forest,
    build_forest,
    compute_expected_depth,
)
from outlier_pipeline.rules.detectors.multivariate.model import ModelParameters, ScoringModel

MIN_TRAVERSALS_TO_COMPILE = 10_000_000
_TRAVERSALS_PER_BLOCK = 16_000
_MAX_LEAVES = 10_000_000


class IsolationForest(MultivariateDetector):
    """Flags rows that few random splits isolate from all others.

    `trees` is the tree count and `samples` the row count per tree. `threshold` is a score between 0
    and 1. Splits are axis-parallel, so the score misses rows that only violate a correlation.
    `MultivariateDetector` describes the other options.

    Reference: Liu, Ting and Zhou (2008), Isolation Forest.
    """

    names = ("isolation_forest",)
    max_score = 1.0
    needs_correlation_check = True

    threshold: float | None = Field(None, gt=0, lt=1, description="Flag scores above this.")
    trees: int = Field(100, ge=1, le=10_000, description="More trees reduce score variance.")
    samples: int = Field(256, ge=3, le=MAX_FIT_ROWS, description="The row count per tree.")

    @model_validator(mode="after")
    def _check_forest_size(self) -> Self:
        if self.trees * self.samples > _MAX_LEAVES:
            raise OptionError("samples", f"expected trees × samples of {_MAX_LEAVES:,} or less")
        return self

    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:
        forest = build_forest(points, self.trees, self.samples, np.random.default_rng(self.seed))
        return ModelParameters(forest.to_arrays())

    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        forest = Forest.from_arrays(arrays, feature_count)
        traversal_count = row_count * len(forest.split_values)
        return ForestModel(forest, use_jit=traversal_count >= MIN_TRAVERSALS_TO_COMPILE)

    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        # Clean data scores higher the fewer columns it has.
        floor = 0.47 + 0.36 / max(feature_count, 2) ** 0.5
        return min(max(floor, compute_log_fence(scores, quantile=0.95)), 0.8)


class ForestModel(ScoringModel):
    def __init__(self, forest: Forest, *, use_jit: bool) -> None:
        self.forest, self.leaf_path_lengths = forest, forest.compute_path_lengths()
        self.kernel = compile_kernel(forest_kernel.accumulate_path_lengths) if use_jit else None
        self.block_rows = _TRAVERSALS_PER_BLOCK // len(forest.split_values) + 1

    def sum_path_lengths(self, points: Floats) -> Floats:
        *_, (_, nodes) = self.forest.traverse_levels(points)
        leaves = nodes - self.leaf_path_lengths.shape[1]
        lengths = np.take_along_axis(self.leaf_path_lengths, leaves, axis=1)
        # A cumulative sum adds in tree order, as the kernel does.
        totals: Floats = lengths.cumsum(axis=0)[-1].copy()
        return totals

    def score_points(self, points: Floats) -> Floats:
        forest, count = self.forest, points.shape[1]
        if self.kernel is None:
            totals = self.map_point_blocks(self.sum_path_lengths, points)
        else:
            totals = np.empty(count)
            offsets = forest.split_features * np.uint32(forest_kernel.LANE_COUNT)
            # Numba would recompile for arrays that are read-only or not C-contiguous.
            points = np.require(points, requirements=("C", "W"))
            splits = np.require(forest.split_values, requirements=("C", "W"))
            self.kernel(points, offsets, splits, self.leaf_path_lengths, forest.depth, totals)
        expected_depth = compute_expected_depth(forest.node_sizes[0, 1])
        return np.exp2(totals / (-len(forest.split_values) * expected_depth))

    def compute_contributions(self, points: Floats) -> Floats:
        """Sum per feature the bits by which its splits shrink a node more than a halving would."""
        logs = np.log2(np.maximum(self.forest.node_sizes, 1))
        gains = np.maximum(np.repeat(logs[:, : logs.shape[1] // 2], 2, axis=1) - logs - 1, 0)
        roots = np.arange(len(gains))[:, None] * gains.shape[1]

        def sum_gains(block: Floats) -> Floats:
            count, total = block.shape[1], np.zeros(block.size)
            for split_features, nodes in self.forest.traverse_levels(block):
                cells = (split_features * count + np.arange(count)).ravel()
                total += np.bincount(cells, gains.take(nodes + roots).ravel(), block.size)
            return total.reshape(block.shape)

        # Squaring suppresses the small gains that every feature gets by chance.
        return np.square(self.map_point_blocks(sum_gains, points))
