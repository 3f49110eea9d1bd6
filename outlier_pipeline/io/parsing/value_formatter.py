"""Converts new values to cells, in their column's text format or data type."""

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import CellUpdates
from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ColumnType,
    Floats,
    TextFormat,
    format_canonical,
    to_typed_series,
)
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.parsing.plain_numbers import FLOAT_DIGITS
from outlier_pipeline.io.parsing.typed_columns import get_ticks_per_second, is_text_dtype

_NEGATIVE_TEMPLATES = {
    "minus": ("-{prefix}", "{suffix}"),
    "unicode": ("−{prefix}", "{suffix}"),
    "after_prefix": ("{prefix}-", "{suffix}"),
    "parentheses": ("({prefix}", "{suffix})"),
    "trailing": ("{prefix}", "-{suffix}"),
}


def format_values(values: Floats, column_type: ColumnType) -> pl.Series:
    """Return `values` as text in the format of `column_type`, with null for NaN."""
    text_format = column_type.text_format or TextFormat()
    if column_type.kind == "number":
        return _format_numbers(values, column_type.decimals, text_format)
    if column_type.kind == "date" and text_format.date_format:
        return to_typed_series(values, column_type).dt.to_string(text_format.date_format)
    return format_canonical(values, column_type)


def format_updates(edit: CellUpdates) -> pl.Series:
    """Return the new cells as text in the column's format, with null for an emptied cell."""
    cells = format_values(edit.values, edit.column_type)
    if edit.texts is None:
        return cells
    texts = edit.texts.alias(cells.name)
    if edit.column_type.kind == "number" and edit.column_type.text_format:
        # Only a plain number takes the column's decimal mark; other text is written as given.
        separator = edit.column_type.text_format.decimal_separator
        texts = texts.str.replace(r"\A(-?\d{16,})\.(\d+)\z", f"${{1}}{separator}${{2}}")
    return texts.fill_null(cells)


def _round_values(values: Floats, decimals: int) -> Floats:
    # Scaling is exact only up to 10**22, and lossless only within a float's 15 digits.
    if decimals > 22:
        return values
    in_range = np.abs(values) < 10.0 ** (FLOAT_DIGITS - decimals)
    return np.where(in_range, np.round(np.where(in_range, values, 0), decimals), values)


def _format_numbers(values: Floats, decimals: int | None, text_format: TextFormat) -> pl.Series:
    values = (values if decimals is None else _round_values(values, decimals)) + 0.0
    separator = text_format.decimal_separator
    is_plain = text_format == TextFormat(separator)
    if is_plain and (text := _format_plain_numbers(values, decimals)) is not None:
        return text if separator == "." else text.str.replace(".", ",", literal=True)
    unsigned = format_canonical(np.abs(values), ColumnType("number"))
    parts = unsigned.str.split_exact(".", 1).struct.unnest()
    integer_part, fraction = pl.col("field_0"), pl.col("field_1")
    if text_format.exponent:
        digits = _format_scientific(integer_part, fraction.fill_null(""), text_format)
    else:
        if text_format.thousands_separator:
            largest = np.abs(values).max(initial=1, where=np.isfinite(values))
            integer_part = _group_digits(integer_part, len(str(int(largest))), text_format)
        digits = _join_digits(integer_part, fraction, decimals, separator)
    prefix, suffix = (
        pl.lit(template.format(prefix=text_format.prefix, suffix=text_format.suffix))
        for template in _NEGATIVE_TEMPLATES[text_format.negative_style]
    )
    value = pl.col("value")
    cell = pl.concat_str(
        pl.when(value < 0).then(prefix).otherwise(pl.lit(text_format.prefix)),
        digits,
        pl.when(value < 0).then(suffix).otherwise(pl.lit(text_format.suffix)),
    )
    cell = pl.when(value.is_finite()).then(cell).otherwise(value.cast(pl.String))
    frame = parts.with_columns(value=pl.Series(values, nan_to_null=True))
    return frame.select(cell.alias("")).to_series()


def _format_plain_numbers(values: Floats, decimals: int | None) -> pl.Series | None:
    """Format `values` as plain numbers in one cast, or return None if a cast would be inexact."""
    if not decimals:
        return format_canonical(values, ColumnType("number"))
    if decimals > FLOAT_DIGITS or (np.abs(values) >= 10.0 ** (FLOAT_DIGITS - decimals)).any():
        return None
    return pl.Series(values, nan_to_null=True).cast(pl.Decimal(38, decimals)).cast(pl.String)


def _join_digits(
    integer_part: pl.Expr, fraction: pl.Expr, min_decimals: int | None, separator: str
) -> pl.Expr:
    if min_decimals:
        fraction = fraction.fill_null("").str.pad_end(min_decimals, "0")
    return pl.concat_str(integer_part, fraction, separator=separator, ignore_nulls=True)


