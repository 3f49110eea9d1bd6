"""The cleaned columns as pandas values or as text, whichever an expectation reads."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import polars as pl

from outlier_pipeline.io.parsing.typed_columns import cast_to_text, get_column_type

_TEXT_EXPECTATION = re.compile("regex|like_pattern|strftime|parseable|json_schema|value_lengths")


class ColumnViews:
    def __init__(self, values: pl.DataFrame, read_text: Callable[[], pl.DataFrame] | None) -> None:
        """`read_text` gives the same rows unparsed, and is None for a typed input."""
        self._values, self._read_text = values, read_text
        self._text: pl.DataFrame | None = None

    @property
    def row_count(self) -> int:
        return self._values.height

    def get_column(self, name: str, expectation_type: str = "") -> pd.Series:
        """Return column `name` in the representation that `expectation_type` reads."""
        column = self._values.get_column(name).alias("cells")
        # Floats would merge decimals that differ only after 17 digits.
        needs_exact_decimals = "unique" in expectation_type and column.dtype.is_decimal()
        is_parsed = get_column_type(column.dtype).kind != "text"
        if is_parsed and (_TEXT_EXPECTATION.search(expectation_type) or needs_exact_decimals):
            return self._get_text(name, column).to_pandas()
        return _convert_values(column)

    def _get_text(self, name: str, column: pl.Series) -> pl.Series:
        if self._read_text is None:
            return cast_to_text(column)
        if self._text is None:
            self._text = self._read_text()
        text = cast_to_text(self._text.get_column(name).alias("cells"))
        return text.set(column.is_null(), None)


def _convert_values(column: pl.Series) -> pd.Series:
    if isinstance(column.dtype, pl.Decimal):
        integers = column.cast(pl.Int64, strict=False)
        is_exact = column.dtype.scale == 0 and integers.null_count() == column.null_count()
        column = integers if is_exact else column.cast(pl.Float64)
    if column.dtype.is_integer() and column.has_nulls():
        # `to_pandas` would give floats, which round integers above 2**53.
        values = column.fill_null(0).to_numpy()
        return pd.Series(pd.arrays.IntegerArray(values, column.is_null().to_numpy()))
    return column.to_pandas()


def replace_na(column: pd.Series) -> pd.Series:
    """Replace `pd.NA` with NaN, because a comparison with `pd.NA` is neither true nor false."""
    if not isinstance(column.array, pd.arrays.IntegerArray):
        return column
    return pd.Series(column.to_numpy(dtype=object, na_value=np.nan), index=column.index)
