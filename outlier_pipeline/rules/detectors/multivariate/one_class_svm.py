import numpy as np
from pydantic import Field

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.base import RowStoringDetector
from outlier_pipeline.rules.detectors.multivariate.calibration import compute_log_fence
from outlier_pipeline.rules.detectors.multivariate.features import (
    MAX_SCALED_FIT_VALUE,
    FeatureEncoder,
)
from outlier_pipeline.rules.detectors.multivariate.model import ModelParameters, ScoringModel

MAX_SOLVER_ROWS = 1_000
_BLOCK_CELLS = 50_000
_MAX_VALUE_FOR_GAMMA = 10
_CLUSTER_COUNT = 16
_MIN_TERMS_TO_SCREEN = 500_000


class OneClassSvm(RowStoringDetector):
    """Flags rows far outside a smooth boundary around most of the data.

    `nu` is the fraction of the training rows outside the boundary, and `gamma` the coefficient of
    the RBF kernel. It misses outliers between clusters unless `gamma` is raised. The base classes
    describe the other options.

    Reference: Schölkopf et al. (2001), Estimating the support of a high-dimensional distribution.
    """

    names = ("one_class_svm",)

    nu: float = Field(0.5, gt=0, lt=1, description="The fraction of rows outside the boundary.")
    gamma: float | None = Field(
        None, ge=1e-9, le=1e9, description="RBF coefficient. Default: 1 / total scaled variance."
    )

    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:
        from sklearn.svm import OneClassSVM

        sample = self.sample_points(points, MAX_SOLVER_ROWS)
        sample = sample.clip(-MAX_SCALED_FIT_VALUE, MAX_SCALED_FIT_VALUE)
        variance = sample.clip(-_MAX_VALUE_FOR_GAMMA, _MAX_VALUE_FOR_GAMMA).var(axis=1).sum()
        gamma = self.gamma or 1 / max(variance, 1)
        svm = OneClassSVM(nu=self.nu, gamma=gamma).fit(sample.T)
        total = svm.dual_coef_.sum()
        radius = np.sqrt(max(-np.log(svm.offset_[0] / total), 0) / gamma)
        arrays = {
            "supports": svm.support_vectors_,
            "weights": svm.dual_coef_[0] / total,
            "gamma": np.array([gamma]),
            "radius": np.array([radius]),
        }
        note = f"The boundary comes from a seeded sample of {MAX_SOLVER_ROWS:,} rows."
        return ModelParameters(arrays, [note] if points.shape[1] > MAX_SOLVER_ROWS else [])

    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        supports = get_validated_array(arrays, "supports", None, feature_count)
        weights = get_validated_array(arrays, "weights", len(supports))
        gamma, radius = (get_validated_array(arrays, name, 1)[0] for name in ("gamma", "radius"))
        check_lock_array(weights.min() > 0, "weights")
        check_lock_array(gamma > 0, "gamma")
        return SvmBoundaryModel(supports, weights, gamma, radius)

    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        radius = float(arrays["radius"][0])
        return max(1.0, compute_log_fence(scores + radius, quantile=0.95) - radius)


class SvmBoundaryModel(ScoringModel):
    """Scores the SVM's kernel sum as the distance at which one support vector gives that sum.

    The score ranks rows as the decision function does and is zero on the boundary. It is in robust
    σ and unbounded, whereas the decision function saturates near the boundary.
    """

    def __init__(self, supports: Floats, weights: Floats, gamma: float, radius: float) -> None:
        self.support_vectors, self.weights = supports, weights
        self.gamma, self.radius = gamma, radius
        self.block_rows = _BLOCK_CELLS // len(supports) + 1

    def _compute_kernel_terms(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the minimum squared distance, and the terms relative to it to avoid underflow."""
        from scipy.spatial.distance import cdist

        terms = cdist(np.ascontiguousarray(points.T), self.support_vectors, "sqeuclidean")
        minimum = terms.min(axis=1)
        terms -= minimum[:, None]
        terms *= -self.gamma
        np.exp(terms, out=terms)
        terms *= self.weights
        return minimum, terms

    def score_points(self, points: Floats) -> Floats:
        def compute_soft_minimum(block: Floats) -> Floats:
            minimum, terms = self._compute_kernel_terms(block)
            soft_minimum: Floats = minimum - np.log(terms.sum(axis=1)) / self.gamma
            return soft_minimum

        squared_distances = self.map_point_blocks(compute_soft_minimum, points)
        return np.sqrt(np.maximum(squared_distances, 0)) - self.radius

    def score_candidates(self, points: Floats, threshold: float, required_mask: Mask) -> Floats:
        supports, count = len(self.support_vectors), points.shape[1]
        if supports < 4 * _CLUSTER_COUNT or supports * count < _MIN_TERMS_TO_SCREEN:
            return self.score_points(points)
        scores = np.full(count, -np.inf)
        candidate_mask = required_mask | (self.compute_score_upper_bounds(points) > threshold)
        if candidate_mask.any():
            scores[candidate_mask] = self.score_points(points.compress(candidate_mask, axis=1))
        return scores

    def compute_score_upper_bounds(self, points: Floats) -> Floats:
        """Return an upper bound of each score, from one term per cluster of support vectors.

        By Jensen's inequality, a cluster's kernel sum is at least the kernel of its mean squared
        distance. That is the squared distance to its mean plus its variance, so the cluster acts as
        one support vector that is offset by its σ along an additional axis.
        """
        merged, weights = [], []
        for cluster in _cluster_supports(self.support_vectors):
            supports, cluster_weights = self.support_vectors[cluster], self.weights[cluster]
            mean = np.average(supports, axis=0, weights=cluster_weights)
            variance = np.average(np.square(supports - mean).sum(axis=1), weights=cluster_weights)
            merged.append([*mean, np.sqrt(variance)])
            weights.append(cluster_weights.sum())
        coarse = SvmBoundaryModel(np.array(merged), np.array(weights), self.gamma, radius=0)
        distances = coarse.score_points(np.vstack([points, np.zeros(points.shape[1])]))
        # The margins far exceed the rounding error, even at the minimum gamma.
        return distances * 1.001 + 0.01 - self.radius

    def compute_contributions(self, points: Floats) -> Floats:
        """Return the squared difference from the kernel-weighted mean of the support vectors."""

        def compute_weighted_means(block: Floats) -> Floats:
            terms = self._compute_kernel_terms(block)[1]
            sums = np.array([(terms * feature).sum(axis=1) for feature in self.support_vectors.T])
            weighted: Floats = sums / terms.sum(axis=1)
            return weighted

        return np.square(points - self.map_point_blocks(compute_weighted_means, points))


def _cluster_supports(supports: Floats) -> list[Indices]:
    """Bisect `supports` repeatedly along the feature with the highest variance."""
    clusters = [np.arange(len(supports))]
    while len(clusters) < _CLUSTER_COUNT:
        cluster = clusters.pop(0)
        split_feature = supports[cluster].var(axis=0).argmax()
        clusters += np.array_split(cluster[np.argsort(supports[cluster, split_feature])], 2)
    return clusters