def _format_scientific(
    integer_part: pl.Expr, fraction: pl.Expr, text_format: TextFormat
) -> pl.Expr:
    """Move the decimal separator behind the first significant digit. No digit is rounded."""
    significant = (integer_part + fraction).str.strip_chars_start("0")
    digit_count, decimals = (
        text.str.len_bytes().cast(pl.Int32) for text in (significant, fraction)
    )
    exponent = (digit_count - decimals - 1) * digit_count.sign()
    mantissa = _join_digits(
        significant.str.head(1).str.pad_start(1, "0"),
        significant.str.slice(1).str.strip_chars_end("0").replace("", None),
        text_format.mantissa_decimals,
        text_format.decimal_separator,
    )
    template = text_format.exponent
    marker = pl.when(exponent < 0).then(pl.lit(f"{template[0]}-"))
    return (
        mantissa
        + marker.otherwise(pl.lit(template.rstrip("0")))
        + exponent.abs().cast(pl.String).str.zfill(template.count("0"))
    )


def _group_digits(integer_part: pl.Expr, max_digits: int, text_format: TextFormat) -> pl.Expr:
    """Separate the last three digits, and the others in threes or, if Indian, in pairs."""
    group_size = 2 if text_format.has_indian_grouping else 3
    starts = range(0, max_digits - 3, group_size)
    padded = integer_part.str.pad_start(len(starts) * group_size + 3, "_")
    groups = [*(padded.str.slice(start, group_size) for start in starts), padded.str.tail(3)]
    thousands = text_format.thousands_separator
    return pl.concat_str(groups, separator=thousands).str.strip_chars_start("_" + thousands)


def cast_values(
    values: Floats, column_type: ColumnType, dtype: pl.DataType, name: str
) -> pl.Series:
    """Return `values` as `dtype`, with null for NaN."""
    return cast_updates(CellUpdates(np.arange(0), values, column_type), dtype, name)


def cast_updates(edit: CellUpdates, dtype: pl.DataType, name: str) -> pl.Series:
    """Return the new cells as `dtype`. Raise DataError if it cannot hold one of them."""
    values, texts = edit.values, edit.texts
    if is_text_dtype(dtype):
        text = format_updates(edit)
        converted = text if dtype == pl.Null else text.cast(dtype, strict=False)
    else:
        converted = _cast_exactly(values, dtype)
        if texts is not None:
            converted = texts.cast(dtype, strict=False).zip_with(texts.is_not_null(), converted)
    is_present = ~np.isnan(values)
    if texts is not None:
        is_present |= texts.is_not_null().to_numpy()
    if converted.null_count() > len(values) - np.count_nonzero(is_present):
        index = int(np.argmax(converted.is_null().to_numpy() & is_present))
        value_text = (
            format_canonical(values[index : index + 1], edit.column_type)[0] or values[index]
        )
        value_text = value_text if texts is None else texts[index] or value_text
        raise DataError(
            f"column {quote_text(name)} of type {dtype.base_type()} cannot hold {value_text}",
            hint="give the column a wider type, or use another action, such as `set_null`",
        )
    return converted.alias(name)


def _cast_exactly(values: Floats, dtype: pl.DataType) -> pl.Series:
    """Cast `values` to `dtype`, with null for each value that it cannot represent."""
    if dtype == pl.Float64:
        return pl.Series(values, nan_to_null=True)
    if dtype.is_float():
        converted = pl.Series(values, nan_to_null=True).cast(dtype)
        overflowed = converted.is_infinite() & pl.Series(np.isfinite(values))
        return converted.set(overflowed, None) if overflowed.any() else converted
    if isinstance(dtype, pl.Decimal):
        exact = np.where(_round_values(values, dtype.scale) == values, values, np.nan)
        return format_canonical(exact, ColumnType("number")).cast(dtype, strict=False)
    if dtype == pl.Boolean:
        return _cast_integers(np.where((values == 0) | (values == 1), values, np.nan), dtype)
    if dtype == pl.Date:
        return _cast_integers(values / MICROSECONDS_PER_DAY, pl.Int32()).cast(dtype)
    if isinstance(dtype, pl.Datetime):
        if dtype.time_unit == "ns":
            # Multiply as integers, because a float cannot represent epoch nanoseconds exactly.
            in_range = np.where(np.abs(values) < 2**63 // 1_000, values, np.nan)
            return (_cast_integers(in_range, pl.Int64()) * 1_000).cast(dtype)
        ticks = values / (MICROSECONDS_PER_SECOND // get_ticks_per_second(dtype))
        return _cast_integers(ticks, pl.Int64()).cast(dtype)
    if isinstance(dtype, pl.Duration | pl.Time):
        scale = get_ticks_per_second(dtype)
        seconds = _cast_exactly(values, pl.Decimal(38, len(str(scale)) - 1))
        return seconds.to_physical().cast(pl.Int64, strict=False).cast(dtype, strict=False)
    if dtype.is_integer():
        return _cast_integers(values, dtype)
    return pl.Series(dtype=dtype).extend_constant(None, len(values))


def _cast_integers(values: Floats, dtype: pl.DataType) -> pl.Series:
    exact = np.where(np.rint(values) == values, values, np.nan)
    return pl.Series(exact, nan_to_null=True).cast(dtype, strict=False)
