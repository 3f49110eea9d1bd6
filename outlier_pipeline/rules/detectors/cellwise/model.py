"""The fitted model, and each cell's predictive distribution given the rest of its row."""

from dataclasses import dataclass, replace

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.cellwise.context import BASIS_SIZE, Basis
from outlier_pipeline.rules.detectors.cellwise.identities import Identity
from outlier_pipeline.rules.detectors.cellwise.joint import JointTerms, condition_rows
from outlier_pipeline.rules.detectors.cellwise.marginal import Marginal, Transform
from outlier_pipeline.rules.detectors.cellwise.numerics import compute_t_density, quantize
from outlier_pipeline.rules.detectors.cellwise.regression import MAX_FEATURE, Context, Regression

BOUND_WIDTH = 2.5
"""The bounds' distance from the mean, in scales. A cell within its bounds is never flagged."""
_EXCEPTIONS_PER_ERROR = 0.1
_EXCEPTION_SCALE = 0.3
_MAX_IDENTITY_ERROR_RATE = 0.06
"""If more rows than this violate an identity, the excess are taken to be valid exceptions."""


@dataclass(frozen=True)
class Conditional:
    """A column's regression on the other columns, with Student's t errors."""

    transform_index: int
    mean: Regression
    log_scale: Regression
    base_scale: float
    dof: float


@dataclass(frozen=True)
class Prediction:
    """The distribution of one column's true value in some rows, on the scale of `transform`."""

    transform: Transform
    dof: float
    means: Floats
    scales: Floats
    is_implied: Mask
    """Where an identity determines the value."""
    exception_rates: Floats
    """The probability that a correct value deviates far more than `scales` allows."""

    def take(self, rows: Indices) -> Prediction:
        return replace(
            self,
            means=self.means[rows],
            scales=self.scales[rows],
            is_implied=self.is_implied[rows],
            exception_rates=self.exception_rates[rows],
        )

    def compute_scores(self, values: Floats) -> Floats:
        return np.abs(self.transform.apply(values) - self.means) / self.scales

    def compute_quantile(self, scale_count: float) -> Floats:
        return self.transform.invert(self.means + scale_count * self.scales)

    def compute_probability(self, values: Floats, width: Floats | float) -> Floats:
        """Return the approximate probability of an interval of `width` around each value."""
        points, widths = self.transform.map_interval(values, width)
        residuals, scales = points - self.means, np.hypot(self.scales, widths / 3.5)
        density = compute_t_density(residuals, scales, self.dof)
        wide_density = compute_t_density(residuals, np.hypot(scales, _EXCEPTION_SCALE), 4)
        return np.minimum((density + self.exception_rates * wide_density) * widths, 1)


@dataclass(frozen=True)
class RowFeatures:
    """The predictors of some rows, with missing cells imputed from the joint distribution."""

    bases: tuple[Basis, ...]
    covariance: Floats
    values: Floats
    context_means: Floats
    terms: JointTerms
    shared: Floats
    """The context's features, then each column's basis, then each column's context mean."""

    def get_features(self, column: int) -> Floats:
        """Return `shared`, with missing cells imputed without the use of `column`."""
        is_missing = np.isnan(self.values)
        rows = np.flatnonzero(is_missing.any(axis=0) & ~is_missing[column])
        features = self.shared.copy() if len(rows) else self.shared
        start = len(features) - (BASIS_SIZE + 1) * len(self.bases)
        for other in np.flatnonzero(is_missing[:, rows].any(axis=1)).tolist():
            own_rows, basis = rows[is_missing[other, rows]], self.bases[other]
            gains = self.terms.gains[self.terms.patterns[own_rows], other, column]
            points = self.terms.completed[other, own_rows] + self.context_means[other, own_rows]
            points -= gains * self.terms.residuals[column, own_rows]
            offset = start + BASIS_SIZE * other
            imputed = basis.transforms[0].invert(points)
            features[offset : offset + BASIS_SIZE, own_rows] = basis.expand(imputed)
        return features

    def compute_added_variances(self, column: int) -> Floats:
        """Return the variance that the other missing cells add, in the column's first transform."""
        complete_variance = 1 / np.linalg.inv(self.covariance)[column, column]
        variances: Floats = np.maximum(self.terms.variances[column] - complete_variance, 0)
        return variances

    def build_scale_features(self, column: int, means: Floats) -> Floats:
        """Return the predictors of the log scale: the mean, and how unusual the other cells are."""
        terms, clipped = self.terms, np.clip(means, -3, 3)
        distances = terms.distances - terms.residuals[column] ** 2 / terms.variances[column]
        novelty = np.log((2 + np.maximum(distances, 0)) / np.maximum(terms.present_counts + 1, 2))
        hinges = (np.maximum(-0.8 - clipped, 0), np.abs(clipped), np.maximum(clipped - 0.8, 0))
        features = [np.ones_like(means), clipped, np.minimum(novelty, 4), *hinges]
        return quantize(np.array(features), MAX_FEATURE)


