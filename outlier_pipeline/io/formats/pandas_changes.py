"""Applies a change set to a pandas frame, without converting the unedited columns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import to_typed_series
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.pandas_reader import PandasReader
from outlier_pipeline.io.parsing import cast_updates


def build_cleaned_pandas_frame(reader: PandasReader, changes: ChangeSet) -> pd.DataFrame:
    """Return the frame of `reader` with `changes` applied, preserving its index and dtypes."""
    frame = reader.frame.copy(deep=False)
    for name, updates in changes.cell_updates.items():
        index = reader.column_indices[name]
        cells = _apply_updates(frame.iloc[:, index], reader.get_column(name).dtype, updates)
        frame.isetitem(index, cells.set_axis(frame.index))
    if changes.added_columns:
        values = {
            c.name: to_typed_series(c.numbers, c.column_type).to_numpy(writable=True)
            for c in changes.added_columns
        }
        added = pd.DataFrame(values, index=frame.index)
        if (level_count := frame.columns.nlevels) > 1:
            added.columns = pd.MultiIndex.from_tuples(
                (n, *[""] * (level_count - 1)) for n in values
            )
        added.columns.names, added.attrs = frame.columns.names, frame.attrs
        frame = pd.concat([frame, added], axis=1)
    if not len(changes.dropped_rows):
        return frame
    return take_pandas_rows(frame, np.delete(np.arange(len(frame)), changes.dropped_rows))


def take_pandas_rows(frame: pd.DataFrame, row_indices: np.ndarray) -> pd.DataFrame:
    """Select rows by position, also from non-native-endian columns, as in FITS and NetCDF data.

    `DataFrame.take` requires native byte order, so those columns are converted and restored.
    """
    original = {
        index: dtype
        for index, dtype in enumerate(frame.dtypes)
        if isinstance(dtype, np.dtype) and not dtype.isnative
    }
    native = {index: dtype.newbyteorder("=") for index, dtype in original.items()}
    return _cast_columns(_cast_columns(frame, native).take(row_indices), original)


def _cast_columns(frame: pd.DataFrame, dtypes: Mapping[int, Any]) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for index, dtype in dtypes.items():
        frame.isetitem(index, frame.iloc[:, index].to_numpy().astype(dtype))
    return frame


def _apply_updates(cells: pd.Series, polars_dtype: pl.DataType, updates: CellUpdates) -> pd.Series:
    """Return `cells` with `updates` applied. `polars_dtype` is the type that the rules read."""
    cells = cells.reset_index(drop=True)
    dtype = cells.dtype
    if isinstance(dtype, pd.SparseDtype):
        dense = _apply_updates(cells.sparse.to_dense(), polars_dtype, updates)
        return dense.astype(dtype) if dense.dtype == dtype.subtype else dense
    is_text = polars_dtype in (pl.String, pl.Categorical, pl.Enum)
    if updates.is_transformed and not is_text:
        floats = np.full(len(cells), np.nan)
        floats[updates.row_indices] = updates.values
        return pd.Series(floats, dtype=_get_float_dtype(dtype))
    # In an object column of mixed types, a new number is stored as a number.
    if polars_dtype == pl.Null or (is_text and pd.api.types.infer_dtype(cells).startswith("mixed")):
        value_dtype = to_typed_series(updates.values[:0], updates.column_type).dtype
        polars_dtype = value_dtype if updates.texts is None else pl.String()
    try:
        new_cells = cast_updates(updates, polars_dtype, str(cells.name))
    except DataError:
        if not polars_dtype.is_numeric() or updates.texts is not None:
            raise
        new_cells = to_typed_series(updates.values, updates.column_type)
        if dtype != np.dtype(object) and not isinstance(dtype, pd.CategoricalDtype):
            cells = cells.astype(_get_float_dtype(dtype))
    return _assign_cells(cells, updates, new_cells)


def _get_float_dtype(dtype: Any) -> str:
    """Return the float dtype with the same backend and missing-value marker as `dtype`."""
    if isinstance(dtype, pd.ArrowDtype):
        return "float64[pyarrow]"
    return "Float64" if getattr(dtype, "na_value", None) is pd.NA else "float64"


def _assign_cells(cells: pd.Series, updates: CellUpdates, new_cells: pl.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        new_categories = pd.Index(new_cells.drop_nulls().to_list()).difference(cells.cat.categories)
        cells = cells.cat.add_categories(new_categories) if len(new_categories) else cells
    elif isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "biu" and new_cells.has_nulls():
        # A nullable dtype is used, because float64 would round large integers.
        cells = cells.convert_dtypes()
    values = cells.array.copy()
    if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype):
        values[updates.row_indices] = np.array(new_cells.to_list(), dtype=object)
    else:
        use_arrow = isinstance(cells.dtype, pd.ArrowDtype) or new_cells.dtype.is_integer()
        values[updates.row_indices] = (
            new_cells.to_pandas(use_pyarrow_extension_array=use_arrow).astype(cells.dtype).array
        )
    return pd.Series(values, dtype=cells.dtype, copy=False)
