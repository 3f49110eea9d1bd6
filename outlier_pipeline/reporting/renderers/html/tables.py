"""The report's tables, with unescaped text cells. The templates escape them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import ColumnType, format_canonical
from outlier_pipeline.core.formatting import (
    format_count,
    format_number,
    format_percent,
    truncate_text,
)
from outlier_pipeline.reporting.renderers.html.cells import ValueCell
from outlier_pipeline.reporting.renderers.html.overlap import OverlapCounter
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest
from outlier_pipeline.reporting.renderers.messages import build_total_rows, format_bounds
from outlier_pipeline.reporting.schema import StepEntry, Summary

MAX_DISPLAYED_GROUPS = 6
_MAX_OVERLAP_KEYS = 14
_NUMERIC_COLUMNS = {
    *("row", "value", "lower", "upper", "score", "new value", "rows", "flagged", "rate"),
    *("expected", "count", "judged", "before", "after", "change"),
}


@dataclass(frozen=True)
class HtmlTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    footnote: str = ""
    """States what the table omits."""
    input_column_count: int = 0
    """The last columns that hold the input's cells, under the input's column names."""

    @property
    def titles(self) -> list[str]:
        count = len(self.header) - self.input_column_count
        return [*map(str.capitalize, self.header[:count]), *self.header[count:]]

    @property
    def css_classes(self) -> list[str]:
        def get_class(index: int, name: str) -> str:
            if index >= len(self.header) - self.input_column_count:
                return "input"
            if any(isinstance(row[index], ValueCell) and row[index] for row in self.rows):
                return "text"
            return "numeric" if name in _NUMERIC_COLUMNS else name.replace(" ", "-")

        return [get_class(index, name) for index, name in enumerate(self.header)]


def build_table(columns: Mapping[str, Sequence[str]], footnote: str = "") -> HtmlTable:
    """Return a table of the non-empty `columns`."""
    displayed = {name: cells for name, cells in columns.items() if any(cells)}
    return HtmlTable(list(displayed), list(zip(*displayed.values(), strict=True)), footnote)


def truncate_cell(text: object, limit: int = 200) -> str:
    return "" if text is None else truncate_text(str(text), limit)


def format_group_name(group: str | None) -> str:
    return "(missing)" if group is None else truncate_cell(group)


def format_rounded_cells(cells: pl.Series, format_spec: str = "") -> list[str]:
    """Round the numbers in `cells`, including those that an audit with dates stores as text."""

    def format_cell(cell: object, number: float | None) -> str:
        if number is None:
            return truncate_cell(cell)
        has_format = format_spec and abs(number) < 1000
        return format(number, format_spec) if has_format else format_number(number)

    return list(map(format_cell, cells, cells.cast(pl.Float64, strict=False), strict=True))


def build_groups_table(digest: StepDigest) -> HtmlTable:
    """Return the groups of `digest` with the most flags, and their bounds."""
    if digest.group_counts is None:
        return build_table({})
    groups = digest.group_counts.frame.filter(pl.col("flagged") > 0).head(MAX_DISPLAYED_GROUPS)
    column_type = digest.columns[0][1] if digest.columns else ColumnType("number")
    columns = {
        "group": [format_group_name(group) for group in groups["group"]],
        "rows": [f"{count:,}" for count in groups["rows"]],
        "flagged": [f"{count:,}" for count in groups["flagged"]],
        "rate": [format_percent(*pair) for pair in groups.select("flagged", "rows").iter_rows()],
    }
    for side in ("lower", "upper"):
        is_date = column_type.kind == "date"
        bounds = format_canonical(groups[side].to_numpy(), column_type) if is_date else groups[side]
        columns[side] = format_rounded_cells(bounds)
    footnote = "There are too many groups to count in full: these counts may be too low."
    return build_table(columns, "" if digest.group_counts.is_exact else footnote)


def build_steps_table(steps: Sequence[StepEntry], limit: int) -> HtmlTable:
    """Return the `limit` steps with the most flags, in the spec's order."""
    ranked = sorted(range(len(steps)), key=lambda index: -steps[index]["flagged"])
    displayed = [steps[index] for index in sorted(ranked[:limit])]
    has_multiple_rules = len({step["name"] for step in steps}) > 1
    columns = {
        "rule": [truncate_cell(step["name"]) for step in displayed],
        "column": [truncate_cell(step["column"], 60) for step in displayed],
        "bounds": [format_bounds(step) for step in displayed],
        "judged": [f"{step['judged']:,}" for step in displayed],
        "flagged": [f"{step['flagged']:,}" if step["detector"] else "" for step in displayed],
        "rate": [
            format_percent(s["flagged"], s["judged"]) if s["flagged"] else "" for s in displayed
        ],
        "action": [step["action"] for step in displayed],
    }
    if not has_multiple_rules and len(steps) > 1:
        del columns["rule"], columns["action"]
    footnote = _format_omission(len(steps) - limit, "column", "flagged no more than these")
    return build_table(columns, footnote)


def build_totals_table(summary: Summary, limit: int) -> HtmlTable:
    totals = build_total_rows(summary, include_unchanged=True)
    rows = [[truncate_cell(name), *cells] for name, *cells in totals]
    footnote = _format_omission(len(rows) - limit, "column", "changed no more than these")
    return HtmlTable(["column", "before", "after", "change"], rows[:limit], footnote)


def _format_omission(count: int, noun: str, criterion: str) -> str:
    omitted = format_count(count, f"more {noun}")
    return f"Not shown: {omitted} that {criterion}." if count > 0 else ""


def build_overlap_matrix(overlap: OverlapCounter) -> dict[str, Any]:
    """Return one line per key, with the row count and shade that it shares with each other key."""
    keys = sorted(overlap.counts, key=lambda key: (-overlap.counts[key], key))[:_MAX_OVERLAP_KEYS]
    lines = []
    for key in keys:
        count = overlap.counts[key]
        shared = [None if k == key else overlap.pair_counts[frozenset((key, k))] for k in keys]
        cells = [(n, int(np.ceil(4 * (n or 0) / count))) for n in shared]
        name = truncate_cell(key.name, 60)
        lines.append({"name": name, "state": key.state, "count": count, "cells": cells})
    footnote = _format_omission(len(overlap.counts) - len(keys), "line", "had no higher count")
    if any(overlap.unpaired_counts[key] for key in keys):
        footnote += " There are too many columns to pair in full: shared counts may be too low."
    return {"lines": lines, "footnote": footnote}
