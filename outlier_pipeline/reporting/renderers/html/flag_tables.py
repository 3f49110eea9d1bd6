"""The tables of one rule's flags: counts by value, and the cell map."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.reporting.renderers.html.audit_tables import format_exact_cells
from outlier_pipeline.reporting.renderers.html.cells import ValueCell
from outlier_pipeline.reporting.renderers.html.input_cells import InputColumns
from outlier_pipeline.reporting.renderers.html.sampling import TopRows
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest
from outlier_pipeline.reporting.renderers.html.tables import (
    HtmlTable,
    build_table,
    format_rounded_cells,
    truncate_cell,
)
from outlier_pipeline.reporting.schema import StepEntry

_MAX_VALUES = 15
_MAX_DUPLICATED_ROWS = 6
_MAX_VALUE_LENGTH = 80
_INEXACT_FOOTNOTE = " There are too many values to count in full: these counts may be too low."


def build_values_table(steps: Sequence[StepEntry], digests: Sequence[StepDigest]) -> HtmlTable:
    """Return a rule's most frequent text changes, or the rows that are duplicated most."""
    pairs = [(s, d.value_counts) for s, d in zip(steps, digests, strict=True) if d.value_counts]
    if not pairs:
        return build_table({})
    counts = pl.concat(
        item.frame.head(_MAX_VALUES).with_columns(column=pl.lit(step["column"], pl.String))
        for step, item in pairs
    )
    counts = counts.sort("count", descending=True, maintain_order=True).head(_MAX_VALUES)
    if is_duplicate := "note" in counts:
        counts = counts.filter(pl.col("count") > 1).head(_MAX_DUPLICATED_ROWS)
        columns = {"flagged as": [truncate_cell(note) for note in counts["note"]]}
    else:
        columns = _format_text_changes(counts, steps)
    columns["count"] = [f"{count:,}" for count in counts["count"]]
    omitted_count = sum(step["flagged"] for step, _ in pairs) - int(counts["count"].sum())
    omitted = format_count(omitted_count, "more row" if is_duplicate else "more cell")
    footnote = f"Not shown: {omitted}." if omitted_count else ""
    is_exact = all(item.is_exact for _, item in pairs)
    return build_table(columns, footnote if is_exact else footnote + _INEXACT_FOOTNOTE)


def _format_text_changes(counts: pl.DataFrame, steps: Sequence[StepEntry]) -> dict[str, list[str]]:
    def format_value(value: str | None) -> str:
        return ValueCell("(missing)" if value is None else value, _MAX_VALUE_LENGTH)

    placeholders = {"keep": "(unchanged)", "drop": "(dropped)"}
    actions = counts["action"].to_list()
    has_changes = not {*actions} <= {*placeholders}
    new_values = [
        format_value(placeholders.get(action, value))
        for action, value in zip(actions, counts["new_value"], strict=True)
    ]
    return {
        "column": [truncate_cell(name, 60) for name in counts["column"]] if len(steps) > 1 else [],
        "old value" if has_changes else "value": list(map(format_value, counts["value"])),
        "new value": new_values if has_changes else [],
        "expected": [ValueCell(value, _MAX_VALUE_LENGTH) for value in counts["expected"]],
        "action": actions if {*actions} != {steps[0]["action"]} else [],
    }


def build_cell_map(rows: TopRows, columns: InputColumns) -> dict[str, Any]:
    """Return the `labels` of the rows, the column `names`, and a grid of cells in `lines`.

    A cell has its `text`. A flagged one also has `is_changed`, `result` and `note`.
    """
    frame = rows.frame.sort(*(name for name in ("file", "row") if name in rows.frame))
    flags_by_row = [_format_flags(flags.struct.unnest()) for flags in frame["flags"]]
    # A derived column has flags, but no cells in the input.
    names = list(dict.fromkeys([*columns.names, *(n for flags in flags_by_row for n in flags)]))
    # Columns with flags come first, so that a narrow screen shows them without scrolling.
    names.sort(key=lambda name: not any(name in flags for flags in flags_by_row))
    input_cells = frame["cells"].to_list() if columns.names else [[]] * frame.height
    lines = []
    for cells, flags in zip(input_cells, flags_by_row, strict=True):
        texts = dict(zip(columns.names, cells, strict=True))
        lines.append([flags.get(name) or {"text": ValueCell(texts.get(name))} for name in names])
    labels = {
        name: format_exact_cells(frame[name]) for name in ("file", "row", "key") if name in frame
    }
    footnote = columns.describe_omission()
    if rows.total_count > frame.height:
        footnote = (
            f"The {frame.height} most severe of {rows.total_count:,} flagged rows. {footnote}"
        )
    return {"labels": build_table(labels), "names": names, "lines": lines, "footnote": footnote}


def _format_flags(flags: pl.DataFrame) -> dict[str, dict[str, Any]]:
    """Return the map's cell for each flag of one row, by column name."""
    cells = {}
    values, new_values = (format_exact_cells(flags[name]) for name in ("value", "new_value"))
    expected = format_rounded_cells(flags["expected"])
    for index, (name, action, note) in enumerate(flags["column", "action", "note"].iter_rows()):
        is_changed = action not in ("keep", "drop")
        result = (
            f"→ {new_values[index] or '(missing)'}" if is_changed else f"expected {expected[index]}"
        )
        cells[name] = {
            "text": values[index],
            "is_changed": is_changed,
            "result": result,
            "note": truncate_cell(note, 80),
        }
    return cells
