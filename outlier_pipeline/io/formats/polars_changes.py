"""Applies a change set to a Polars frame, preserving its column types."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import to_typed_series
from outlier_pipeline.io.parsing import cast_updates


def build_frame(names: Sequence[str], columns: Sequence[pl.Series], row_count: int) -> pl.DataFrame:
    """Return a frame of `columns` under `names`. Its height is kept even without columns."""
    return pl.DataFrame(dict(zip(names, columns, strict=True)) or None, height=row_count)


def build_cleaned_frame(frame: pl.DataFrame, changes: ChangeSet) -> pl.DataFrame:
    """Return `frame` with the cell updates, added columns and row drops of `changes`."""
    if (updates := changes.cell_updates) or changes.added_columns:
        columns = [_apply_updates(c, updates[c.name]) if c.name in updates else c for c in frame]
        for added in changes.added_columns:
            columns.append(to_typed_series(added.numbers, added.column_type).alias(added.name))
        frame = build_frame([column.name for column in columns], columns, frame.height)
    if not len(changes.dropped_rows):
        return frame
    keep_mask = np.ones(frame.height, dtype=bool)
    keep_mask[changes.dropped_rows] = False
    return frame.filter(pl.Series(keep_mask))


def _apply_updates(column: pl.Series, updates: CellUpdates) -> pl.Series:
    name, dtype = column.name, column.dtype
    column = column.alias("cells")
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    if updates.is_transformed:
        dtype = pl.String() if is_text else pl.Float64()
        column = column.cast(dtype)
    if not len(updates.row_indices):
        return column.alias(name)
    if updates.texts is None and np.isnan(updates.values).all():
        new_cells = pl.Series(dtype=dtype).extend_constant(None, len(updates.row_indices))
    else:
        new_cells = cast_updates(updates, dtype, name).alias("cells")
    if len(new_cells) == len(column) and new_cells.dtype == dtype:
        return new_cells.alias(name)
    if dtype.is_integer() or dtype.is_float():
        return column.clone().scatter(updates.row_indices, new_cells).alias(name)
    # `scatter` does not support every dtype.
    order = np.arange(len(column), dtype=np.uint32)
    order[updates.row_indices] = np.arange(len(column), len(column) + len(updates.row_indices))
    return pl.concat([column, new_cells]).gather(order).alias(name)
