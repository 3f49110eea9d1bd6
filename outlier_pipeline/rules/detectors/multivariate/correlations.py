"""Finds rows that violate a linear correlation, which axis-parallel splits cannot isolate.

Correlated features have principal components of low variance, on which such rows are extreme.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder

_TAIL_FRACTION = 0.02
_MAX_COMPONENT_VARIANCE = 0.6
_MAX_DIRECTIONS = 4
# In multiples of each tail's length, a limit is 4.5 σ on Gaussian data and wider on skewed data.
_TAIL_LENGTHS = 2.2
# Gaussian tails span 3 IQRs. The limits of heavier tails are scaled up proportionally.
_LIGHT_TAIL_SPAN_IQRS = 3.3
# In the columns' σ. If they are almost collinear, rounding error must not be a violation.
_MIN_LIMIT_DISTANCE = 1.0


@dataclass(frozen=True, eq=False)
class CorrelationLimits:
    """Limits on the projections of points onto the principal components of lowest variance."""

    directions: Floats
    """One row of weights per low-variance component."""
    direction_limits: Floats
    """The lower and the upper limit of the projection onto each direction."""

    @classmethod
    def fit(cls, points: Floats, features: FeatureEncoder) -> Self | None:
        """Fit the limits on `points`. Return None if no continuous features are correlated."""
        low, high = np.quantile(points, [_TAIL_FRACTION, 1 - _TAIL_FRACTION], axis=1, keepdims=True)
        varying = features.continuous_mask & (low < high)[:, 0]
        if np.count_nonzero(varying) < 2:
            return None
        # Clipping prevents an extreme value from creating or masking a correlation.
        clipped = points.clip(low, high)[varying]
        clipped -= clipped.mean(axis=1, keepdims=True)
        # Unlike a matrix product, einsum adds in the same order at any thread count.
        covariance = np.einsum("in,jn->ij", clipped, clipped) / points.shape[1]
        sigmas = np.sqrt(covariance.diagonal())
        variances, axes = np.linalg.eigh(covariance / np.outer(sigmas, sigmas))
        minor_axes = axes.T[variances < _MAX_COMPONENT_VARIANCE][:_MAX_DIRECTIONS]
        if not len(minor_axes):
            return None
        directions = np.zeros((len(minor_axes), len(points)))
        directions[:, varying] = minor_axes / sigmas
        return cls(directions, _fit_limits(_project_points(directions, points)))

    @classmethod
    def from_arrays(cls, arrays: Arrays, feature_count: int) -> Self | None:
        if not arrays.keys() & {"directions", "direction_limits"}:
            return None
        directions = get_validated_array(arrays, "directions", None, feature_count)
        return cls(directions, get_validated_array(arrays, "direction_limits", 2, len(directions)))

    def to_arrays(self) -> Arrays:
        return {"directions": self.directions, "direction_limits": self.direction_limits}

    def find_violations(self, points: Floats) -> Mask:
        """Return a mask with one row per direction and one column per point."""
        projections = _project_points(self.directions, points)
        low, high = self.direction_limits[:, :, None]
        violations: Mask = (projections < low) | (projections > high)
        return violations

    def compute_contributions(self, points: Floats) -> Floats:
        """Weight the features of the first violated direction by the points' absolute values."""
        weights = self.directions[self.find_violations(points).argmax(axis=0)].T
        contributions: Floats = np.square(weights) * (1 + np.abs(points))
        return contributions


def _fit_limits(projections: Floats) -> Floats:
    quantiles = [_TAIL_FRACTION, 0.25, 0.5, 0.75, 1 - _TAIL_FRACTION]
    low, q1, median, q3, high = np.quantile(projections, quantiles, axis=1)
    light_span = np.maximum(_LIGHT_TAIL_SPAN_IQRS * (q3 - q1), np.finfo(np.float64).eps)
    multipliers = _TAIL_LENGTHS * np.maximum((high - low) / light_span, 1)
    tail_lengths = np.array([median - low, high - median])
    below, above = np.maximum(multipliers * tail_lengths, _MIN_LIMIT_DISTANCE)
    return np.array([median - below, median + above])


def _project_points(directions: Floats, points: Floats) -> Floats:
    """Sum feature by feature, so that a projection does not depend on the other points."""
    projections = np.zeros((len(directions), points.shape[1]))
    for weights, feature in zip(directions.T, points, strict=True):
        projections += weights[:, None] * feature
    return projections
