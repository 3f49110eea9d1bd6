"""Collects the flags that no exception decides, as rows of a review file."""

from typing import Self

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices, build_null_texts
from outlier_pipeline.engine.exemptions import (
    format_cells,
    format_keys,
    format_row_values,
    list_decision_columns,
    list_value_columns,
    read_key_texts,
)
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.io.formats.review_file import MATCHED_COLUMNS

_SCHEMA = pl.Schema({"row": pl.Int64, **dict.fromkeys(MATCHED_COLUMNS, pl.String)})


class UndecidedFlagCollector:
    """An observer. Its memory is proportional to the number of undecided flags."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []
        self._keys: pl.DataFrame | None = None

    def start_partition(self, table: Table) -> None:
        self._keys = read_key_texts(table)

    def observe_step(
        self, selection: StepSelection, result: StepResult, transformed: Floats | None
    ) -> None:
        table, rule = selection.scope.table, result.step.rule
        rows = result.applied_rows
        if rule.is_transform or self._keys is None or not len(rows):
            return
        names = list_decision_columns(rule, result.step.columns)
        column_indices = _select_column_indices(result, len(names))
        columns, values = build_null_texts(len(rows)), build_null_texts(len(rows))
        for index, name in enumerate(names):
            if len(selected := np.flatnonzero(column_indices == index)):
                columns.scatter(selected, name)
        if len(value_names := list_value_columns(result.step, table)) > 1:
            values = format_row_values(table, value_names, rows)
        elif names:
            values = format_cells(table.get_column(names[0]), rows)
        flags = {
            "row": rows + table.first_row,
            "key": format_keys(self._keys[rows]),
            "rule": pl.repeat(rule.label, len(rows), eager=True),
            "column": columns,
            "value": values,
        }
        self._frames.append(pl.DataFrame(flags, _SCHEMA))

    def finish_partition(self, table: Table) -> None:
        self._keys = None

    def merge(self, later: Self) -> None:
        self._frames += later._frames

    def build_frame(self) -> pl.DataFrame:
        """Return `row`, the index in the input, and `MATCHED_COLUMNS`, sorted by row."""
        return pl.concat([_SCHEMA.to_frame(), *self._frames]).sort("row", maintain_order=True)


def _select_column_indices(result: StepResult, column_count: int) -> Indices:
    """Per undecided flag, return the only or the most anomalous column, or -1 for none."""
    contributors = result.detections.contributing_columns
    if column_count > 1 and contributors is not None:
        return contributors[result.applied_selector, 0]
    return np.full(len(result.applied_rows), 0 if column_count == 1 else -1)
