"""Fitting: alternate between estimating the model and masking the cells that it flags."""

from dataclasses import replace

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.rules.detectors.cellwise.context import (
    BASIS_SIZE,
    fit_basis,
    list_penalty_groups,
)
from outlier_pipeline.rules.detectors.cellwise.identities import Identity, find_identities
from outlier_pipeline.rules.detectors.cellwise.inference import find_errors
from outlier_pipeline.rules.detectors.cellwise.joint import fit_covariance
from outlier_pipeline.rules.detectors.cellwise.marginal import Marginal, find_step, fit_marginal
from outlier_pipeline.rules.detectors.cellwise.model import (
    Conditional,
    Model,
    RowFeatures,
    build_row_features,
    compute_deviations,
)
from outlier_pipeline.rules.detectors.cellwise.numerics import compute_t_density, estimate_scale
from outlier_pipeline.rules.detectors.cellwise.regression import (
    Context,
    Regression,
    compute_robust_weights,
    fit_effects,
    fit_ridge,
)

MIN_VALUE_COUNT = 20
_REFIT_COUNT = 2
_PSEUDOCOUNT = 3


def fit_model(values: Floats, context: Context) -> Model:
    """Fit `values`, of shape (columns, rows), with NaN for missing."""
    columns = np.vstack([values, context.numbers])
    steps = np.array([find_step(row[np.isfinite(row)]) for row in columns])
    identities = find_identities(columns, steps, len(values))
    is_masked = np.array([_find_extremes(row) for row in values])
    cell_count = np.count_nonzero(~np.isnan(values))
    model = _fit_round(np.where(is_masked, np.nan, values), context, identities)
    for _ in range(_REFIT_COUNT):
        errors = find_errors(model, values, context, min_probability=0.4)
        is_masked = np.zeros(values.shape, np.bool_)
        is_masked[errors.columns, errors.rows] = True
        is_masked &= (is_masked.sum(axis=1) <= 0.3 * (~np.isnan(values)).sum(axis=1))[:, None]
        model = _fit_round(np.where(is_masked, np.nan, values), context, identities)
        error_count = np.count_nonzero(errors.probabilities > 0.9)
        model = replace(
            model, error_rate=float(np.clip((error_count + 0.5) / (cell_count + 100), 0.001, 0.02))
        )
    explained_count = np.count_nonzero(errors.confidences > 0.5)
    odds = (explained_count + _PSEUDOCOUNT) / (len(errors.rows) - explained_count + _PSEUDOCOUNT)
    return replace(model, explained_odds=min(float(odds), 1.0))


def _find_extremes(values: Floats) -> Mask:
    points = fit_marginal(values[~np.isnan(values)]).transform.apply(values)
    is_extreme = np.abs(points) > 4
    return is_extreme & (is_extreme.sum() <= 0.3 * np.count_nonzero(~np.isnan(values)))


def _fit_round(values: Floats, context: Context, identities: tuple[Identity, ...]) -> Model:
    present = [row[~np.isnan(row)] for row in values]
    marginals = tuple(map(fit_marginal, present))
    bases = tuple(
        fit_basis(row, item.transforms) for row, item in zip(present, marginals, strict=True)
    )
    points = compute_deviations(bases, values, np.zeros_like(values))
    regressions, means = zip(
        *(_fit_context_regression(row, context) for row in points), strict=True
    )
    context_means = np.array(means)
    step_sizes = np.array(
        [
            item.step * item.transform.compute_slope(np.median(row))
            for row, item in zip(present, marginals, strict=True)
        ]
    )
    covariance = fit_covariance(points - context_means, step_sizes**2 / 12 + 1e-8)
    rows = build_row_features(bases, covariance, values, context, context_means)
    conditionals = tuple(
        _fit_conditional(rows, context, column, marginal)
        for column, marginal in enumerate(marginals)
    )
    return Model(marginals, bases, regressions, covariance, conditionals, identities, 0.005, 1.0)


