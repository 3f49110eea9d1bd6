"""Ridge regression plus shrunken category effects, with leave-one-out predictions."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.cellwise.numerics import estimate_scale, quantize

MAX_FEATURE = 16.0
_MAX_COEFFICIENT = 64.0
_MAX_TABLE_SIZE = 100_000
_MAX_TERMS = 80
_MIN_LEVEL_WEIGHT = 2.5
"""A level needs three rows for an effect, so that no effect reveals one training row."""


@dataclass(frozen=True)
class Context:
    """The `given` columns of some rows. The last axis of each array is the row."""

    codes: Indices
    """Each column's level or bin, then a row of zeros, for terms that use one column."""
    level_counts: Indices
    slopes: Floats
    """Each numeric column, standardized, then a row of ones, for terms without a slope."""
    features: Floats
    numbers: Floats

    def take(self, rows: Indices | slice) -> Context:
        arrays = (self.slopes, self.features, self.numbers)
        return Context(self.codes[:, rows], self.level_counts, *(item[:, rows] for item in arrays))

    def compute_keys(self, first: int, second: int) -> Indices:
        keys: Indices = self.codes[first] * self.level_counts[second] + self.codes[second]
        return keys

    def list_terms(self) -> list[list[tuple[int, int, int]]]:
        """Return the main effects, the slopes and the interactions, as in `Effect`."""
        columns = range(len(self.codes) - 1)
        slopes = product(columns, range(len(self.slopes) - 1))
        pairs = [
            (first, second, -1)
            for first, second in combinations(columns, 2)
            if self.level_counts[first] * self.level_counts[second] <= _MAX_TABLE_SIZE
        ]
        return [
            [(column, -1, -1) for column in columns],
            [(column, -1, slope) for column, slope in slopes][:_MAX_TERMS],
            pairs[:_MAX_TERMS],
        ]


@dataclass(frozen=True)
class Effect:
    """A coefficient of `Context.slopes[slope]` for each pair of levels of two columns."""

    first: int
    second: int
    slope: int
    table: Floats


@dataclass(frozen=True)
class Regression:
    coefficients: Floats
    effects: tuple[Effect, ...]

    def predict(self, features: Floats, context: Context) -> Floats:
        predictions = self.coefficients @ features
        for effect in self.effects:
            keys = context.compute_keys(effect.first, effect.second)
            predictions += effect.table[keys] * context.slopes[effect.slope]
        return predictions

    def find_unknown_levels(self, context: Context) -> Mask:
        """Return the rows with a missing, rare or unseen level in a column that has an effect."""
        is_unknown: Mask = (context.codes[[item.first for item in self.effects]] == 0).any(axis=0)
        return is_unknown


def compute_robust_weights(residuals: Floats) -> Floats:
    """Return weights near 1 within two standard deviations, which then decrease to 0."""
    weights: Floats = 1 / (
        1 + np.minimum(np.abs(residuals) / (3 * estimate_scale(residuals)), 1e3) ** 4
    )
    return weights


def fit_ridge(
    features: Floats, penalty_groups: Indices, targets: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return the coefficients and the leave-one-out residuals of each row of `targets`.

    Features of one penalty group share a penalty, which maximizes the marginal likelihood.
    Group 0 is the intercept, and the features of a negative group are left out.
    """
    is_used = penalty_groups >= 0
    design, groups = features[is_used], penalty_groups[is_used]
    weighted = design * weights
    gram, total_weight = weighted @ design.T, weights.sum()
    coefficients, residuals = np.zeros((len(targets), len(features))), np.empty_like(targets)
    for index, target in enumerate(targets):
        moments, sum_of_squares = weighted @ target, weights @ target**2
        penalties = np.where(groups == 0, 1e-6, np.where(groups == 1, 1.0, 30.0))
        for _ in range(5):
            inverse = np.linalg.inv(gram + np.diag(penalties))
            solution = inverse @ moments
            dofs = np.maximum(1 - penalties * inverse.diagonal(), 0)
            error = max(sum_of_squares - solution @ (2 * moments - gram @ solution), 1e-9)
            variance = error / max(total_weight - dofs.sum(), 1)
            ratios = (np.bincount(groups, dofs) + 0.2) / (np.bincount(groups, solution**2) + 1e-6)
            penalties = np.where(groups == 0, 1e-6, np.clip(variance * ratios[groups], 1e-4, 1e6))
        leverages = np.einsum("fn,fn->n", inverse @ design, weighted)
        coefficients[index, is_used] = solution
        residuals[index] = (target - solution @ design) / np.maximum(1 - leverages, 0.02)
    return quantize(coefficients, _MAX_COEFFICIENT), residuals


def fit_effects(
    context: Context, residuals: Floats, weights: Floats, *, main_only: bool = False
) -> tuple[tuple[Effect, ...], Floats]:
    """Return the effects that reduce the leave-one-out error, and the remaining residuals."""
    effects = []
    for terms in context.list_terms()[: 1 if main_only else None]:
        losses = {term: _fit_effect(context, term, residuals, weights)[2] for term in terms}
        for term in sorted(
            (term for term in terms if losses[term] < 0.985), key=losses.__getitem__
        ):
            effect, remaining, loss = _fit_effect(context, term, residuals, weights)
            if loss < 0.985 - 3 / len(residuals):
                # A level's mean is not robust: fit it again with the outliers downweighted.
                robust_weights = weights * compute_robust_weights(remaining) ** 0.5
                effect, residuals, _ = _fit_effect(context, term, residuals, robust_weights)
                effects.append(effect)
    return tuple(effects), residuals


def _fit_effect(
    context: Context, term: tuple[int, int, int], residuals: Floats, weights: Floats
) -> tuple[Effect, Floats, float]:
    """Return the effect, the leave-one-out residuals, and the relative squared error."""
    first, second, slope = term
    keys, multipliers = context.compute_keys(first, second), context.slopes[slope]
    size = int(context.level_counts[first] * context.level_counts[second])
    own_moments, own_masses = weights * multipliers * residuals, weights * multipliers**2
    moments, masses = np.bincount(keys, own_moments, size), np.bincount(keys, own_masses, size)
    is_fitted = np.bincount(keys, weights > 0, size) > _MIN_LEVEL_WEIGHT

    # One-way ANOVA gives the penalty: the within-level over the between-level variance.
    total = float(weights @ residuals**2) + 1e-12
    explained = float((moments[is_fitted] ** 2 / (masses[is_fitted] + 1e-9)).sum())
    level_count = int(is_fitted.sum())
    within = max(total - explained, 1e-12) / max(weights.sum() - level_count, 1)
    between = max(explained - level_count * within, 1e-12) / (masses[is_fitted].sum() + 1e-9)
    penalty = max(within / between, 1e-3)

    others = (moments[keys] - own_moments) / (masses[keys] - own_masses + penalty)
    remaining = residuals - others * multipliers * is_fitted[keys]
    effect = Effect(first, second, slope, is_fitted * moments / (masses + penalty))
    return effect, remaining, float(weights @ remaining**2) / total
