"""Converts Arrow columns to Polars for rules and other formats, and edited cells back."""

import json
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal

import polars as pl
import pyarrow as pa

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.passthrough import footer
from outlier_pipeline.io.formats.passthrough.reader import ColumnLayout
from outlier_pipeline.io.formats.passthrough.thrift import get_value

_MAX_DECIMAL_PRECISION = 38
_UUID_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))


def convert_to_polars(array: pa.ChunkedArray, column: ColumnLayout) -> pl.Series:
    """Convert to Polars. An unsupported type becomes exact text, and an unsupported zone UTC."""
    field = column.field
    try:
        if field.type == pa.uuid():
            return _format_uuids(_import_array(array.cast(pa.binary(16)), field))
        if (frequency := _get_period_frequency(field)) is not None:
            return _format_periods(
                _import_array(array.cast(pa.int64()), pa.field("", pa.int64())), frequency
            )
        if field.type == pa.month_day_nano_interval():
            return _format_intervals(array.to_pylist())
        if _is_parquet_interval(column):
            parts = (cell and struct.unpack("<3I", cell) for cell in array.to_pylist())
            return _format_intervals(
                interval and (*interval[:2], interval[2] * 10**6) for interval in parts
            )
        if pa.types.is_run_end_encoded(field.type):
            import pyarrow.compute as pc

            array = pc.run_end_decode(array)
        elif array.type != field.type:
            return _decode_strings(array, field)
        dtype = _get_polars_compatible_type(array.type)
        return _import_array(array if dtype == array.type else array.cast(dtype), field)
    except (pa.ArrowException, pl.exceptions.PolarsError) as error:
        cause = str(error).strip().partition("\n")[0]
        message = (
            f"cannot convert the column {quote_text(field.name)} of type {field.type}: {cause}"
        )
        hint = "use it in no rule, and write the output in the input's format"
        raise DataError(message, hint=hint) from error


def _import_array(array: pa.ChunkedArray, field: pa.Field) -> pl.Series:
    # The readers validate neither UTF-8, which Polars assumes, nor times: it makes 24:00 null.
    if array.type in (pa.string(), pa.large_string(), pa.string_view()) or _has_time(array.type):
        array.validate(full=True)
    # Polars restores an Enum from the field's metadata.
    schema = pa.schema([pa.field("cells", array.type, metadata=field.metadata)])
    return pl.DataFrame(pa.Table.from_arrays([array], schema=schema)).to_series()


def _has_time(dtype: pa.DataType) -> bool:
    children = (dtype.field(index).type for index in range(dtype.num_fields))
    return pa.types.is_time(dtype) or any(map(_has_time, children))


def _decode_strings(array: pa.ChunkedArray, field: pa.Field) -> pl.Series:
    """Gathers string views from each dictionary, which copies no characters."""
    return pl.concat(
        _import_array(pa.chunked_array([chunk.dictionary]), field).gather(pl.Series(chunk.indices))
        for chunk in array.chunks
    )


def _get_polars_compatible_type(dtype: pa.DataType) -> pa.DataType:
    if isinstance(dtype, pa.Bool8Type):
        return pa.bool_()
    if isinstance(dtype, pa.BaseExtensionType):
        return _get_polars_compatible_type(dtype.storage_type)
    if pa.types.is_timestamp(dtype) or pa.types.is_duration(dtype):
        # Polars converts seconds to milliseconds too, but without an overflow check.
        unit = "ms" if dtype.unit == "s" else dtype.unit
        if pa.types.is_duration(dtype):
            return pa.duration(unit)
        is_fractional_offset = re.fullmatch(r"[-+]\d\d:?(?!00)\d\d", dtype.tz or "")
        return pa.timestamp(unit, "UTC" if is_fractional_offset else dtype.tz)
    if pa.types.is_decimal(dtype):
        if not 0 <= dtype.scale <= dtype.precision <= _MAX_DECIMAL_PRECISION:
            return pa.large_string()
        return pa.decimal128(dtype.precision, dtype.scale)
    if pa.types.is_dictionary(dtype):
        value_type = _get_polars_compatible_type(dtype.value_type)
        return dtype if value_type == dtype.value_type else value_type
    if pa.types.is_union(dtype) or pa.types.is_run_end_encoded(dtype):
        raise pa.ArrowNotImplementedError(f"Polars has no type for {dtype}")
    return map_child_types(dtype, _get_polars_compatible_type)


