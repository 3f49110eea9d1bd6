"""`checks.max_drift`: which columns it covers, their baselines, and its results."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from outlier_pipeline.core.column import ColumnType, format_canonical
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import format_list, format_percent, quote_text
from outlier_pipeline.engine.baseline import CategoryBaseline, ColumnBaseline, NumberBaseline
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.checks.batch import distances
from outlier_pipeline.reporting.checks.batch.distributions import (
    CategoryDistribution,
    Distribution,
    NumberDistribution,
)
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Spec

_SPEC_PATH = ("checks", "max_drift")


def list_drift_columns(spec: Spec, columns_by_rule: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the columns that `max_drift` names or, for a single limit, that it may cover."""
    limit = spec.settings.checks and spec.settings.checks.max_drift
    if limit is None or isinstance(limit, dict):
        return list(limit or ())
    names, excluded = Header([]), Header(spec.settings.key)
    for rule in spec.rules:
        columns = list(columns_by_rule.get(rule.label, rule.named_columns or ()))
        for source in rule.detector.get_auxiliary_columns().values():
            if isinstance(source, Expression):
                columns += [name for name, _ in source.get_column_requirements()]
        identifies_rows = rule.detector.tags.row_context == "equal_values"
        for name in columns:
            (excluded if identifies_rows else names).add_name(name)
        if rule.order_by is not None:
            excluded.add_name(rule.order_by)
    return [name for name in dict.fromkeys(names.names) if not excluded.find_matches(name)]


def list_training_columns(table: Table) -> list[str]:
    """Return the columns to summarize in a fit, before `columns: numeric` is resolved."""
    spec = table.spec
    numeric = [name for name, item in table.input_types.items() if item.kind == "number"]
    columns_by_rule = {rule.label: numeric for rule in spec.rules if rule.named_columns is None}
    names = map(table.resolve_column_name, list_drift_columns(spec, columns_by_rule))
    return [
        name
        for name in dict.fromkeys(names)
        if name in table.input_types or name in spec.settings.derive
        if _has_named_limits(spec) or table.get_column(name).column_type.kind != "date"
    ]


def _has_named_limits(spec: Spec) -> bool:
    return spec.settings.checks is not None and isinstance(spec.settings.checks.max_drift, dict)


def build_column_baselines(
    spec: Spec,
    model: FittedModel,
    column_names: Mapping[str, str],
    distributions: Mapping[str, Distribution],
) -> dict[str, ColumnBaseline | None]:
    """Return the baselines by resolved name. `column_names` resolves the spec's names."""
    baselines: dict[str, ColumnBaseline | None] = {}
    for spec_name in list_drift_columns(spec, model.columns_by_rule):
        distribution = distributions.get(name := column_names.get(spec_name, spec_name))
        is_near_unique = (
            isinstance(distribution, CategoryDistribution) and distribution.is_near_unique
        )
        if distribution is None or (is_near_unique and not _has_named_limits(spec)):
            baselines[name] = None
        else:
            baselines[name] = distribution.build_baseline()
    return baselines


def find_column_baselines(spec: Spec, lock: FittedModel) -> dict[str, ColumnBaseline]:
    """Return the baselines by the spec's names. Raise SpecError if `lock` lacks one."""
    stored = lock.baseline.distributions or {}
    header, baselines, lacking, used = Header(stored), {}, [], set()
    is_named = _has_named_limits(spec)
    for name in list_drift_columns(spec, lock.columns_by_rule):
        match = next(iter(header.find_matches(name)), None)
        if match is None or (is_named and stored[match] is None):
            lacking.append(quote_text(name))
        elif (baseline := stored[match]) is not None and (is_named or match not in used):
            used.add(match)
            if is_named or _get_column_type(lock, name).kind != "date":
                baselines[name] = baseline
    if lacking:
        raise build_missing_baseline_error(spec, "max_drift", f" for {format_list(lacking)}")
    if not baselines and spec.settings.checks and spec.settings.checks.max_drift:
        message = "max_drift covers no column: the rules evaluate only dates, keys or unique text"
        hint = "name the columns, as in max_drift: {fare: 10%}, and run `run-pipeline fit` again"
        raise spec.document.build_error(SpecProblem(_SPEC_PATH, message, hint, at_key=True))
    return baselines


def build_missing_baseline_error(spec: Spec, check_name: str, detail: str = "") -> SpecError:
    message = f"the lock has no {check_name} baseline{detail}"
    hint = "run `run-pipeline fit` again, on the training data"
    return spec.document.build_error(
        SpecProblem(("checks", check_name), message, hint, at_key=True)
    )


def _get_column_type(lock: FittedModel, name: str) -> ColumnType:
    matches = Header(lock.column_types).find_matches(name)
    return lock.column_types[matches[0]] if matches else ColumnType("number")


def check_max_drift(
    spec: Spec,
    lock: FittedModel,
    baselines: Mapping[str, ColumnBaseline],
    distributions: Mapping[str, Distribution],
) -> Iterator[CheckResult]:
    limits = spec.settings.checks.max_drift if spec.settings.checks else None
    for name, baseline in baselines.items():
        limit, path = (
            (limits[name], (*_SPEC_PATH, name))
            if isinstance(limits, dict)
            else (limits, _SPEC_PATH)
        )
        assert limit is not None
        build_result = partial(CheckResult, "max_drift", str(limit), spec_path=path, column=name)
        distribution = distributions.get(name)
        if distribution is None or not distribution.value_count:
            yield build_result(None, True, f"{quote_text(name)} has no values to compare")
        elif (comparison := _compare(baseline, distribution, _get_column_type(lock, name))) is None:
            yield build_result(
                None, False, f"{quote_text(name)} had no values in the training data"
            )
        else:
            drift = round(max(comparison.distance - comparison.allowance, 0.0), 6)
            change = f" ({comparison.change})" if drift else ""
            message = (
                f"{quote_text(name)} drifted by {format_percent(drift, 1)}{change}; "
                f"the limit is {limit}, after an allowance of "
                f"{format_percent(min(comparison.allowance, 1), 1)} for sampling"
            )
            yield build_result(drift, drift <= float(limit), message, distribution=comparison.bins)


def _compare(
    baseline: ColumnBaseline, distribution: Distribution, column_type: ColumnType
) -> distances.Comparison | None:
    """Return None if `baseline` has no values."""

    def format_date(value: float) -> str:
        return str(format_canonical(np.array([value]), column_type)[0])

    match baseline, distribution:
        case NumberBaseline() as numbers, NumberDistribution() as batch if numbers.bins:
            is_date = column_type.kind == "date"
            return distances.compare_numbers(numbers, batch, format_date if is_date else None)
        case CategoryBaseline() as categories, CategoryDistribution() as counts if (
            categories.counts or categories.other_count
        ):
            return distances.compare_categories(categories, counts)
    return None
