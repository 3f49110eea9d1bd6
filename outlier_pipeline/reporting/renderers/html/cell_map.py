"""The cell map of a joint detector of cells: its most severe rows, with all their flags."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.renderers.html.sampling import TopRows, find_smallest_indices
from outlier_pipeline.reporting.renderers.html.top_rows import build_entries, compute_severity_ranks

MAX_MAP_ROWS = 15
_FLAG_FIELDS = ("column", "value", "expected", "new_value", "action", "note")


def select_map_rows(step_results: Sequence[StepResult], table: Table) -> TopRows:
    """Return the rows of one partition with the most severe cells, each with a list of `flags`."""
    rows = np.concatenate([result.applied_rows for result in step_results])
    if not len(rows):
        return TopRows(pl.DataFrame(schema={"rank": pl.Float64}), 0, MAX_MAP_ROWS)
    ranks = np.concatenate([compute_severity_ranks(r)[r.applied_selector] for r in step_results])
    by_row = pl.DataFrame({"row": rows, "rank": ranks}).group_by("row").min().sort("row")
    top = by_row[find_smallest_indices(by_row["rank"].to_numpy(), MAX_MAP_ROWS)]
    frames = []
    for result in step_results:
        selected = np.flatnonzero(np.isin(result.flagged_rows, top["row"]) & result.applied_mask)
        if len(selected):
            name = table.resolve_column_name(result.step.column_label)
            frames.append(build_entries(result, selected, table).with_columns(column=pl.lit(name)))
    entries = pl.concat(frames)
    labels = [name for name in ("file", "row", "key") if name in entries]
    flags = entries.group_by("index").agg(pl.first(*labels), flags=pl.struct(_FLAG_FIELDS))
    ranked = top.select("rank", index=pl.col("row") + table.first_row)
    return TopRows(
        ranked.join(flags, on="index", maintain_order="left"), by_row.height, MAX_MAP_ROWS
    )
