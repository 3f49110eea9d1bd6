"""The center and covariance of points: classical, or by minimum covariance determinant."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask

MIN_EIGENVALUE = 1e-13
"""A correlation matrix with an eigenvalue below this is numerically singular."""
# If half of the rows lie exactly on a hyperplane, a larger fraction may have full rank.
_SUPPORT_FRACTIONS = (0.5, 0.75, 0.95)
_START_COUNT = 30
_REFINED_CANDIDATE_COUNT = 3
_MAX_STEPS = 30
_REWEIGHTING_STEPS = 5
_INLIER_QUANTILE = 0.975


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    center: Floats
    whitening_matrix: Floats
    """Lower triangular. It maps deviations from the center to independent standard normals."""
    row_count: int

    @property
    def log_volume(self) -> float:
        return -float(np.log(self.whitening_matrix.diagonal()).sum())

    def compute_squared_distances(self, points: Floats) -> Floats:
        whitened = self.whitening_matrix @ (points - self.center[:, None])
        squares: Floats = np.einsum("ij,ij->j", whitened, whitened)
        return squares


def compute_correlations(
    points: Floats, min_variances: Floats, factor: float = 1
) -> tuple[Floats, Floats, Floats]:
    """Return the mean, the standard deviations and the correlation matrix of `points`.

    The covariance is multiplied by `factor`, and its diagonal is raised to `min_variances`.
    """
    center = points.mean(axis=1)
    deviations = points - center[:, None]
    covariance = deviations @ deviations.T * (factor / (points.shape[1] - 1))
    sigma = np.sqrt(np.maximum(covariance.diagonal(), min_variances))
    # A constant feature keeps a row of zeros, and so makes the matrix singular.
    divisor = np.where(sigma > 0, sigma, 1)
    correlation = covariance / divisor / divisor[:, None]
    np.fill_diagonal(correlation, sigma > 0)
    return center, sigma, correlation


def fit_ellipsoid(
    points: Floats, min_variances: Floats, support_fraction: float = 1, ridge: float = 0
) -> Ellipsoid:
    """Fit `points` as the innermost `support_fraction` of a Gaussian.

    Raise LinAlgError if the covariance is singular and `ridge` is zero.
    """
    from scipy.special import chdtr, chdtri

    feature_count, count = points.shape
    squared_radius = chdtri(feature_count, 1 - support_fraction)
    factor = support_fraction / chdtr(feature_count + 2, squared_radius)
    center, sigma, correlation = compute_correlations(points, min_variances, factor)
    cholesky_factor = np.linalg.cholesky(correlation + ridge * np.eye(feature_count))
    if not ridge and cholesky_factor.diagonal().min() ** 2 < MIN_EIGENVALUE:
        raise np.linalg.LinAlgError
    return Ellipsoid(center, np.tril(np.linalg.inv(cholesky_factor)) / sigma, count)


def compute_prediction_quantile(quantile: float, feature_count: int, count: int) -> float:
    """Return the `quantile` of a new Gaussian row's squared distance from a fit on `count` rows."""
    from scipy.special import fdtri

    inflation = (count + 1) * (count - 1) * feature_count / (count * (count - feature_count))
    return float(inflation * fdtri(feature_count, count - feature_count, quantile))


def fit_robust_ellipsoid(
    points: Floats, sample: Floats, min_variances: Floats, rng: np.random.Generator
) -> Ellipsoid | None:
    """Run FAST-MCD: search `sample`, then refine on `points`. Return None if it is singular."""
    get_volume = attrgetter("log_volume")
    for support in _SUPPORT_FRACTIONS:
        concentrate = partial(_run_concentration_steps, min_variances, support)
        with suppress(np.linalg.LinAlgError):
            starts = _draw_initial_distances(sample, rng)
            candidates = [concentrate(sample, start, 2) for start in starts]
            refined = [
                concentrate(sample, candidate.compute_squared_distances(sample), _MAX_STEPS)
                for candidate in sorted(candidates, key=get_volume)[:_REFINED_CANDIDATE_COUNT]
            ]
            distances = min(refined, key=get_volume).compute_squared_distances(points)
            return _reweight_estimate(concentrate(points, distances, 2), points, min_variances)
    return None


def _draw_initial_distances(points: Floats, rng: np.random.Generator) -> list[Floats]:
    """Return squared distances to the median, and to ellipsoids of minimal random subsets."""
    feature_count, count = points.shape
    starts = [np.square(points).sum(axis=0)]
    for _ in range(_START_COUNT):
        subset = points[:, rng.choice(count, feature_count + 1, replace=False)]
        with suppress(np.linalg.LinAlgError):
            ellipsoid = fit_ellipsoid(subset, np.full(feature_count, MIN_EIGENVALUE))
            starts.append(ellipsoid.compute_squared_distances(points))
    return starts


def _run_concentration_steps(
    min_variances: Floats, support: float, points: Floats, squares: Floats, steps: int
) -> Ellipsoid:
    """Refit on the innermost `support` of `points`, until convergence or for `steps` steps."""
    feature_count, count = points.shape
    size = max(int(support * count), (count + feature_count + 1) // 2)
    inliers: Indices | None = None
    for _ in range(steps):
        previous, inliers = inliers, np.sort(np.argpartition(squares, size - 1)[:size])
        if previous is not None and np.array_equal(previous, inliers):
            break
        ellipsoid = fit_ellipsoid(points.take(inliers, axis=1), min_variances, size / count)
        squares = ellipsoid.compute_squared_distances(points)
    return ellipsoid


def _reweight_estimate(ellipsoid: Ellipsoid, points: Floats, min_variances: Floats) -> Ellipsoid:
    """Refit on all inliers, repeatedly, since one step underestimates a small sample's variance."""
    for _ in range(_REWEIGHTING_STEPS):
        limit = compute_prediction_quantile(_INLIER_QUANTILE, len(points), ellipsoid.row_count)
        inlier_mask: Mask = ellipsoid.compute_squared_distances(points) <= limit
        if np.count_nonzero(inlier_mask) <= len(points):
            break
        inliers = points.compress(inlier_mask, axis=1)
        ellipsoid = fit_ellipsoid(inliers, min_variances, _INLIER_QUANTILE)
    return ellipsoid
