"""The observer that collects the data of the HTML report during a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine.observer import RowReader
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.renderers.html.cell_map import MAX_MAP_ROWS, select_map_rows
from outlier_pipeline.reporting.renderers.html.input_cells import (
    ColumnPreference,
    InputColumns,
    attach_cells,
    list_row_indices,
)
from outlier_pipeline.reporting.renderers.html.overlap import OverlapCounter
from outlier_pipeline.reporting.renderers.html.sampling import TopRows
from outlier_pipeline.reporting.renderers.html.step_data import StepDigest, build_step_digest
from outlier_pipeline.reporting.renderers.html.top_rows import MAX_TOP_ROWS


class ReportCollector:
    def __init__(self) -> None:
        self.step_digests: dict[tuple[str, str | None], StepDigest] = {}
        """By the `name` and `column` of the step's entry in the summary."""
        self.cell_maps: dict[str, TopRows] = {}
        self.input_columns: dict[str, InputColumns] = {}
        """By rule name, the columns of the `cells` in its top entries or its cell map."""
        self.overlap = OverlapCounter()
        self._preferences: dict[str, ColumnPreference] = {}
        self._map_columns: dict[str, set[str]] = {}
        self._pending_results: dict[str, list[StepResult]] = {}

    def observe_step(
        self, selection: StepSelection, step_result: StepResult, transformed: Floats | None
    ) -> None:
        label, column = step_result.step.rule.label, step_result.step.column_label
        digest = build_step_digest(selection, step_result, transformed)
        _add_values(self.step_digests, {(label, column or None): digest})
        self.overlap.observe_step(selection, step_result)
        if label not in self._preferences:
            self._preferences[label] = ColumnPreference.from_selection(selection)
        if digest.chart_kind == "cells":
            self._pending_results.setdefault(label, []).append(step_result)
            name = selection.scope.table.resolve_column_name(column)
            self._map_columns.setdefault(label, set()).add(name)

    def finish_partition(self, table: Table) -> None:
        self.overlap.finish_partition()
        pending, self._pending_results = self._pending_results, {}
        maps = {label: select_map_rows(results, table) for label, results in pending.items()}
        _add_values(self.cell_maps, maps)

    def observe_input(self, column_names: Sequence[str], read_rows: RowReader) -> None:
        """Attach the input's cells to the rows that the page shows, in one read."""
        self.input_columns = {
            label: preference.select_columns(column_names, self._map_columns.get(label, set()))
            for label, preference in self._preferences.items()
        }
        digests = {k: d for k, d in self.step_digests.items() if k[0] not in self.cell_maps}
        requests = [(key[0], d.top_audit_entries, MAX_TOP_ROWS) for key, d in digests.items()]
        requests += [(label, rows, MAX_MAP_ROWS) for label, rows in self.cell_maps.items()]
        indices = sorted({i for _, rows, limit in requests for i in list_row_indices(rows, limit)})
        used = {
            n
            for label, rows, _ in requests
            if rows.total_count
            for n in self.input_columns[label].names
        }
        if not used:
            return
        frame = read_rows(np.array(indices), [name for name in column_names if name in used])
        records = dict(zip(indices, frame.iter_rows(named=True), strict=True))

        def attach_input(label: str, rows: TopRows, limit: int) -> TopRows:
            names = self.input_columns[label].names
            cells = {i: [records[i][name] for name in names] for i in list_row_indices(rows, limit)}
            return attach_cells(rows, limit, cells)

        for key, digest in digests.items():
            entries = attach_input(key[0], digest.top_audit_entries, MAX_TOP_ROWS)
            self.step_digests[key] = replace(digest, top_audit_entries=entries)
        for label, rows in self.cell_maps.items():
            self.cell_maps[label] = attach_input(label, rows, MAX_MAP_ROWS)

    def merge(self, other: Self) -> None:
        _add_values(self.step_digests, other.step_digests)
        _add_values(self.cell_maps, other.cell_maps)
        self.overlap.merge(other.overlap)
        self.input_columns |= other.input_columns
        self._preferences |= other._preferences
        self._map_columns |= other._map_columns


def _add_values[Key, Value: (StepDigest, TopRows)](
    totals: dict[Key, Value], additions: Mapping[Key, Value]
) -> None:
    for key, value in additions.items():
        totals[key] = totals[key] + value if key in totals else value
