"""Converts one fit of a rule to an expectation's type suffix and arguments."""

from dataclasses import replace
from typing import Any

import numpy as np

from outlier_pipeline.checks.export.columns import ColumnResolver
from outlier_pipeline.checks.export.conditions import UnsupportedExportError
from outlier_pipeline.engine.model import StepFit
from outlier_pipeline.spec.models import Rule

MAX_FLOAT = float(np.finfo(np.float64).max)


def build_expectation_arguments(
    rule: Rule, columns: ColumnResolver, column: str, step: StepFit, fit_index: int
) -> tuple[str | None, dict[str, Any]]:
    """Return the type suffix and arguments for the fit at `fit_index`.

    The suffix is None if that fit accepts every value.
    """
    detector, column_type = rule.detector, columns.column_types[column]
    stats = step.combined_fit.stats
    if "cause" in stats.columns and stats["cause"][fit_index] is not None:
        return None, {}
    group_fit = replace(step.combined_fit, stats=stats.slice(fit_index, 1))
    constraint = detector.get_constraint(group_fit, column_type)
    if constraint.kind == "not_missing":
        if columns.missing_markers:
            raise UnsupportedExportError("input.missing adds values that are not null")
        return "not_be_null", {}
    if constraint.kind == "excluded_values":
        if detector.needs_exact_digits():
            raise UnsupportedExportError("its values have more digits than a float holds")
        values = np.array(constraint.values, np.float32 if column_type.is_float32 else np.float64)
        return "not_be_in_set", {"value_set": values.tolist()}
    lower, upper = constraint.lower, constraint.upper
    sides = [("lower", "min_value", lower, 1), ("upper", "max_value", upper, -1)]
    bounds = {
        key: _round_to_float32(bound, direction) if column_type.is_float32 else bound
        for side, key, bound, direction in sides
        if rule.side in ("both", side) and not np.isnan(bound)
    }
    return "be_between" if bounds else None, bounds


def _round_to_float32(bound: float, direction: int) -> float:
    """Return the outermost float32 inside `bound`, which lies in `direction` from it.

    Rules compare a float32 by its shortest decimal representation.
    """
    with np.errstate(over="ignore"):
        nearest = np.float32(bound)
    if (float(str(nearest)) - bound) * direction < 0:
        nearest = np.nextafter(nearest, np.float32(direction * np.inf))
    return float(nearest) if np.isfinite(nearest) else bound
