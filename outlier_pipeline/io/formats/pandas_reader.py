"""The reader of a pandas frame. It converts each column to Polars on first use."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from outlier_pipeline.io.formats.base import Batch
from outlier_pipeline.io.formats.polars_reader import InMemoryReader

_COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3
_NUMERIC_OBJECTS = {"integer", "floating", "mixed-integer-float", "decimal"}
_TYPED_OBJECTS = _NUMERIC_OBJECTS | {"boolean", "empty", "date", "datetime", "time", "timedelta"}


class PandasReader(InMemoryReader):
    is_pandas = True

    def __init__(self, frame: pd.DataFrame) -> None:
        # Results are built lazily, and the caller may modify `frame` before then.
        self.frame = frame.copy(deep=not _COPIES_ON_WRITE)
        self.header = [format_column_label(label) for label in frame.columns]
        self._converted: dict[str, pl.Series] = {}

    def get_column(self, name: str) -> pl.Series:
        if name not in self._converted:
            self._converted[name] = _convert_to_polars(self._get_pandas_column(name)).alias(name)
        return self._converted[name]

    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        yield _PandasBatch(0, len(self.frame), 1.0, self)

    def read_head(self) -> pl.DataFrame:
        """Return only the schema. A column is converted only if its type depends on its objects."""
        empty_columns = {}
        for name, dtype in zip(self.column_names, self.frame.dtypes, strict=True):
            is_object = dtype == np.dtype(object)
            if is_object and _infer_object_type(self._get_pandas_column(name)) in _TYPED_OBJECTS:
                empty_columns[name] = self.get_column(name).clear()
            elif isinstance(dtype, pd.CategoricalDtype):
                # The categories are user data, which must not be retained in a global cache.
                empty_columns[name] = _convert_to_polars(self._get_pandas_column(name).iloc[:0])
            else:
                empty_columns[name] = _build_empty_series("string" if is_object else dtype)
        return pl.DataFrame(empty_columns)

    def _get_pandas_column(self, name: str) -> pd.Series:
        return self.frame.iloc[:, self.column_indices[name]]


@dataclass(frozen=True)
class _PandasBatch(Batch):
    reader: PandasReader

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        columns = [self.reader.get_column(name) for name in names]
        return pl.DataFrame(columns or None, height=self.row_count)


def format_column_label(label: Any) -> str:
    """Return the spec's name for `label`. The levels of a MultiIndex label are joined by "_"."""
    if isinstance(label, tuple):
        return "_".join(str(level) for level in label if level != "")
    return str(label)


@lru_cache(maxsize=64)
def _build_empty_series(dtype: Any) -> pl.Series:
    return _convert_to_polars(pd.Series([], dtype=dtype))


def _infer_object_type(cells: pd.Series) -> str | None:
    return pd.api.types.infer_dtype(cells, skipna=True) if cells.dtype == object else None


def _convert_to_polars(cells: pd.Series) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8:
        return pl.Series(cells.to_numpy(dtype.newbyteorder("=")), nan_to_null=True)
    if isinstance(dtype, pd.CategoricalDtype):
        codes = pl.Series(cells.cat.codes.to_numpy()).cast(pl.UInt32, strict=False)
        return _convert_to_polars(pd.Series(dtype.categories)).gather(codes)
    if isinstance(dtype, pd.SparseDtype):
        return _convert_to_polars(cells.sparse.to_dense())
    has_arrow_type = not isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype)
    if has_arrow_type and _infer_object_type(cells) in (None, "string", *_TYPED_OBJECTS):
        try:
            return pl.Series(pa.array(cells, from_pandas=True))
        except pa.ArrowException, OverflowError, TypeError:
            pass
    # A column without a single Arrow type is parsed as text.
    texts = [
        None if is_missing else str(cell)
        for cell, is_missing in zip(cells, cells.isna(), strict=True)
    ]
    return pl.Series(texts, dtype=pl.String)
