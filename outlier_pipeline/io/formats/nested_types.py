"""Text representations of the types that CSV, Excel and JSON do not support."""

import polars as pl

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.json_text import encode_json
from outlier_pipeline.io.parsing.typed_columns import cast_to_text, exceeds_polars_range


def flatten_column(column: pl.Series) -> pl.Series:
    """Apply `cast_for_json`, then encode nested values as JSON text."""
    column = cast_for_json(column)
    if not column.dtype.is_nested():
        return column
    return encode_json(column).set(column.is_null(), None).alias(column.name)


def cast_for_json(column: pl.Series) -> pl.Series:
    """Convert the types that JSON lacks: binary to hexadecimal text, durations to ISO 8601."""
    dtype = column.dtype
    if dtype == pl.Duration or exceeds_polars_range(column):
        return cast_to_text(column.alias("v")).alias(column.name)
    if isinstance(dtype, pl.Map) and dtype.key != pl.String:
        return cast_for_json(column.alias("v").map.entries().alias(column.name))
    if dtype == pl.Binary:
        return column.alias("v").bin.encode("hex").alias(column.name)
    if isinstance(dtype, pl.BaseExtension):
        return cast_for_json(column.ext.storage())
    if _contains_binary(dtype):
        message = (
            f"column {quote_text(column.name)}: nested binary values cannot be written as text"
        )
        raise DataError(message, hint="write Parquet or Arrow instead")
    return column


def _contains_binary(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_contains_binary(field.dtype) for field in dtype.fields)
    if isinstance(dtype, pl.List | pl.Array):
        return _contains_binary(dtype.inner)
    return dtype in (pl.Binary, pl.Object)
