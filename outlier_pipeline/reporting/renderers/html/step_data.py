"""The report's digest of one step: bounded samples of rows, and exact counts and extremes."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, ColumnType, Floats, Indices, Mask
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.renderers.html.sampling import (
    TopRows,
    build_row_sample,
    find_smallest_indices,
    hash_row_indices,
    sample_masked_rows,
)
from outlier_pipeline.reporting.renderers.html.series_data import (
    Spike,
    find_spike,
    get_bounds,
    get_new_values,
    get_times,
)
from outlier_pipeline.reporting.renderers.html.top_rows import (
    GroupCounts,
    compute_severity_ranks,
    count_groups,
    select_top_entries,
)
from outlier_pipeline.reporting.renderers.html.value_counts import ValueCounts, count_values

type ChartKind = Literal["values", "series", "shifts", "gaps", "cells", "points", "rows"]

MAX_AUDIT_ENTRIES = 5_000
MAX_SAMPLED_ROWS = 10_000
_MAX_CELLS = 1_000_000
_MAX_MARKERS = 1_000
_MAX_GROUPS = 500_000
_SERIES_KINDS = ("series", "shifts", "gaps")


@dataclass(frozen=True)
class ValueRange:
    minimum: float = np.nan
    maximum: float = np.nan

    def __add__(self, other: ValueRange) -> ValueRange:
        minimum = np.fmin(self.minimum, other.minimum)
        return ValueRange(minimum, np.fmax(self.maximum, other.maximum))

    @classmethod
    def from_values(cls, values: Floats | None, mask: Mask | bool = True) -> ValueRange:
        if values is None:
            return cls()
        return cls(*(f.reduce(values, where=mask, initial=np.nan) for f in (np.fmin, np.fmax)))


@dataclass(frozen=True)
class StepDigest:
    """In the samples, the step's columns are named "0", "1" and so on.

    Where they apply, the samples also have `new` (the value after the action), `group`, `time`,
    the `lower` and `upper` bounds of a series, and for flagged rows `expected` and `gap_start`.
    """

    chart_kind: ChartKind
    columns: tuple[tuple[str, ColumnType], ...]
    order_column: tuple[str, ColumnType]
    """The name and type of the column that orders a series."""
    group_by: tuple[str, ...]
    passed_sample: TopRows
    flagged_sample: TopRows
    top_flagged_sample: TopRows
    """The most severe flagged rows, which a random sample could miss."""
    range_before: ValueRange
    range_after: ValueRange
    top_audit_entries: TopRows
    contribution_counts: Indices
    """Per column, the number of flagged rows to which it contributes."""
    group_counts: GroupCounts | None
    spike: Spike | None
    value_counts: ValueCounts | None
    action_counts: Counter[str]
    """The flags by the action that was applied, without exempted ones."""

    def __add__(self, other: StepDigest) -> StepDigest:
        spikes = [spike for spike in (self.spike, other.spike) if spike]
        groups, other_groups = self.group_counts, other.group_counts
        values, other_values = self.value_counts, other.value_counts
        return replace(
            self,
            passed_sample=self.passed_sample + other.passed_sample,
            flagged_sample=self.flagged_sample + other.flagged_sample,
            top_flagged_sample=self.top_flagged_sample + other.top_flagged_sample,
            range_before=self.range_before + other.range_before,
            range_after=self.range_after + other.range_after,
            top_audit_entries=self.top_audit_entries + other.top_audit_entries,
            contribution_counts=self.contribution_counts + other.contribution_counts,
            group_counts=groups and other_groups and groups + other_groups,
            spike=min(spikes, key=lambda spike: spike.rank, default=None),
            value_counts=values and other_values and values + other_values,
            action_counts=self.action_counts + other.action_counts,
        )


def build_step_digest(
    selection: StepSelection, step_result: StepResult, transformed: Floats | None
) -> StepDigest:
    """Return the digest of one partition. `transformed` is the whole column after a transform."""
    rule, table, columns = step_result.step.rule, selection.scope.table, selection.sample.columns
    # The steps share a fixed budget, so each keeps less in a larger spec.
    names = table.input_types if rule.named_columns is None else rule.named_columns
    step_count = max(len(names), 1) * len(table.spec.rules)
    max_rows = min(max(_MAX_CELLS // step_count, 200), MAX_SAMPLED_ROWS)
    max_markers = min(max_rows, _MAX_MARKERS)

    chart_kind = _select_chart_kind(selection)
    order_by = selection.sample.auxiliary_columns.get("order_by")
    if chart_kind == "gaps":
        order_by = columns[0]
    rank, applied = compute_severity_ranks(step_result), np.flatnonzero(step_result.applied_mask)
    rows = step_result.flagged_rows[applied]
    passed_mask = selection.eligible_mask.copy()
    passed_mask[rows] = False
    x = columns[0].numbers if chart_kind not in ("points", "rows") else None
    new_values = get_new_values(step_result, applied)

    def build_sample(
        selected: Indices,
        after: Floats | None,
        count: int,
        limit: int,
        flags: Indices | None = None,
    ) -> TopRows:
        cells = {str(index): _get_cells(column, selected) for index, column in enumerate(columns)}
        if name := {"cells": "expected", "gaps": "gap_start"}.get(chart_kind):
            details = getattr(step_result.detections, name)
            is_absent = flags is None or details is None
            cells[name] = np.full(len(selected), np.nan) if is_absent else details[flags]
        if after is not None:
            cells["new"] = after
        if chart_kind in _SERIES_KINDS:
            cells["time"] = get_times(order_by, selected, table.first_row)
            cells |= get_bounds(step_result, selected)
        if (groups := _get_group_labels(selection, selected)) is not None:
            cells["group"] = groups
        return build_row_sample(selected + table.first_row, cells, count, limit)

    def build_flag_sample(indices: Indices, limit: int) -> TopRows:
        after = None if new_values is None else new_values[indices]
        return build_sample(rows[indices], after, len(rows), limit, applied[indices])

    sampled_rows = sample_masked_rows(passed_mask, table.first_row, max_rows)
    passed_after = x if transformed is None else transformed
    sampled_after = None if passed_after is None else passed_after[sampled_rows]
    sampled_flags = find_smallest_indices(hash_row_indices(rows + table.first_row), max_markers)
    top_flags = find_smallest_indices(rank[applied], max_markers // 4)
    top = build_flag_sample(top_flags, max_markers // 4)
    passed_range = ValueRange.from_values(x, passed_mask)
    range_after = passed_range + ValueRange.from_values(new_values)
    return StepDigest(
        chart_kind,
        tuple((column.name, column.column_type) for column in columns),
        (order_by.name, order_by.column_type) if order_by else ("row", ColumnType("number")),
        rule.group_by,
        build_sample(sampled_rows, sampled_after, int(np.count_nonzero(passed_mask)), max_rows),
        build_flag_sample(sampled_flags, max_markers),
        replace(top, frame=top.frame.with_columns(rank=pl.Series(rank[applied[top_flags]]))),
        passed_range + ValueRange.from_values(None if x is None else x[rows]),
        range_after if transformed is None else ValueRange.from_values(transformed),
        select_top_entries(selection, step_result, rank, max(MAX_AUDIT_ENTRIES // step_count, 10)),
        _count_contributions(step_result, applied, len(columns)),
        count_groups(selection, step_result, max(_MAX_GROUPS // step_count, 100)),
        find_spike(selection, step_result, rank, order_by)
        if chart_kind in ("series", "shifts")
        else None,
        count_values(step_result, max(_MAX_GROUPS // step_count, 100)),
        _count_actions(step_result),
    )


def _select_chart_kind(selection: StepSelection) -> ChartKind:
    rule, columns = selection.step.rule, selection.sample.columns
    if rule.flags_rows and columns and not rule.reads_text:
        return "points"
    if not columns or columns[0].column_type.kind not in ("number", "date"):
        return "rows"
    if rule.detector.tags.invalid_policy == "flag":
        return "rows"
    if rule.is_joint:
        return "cells"
    if rule.row_context != "ordered_group":
        return "values"
    if "gap_start" in rule.detector.tags.outputs:
        return "gaps"
    return "shifts" if rule.detector.tags.is_report_only else "series"


def _count_actions(step_result: StepResult) -> Counter[str]:
    if step_result.actions is None:
        return +Counter({step_result.action_name: len(step_result.applied_rows)})
    actions = step_result.actions.filter(step_result.applied_mask).alias("action")
    return Counter(dict(actions.value_counts().iter_rows()))


def _count_contributions(step_result: StepResult, indices: Indices, column_count: int) -> Indices:
    if step_result.detections.contributing_columns is None:
        return np.zeros(column_count, np.intp)
    contributors = step_result.detections.contributing_columns[indices]
    return np.bincount(contributors[contributors >= 0], minlength=column_count)


def _get_cells(column: Column, rows: Indices) -> Floats | pl.Series:
    if column.values is None:
        return column.to_text().gather(rows).cast(pl.String)
    return column.values[rows]


def _get_group_labels(selection: StepSelection, rows: Indices) -> pl.Series | None:
    if selection.group_keys is None or selection.sample.group_indices is None:
        return None
    return join_key_columns(selection.group_keys[selection.sample.group_indices[rows]])
