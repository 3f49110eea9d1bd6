"""`checks.per_file`: the counts of a run for each input file, whose rows may share a table."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, Indices, MissingCount
from outlier_pipeline.engine.column_totals import sum_finite_values
from outlier_pipeline.engine.missing_cells import MissingCells, is_empty_column
from outlier_pipeline.engine.results import ColumnTotal, RunCounts, StepCounts, StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.io.parsing import ParseOptions
from outlier_pipeline.io.parsing.missing_counts import count_missing


def split_by_file(table: Table) -> dict[str, slice]:
    """Return the rows of each file in `table`; nothing if the input is not a set of files."""
    if table.locate is None or not table.row_count:
        return {}
    slices, stop = {}, table.row_count
    while stop:
        located = table.locate(pl.DataFrame({"row": [table.first_row + stop]}))
        if "file" not in located.columns:
            return {}
        start = max(stop - located["row"][0], 0)
        slices[located["file"][0]], stop = slice(start, stop), start
    return dict(reversed(slices.items()))


class FileCounter:
    """Counts what the limits need in `rows` of one table. Create it before the first rule runs."""

    def __init__(self, table: Table, rows: slice) -> None:
        self._rows = rows
        self._step_counts: list[StepCounts] = []
        self._flagged_rows: dict[str, Indices] = {}
        checks = table.spec.settings.checks
        names = map(table.resolve_column_name, checks.max_total_change if checks else ())
        values_by_name = {name: table.get_column(name).numbers[rows] for name in names}
        self._initial_sums = {
            name: (sum_finite_values(values), sum_finite_values(np.abs(values)))
            for name, values in values_by_name.items()
        }
        columns = [_slice_column(table.get_column(name), rows) for name in table.input_types]
        self._missing = MissingCells(
            {item.name: _count_missing(table, item) for item in columns if item.missing_count},
            frozenset(column.name for column in columns if is_empty_column(column)),
        )

    def _select_rows(self, rows: Indices) -> Indices:
        return np.extract((rows >= self._rows.start) & (rows < self._rows.stop), rows)

    def count_step(self, selection: StepSelection, result: StepResult) -> None:
        flagged, label = self._select_rows(result.applied_rows), selection.step.rule.label
        self._flagged_rows[label] = np.union1d(self._flagged_rows.get(label, flagged), flagged)
        unjudged_counts = Counter[str]()
        for cause, rows in (*selection.unjudged_rows, *result.detections.unjudged_rows.items()):
            unjudged_counts[cause] += len(self._select_rows(rows))
        self._step_counts.append(StepCounts(0, 0, 0, +unjudged_counts, len(flagged), 0, 0))

    def collect_counts(self, table: Table) -> RunCounts:
        """Call this after the last rule. Counts that no limit uses are zero."""
        active_mask, totals = table.active_mask[self._rows], {}
        for name, (before, absolute_sum) in self._initial_sums.items():
            values = table.get_untransformed_column(name).numbers[self._rows]
            totals[name] = ColumnTotal(before, sum_finite_values(values, active_mask), absolute_sum)
        flagged_rows = np.concatenate([np.empty(0, np.intp), *self._flagged_rows.values()])
        return RunCounts(
            len(active_mask),
            len(active_mask) - int(np.count_nonzero(active_mask)),
            len(np.unique(flagged_rows)),
            Counter({label: len(rows) for label, rows in self._flagged_rows.items()}),
            self._step_counts,
            totals,
            np.zeros(0, np.intp),
            table.plan.column_names,
            self._missing,
        )


def _slice_column(column: Column, rows: slice) -> Column:
    invalid_cells = column.invalid_cells
    if invalid_cells is not None:
        is_inside = pl.col("row").is_between(rows.start, rows.stop, closed="left")
        invalid_cells = invalid_cells.filter(is_inside).with_columns(pl.col("row") - rows.start)
    values = None if column.values is None else column.values[rows]
    text = None if column.text is None else column.text[rows]
    return replace(column, values=values, text=text, invalid_cells=invalid_cells)


def _count_missing(table: Table, column: Column) -> MissingCount:
    read_options = table.spec.settings.input
    kinds = {table.resolve_column_name(name): kind for name, kind in read_options.types.items()}
    options = ParseOptions(
        date_format=read_options.date_format,
        missing_markers=read_options.missing,
        declared_kinds=kinds,
    )
    return count_missing(column, table.plan.requirements[column.name], options)
