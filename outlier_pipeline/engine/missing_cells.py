"""Collects the input's missing cells for the checks, before any rule runs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Column, MissingCount
from outlier_pipeline.engine.table import Table

_HEAD_ROWS = 1000


@dataclass(frozen=True)
class MissingCells:
    counts: Mapping[str, MissingCount]
    """Of the columns in `checks.max_missing`, by the header's names."""
    empty_columns: frozenset[str]
    """The input columns that were read and have no value. Computed only with a `checks` block."""

    def __add__(self, other: MissingCells) -> MissingCells:
        counts = {name: count + other.counts[name] for name, count in self.counts.items()}
        return MissingCells(counts, self.empty_columns & other.empty_columns)


def count_missing_cells(table: Table) -> MissingCells:
    names = table.input_types if table.spec.settings.checks is not None else ()
    columns = [table.get_column(name) for name in names]
    return MissingCells(
        {column.name: column.missing_count for column in columns if column.missing_count},
        frozenset(column.name for column in columns if is_empty_column(column)),
    )


def is_empty_column(column: Column) -> bool:
    if column.values is None:
        return column.to_text().null_count() == len(column)
    # A value in the first rows saves a pass over the rest.
    return bool(np.isnan(column.values[:_HEAD_ROWS]).all() and column.get_missing_mask().all())
