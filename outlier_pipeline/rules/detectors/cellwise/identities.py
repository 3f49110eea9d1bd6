"""Exact sums and products among the columns, such as `total = net + tax`."""

from dataclasses import dataclass, replace

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.cellwise.numerics import estimate_scale, sum_in_order

_MAX_ROWS = 1000
_MIN_ROWS = 15
_MIN_SUPPORT = 0.85
_MAX_MEMBERS = 12


@dataclass(frozen=True)
class Identity:
    """`sum(coefficients * f(members)) = constant`, where f is `log(abs(x))` for a product."""

    members: Indices
    coefficients: Floats
    constant: float
    is_product: bool
    steps: Floats
    """The rounding step of each member; near 0 if it adds no rounding error."""
    violation_rate: float = 0.0

    def solve(self, values: Floats, column: int) -> tuple[Floats, Floats]:
        """Return the implied values of `column` and their maximum rounding error, or NaN."""
        index = self.members.tolist().index(column)
        members = values[self.members]
        points = np.log(np.abs(members)) if self.is_product else members
        terms = self.coefficients[:, None] * points
        terms[index] = -self.constant
        implied = -sum_in_order(terms) / self.coefficients[index]
        if self.is_product:
            members[index] = 1
            exponents = self.coefficients[:, None] / self.coefficients[index]
            # A negative member with a fractional exponent implies no value.
            signs = np.where(members < 0, (-1.0) ** exponents, 1).prod(axis=0)
            members[index] = implied = signs * np.exp(implied)
        errors = np.abs(self.coefficients * self.steps)[:, None] / 2 + np.zeros_like(members)
        if self.is_product:
            errors *= np.abs(implied / members)
        return implied, sum_in_order(errors) / abs(self.coefficients[index])


def find_identities(values: Floats, steps: Floats, target_count: int) -> tuple[Identity, ...]:
    """Find at most one identity for each of the first `target_count` rows of `values`."""
    values = values[:, :: -(-values.shape[1] // _MAX_ROWS)]
    found: dict[tuple[int, ...], Identity] = {}
    for is_product in (False, True):
        points = np.log(values) if is_product else values
        is_usable = np.isfinite(points).mean(axis=1) >= 0.6
        complete = points[:, np.isfinite(points[is_usable]).all(axis=0)]
        for target in np.flatnonzero(is_usable[:target_count]).tolist():
            if complete.shape[1] < _MIN_ROWS + is_usable.sum():
                break
            predictors = [i for i in np.flatnonzero(is_usable).tolist() if i != target]
            if identity := _fit_identity(values, complete, steps, target, predictors, is_product):
                found.setdefault(tuple(sorted(identity.members.tolist())), identity)
    return tuple(found.values())


def _fit_identity(
    values: Floats,
    points: Floats,
    steps: Floats,
    target: int,
    predictors: list[int],
    is_product: bool,
) -> Identity | None:
    spreads = np.array([estimate_scale(row - np.median(row)) for row in np.nan_to_num(points)])
    coefficients, weights = _fit_trimmed(points[predictors], points[target], spreads[predictors])
    noise = estimate_scale(
        points[target] - coefficients[:-1] @ points[predictors] - coefficients[-1]
    )
    if noise > 0.1 * spreads[target]:
        return None
    candidates = predictors
    # Backward elimination: remove the predictors without which the fit is as good.
    for index in [
        predictors[i] for i in np.argsort(np.abs(coefficients[:-1]) * spreads[predictors])
    ]:
        others = [item for item in predictors if item != index]
        solution = _solve_weighted(points[others], points[target], weights)
        residuals = points[target] - solution[:-1] @ points[others] - solution[-1]
        if estimate_scale(residuals) < 1.3 * noise + 1e-9 * spreads[target]:
            predictors, coefficients = others, solution
    # Trimming removes the few rows in which a sparse column, such as a discount, is not 0.
    for index in [item for item in candidates if item not in predictors]:
        is_set = points[index] != 0
        residuals = points[target] - coefficients[:-1] @ points[predictors] - coefficients[-1]
        if 3 <= is_set.sum() < len(is_set) / 2:
            coefficient = np.median(residuals[is_set] / points[index, is_set])
            remaining = residuals - coefficient * points[index]
            if np.median(np.abs(remaining[is_set])) < 0.05 * np.median(np.abs(residuals[is_set])):
                predictors = [*predictors, index]
                coefficients = np.insert(coefficients, -1, coefficient)
    if not 0 < len(predictors) < _MAX_MEMBERS:
        return None

    members = np.array([target, *predictors])
    for decimals in (0, 2, 4, 12):
        rounded = np.append(1, -coefficients[:-1].round(decimals))
        for constant in (0.0, float(np.median(rounded @ points[members]))) if rounded.all() else ():
            identity = Identity(members, rounded, constant, is_product, steps[members])
            if verified := _verify_identity(identity, values):
                return verified
    return None


def _verify_identity(identity: Identity, values: Floats) -> Identity | None:
    """Return `identity` with the least rounding that the data needs, if it holds."""
    target = int(identity.members[0])
    implied, _ = identity.solve(values, target)
    is_known = np.isfinite(values[target] - implied)
    if is_known.sum() < _MIN_ROWS:
        return None
    differences = np.abs(values[target] - implied)[is_known]
    candidates = []
    # No member is rounded, or one is, or all are.
    for fractions in (1e-3, *np.maximum(np.eye(len(identity.members)), 1e-3), 1.0):
        candidate = replace(identity, steps=identity.steps * fractions)
        errors = candidate.solve(values, target)[1][is_known]
        violation_rate = float(np.mean(~(differences <= 1.001 * errors)))
        candidates.append((np.median(errors), replace(candidate, violation_rate=violation_rate)))
    max_rate = min(candidates[-1][1].violation_rate + 0.01, 1 - _MIN_SUPPORT)
    max_error = 0.1 * estimate_scale(implied[is_known] - np.median(implied[is_known]))
    candidates.sort(key=lambda item: item[0])
    valid = (
        item for error, item in candidates if item.violation_rate <= max_rate and error < max_error
    )
    return next(valid, None)


def _fit_trimmed(predictors: Floats, target: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Return the least trimmed squares coefficients, intercept last, and the rows' weights."""
    deviations = (predictors - np.median(predictors, axis=1, keepdims=True)) / spreads[:, None]
    weights = 1 / (1 + (deviations**2).sum(axis=0) + (target / estimate_scale(target)) ** 2) ** 2
    for _ in range(6):
        solution = _solve_weighted(predictors, target, weights)
        sizes = np.abs(target - solution[:-1] @ predictors - solution[-1])
        weights = (sizes <= 2 * np.quantile(sizes, 0.7)).astype(np.float64)
    return solution, weights


def _solve_weighted(predictors: Floats, target: Floats, weights: Floats) -> Floats:
    design = np.vstack([predictors, np.ones(len(target))]) * weights**0.5
    norms = np.linalg.norm(design, axis=1) + 1e-300
    solution: Floats = (
        np.linalg.lstsq(design.T / norms, target * weights**0.5, rcond=1e-10)[0] / norms
    )
    return solution
