"""The times, bounds and new values of sampled rows, and the rows around a series' top flag."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, Floats, Indices
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.reporting.renderers.html.sampling import (
    find_smallest_indices,
)
from outlier_pipeline.reporting.renderers.html.top_rows import (
    EXEMPTED_RANK,
)
from outlier_pipeline.reporting.step_effects import compute_values_after, get_action_tags

_NEIGHBOR_COUNT = 61


@dataclass(frozen=True, eq=False)
class Spike:
    """The most severe flag of a series, with its neighbors."""

    rank: float
    row_index: int
    bounds: tuple[float, float]
    group: str | None
    neighbors: pl.DataFrame
    """The columns of a sample and `flagged`, sorted by time."""


def get_bounds(step_result: StepResult, rows: Indices) -> dict[str, Floats]:
    """Return the band of a series at `rows`, if it has one. An untested side is infinite."""
    if (all_bounds := step_result.detections.all_bounds) is None:
        return {}
    (lower, upper), side = all_bounds[rows].T, step_result.step.rule.side
    return {
        "lower": np.where(side == "upper", -np.inf, lower),
        "upper": np.where(side == "lower", np.inf, upper),
    }


def get_new_values(step_result: StepResult, indices: Indices) -> Floats | None:
    """Return the values after the action of the flags at `indices`; NaN if null or dropped."""
    if (values := compute_values_after(step_result)) is None:
        return None
    is_drop = get_action_tags(step_result).effect == "drop_rows"
    return np.full(len(indices), np.nan) if is_drop else values[indices]


def get_times(order_by: Column | None, rows: Indices, first_row: int) -> Floats:
    if order_by is None or order_by.values is None:
        return rows.astype(np.float64) + (first_row + 1)
    return order_by.values[rows]


def find_spike(
    selection: StepSelection, step_result: StepResult, rank: Floats, order_by: Column | None
) -> Spike | None:
    if not len(rank) or rank.min() == EXEMPTED_RANK:
        return None
    index, first_row = int(rank.argmin()), selection.scope.table.first_row
    row, detections = step_result.flagged_rows[index : index + 1], step_result.detections
    mask, codes = selection.eligible_mask, selection.sample.group_indices
    rows = np.flatnonzero(mask if codes is None else mask & (codes == codes[row]))
    with np.errstate(invalid="ignore"):
        spike_time = get_times(order_by, row, first_row)
        distance = np.abs(get_times(order_by, rows, first_row) - spike_time)
    rows = np.union1d(rows[find_smallest_indices(distance, _NEIGHBOR_COUNT)], row)
    is_flagged, new_values = np.isin(rows, step_result.applied_rows), np.full(len(rows), np.nan)
    flags = np.searchsorted(step_result.flagged_rows, rows[is_flagged])
    new_values[is_flagged] = get_new_values(step_result, flags)
    cells = {
        "row": rows + first_row,
        "time": get_times(order_by, rows, first_row),
        "0": selection.sample.values[rows],
        "new": new_values,
        "flagged": is_flagged,
        **get_bounds(step_result, rows),
    }
    lower, upper = (np.nan if b is None else b[index] for b in (detections.lower, detections.upper))
    group = None if step_result.group_labels is None else step_result.group_labels[index]
    neighbors = pl.DataFrame(cells).sort("time", "row")
    return Spike(rank[index], int(row[0]) + first_row, (lower, upper), group, neighbors)
