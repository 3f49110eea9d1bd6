"""Converts the entries that match a step's flags to changes, and to their record in the audit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import Change, DropRows, SetCells
from outlier_pipeline.core.column import Column, ColumnType, format_canonical
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.exemptions import LONG_NUMBER, parse_entry_values
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.table import Table
from outlier_pipeline.rules.actions.precision import round_to_column_precision
from outlier_pipeline.rules.detectors.base import Detections

_MIN_LONG_NUMBER = 1e15
_EXPECTED_VALUES = {
    "number": "a number, such as 1234.5",
    "date": "a date that the column can hold, such as 2024-01-31",
    "boolean": "true or false",
}


@dataclass(frozen=True, eq=False)
class StepDecisions:
    detections: Detections
    """The step's flags. A row's flag is repeated for each further cell that is replaced."""
    reasons: pl.Series
    """Per flag, the reason of its entry, or null."""
    audit_fields: pl.Series
    """Per flag, a struct of `action`, `by` and, for `replace`, `column`, `value`, `new_value`."""
    changes: Sequence[Change]


def needs_text_audit(entries: pl.DataFrame, table: Table) -> bool:
    """Return whether one of `entries` could write a value that a float cannot represent."""
    replacements = entries.select("decision", "column", "corrected_value_number").filter(
        decision="replace"
    )
    kinds = {table.get_column(name).column_type.kind for name in replacements["column"].unique()}
    is_long = replacements["corrected_value_number"].abs() >= _MIN_LONG_NUMBER
    return bool(kinds - {"number"}) or is_long.any()


def build_decisions(matches: pl.DataFrame, detections: Detections, table: Table) -> StepDecisions:
    """`matches` is the result of `ExemptionMatcher.match_entries` for `detections`."""
    is_replace = pl.col("decision") == "replace"
    changes: list[Change] = [DropRows(matches.filter(decision="drop")["row"].to_numpy())]
    parts = [matches.filter(~is_replace)]
    for replacements in matches.filter(is_replace).partition_by("column"):
        column = table.get_column(replacements["column"][0])
        replacements = _parse_corrections(replacements, column, table)
        changes += _iter_cell_changes(replacements, column)
        parts.append(replacements)
    flag_count = len(detections.flagged_rows)
    flags = pl.DataFrame({"flag_index": np.arange(flag_count)}).join(
        pl.concat(parts, how="diagonal"), on="flag_index", how="left", maintain_order="left_right"
    )
    audit_fields = pl.struct(
        "by",
        action="decision",
        column=pl.when(is_replace).then("column"),
        value=pl.when(is_replace).then("cell"),
        new_value="new_value" if len(parts) > 1 else pl.lit(None, pl.String),
    )
    if flags.height > flag_count:
        detections = detections.take(flags["flag_index"].to_numpy())
    return StepDecisions(
        detections, flags["reason"], flags.select(audit_fields).to_series(), changes
    )


def _parse_corrections(entries: pl.DataFrame, column: Column, table: Table) -> pl.DataFrame:
    """Add `new_value`, the canonical text of `corrected_value`, and `new_number`."""
    if table.resolve_column_name(column.name) in table.spec.settings.derive:
        message = f"{quote_text(column.name)} is derived, so its cells cannot be replaced"
        raise _build_entry_error(entries, message, table)
    texts, column_type = entries["corrected_value"], column.column_type
    if column.values is None:
        return entries.with_columns(new_value=texts, new_number=np.nan)
    values = parse_entry_values(entries, "corrected_value", column).to_numpy()
    is_invalid = ~np.isfinite(values)
    if column_type.kind == "date":
        is_invalid |= round_to_column_precision(values, column_type) != values
    if is_invalid.any():
        invalid = entries.filter(is_invalid)
        expected, actual = _EXPECTED_VALUES[column_type.kind], invalid["corrected_value"][0]
        message = f"corrected_value: expected {expected}, found {quote_text(actual)}"
        raise _build_entry_error(invalid, message, table)
    new_texts = texts.zip_with(
        texts.str.contains(LONG_NUMBER), format_canonical(values, column_type)
    )
    return entries.with_columns(new_value=new_texts, new_number=values)


def _iter_cell_changes(entries: pl.DataFrame, column: Column) -> Iterator[SetCells]:
    """A number with more digits than the column's format has is written as text, unrounded."""
    rows, texts = entries["row"].to_numpy(), entries["new_value"]
    values, column_type = entries["new_number"].to_numpy(), column.column_type
    text_mask = np.full(len(rows), column.values is None)
    if column_type.kind == "number" and column_type.decimals is not None:
        rounded = round_to_column_precision(values, ColumnType("number", column_type.decimals))
        text_mask = (rounded != values) | texts.str.contains(LONG_NUMBER).to_numpy()
        if column_type.text_format:
            texts = texts.str.replace(".", column_type.text_format.decimal_separator, literal=True)
    yield SetCells(column.name, rows[~text_mask], values[~text_mask], "replace")
    yield SetCells(column.name, rows[text_mask], texts.filter(text_mask), "replace")


def _build_entry_error(entries: pl.DataFrame, message: str, table: Table) -> DataError:
    """Return an error about the first of `entries`."""
    spec, item_index = table.spec, entries["item_index"][0]
    key = join_key_columns(entries.head(1).select(map(str, range(len(spec.settings.key)))))[0]
    files = (file for file in spec.get_exemptions().files if file.item_index == item_index)
    source = next((f" in {file.label}" for file in files), "")
    return DataError(
        f"the exception for key {quote_text(key or '')}{source}: {message}",
        location=spec.document.get_location(("exceptions", item_index)),
    )
