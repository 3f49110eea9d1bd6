"""The report's tables of audit entries: the audit itself, and each rule's most severe rows."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import ColumnType, format_canonical
from outlier_pipeline.reporting.renderers.html.cells import ValueCell
from outlier_pipeline.reporting.renderers.html.input_cells import InputColumns
from outlier_pipeline.reporting.renderers.html.step_data import MAX_AUDIT_ENTRIES, StepDigest
from outlier_pipeline.reporting.renderers.html.tables import (
    HtmlTable,
    build_table,
    format_rounded_cells,
    truncate_cell,
)
from outlier_pipeline.reporting.renderers.html.top_rows import EXEMPTED_RANK, MAX_TOP_ROWS
from outlier_pipeline.reporting.summary import Summary

_MAX_AUDIT_BYTES = 3_500_000


def format_exact_cells(cells: pl.Series) -> list[str]:
    """Format `cells` so that a search matches them, rounding only a float's trailing decimals."""
    if cells.dtype == pl.Float64:
        return [
            "" if x is None else f"{round(x, 6) if abs(x) > 1 else float(f'{x:.7g}'):.15g}"
            for x in cells
        ]
    return [truncate_cell(cell) for cell in cells]


def _format_values(cells: pl.Series) -> list[str]:
    if cells.dtype != pl.String:
        return format_exact_cells(cells)
    # A numeric cell stays a plain string, so that its column is aligned right.
    is_number = cells.cast(pl.Float64, strict=False).is_not_null()
    return [
        truncate_cell(cell) if is_plain else ValueCell(cell)
        for cell, is_plain in zip(cells, is_number, strict=True)
    ]


def _format_expected(entries: pl.DataFrame) -> list[str]:
    """Round a prediction, which has bounds. A corrected text such as "007" stays exact."""
    if "expected" not in entries:
        return []
    has_bounds = entries["lower"].is_not_null() | entries["upper"].is_not_null()
    rounded, exact = format_rounded_cells(entries["expected"]), _format_values(entries["expected"])
    return [
        pair[0] if is_rounded else pair[1]
        for is_rounded, *pair in zip(has_bounds, rounded, exact, strict=True)
    ]


def _describe_exemption(reason: str, note: str | None) -> str:
    return f"Exception: {reason} ({note})" if note else f"Exception: {reason}"


def _format_entries(entries: pl.DataFrame, summary: Summary) -> dict[str, list[str]]:
    """Return the cells of `entries` by column title.

    Only an exemption's reason is included, because a rule's reason is in its section.
    """
    reasons = {step["name"]: step["reason"] for step in summary["rules"]}
    notes = [
        truncate_cell(note if reason == reasons[rule] else _describe_exemption(reason, note), 300)
        for rule, reason, note in entries.select("rule", "reason", "note").iter_rows()
    ]
    names = [name for name in ("file", "row", "key", "rule", "column", "group") if name in entries]
    return {
        **{name: format_exact_cells(entries[name]) for name in names},
        "value": _format_values(entries["value"]),
        "expected": _format_expected(entries),
        "lower": format_rounded_cells(entries["lower"]),
        "upper": format_rounded_cells(entries["upper"]),
        "score": format_rounded_cells(entries["score"], ".2f"),
        "action": format_exact_cells(entries["action"]),
        "new value": _format_values(entries["new_value"]),
        "note": notes,
    }


def _concat_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """If any of `frames` has text values, format the others' numbers as the audit does."""
    if any(frame["value"].dtype == pl.String for frame in frames):
        frames = [
            frame.with_columns(
                format_canonical(column.to_numpy(), ColumnType("number")).alias(column.name)
                for column in frame
                if column.name in ("value", "new_value") and column.dtype == pl.Float64
            )
            for frame in frames
        ]
    return pl.concat(frames, how="diagonal_relaxed")


def _list_top_entries(digests: Iterable[StepDigest]) -> list[pl.DataFrame]:
    return [step.top_audit_entries.frame for step in digests if step.top_audit_entries.total_count]


def _count_entries(summary: Summary) -> int:
    return sum(s["flagged"] + s["excepted"] + ("transformed" in s) for s in summary["rules"])


def build_audit_head_table(
    summary: Summary, batches: Iterator[pl.DataFrame], limit: int
) -> HtmlTable:
    """Return the first `limit` audit entries, consuming no more `batches` than needed."""
    frames, count = [], _count_entries(summary)
    remaining = min(limit, count)
    while remaining > 0 and (batch := next(batches, None)) is not None:
        frames.append(batch.head(remaining))
        remaining -= batch.height
    table = build_table(_format_entries(_concat_frames(frames), summary) if frames else {})
    return _truncate_table(table, count, "the first {}")


def build_audit_table(
    summary: Summary, digests: Iterable[StepDigest], batches: Iterator[pl.DataFrame]
) -> HtmlTable:
    """Return the whole audit or, if it is too long, the most severe entries of each step."""
    count, ranked = _count_entries(summary), _list_top_entries(digests)
    if count <= MAX_AUDIT_ENTRIES or not ranked:
        return build_audit_head_table(summary, batches, MAX_AUDIT_ENTRIES)
    frames = [frame.with_row_index("order").with_columns(step=i) for i, frame in enumerate(ranked)]
    entries = _concat_frames(frames).sort("order", "step").head(MAX_AUDIT_ENTRIES)
    entries = entries.sort("step", "order")
    table = build_table(_format_entries(entries, summary))
    return _truncate_table(table, count, "{}, the most severe of each rule,")


def _estimate_cell_bytes(cell: str) -> int:
    """HTML escaping expands a character to at most five bytes, and each segment adds a tag."""
    return 25 + 5 * len(cell) + (7 * len(cell.segments) if isinstance(cell, ValueCell) else 0)


def _truncate_table(table: HtmlTable, count: int, template: str) -> HtmlTable:
    sizes = np.cumsum([sum(map(_estimate_cell_bytes, row)) for row in table.rows])
    rows = table.rows[: int(np.searchsorted(sizes, _MAX_AUDIT_BYTES))]
    if len(rows) == count:
        return table
    description = template.format(f"{len(rows):,}")
    return HtmlTable(table.header, rows, f"Showing only {description} of {count:,} entries.")


def build_top_rows_table(
    summary: Summary, digests: Sequence[StepDigest], input_columns: InputColumns | None
) -> HtmlTable:
    """Return the most severe entries of one rule's `digests`, with their rows' other cells."""
    if not (frames := [frame.head(MAX_TOP_ROWS) for frame in _list_top_entries(digests)]):
        return build_table({})
    entries = _concat_frames(frames).filter(pl.col("rank") != EXEMPTED_RANK)
    entries = entries.sort("rank", maintain_order=True).head(MAX_TOP_ROWS)
    cells = _format_entries(entries, summary)
    is_redundant = {
        "rule": True,
        "column": len(digests) == 1,
        "action": len({action for digest in digests for action in digest.action_counts}) == 1,
        "expected": cells["expected"] == cells["new value"],
    }
    table = build_table({name: cells[name] for name in cells if not is_redundant.get(name)})
    if input_columns is None or not input_columns.names or "cells" not in entries:
        return table
    header = [*table.header, *(truncate_cell(name, 40) for name in input_columns.names)]
    pairs = zip(table.rows, entries["cells"].to_list(), strict=True)
    rows = [[*row, *map(ValueCell, input_cells)] for row, input_cells in pairs]
    footnote = (
        f"Shaded cells are as in the input, before any rule. {input_columns.describe_omission()}"
    )
    return HtmlTable(header, rows, footnote, len(input_columns.names))
