"""A step's most severe rows, and its groups with the most flags."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.engine.audit import build_audit_schema, iter_row_entries
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.renderers.html.sampling import TopRows, find_smallest_indices

MAX_TOP_ROWS = 6
EXEMPTED_RANK = np.inf
"""The rank of an exempted row."""


@np.errstate(all="ignore")
def compute_severity_ranks(step_result: StepResult) -> Floats:
    """Return the negated score, gap length or distance beyond a bound of each flag, or else 0."""
    detections, severity = step_result.detections, np.zeros(len(step_result.flagged_rows))
    if detections.score is not None:
        score = detections.score if step_result.step.rule.flags_rows else np.abs(detections.score)
        severity = np.where(np.isnan(score), 0, score)
    elif detections.gap_start is not None and step_result.values is not None:
        severity = step_result.values - detections.gap_start
    elif step_result.values is not None:
        for bound, sign in ((detections.lower, -1), (detections.upper, 1)):
            if bound is not None:
                severity = np.fmax(severity, sign * (step_result.values - bound))
    return np.where(step_result.applied_mask, -severity, EXEMPTED_RANK)


def build_entries(step_result: StepResult, selected: Indices, table: Table) -> pl.DataFrame:
    """Return the audit entries of the flags at `selected`, and each row's `index` in the reader."""
    schema = build_audit_schema([step_result])
    entries = pl.concat(iter_row_entries([step_result.take(selected)], schema, table.first_row))
    entries = entries.with_columns(index=pl.col("row") - 1)
    return entries if table.locate is None else table.locate(entries)


def select_top_entries(
    selection: StepSelection, step_result: StepResult, rank: Floats, limit: int
) -> TopRows:
    """Return the audit entries of the `limit` lowest `rank` values, formatting no others."""
    if not len(rank):
        return TopRows(pl.DataFrame(schema={"rank": pl.Float64}), 0, limit)
    selected = np.sort(find_smallest_indices(rank, limit))
    entries = build_entries(step_result, selected, selection.scope.table)
    entries = entries.with_columns(rank=pl.Series(rank[selected]))
    return TopRows(entries.sort("rank", maintain_order=True), len(rank), limit)


@dataclass(frozen=True, eq=False)
class GroupCounts:
    frame: pl.DataFrame
    """`group`, `rows`, `flagged`, bounds, and `min` and `max` flagged value; most flags first."""
    limit: int
    is_complete: bool
    is_exact: bool = True
    """False after merging partitions of which one had omitted groups."""

    def __add__(self, other: GroupCounts) -> GroupCounts:
        aggregates = pl.sum("rows", "flagged"), pl.min("lower", "min"), pl.max("upper", "max")
        groups = pl.concat([self.frame, other.frame]).group_by("group").agg(aggregates)
        groups = groups.select(self.frame.columns)
        is_exact = self.is_complete and other.is_complete
        is_complete = is_exact and groups.height <= self.limit
        top_groups = _select_top_groups(groups, self.limit)
        return GroupCounts(top_groups, self.limit, is_complete, is_exact)


def count_groups(
    selection: StepSelection, step_result: StepResult, limit: int
) -> GroupCounts | None:
    """Return the counts of the `limit` groups with the most flags, or None without groups."""
    keys, codes = selection.group_keys, selection.sample.group_indices
    detections = step_result.detections
    if keys is None or codes is None:
        return None
    applied_mask = step_result.applied_mask
    flagged = codes[step_result.flagged_rows[applied_mask]]

    def reduce_by_group(ufunc: np.ufunc, values: Floats | None) -> pl.Series:
        reduced = np.full(keys.height, np.nan)
        if values is not None:
            ufunc.at(reduced, flagged, values[applied_mask])
        return pl.Series(reduced, nan_to_null=True)

    tags = step_result.step.rule.detector.tags
    is_per_cell = tags.column_mode == "joint" or tags.row_context != "none"
    has_group_bounds = "bounds" in tags.outputs and not is_per_cell
    row_counts = np.bincount(codes, minlength=keys.height)
    row_counts -= np.bincount(codes[~selection.eligible_mask], minlength=keys.height)
    groups = pl.DataFrame(
        {
            "group": join_key_columns(keys),
            "rows": row_counts,
            "flagged": np.bincount(flagged, minlength=keys.height),
            "lower": reduce_by_group(np.fmin, detections.lower if has_group_bounds else None),
            "upper": reduce_by_group(np.fmax, detections.upper if has_group_bounds else None),
            "min": reduce_by_group(np.fmin, step_result.values),
            "max": reduce_by_group(np.fmax, step_result.values),
        }
    )
    return GroupCounts(_select_top_groups(groups, limit), limit, keys.height <= limit)


def _select_top_groups(groups: pl.DataFrame, limit: int) -> pl.DataFrame:
    return groups.lazy().sort("flagged", "group", descending=[True, False]).head(limit).collect()