def _fit_context_regression(points: Floats, context: Context) -> tuple[Regression, Floats]:
    """Return the regression of one column on the context, and its leave-one-out predictions."""
    rows = np.flatnonzero(~np.isnan(points))
    target, training = points[rows], context.take(rows)
    groups = list_penalty_groups(len(context.numbers), len(rows))
    weights = compute_robust_weights(target / 2)
    coefficients, residuals = fit_ridge(training.features, groups, target[None], weights)
    effects, remaining = fit_effects(training, residuals[0], weights)
    regression = Regression(coefficients[0], effects)
    means = regression.predict(context.features, context)
    means[rows] = target - remaining
    return regression, means


def _fit_conditional(
    all_rows: RowFeatures, context: Context, column: int, marginal: Marginal
) -> Conditional:
    rows = np.flatnonzero(~np.isnan(all_rows.values[column]))
    values, training = all_rows.values[column, rows], context.take(rows)
    features, column_count = all_rows.get_features(column)[:, rows], len(all_rows.values)
    groups = list_penalty_groups(len(context.numbers) + column_count, len(rows))
    start = len(context.features) + BASIS_SIZE * column
    groups[start : start + BASIS_SIZE] = -1
    groups = np.append(groups, np.full(column_count, 1 if len(context.codes) > 1 else -1))

    terms = all_rows.terms
    variances = terms.variances[column, rows]
    row_weights = np.maximum(1 - all_rows.compute_added_variances(column)[rows] / variances, 0.01)
    row_weights /= np.quantile(row_weights, 0.9)
    weights = row_weights * compute_robust_weights(terms.residuals[column, rows] / variances**0.5)
    targets = np.array([transform.apply(values) for transform in marginal.transforms])
    _, all_residuals = fit_ridge(features, groups, targets, weights)
    # Compare the transforms by their errors in common units.
    slopes = [item.compute_slope(values) for item in marginal.transforms]
    sizes = np.abs(all_residuals) / slopes * slopes[0]
    index = int(np.log(sizes + np.median(sizes[0]) + 1e-12).mean(axis=1).argmin())

    weights = row_weights * compute_robust_weights(all_residuals[index] * row_weights**0.5)
    coefficients, residuals = fit_ridge(features, groups, targets[[index]], weights)
    effects, remaining = fit_effects(training, residuals[0], weights)
    mean = Regression(coefficients[0], effects)

    expected = all_rows.values[column].copy()
    expected[rows] = marginal.transforms[index].invert(targets[index] - remaining)
    scale_features = all_rows.build_scale_features(column, marginal.transform.apply(expected))[
        :, rows
    ]
    remaining *= row_weights**0.5
    # The offset bounds the logarithm near 0, and the factor restores the slope that this costs.
    log_sizes = np.log(np.abs(remaining) / estimate_scale(remaining) + 0.3) * 1.3
    coefficients, residuals = fit_ridge(
        scale_features, np.array([0, 1, 2, 3, 3, 3]), log_sizes[None], row_weights
    )
    effects, unexplained = fit_effects(training, residuals[0], row_weights, main_only=True)
    base_scale, dof = _fit_t_distribution(remaining / np.exp(log_sizes - unexplained))
    return Conditional(index, mean, Regression(coefficients[0], effects), base_scale, dof)


def _fit_t_distribution(residuals: Floats) -> tuple[float, float]:
    """Return the maximum likelihood scale and degrees of freedom."""
    fits = []
    for dof in (3.0, 5.0, 8.0):
        scale = estimate_scale(residuals)
        for _ in range(5):
            weights = (dof + 1) / (dof + (residuals / scale) ** 2)
            scale = float(np.sqrt(weights @ residuals**2 / weights.sum())) + 1e-9
        fits.append((np.log(compute_t_density(residuals, scale, dof) + 1e-300).sum(), scale, dof))
    _, scale, dof = max(fits)
    return scale * (1 + 3 / len(residuals)), dof