def map_child_types(
    dtype: pa.DataType, convert: Callable[[pa.DataType], pa.DataType]
) -> pa.DataType:
    """Variable-size list types are converted to large lists."""

    def convert_field(field: pa.Field) -> pa.Field:
        return field.with_type(convert(field.type))

    if pa.types.is_struct(dtype):
        return pa.struct(map(convert_field, dtype))
    if pa.types.is_map(dtype):
        key, item = convert_field(dtype.key_field), convert_field(dtype.item_field)
        return pa.map_(key, item, dtype.keys_sorted)
    if pa.types.is_fixed_size_list(dtype):
        return pa.list_(convert_field(dtype.value_field), dtype.list_size)
    return pa.large_list(convert_field(dtype.value_field)) if dtype.num_fields else dtype


def _is_parquet_interval(column: ColumnLayout) -> bool:
    elements = column.elements
    return len(elements) == 1 and get_value(elements[0], footer.CONVERTED_TYPE) == footer.INTERVAL


def _format_uuids(cells: pl.Series) -> pl.Series:
    groups = [pl.first().str.slice(*group) for group in _UUID_GROUPS]
    return cells.bin.encode("hex").to_frame().select(pl.concat_str(groups, separator="-"))["cells"]


def _get_period_frequency(field: pa.Field) -> str | None:
    """Return the frequency of a pandas period column, whether or not pandas registered the type."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return getattr(field.type, "freq", None)


def _format_periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    import pandas as pd

    periods = pd.PeriodIndex.from_ordinals(ordinals.fill_null(0).to_numpy(), freq=frequency)
    return pl.Series(periods.astype(str).to_list(), dtype=pl.String).set(ordinals.is_null(), None)


def _format_intervals(cells: Iterable[Sequence[int] | None]) -> pl.Series:
    """Format intervals of months, days and nanoseconds as ISO 8601 durations."""
    texts = [
        cell and f"P{cell[0]}M{cell[1]}DT{Decimal(cell[2]).scaleb(-9).normalize():f}S"
        for cell in cells
    ]
    return pl.Series(texts, dtype=pl.String)


def choose_edited_type(cells: pl.Series, dtype: pa.DataType) -> pa.DataType:
    """Return `dtype`, or a finer time unit if the new values in `cells` require one."""
    if not cells.dtype.is_temporal() or not pa.types.is_temporal(dtype):
        return dtype
    values = cells.to_arrow()
    if values.cast(dtype, safe=False).cast(values.type).equals(values):
        return dtype
    return pa.timestamp(values.type.unit, dtype.tz) if pa.types.is_timestamp(dtype) else values.type


def convert_to_arrow(cells: pl.Series, dtype: pa.DataType) -> pa.Array:
    """Raises an ArrowException if `dtype` cannot represent a value exactly."""
    if cells.null_count() == len(cells):
        return pa.nulls(len(cells), dtype)
    if pa.types.is_dictionary(dtype):
        return convert_to_arrow(cells, dtype.value_type).dictionary_encode().cast(dtype)
    if pa.types.is_run_end_encoded(dtype):
        import pyarrow.compute as pc

        values = convert_to_arrow(cells, dtype.value_type)
        return pc.run_end_encode(values, run_end_type=dtype.run_end_type)
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.wrap_array(convert_to_arrow(cells, dtype.storage_type))
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    return cells.to_arrow().cast(dtype)
