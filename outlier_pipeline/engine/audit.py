"""Builds the audit entries from step results, in batches of bounded size."""

import json
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import CellValues, ColumnType, format_canonical
from outlier_pipeline.engine.results import StepCounts, StepResult
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.dependencies import get_added_column_names

_BATCH_ROWS = 200_000
_VALUE_COLUMNS = ("value", "lower", "upper", "new_value", "expected")
_COLUMNS = (
    *("row", "key", "rule", "column", "detector", "group", "value", "lower", "upper", "score"),
    *("action", "new_value", "reason", "note"),
)


def build_audit_schema(results: Sequence[StepResult]) -> pl.Schema:
    """Values and bounds are Float64, or String if any rule needs text to show its values."""
    as_text = any(
        (result.column_type is not None and result.column_type.kind != "number")
        or result.step.rule.detector.tags.invalid_policy == "flag"
        or result.step.rule.needs_exact_digits
        or result.has_text_decisions
        for result in results
    )
    dtypes = dict.fromkeys(_VALUE_COLUMNS, pl.String if as_text else pl.Float64)
    typed_columns = {"row": pl.Int64, "score": pl.Float64, **dtypes}
    has_expected = any(map(_shows_expected, results))
    names = (*_COLUMNS, "expected") if has_expected else _COLUMNS
    return pl.Schema({name: typed_columns.get(name, pl.String) for name in names})


def _shows_expected(result: StepResult) -> bool:
    return "expected" in result.step.rule.detector.tags.outputs


def build_transform_entry(
    result: StepResult, counts: StepCounts, schema: pl.Schema
) -> pl.DataFrame:
    details: dict[str, object] = {
        "count": counts.transformed_count,
        **(result.fit.transform_parameters or {}),
    }
    if target := get_added_column_names(result.step.rule, result.step.column_label).get("into"):
        details["into"] = target
    note = json.dumps(details, ensure_ascii=False, sort_keys=True)
    return _add_constant_columns(result, {"note": pl.Series([note])}, schema)


def iter_row_entries(
    results: Sequence[StepResult], schema: pl.Schema, first_row: int
) -> Iterator[pl.DataFrame]:
    """Yield the entries for the `results` of one rule, sorted by row and then by step."""
    flagged_results = [result for result in results if len(result.flagged_rows)]
    if not flagged_results:
        return
    flagged_rows = (
        flagged_results[0].flagged_rows
        if len(flagged_results) == 1
        else np.sort(
            np.concatenate([flagged_result.flagged_rows for flagged_result in flagged_results])
        )
    )
    starts = list(dict.fromkeys(flagged_rows[::_BATCH_ROWS].tolist()))
    for start, stop in zip(starts, [*starts[1:], flagged_rows[-1] + 1], strict=True):
        frames = [
            _build_entries(
                flagged_result,
                slice(*np.searchsorted(flagged_result.flagged_rows, [start, stop])),
                schema,
                first_row,
            )
            for flagged_result in flagged_results
        ]
        yield frames[0] if len(frames) == 1 else pl.concat(frames).sort("row", maintain_order=True)


def _build_entries(
    result: StepResult, selected: slice, schema: pl.Schema, first_row: int
) -> pl.DataFrame:
    rule, detections, rows = result.step.rule, result.detections, result.flagged_rows[selected]

    def convert_values(name: str, values: CellValues) -> pl.Series:
        if isinstance(values, pl.Series):
            return values[selected].cast(pl.String)
        if schema[name] == pl.String:
            return format_canonical(
                np.ascontiguousarray(values[selected]), result.column_type or ColumnType("number")
            )
        return pl.Series(np.ascontiguousarray(values[selected]), nan_to_null=True)

    numbers: dict[str, CellValues | None] = {
        "expected": detections.expected if _shows_expected(result) else None,
        "value": result.values,
        "lower": detections.lower,
        "upper": detections.upper,
        "score": detections.score,
        "new_value": result.new_values,
    }
    columns = {
        name: convert_values(name, values) for name, values in numbers.items() if values is not None
    }
    columns["row"] = pl.Series(rows + (first_row + 1), dtype=pl.Int64)
    if result.row_keys is not None:
        columns["key"] = result.row_keys[selected]
    if result.texts is not None and schema["value"] == pl.String:
        columns["value"] = result.texts[selected].fill_null(
            columns.get("value", result.texts[selected])
        )
    if result.new_texts is not None:
        columns["new_value"] = result.new_texts[selected].fill_null(columns["new_value"])
    if result.group_labels is not None:
        columns["group"] = result.group_labels[selected]
    if detections.note is not None:
        columns["note"] = detections.note[selected].cast(pl.String)
    if result.exemption_reasons is not None:
        reasons = result.exemption_reasons[selected]
        columns["reason"] = reasons.fill_null(rule.reason)
        columns["action"] = pl.Series([result.action_name, "keep"]).gather(
            reasons.is_not_null().cast(pl.UInt32)
        )
    if result.actions is not None:
        columns["action"] = result.actions[selected]
    entries = _add_constant_columns(result, columns, schema)
    if result.decisions is None:
        return entries
    return _record_decisions(entries, result.decisions[selected].struct.unnest())


def _record_decisions(entries: pl.DataFrame, decisions: pl.DataFrame) -> pl.DataFrame:
    """Record what each entry's exception did, and append its reviewer to `note`."""

    def convert_field(name: str) -> pl.Series:
        return decisions[name].cast(entries.schema[name], strict=False)

    reviewers = "reviewed by " + decisions["by"]
    note = pl.concat_str("note", pl.lit(reviewers), separator="; ", ignore_nulls=True)
    return entries.with_columns(
        *(
            convert_field(name).fill_null(entries[name])
            for name in ("action", "column", "new_value")
        ),
        value=entries["value"].fill_null(convert_field("value")),
        note=pl.when(pl.lit(reviewers).is_not_null()).then(note).otherwise("note"),
    )


def _add_constant_columns(
    result: StepResult, columns: dict[str, pl.Series], schema: pl.Schema
) -> pl.DataFrame:
    rule = result.step.rule
    constants = {
        "rule": rule.label,
        "column": result.step.column_label or None,
        "detector": rule.detector.name if "row" in columns else None,
        "action": result.action_name,
        "reason": rule.reason,
        "note": next(
            (
                column.text
                for column in rule.auxiliary_columns.values()
                if isinstance(column, Expression)
            ),
            None,
        ),
    }
    # A literal is stored once, however many rows it fills.
    return pl.DataFrame(columns).select(
        name if name in columns else pl.lit(constants.get(name), dtype).alias(name)
        for name, dtype in schema.items()
    )
