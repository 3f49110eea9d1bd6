"""Renders columns as the cell elements of a worksheet's XML."""

import polars as pl

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.excel.cells import ERROR_LAYER_NAME, TypedLayers, coalesce_layers
from outlier_pipeline.io.formats.nested_types import flatten_column
from outlier_pipeline.io.parsing.typed_columns import cast_to_text

NUMBER_FORMATS = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss")
"""A cell's style index is the one-based position of its number format in this tuple."""
_DATE, _DATETIME, _TIME, _DURATION = range(1, 5)

_MAX_CHARACTERS = 32_767
_MAX_DIGITS = 15
_UNIX_EPOCH_SERIAL = 25_569
# Excel's calendar has a 29 February 1900, and ends with the year 9999.
_FIRST_DAY, _END_DAY = 61, 2_958_466
_INVALID_XML_CODES = [*(set(range(32)) - {9, 10}), 0xFFFE, 0xFFFF]
_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {
    chr(c): f"_x{c:04X}_" for c in _INVALID_XML_CODES
}


def render_layers_xml(layers: TypedLayers, name: str) -> pl.Series:
    """Render the column `name` from its `layers`, preserving the type of each cell."""
    return coalesce_layers(
        [
            '<c t="e"><v>' + _escape_xml(layer) + "</v></c>"
            if layer.name == ERROR_LAYER_NAME
            else render_cells_xml(layer.alias(name))
            for layer in layers
        ]
    )


def render_cells_xml(column: pl.Series) -> pl.Series:
    """Return a `<c>` element per non-null cell. A value that Excel would alter becomes text."""
    name = column.name
    cells = (column if column.dtype.is_temporal() else flatten_column(column)).alias("cells")
    dtype = cells.dtype
    if dtype == pl.Boolean:
        return '<c t="b"><v>' + cells.cast(pl.UInt8).cast(pl.String) + "</v></c>"
    if dtype.is_numeric():
        digits, start_tag = cast_to_text(cells), "<c><v>"
        if dtype.is_float():
            exact_mask = cells.is_finite()
        else:
            significant = digits.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "$1")
            exact_mask = (
                significant.str.replace_all(r"^[-0.]+|\.", "").str.len_bytes() <= _MAX_DIGITS
            )
    elif dtype.is_temporal() and getattr(dtype, "time_zone", None) is None:
        days, style, exact_mask = _convert_to_serials(cells)
        digits, start_tag = days.cast(pl.String), f'<c s="{style}"><v>'
    else:
        return _render_strings(cast_to_text(cells), name)
    values = start_tag + digits + "</v></c>"
    if exact_mask.all():
        return values
    return values.zip_with(exact_mask.fill_null(True), _render_strings(cast_to_text(cells), name))


def _convert_to_serials(cells: pl.Series) -> tuple[pl.Series, int, pl.Series]:
    """Return the Excel serial numbers, the style index and a mask of the representable cells."""
    dtype = cells.dtype
    if dtype == pl.Date:
        days = cells.to_physical() + _UNIX_EPOCH_SERIAL
        return days, _DATE, days.is_between(_FIRST_DAY, _END_DAY - 1)
    units_per_microsecond = {"ms": 0.001, "us": 1, "ns": 1000}[getattr(dtype, "time_unit", "ns")]
    timestamps = cells.to_physical()
    # Excel has millisecond resolution.
    exact_mask = timestamps % int(1000 * units_per_microsecond) == 0
    days = timestamps / (MICROSECONDS_PER_DAY * units_per_microsecond)
    if dtype == pl.Datetime:
        days += _UNIX_EPOCH_SERIAL
        return days, _DATETIME, exact_mask & days.is_between(_FIRST_DAY, _END_DAY, closed="left")
    return days, _TIME if dtype == pl.Time else _DURATION, exact_mask & (days >= 0)


def _render_strings(cells: pl.Series, name: str) -> pl.Series:
    """Render inline strings, which Excel never interprets as formulas or links."""
    if (cells.str.len_bytes() > _MAX_CHARACTERS).any():
        lengths = cells.str.len_chars() + cells.str.count_matches(r"[^\x00-\uffff]")
        if (lengths > _MAX_CHARACTERS).any():
            limit = f"Excel's limit of {_MAX_CHARACTERS:,}"
            message = f"column {quote_text(name)}: {lengths.max()!s} characters exceed {limit}"
            raise DataError(message, hint="write CSV or Parquet instead")
    return '<c t="inlineStr"><is><t xml:space="preserve">' + _escape_xml(cells) + "</t></is></c>"


def _escape_xml(cells: pl.Series) -> pl.Series:
    literal = cells.str.replace_all("_(x[0-9A-Fa-f]{4}_)", "_x005F_${1}")
    return literal.str.replace_many(list(_ESCAPES), list(_ESCAPES.values()))
