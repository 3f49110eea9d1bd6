"""Rejects a table whose rows include totals or footnotes, which rules would treat as data."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from outlier_pipeline.core.column import Mask
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.base import AmbiguousRecordError, Batch, Reader
from outlier_pipeline.io.formats.structure.cells import (
    contains_value,
    format_frame_rows,
    infer_cell_type,
    infer_value_columns,
)
from outlier_pipeline.io.formats.structure.grand_total import find_grand_total
from outlier_pipeline.io.formats.structure.subtotals import (
    Subtotal,
    build_label_pattern,
    find_subtotals,
)

EDGE_ROWS = 200
_HEAD_CELLS = 100_000
_MAX_FOOTNOTE_ROWS = 50
_MAX_SUMMARY_ROWS = 5
"""The number of trailing records that may be a footer although they have values."""
_MAX_HINT_LINES = 50
_AVERAGE_PATTERN = re.compile(r"(?i)(?:average|avg|mean|median)\W*")
_WORD_PATTERN = re.compile(r"[^\W\d]{3}")
_PHRASE_PATTERN = re.compile(r"[^\W\d]{3}\S* \S|[^\W\d]:$")
FOOTNOTE_PATTERN = re.compile(
    r"(?i)(?:data )?(?:sources?|(?:foot)?notes?|quelle|hinweis|fuente)\s*:|©|copyright\b|\*+ \w+ \w"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableEdges:
    """The first `compute_head_row_count` and last `EDGE_ROWS` rows of a nonempty table."""

    head: pl.DataFrame
    tail: pl.DataFrame
    row_count: int
    gap_mask: Mask
    """For each row of `tail`, whether a blank or non-data record directly precedes it."""
    count_footer_records: Callable[[int], int]
    """Maps a row to the value of `footer_rows` that makes it the first record of the footer."""
    get_line_number: Callable[[int], int]
    iter_batches: Callable[[], Iterable[Batch]]


def compute_head_row_count(column_count: int) -> int:
    """Return how many leading rows are searched for the label of a subtotal."""
    return max(EDGE_ROWS, _HEAD_CELLS // column_count)


def check_rows_are_data(reader: Reader, expected_columns: Sequence[str], edges: TableEdges) -> None:
    """Raise `AmbiguousRecordError` if a row appears to be a total or a footnote."""
    options, tail = reader.options, edges.tail
    if "footer_rows" in options.model_fields_set and not options.footer_rows:
        return
    is_whole_table, tail_start = tail.height == edges.row_count, edges.row_count - tail.height
    iter_batches = None if is_whole_table else edges.iter_batches
    footer = None
    if options.total_pattern != "none":
        footer = find_grand_total(reader, expected_columns, tail, iter_batches)
        sample = tail if is_whole_table else pl.concat([edges.head, tail])
        subtotals = find_subtotals(reader, sample, iter_batches)
        if options.data_rows:
            subtotals = [
                s for s in subtotals if edges.get_line_number(s.row) not in options.data_rows
            ]
        if subtotals and (footer is None or subtotals[0].row < tail_start + footer[0]):
            raise _build_subtotal_error(reader, subtotals, edges)
    if (footer := footer or _find_footnotes(edges)) is None:
        return
    row, description = tail_start + footer[0], footer[1]
    footer_rows = edges.count_footer_records(row)
    line = edges.get_line_number(row)
    if line in options.data_rows:
        return
    override = f"data_rows: [{line}]" if options.footer_rows else "footer_rows: 0"
    hint = f"exclude it with input.footer_rows: {footer_rows}; if it is data, set input.{override}"
    message = f"{reader.label}, {reader.format_row_location(row)}: this record {description}"
    raise AmbiguousRecordError(message, {"footer_rows": footer_rows}, hint=hint)


def _build_subtotal_error(
    reader: Reader, subtotals: list[Subtotal], edges: TableEdges
) -> AmbiguousRecordError:
    options, first = reader.options, subtotals[0]
    resolution: dict[str, Any]
    if first.label:
        pattern = build_label_pattern([subtotal.label for subtotal in subtotals])
        pattern = "|".join(filter(None, [options.total_pattern, pattern]))
        resolution, setting = {"total_pattern": pattern}, f"total_pattern: '{pattern}'"
    else:
        rows = [subtotal.row for subtotal in subtotals[:_MAX_HINT_LINES]]
        lines = sorted({*options.skip_rows, *map(edges.get_line_number, rows)})
        resolution, setting = {"skip_rows": lines}, f"skip_rows: {lines}"
    subject = f"the record {quote_text(first.label)}" if first.label else "this record"
    return AmbiguousRecordError(
        f"{reader.label}, {reader.format_row_location(first.row)}: {subject} looks like a total, "
        f"since it has the sum of other rows in the column {quote_text(first.column)}",
        resolution,
        hint=f"exclude such records with input.{setting}; "
        "if they are data, set input.total_pattern: none",
    )


def _find_footnotes(edges: TableEdges) -> tuple[int, str] | None:
    """Return the index in `edges.tail` of the first trailing footnote, and a description."""
    tail = edges.tail
    dense_columns = [
        i for i, count in enumerate(tail.null_count().row(0)) if 3 * count < tail.height
    ]
    start, records = tail.height, {}
    while start > max(tail.height - _MAX_FOOTNOTE_ROWS, 1):
        [cells] = format_frame_rows(tail.slice(start - 1, 1))
        # A closing balance or a print date has a label and a value, but not every cell.
        is_summary = (
            tail.height - start < _MAX_SUMMARY_ROWS
            and infer_cell_type(cells[0]) == "text"
            and not all(cells[index] for index in dense_columns)
        )
        if contains_value(cells) and not (is_summary or FOOTNOTE_PATTERN.match(cells[0])):
            break
        start -= 1
        records[start] = cells
    if not records:
        return None
    value_columns = infer_value_columns(format_frame_rows(tail.head(start).tail(10)))
    has_interior_gaps = edges.gap_mask[1:start].any()
    for row, cells in sorted(records.items()) if value_columns else ():
        label = cells[0]
        is_separated = bool(edges.gap_mask[row]) and not has_interior_gaps
        # In a single column, a phrase is more likely an invalid cell than a footnote.
        is_mistyped = 0 in value_columns and tail.width > 1 and infer_cell_type(label) == "text"
        is_note = _PHRASE_PATTERN.search(label) and (is_separated or is_mistyped)
        is_balance = is_separated and is_mistyped and _WORD_PATTERN.match(label)
        is_average = (
            _AVERAGE_PATTERN.fullmatch(label)
            and contains_value(cells)
            and label not in tail.to_series(0).head(row).cast(pl.String)
        )
        if FOOTNOTE_PATTERN.match(label) or is_note or is_balance or is_average:
            return row, f"looks like a footnote, since it starts with {quote_text(label)}"
    return None
