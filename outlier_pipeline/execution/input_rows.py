"""Reads single rows of the input as text, for the observers that ask for them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.engine.observer import DetailObserver, Observer
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.nested_types import flatten_column


def provide_input_rows(observers: Sequence[Observer], reader: Reader) -> None:
    """Call this after the last partition of `reader`."""
    for observer in observers:
        if isinstance(observer, DetailObserver):
            observer.observe_input(reader.column_names, partial(_read_rows, reader))


def _read_rows(reader: Reader, rows: Indices, names: Sequence[str]) -> pl.DataFrame:
    """Parse only the batches that hold `rows`, and stop after the last one."""
    frames = []
    for batch in reader.iter_batches(names):
        end_row = batch.first_row + batch.row_count
        if len(selected := rows[slice(*np.searchsorted(rows, [batch.first_row, end_row]))]):
            frame = batch.read_rows(selected - batch.first_row, names)
            frames.append(pl.DataFrame([_format_cells(reader, column) for column in frame]))
        if end_row > rows[-1]:
            break
    return pl.concat(frames)


def _format_cells(reader: Reader, column: pl.Series) -> pl.Series:
    try:
        text = flatten_column(column).cast(pl.String)
    except DataError:
        # Objects and nested binary values have no text form in any output.
        return pl.Series(
            column.name, [x if x is None else str(x) for x in column.to_list()], pl.String
        )
    if column.dtype == pl.Datetime:
        return text.str.replace(r"\.0+($|[+-])", "${1}")
    return text.str.strip_prefix(" ") if column.name in reader.padded_columns else text
