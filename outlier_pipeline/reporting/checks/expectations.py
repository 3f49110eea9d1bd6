"""Runs Great Expectations on the cleaned data. An expectation that cannot be evaluated fails."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.formatting import (
    escape_control_characters,
    format_count,
    format_list,
    quote_text,
    truncate_text,
)
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.writer import apply_changes
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.reporting.checks.suites import load_expectations
from outlier_pipeline.reporting.checks.validator import (
    ExpectationValidator,
    get_referenced_columns,
    get_target_columns,
)
from outlier_pipeline.reporting.checks.views import ColumnViews
from outlier_pipeline.spec.document import SpecPath
from outlier_pipeline.spec.expectations import COLUMN_ARGUMENTS, Expectation, coerce_argument
from outlier_pipeline.spec.gx import import_great_expectations
from outlier_pipeline.spec.models import Spec

type BatchChangesProvider = Callable[[Sequence[str]], Iterable[tuple[Batch, ChangeSet]]]

_MAX_EXAMPLES = 3
_MAX_VALUE_LENGTH = 120


def run_expectation_checks(
    spec: Spec, reader: Reader, iter_changes: BatchChangesProvider
) -> list[CheckResult]:
    """Return one result per expectation of `spec`, reading only the referenced columns."""
    expectations = load_expectations(spec)
    header = Header(reader.column_names)
    referenced = {
        match
        for expectation, _ in expectations
        for name in get_referenced_columns(expectation)
        for match in header.find_matches(name)
    }
    # Rows are counted by their cells, so one column is read even if none is named.
    names = [name for name in reader.column_names if name in referenced] or reader.column_names[:1]

    def read_cleaned(*, infer_types: bool = False) -> pl.DataFrame:
        # An expectation parses its columns as a rule does, so `$1.50` is a number.
        parsed = frozenset(names)
        batches = ((b, replace(c, parsed_columns=parsed)) for b, c in iter_changes(names))
        changed = apply_changes(reader, batches, names, infer_types=infer_types)
        return pl.concat(frame for frame, _ in changed)

    cleaned = read_cleaned(infer_types=True)
    views = ColumnViews(cleaned, read_cleaned if reader.is_text_input else None)
    with import_great_expectations() as gx:
        added_names = cleaned.columns[len(names) :]
        validator = ExpectationValidator(gx, views, [*reader.column_names, *added_names])
        return [_check_expectation(validator, *entry) for entry in expectations]


def _check_expectation(
    validator: ExpectationValidator, expectation: Expectation, path: SpecPath
) -> CheckResult:
    arguments = coerce_argument(dict(expectation.arguments))
    columns = get_target_columns(expectation)
    if not columns and "column" in arguments:
        columns = [arguments["column"]]
    displayed = {k: v for k, v in arguments.items() if k not in COLUMN_ARGUMENTS or not columns}
    limit = ", ".join(f"{key} {_format_argument(key, value)}" for key, value in displayed.items())
    try:
        result = validator.validate_expectation(expectation)
        passed = bool(result.success)
        actual, observation = _describe_result(result.to_json_dict()["result"])
    except Exception as error:
        # Invalid arguments surface from the library as pandas errors of any type.
        first_line = str(error).strip().partition("\n")[0]
        cause = escape_control_characters(first_line) or type(error).__name__
        passed, actual, observation = False, None, f"could not be evaluated: {cause}"
    subject = f" of {format_list(map(quote_text, columns))}" if columns else ""
    terms = f" ({limit})" if limit else ""
    observation = observation or ("met" if passed else "not met")
    message = f"{expectation.type}{subject}{terms}: {observation}"
    column, limit = ", ".join(columns) or None, limit or "met"
    return CheckResult(expectation.type, limit, actual, passed, message, path, column=column)


def _describe_result(result: dict[str, Any]) -> tuple[int | float | None, str]:
    """Return the check's `actual` number, if `result` has one, and a description of it."""
    if (count := result.get("unexpected_count")) is not None:
        examples = dict.fromkeys(map(_format_value, result.get("partial_unexpected_list") or []))
        suffix = f", such as {format_list(list(examples)[:_MAX_EXAMPLES])}" if examples else ""
        return count, f"{format_count(count, 'unexpected value')}{suffix}"
    observed: Any = result.get("observed_value")
    if isinstance(observed, np.generic):
        observed = observed.item()
    is_number = type(observed) in (int, float) and math.isfinite(observed)
    description = "" if observed is None else f"found {_format_value(observed)}"
    return observed if is_number else None, description


def _format_argument(key: str, value: Any) -> str:
    if key != "row_condition":
        return _format_value(value)
    with import_great_expectations() as gx:
        condition = gx.expectations.row_conditions.deserialize_row_condition(value)
    return truncate_text(repr(condition), _MAX_VALUE_LENGTH)


def _format_value(value: Any) -> str:
    return truncate_text(json.dumps(value, ensure_ascii=False, default=str), _MAX_VALUE_LENGTH)
