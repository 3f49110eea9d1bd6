from functools import cache
from typing import Any

import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.rules.detectors.base import Fit
from outlier_pipeline.rules.detectors.multivariate import covariance
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.base import MultivariateDetector
from outlier_pipeline.rules.detectors.multivariate.calibration import compute_log_fence
from outlier_pipeline.rules.detectors.multivariate.features import (
    MAX_SCALED_FIT_VALUE,
    FeatureEncoder,
)
from outlier_pipeline.rules.detectors.multivariate.model import (
    CannotFitError,
    CollinearError,
    ModelParameters,
    ScoringModel,
)
from outlier_pipeline.rules.detectors.univariate.fences import build_masked_text

_THRESHOLD_QUANTILE = 0.999
_MIN_SEARCH_ROWS = 1_500
_SEARCH_ROWS_PER_FEATURE = 10
# Above this fraction of ties, a feature can be constant within the MCD support.
_MAX_TIE_FRACTION = 0.4
# Beyond this, a single row could make any two features look collinear.
_MAX_COLLINEARITY_TEST_VALUE = 1e3
_SINGULAR_NOTE = "Nearly all rows lie exactly on a plane, so the classical covariance was used."


class Mahalanobis(MultivariateDetector):
    """Flags rows far from the center, in a distance that accounts for the columns' correlations.

    With `robust`, the center and covariance are the reweighted minimum covariance determinant (MCD)
    estimate. It assumes one elliptical cluster. `MultivariateDetector` describes the other options.

    Reference: Rousseeuw and Van Driessen (1999), A fast algorithm for the minimum covariance
    determinant estimator.
    """

    names = ("mahalanobis",)

    robust: bool = Field(True, description="Use the MCD estimate, so that outliers mask no others.")

    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:

        feature_count, count = points.shape
        if count < feature_count + 2:
            message = f"mahalanobis needs {feature_count + 2} rows to fit these columns"
            raise CannotFitError(f"{message}; use fewer columns")
        points = points.clip(-MAX_SCALED_FIT_VALUE, MAX_SCALED_FIT_VALUE)
        min_variances = np.where(features.continuous_mask, 0.0, 1.0)
        # The last digits of a threaded matrix product vary with the number of threads.
        with _get_threadpool_controller().limit(limits=1, user_api="blas"):
            _check_collinearity(points, features)
            robust = None
            if self.robust:
                tied = np.count_nonzero(points == 0, axis=1) > max(_MAX_TIE_FRACTION * count, 2)
                search_rows = max(_MIN_SEARCH_ROWS, _SEARCH_ROWS_PER_FEATURE * feature_count)
                sample = self.sample_points(points, search_rows)
                rng = np.random.default_rng(self.seed)
                robust_minimums = np.maximum(min_variances, tied)
                robust = covariance.fit_robust_ellipsoid(points, sample, robust_minimums, rng)
            ridge = covariance.MIN_EIGENVALUE
            ellipsoid = robust or covariance.fit_ellipsoid(points, min_variances, ridge=ridge)
        # Rows excluded from a robust fit are out of sample, so chi-squared underestimates their
        # distances.
        fit_row_count = ellipsoid.row_count if robust else 10**9
        squared_threshold = covariance.compute_prediction_quantile(
            _THRESHOLD_QUANTILE, feature_count, fit_row_count
        )
        arrays = {
            "mean": ellipsoid.center,
            "whitener": ellipsoid.whitening_matrix,
            "theory": np.array([squared_threshold**0.5]),
        }
        return ModelParameters(arrays, [_SINGULAR_NOTE] if self.robust and not robust else [])

    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        center = get_validated_array(arrays, "mean", feature_count)
        whitener = get_validated_array(arrays, "whitener", feature_count, feature_count)
        return MahalanobisModel(center, whitener)

    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        floor = float(arrays["theory"][0])
        fence = compute_log_fence(scores, initial_threshold=floor, quantile=0.75, sigma_count=2.5)
        return max(floor, fence)

    def find_undersized_groups(self, fit: Fit) -> pl.Series | None:
        if self.robust or self.contamination is not None:
            return None
        # Among n rows, none can lie more than (n - 1) / sqrt(n) from their own mean.
        return build_masked_text(
            (fit["count"] - 1) / np.sqrt(fit["count"]) <= fit["upper"],
            "too few rows for a classical distance to exceed the threshold; use robust: true",
        )


class MahalanobisModel(ScoringModel):
    def __init__(self, center: Floats, whitener: Floats) -> None:
        self.center, self.whitening_matrix = center[:, None], whitener

    def _whiten_rows(self, points: Floats) -> Floats:
        whitened = np.zeros(points.shape)
        for index, deviations in enumerate(points - self.center):
            whitened[index:] += self.whitening_matrix[index:, index, None] * deviations
        return whitened

    def score_points(self, points: Floats) -> Floats:
        distances: Floats = np.sqrt(sum(np.square(self._whiten_rows(points))))
        return distances

    def compute_contributions(self, points: Floats) -> Floats:
        """Return the terms of d · Σ⁻¹d, the squared distance of the deviation d from the center."""
        gradients = np.zeros(points.shape)
        for weights, whitened in zip(self.whitening_matrix, self._whiten_rows(points), strict=True):
            gradients += weights[:, None] * whitened
        return np.abs(gradients * (points - self.center))


@cache
def _get_threadpool_controller() -> Any:
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped, unused-ignore]

    return ThreadpoolController()


def _check_collinearity(points: Floats, features: FeatureEncoder) -> None:

    continuous = points[features.continuous_mask]
    in_range = (np.abs(continuous) < _MAX_COLLINEARITY_TEST_VALUE).all(axis=0)
    continuous = continuous.compress(in_range, axis=1)
    if not 1 < len(continuous) < continuous.shape[1]:
        return
    min_variances = np.full(len(continuous), covariance.MIN_EIGENVALUE)
    *_, correlations = covariance.compute_correlations(continuous, min_variances)
    eigenvalues, vectors = np.linalg.eigh(correlations)
    null_space = vectors[:, eigenvalues < 10 * covariance.MIN_EIGENVALUE]
    involved = (np.abs(null_space) > 1e-5).any(axis=1)
    if involved.any():
        column_indices = features.column_indices[features.continuous_mask][involved]
        names = format_list(quote_text(features.columns[index].name) for index in column_indices)
        raise CollinearError(f"{names} are collinear; remove one from columns, or use knn")
