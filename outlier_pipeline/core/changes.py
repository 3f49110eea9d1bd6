"""The only representation of a change to data. Every output is the input plus a ChangeSet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from outlier_pipeline.core.column import (
    CellValues,
    Column,
    ColumnType,
    Floats,
    Indices,
    Mask,
    build_null_texts,
)


@dataclass(frozen=True, eq=False)
class DropRows:
    row_indices: Indices


@dataclass(frozen=True, eq=False)
class SetCells:
    column: str
    row_indices: Indices
    """Ascending."""
    values: CellValues
    """Text is written as given, also to a numeric column."""
    action: str
    """What the audit calls this change."""


@dataclass(frozen=True, eq=False)
class ReplaceColumn:
    column: str
    values: Floats
    """For every row of the table, with NaN where a value is missing or its row was dropped."""
    target: str | None = None
    """A new column to write instead."""


type Change = DropRows | SetCells | ReplaceColumn
"""One change that an action requests. A `ChangeSet` is the net result of all of a run's."""


@dataclass(frozen=True, eq=False)
class CellUpdates:
    """New values for some cells of one column."""

    row_indices: Indices
    """Ascending, and none of them dropped."""
    values: Floats
    """NaN empties a cell."""
    column_type: ColumnType
    is_transformed: bool = False
    """The column now holds floats, whatever its type was."""
    texts: pl.Series | None = None
    """Overrides `values` where it is not null: new text, or a number too long for a float."""

    def get_text_mask(self) -> Mask:
        """Return which of the new values are given by `texts`."""
        if self.texts is None:
            return np.zeros(len(self.row_indices), dtype=bool)
        return self.texts.is_not_null().to_numpy()

    def slice_rows(self, start: int, stop: int) -> CellUpdates:
        """Return the part that concerns rows `start` to `stop`, numbered from `start`."""
        selected = slice(*np.searchsorted(self.row_indices, [start, stop]).tolist())
        texts = None if self.texts is None else self.texts[selected]
        return replace(
            self,
            row_indices=self.row_indices[selected] - start,
            values=self.values[selected],
            texts=texts,
        )

    def concatenate(self, later: CellUpdates, row_offset: int) -> CellUpdates:
        """Append `later`, whose rows are numbered from `row_offset`."""
        texts = None
        if self.texts is not None or later.texts is not None:
            texts = pl.concat(
                build_null_texts(len(updates.row_indices))
                if updates.texts is None
                else updates.texts.alias("")
                for updates in (self, later)
            )
        rows = np.concatenate([self.row_indices, later.row_indices + row_offset])
        values = np.concatenate([self.values, later.values])
        return replace(self, row_indices=rows, values=values, texts=texts)


@dataclass(frozen=True, eq=False)
class ChangeSet:
    dropped_rows: Indices
    cell_updates: Mapping[str, CellUpdates]
    added_columns: Sequence[Column]
    """New columns, with a value for every row of the input."""
    parsed_columns: frozenset[str] = frozenset()
    """The input columns that the rules read as numbers, dates or booleans.

    `ResultStore.iter_batch_changes` sets it for each batch.
    """

    def slice_rows(self, start: int, stop: int) -> ChangeSet:
        """Return the changes to rows `start` to `stop`, numbered from `start`."""
        first, last = np.searchsorted(self.dropped_rows, [start, stop])
        return ChangeSet(
            self.dropped_rows[first:last] - start,
            {name: updates.slice_rows(start, stop) for name, updates in self.cell_updates.items()},
            [replace(column, values=column.numbers[start:stop]) for column in self.added_columns],
        )

    def concat_changes(self, later: ChangeSet, row_count: int) -> ChangeSet:
        """Append `later`, which concerns the rows after the first `row_count`."""
        cell_updates = dict(self.cell_updates)
        for name, updates in later.cell_updates.items():
            cell_updates[name] = cell_updates.get(name, updates.slice_rows(0, 0)).concatenate(
                updates, row_count
            )
        added = [
            replace(first, values=np.concatenate([first.numbers, second.numbers]))
            for first, second in zip(self.added_columns, later.added_columns, strict=True)
        ]
        return ChangeSet(
            np.concatenate([self.dropped_rows, later.dropped_rows + row_count]), cell_updates, added
        )

    @property
    def is_empty(self) -> bool:
        has_updates = any(len(updates.row_indices) for updates in self.cell_updates.values())
        return not (len(self.dropped_rows) or has_updates or self.added_columns)
