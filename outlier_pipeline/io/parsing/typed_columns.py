"""Converts typed columns to floats and to text."""

from functools import lru_cache

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ColumnType,
    Floats,
    Kind,
)
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing.dates import parse_dates
from outlier_pipeline.io.parsing.numbers import parse_missing_markers

TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
# Polars panics when it formats a date beyond the year 262142, about 95 million days from 1970.
_MAX_FORMATTABLE_DAYS = 95_000_000


def is_text_dtype(dtype: pl.DataType) -> bool:
    """Return whether cells of `dtype` need parsing. An all-null column can be of any kind."""
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum | pl.Null)


def get_ticks_per_second(dtype: pl.Datetime | pl.Duration | pl.Time) -> int:
    return TICKS_PER_SECOND["ns" if isinstance(dtype, pl.Time) else dtype.time_unit]


def get_column_type(dtype: pl.DataType) -> ColumnType:
    """Return the kind and precision that `dtype` implies."""
    if dtype.is_float():
        return ColumnType("number", is_float32=dtype != pl.Float64)
    if dtype.is_integer():
        return ColumnType("number", decimals=0)
    if isinstance(dtype, pl.Decimal):
        return ColumnType("number", decimals=dtype.scale)
    if isinstance(dtype, pl.Duration | pl.Time):
        return ColumnType("number", decimals=len(str(get_ticks_per_second(dtype))) - 1)
    if isinstance(dtype, pl.Datetime):
        resolution = max(MICROSECONDS_PER_SECOND // get_ticks_per_second(dtype), 1)
        return ColumnType("date", resolution_microseconds=resolution, time_zone=dtype.time_zone)
    if dtype == pl.Date:
        return ColumnType("date", resolution_microseconds=MICROSECONDS_PER_DAY)
    return ColumnType("boolean" if dtype == pl.Boolean else "text")


def cast_to_floats(cells: pl.Series, markers: tuple[str, ...]) -> Floats:
    """Return `cells` as floats, with NaN for nulls and for values that equal one of `markers`."""
    values = _convert_values(cells)
    if markers and (marker_values := _parse_markers(markers, get_column_type(cells.dtype).kind)):
        return np.where(np.isin(values, marker_values), np.nan, values)
    return values


@lru_cache(maxsize=64)
def _parse_markers(markers: tuple[str, ...], kind: Kind) -> tuple[float, ...]:
    if kind == "date":
        return tuple(parse_dates(pl.Series(markers), "ymd").take_values())
    return parse_missing_markers(markers, ".") if kind == "number" else ()


def _convert_values(cells: pl.Series) -> Floats:
    dtype = cells.dtype
    if isinstance(dtype, pl.Datetime):
        ticks = cells.to_physical()
        if dtype.time_unit == "ns":
            return _to_float_array(ticks // 1_000)
        return _to_float_array(ticks) * (MICROSECONDS_PER_SECOND // get_ticks_per_second(dtype))
    if dtype == pl.Date:
        return _to_float_array(cells.to_physical()) * MICROSECONDS_PER_DAY
    if isinstance(dtype, pl.Duration | pl.Time):
        return _to_float_array(cells.to_physical()) / get_ticks_per_second(dtype)
    if isinstance(dtype, pl.Decimal) or (dtype.is_float() and dtype != pl.Float64):
        # A cast through text gives the 64-bit float nearest to the cell's decimal representation.
        cells = cells.cast(pl.String)
    return _to_float_array(cells)


def _to_float_array(cells: pl.Series) -> Floats:
    return (cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)).to_numpy()


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Return `cells` as text, with dates and times in ISO 8601."""
    dtype = cells.dtype
    if dtype.is_float():
        return cells.fill_nan(None).cast(pl.String)
    if isinstance(dtype, pl.Datetime):
        return _format_timestamps(cells, dtype)
    if isinstance(dtype, pl.Duration):
        return cells.dt.to_string("iso")
    if dtype == pl.Time:
        return cells.dt.to_string("%T%.f")
    if dtype == pl.Date and exceeds_polars_range(cells):
        return cast_to_text(cells.cast(pl.Datetime("ms"))).str.strip_suffix("T00:00:00")
    if get_column_type(dtype).kind != "text":
        return cells.cast(pl.String)
    if exceeds_polars_range(cells):
        message = f"a column of type {dtype} has a date more than 260,000 years from 1970"
        raise DataError(f"{message}, which cannot be converted to text", hint="set it to null")
    # Polars cannot cast nested values, non-UTF-8 bytes or objects to text.
    cells = cells.cast(_replace_dates_with_text(dtype)) if dtype.is_nested() else cells
    texts = [None if cell is None else str(cell) for cell in cells.to_list()]
    return pl.Series(texts, dtype=pl.String)


def exceeds_polars_range(cells: pl.Series) -> bool:
    """Return whether `cells` contains, at any depth, a date that Polars cannot format."""
    if isinstance(cells.dtype, pl.Struct):
        return any(map(exceeds_polars_range, cells.struct.unnest()))
    if isinstance(cells.dtype, pl.Map):
        return exceeds_polars_range(cells.alias("cells").map.entries())
    if cells.dtype.is_nested():
        return exceeds_polars_range(cells.alias("cells").explode())
    return cells.dtype in (pl.Date, pl.Datetime) and _get_out_of_range_mask(cells).any()


def _get_out_of_range_mask(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    ticks_per_day = 86_400 * get_ticks_per_second(dtype) if isinstance(dtype, pl.Datetime) else 1
    limit = min(_MAX_FORMATTABLE_DAYS * ticks_per_day, 2**63 - 1)
    return ~cells.alias("cells").to_physical().is_between(-limit - 1, limit)


def _format_timestamps(cells: pl.Series, dtype: pl.Datetime) -> pl.Series:
    """Format `cells` in ISO 8601. NumPy formats those outside the range of Polars, in UTC."""
    date_format = "%FT%T%.f%:z" if dtype.time_zone else "%FT%T%.f"
    ticks, indices = cells.to_physical(), _get_out_of_range_mask(cells).arg_true()
    if indices.is_empty():
        return cells.dt.to_string(date_format)
    days, times = np.divmod(ticks.gather(indices).to_numpy(), 86_400 * get_ticks_per_second(dtype))
    dates = pl.Series(np.datetime_as_string(days.astype("datetime64[D]")))
    time_format = "T%T%.f+00:00" if dtype.time_zone else "T%T%.f"
    suffixes = pl.Series(times).cast(pl.Datetime(dtype.time_unit)).dt.to_string(time_format)
    text = ticks.clone().scatter(indices, None).cast(dtype).dt.to_string(date_format)
    return text.scatter(indices, dates.str.replace(r"^\d", "+$0") + suffixes)


def _replace_dates_with_text(dtype: pl.DataType | DataTypeClass) -> pl.DataType | DataTypeClass:
    """Replace nested date types by String, because Python supports only years 1 to 9999."""
    if isinstance(dtype, pl.Struct):
        return pl.Struct({f.name: _replace_dates_with_text(f.dtype) for f in dtype.fields})
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_replace_dates_with_text(dtype.inner))
    return pl.String() if isinstance(dtype, pl.Date | pl.Datetime) else dtype