def compute_deviations(bases: tuple[Basis, ...], values: Floats, context_means: Floats) -> Floats:
    points = [basis.transforms[0].apply(row) for basis, row in zip(bases, values, strict=True)]
    return np.clip(points, -1e6, 1e6) - context_means


def build_row_features(
    bases: tuple[Basis, ...],
    covariance: Floats,
    values: Floats,
    context: Context,
    context_means: Floats,
) -> RowFeatures:
    terms = condition_rows(covariance, compute_deviations(bases, values, context_means))
    expansions = []
    for column, basis in enumerate(bases):
        filled, is_missing = values[column].copy(), np.isnan(values[column])
        points = terms.completed[column, is_missing] + context_means[column, is_missing]
        filled[is_missing] = basis.transforms[0].invert(points)
        expansions.append(basis.expand(filled))
    shared = np.vstack([context.features, *expansions, quantize(context_means, MAX_FEATURE)])
    return RowFeatures(bases, covariance, values, context_means, terms, shared)


@dataclass(frozen=True)
class Model:
    marginals: tuple[Marginal, ...]
    bases: tuple[Basis, ...]
    context_regressions: tuple[Regression, ...]
    covariance: Floats
    conditionals: tuple[Conditional, ...]
    identities: tuple[Identity, ...]
    error_rate: float
    """The prior probability that a cell is wrong."""
    explained_odds: float
    """The training flags that a data-entry error explains, per flag that none does; at most 1."""

    def build_features(self, values: Floats, context: Context) -> RowFeatures:
        means = [item.predict(context.features, context) for item in self.context_regressions]
        return build_row_features(self.bases, self.covariance, values, context, np.array(means))

    def predict(self, rows: RowFeatures, context: Context, column: int) -> Prediction:
        """Predict `column`. The result is valid in the rows where that column is present."""
        conditional, marginal = self.conditionals[column], self.marginals[column]
        transform = marginal.transforms[conditional.transform_index]
        means = conditional.mean.predict(rows.get_features(column), context)
        expected = transform.invert(means)
        scale_features = rows.build_scale_features(column, marginal.transform.apply(expected))
        log_scales = conditional.log_scale.predict(scale_features, context)
        slopes = transform.compute_slope(expected)
        slope_ratios = slopes / marginal.transform.compute_slope(expected)
        scales = np.sqrt(
            (conditional.base_scale * np.exp(log_scales)) ** 2
            + rows.compute_added_variances(column) * slope_ratios**2
            + (0.3 * marginal.step * slopes) ** 2
        )
        is_implied = np.zeros(len(means), np.bool_)
        exception_rates = np.full(len(means), _EXCEPTIONS_PER_ERROR * self.error_rate)
        for identity in self.identities:
            if column in identity.members:
                implied, errors = identity.solve(np.vstack([rows.values, context.numbers]), column)
                errors = np.maximum(errors, marginal.step / 2)
                implied_scales = errors * transform.compute_slope(implied) / 2
                # Of several identities, the one that the cell satisfies best applies.
                points, implied_means = (
                    transform.apply(rows.values[column]),
                    transform.apply(implied),
                )
                is_closer = np.abs(points - implied_means) < np.abs(points - means)
                applies = np.isfinite(implied_scales) & (~is_implied | is_closer)
                means = np.where(applies, implied_means, means)
                scales = np.where(applies, implied_scales, scales)
                is_implied |= applies
                excess = identity.violation_rate - _MAX_IDENTITY_ERROR_RATE
                exception_rates[applies] = max(excess, 1e-6)
        return Prediction(transform, conditional.dof, means, scales, is_implied, exception_rates)
