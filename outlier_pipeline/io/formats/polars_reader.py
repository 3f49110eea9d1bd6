"""Readers of Polars frames, and the conversion of a frame iterator to a LazyFrame."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import (
    HEAD_ROWS,
    Batch,
    FrameBatch,
    Reader,
    iter_frame_batches,
    select_columns,
)

BATCH_ROWS = 250_000


class InMemoryReader(Reader):
    label = "frame"
    format = "frame"
    is_pandas = False

    def describe_input(self) -> dict[str, object]:
        return {"format": self.format}


class PolarsFrameReader(InMemoryReader):
    def __init__(self, frame: pl.DataFrame) -> None:
        # The clone shares buffers, but isolates the run from the caller's later assignments.
        self.frame = frame.clone()
        self.header = frame.columns

    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        frame = self.read_head(self.frame.height)
        # Text is parsed in parallel batches. Numeric columns are used in one zero-copy batch.
        is_text = {column.dtype for column in select_columns(frame, names)} == {pl.String}
        return iter_frame_batches(frame, BATCH_ROWS if is_text else max(frame.height, 1))

    def read_head(self, row_count: int = HEAD_ROWS) -> pl.DataFrame:
        head = self.frame.head(row_count)
        head.columns = self.column_names
        return head


class LazyFrameReader(InMemoryReader):
    """Collects each column on first use and caches it.

    The row order of a query may differ between executions, so new columns are collected together
    with the cached ones and aligned on them.
    """

    def __init__(self, query: pl.LazyFrame) -> None:
        self._query = query
        with translate_io_errors("read the LazyFrame"):
            self._schema = query.collect_schema()
        self.header = self._schema.names()
        self._cached_frame = pl.DataFrame()

    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        required = {*self._cached_frame.columns, *names} or set(self.column_names[:1])
        if len(required) > self._cached_frame.width:
            indices = sorted(self.column_indices[name] for name in required)
            collected = self._query.select(pl.nth(indices)).collect()
            collected.columns = [self.column_names[index] for index in indices]
            self._cached_frame = (
                _align_rows(collected, self._cached_frame)
                if self._cached_frame.width
                else collected
            )
        yield FrameBatch(0, self._cached_frame.height, 1.0, self._cached_frame)

    def read_head(self) -> pl.DataFrame:
        """Return only the schema, because even one row can require executing the whole query."""
        return pl.DataFrame(schema=dict(zip(self.column_names, self._schema.dtypes(), strict=True)))


def _align_rows(collected: pl.DataFrame, cached: pl.DataFrame) -> pl.DataFrame:
    """Reorder the rows of `collected` to match `cached`, whose columns it includes."""

    def sort_indices(frame: pl.DataFrame) -> np.ndarray:
        rows = select_columns(frame, cached.columns).select(pl.struct(pl.all())).to_series()
        return rows.arg_sort().to_numpy()

    if collected.height == cached.height and not select_columns(collected, cached.columns).equals(
        cached
    ):
        rows = np.empty(cached.height, dtype=np.intp)
        rows[sort_indices(cached)] = sort_indices(collected)
        collected = collected[rows]
    if not select_columns(collected, cached.columns).equals(cached):
        message = "the LazyFrame returned other values on a second collect() than on the first"
        raise DataError(message, hint="collect() it first, and run on the result")
    return collected


def get_batch_rows(column_count: int) -> int:
    """Return the rows per batch or row group, so that memory does not grow with `column_count`."""
    return min(BATCH_ROWS, max(1000, 16 * BATCH_ROWS // max(column_count, 1)))


@contextmanager
def open_lazy_stream(frames: Iterator[pl.DataFrame]) -> Iterator[pl.LazyFrame]:
    """Yield a LazyFrame that streams `frames`, one or more of one schema, to a Polars sink."""
    first_frame = next(frames)
    errors: list[Exception] = []

    def iter_frames(*_: object) -> Iterator[pl.DataFrame]:
        yield first_frame
        try:
            yield from frames
        except Exception as error:
            # The exception is raised later, because Polars would wrap it in its own type.
            errors.append(error)

    yield register_io_source(iter_frames, schema=first_frame.schema)
    if errors:
        raise errors[0]
