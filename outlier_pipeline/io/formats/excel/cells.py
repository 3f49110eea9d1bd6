"""Converts the individually typed cells of a sheet column to Polars Series."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from functools import reduce
from typing import Any

import polars as pl

from outlier_pipeline.core.column import MAX_EXACT_INTEGER, ColumnType, format_canonical
from outlier_pipeline.io.parsing.numbers import parse_numbers
from outlier_pipeline.io.parsing.typed_columns import cast_to_text

type SheetRow = list[Any]
type TypedLayers = list[pl.Series]
"""One column as one Series per cell type. At most one layer is non-null in each row."""

ERROR_LAYER_NAME = "errors"
"""The name of the layer of cells such as #DIV/0!."""

_DTYPES: dict[type, pl.DataType] = {
    float: pl.Float64(),
    int: pl.Float64(),
    str: pl.String(),
    bool: pl.Boolean(),
    date: pl.Date(),
    datetime: pl.Datetime("us"),
    time: pl.Time(),
    timedelta: pl.Duration("us"),
}


def split_by_type(cells: Sequence[Any]) -> TypedLayers:
    """Return one layer for each Python type among `cells`."""
    cell_types = sorted(set(map(type, cells)) - {type(None)}, key=str)
    layers = []
    for cell_type in cell_types:
        values: Sequence[Any] = (
            cells if len(cell_types) == 1 else [c if type(c) is cell_type else None for c in cells]
        )
        if cell_type in _DTYPES:
            layers.append(pl.Series("cells", values, _DTYPES[cell_type]))
        else:
            error_codes = [cell and cell.value for cell in values]
            layers.append(pl.Series(ERROR_LAYER_NAME, error_codes, pl.String))
    return layers or [pl.Series("cells", cells, pl.String)]


def merge_layers(layers: TypedLayers, decimal: str | None) -> pl.Series:
    """Combine `layers` under their common type, which is text for a mixed column."""
    dtypes = {layer.dtype for layer in layers}
    if dtypes == {pl.Date(), pl.Datetime("us")}:
        layers = [layer.cast(pl.Datetime("us")) for layer in layers]
    elif len(dtypes) > 1:
        separator = decimal or _infer_decimal_separator(layers)
        layers = [_format_layer(layer, separator) for layer in layers]
    column = coalesce_layers(layers)
    if column.dtype == pl.Float64:
        integer_mask = (column == column.floor()) & (column.abs() <= MAX_EXACT_INTEGER)
        return column.cast(pl.Int64) if integer_mask.all() else column
    return column


def coalesce_layers(layers: TypedLayers) -> pl.Series:
    return reduce(lambda column, layer: column.zip_with(column.is_not_null(), layer), layers)


def _infer_decimal_separator(layers: TypedLayers) -> str:
    """Return the decimal separator of the text cells, so that numeric cells can match it."""
    texts = [layer for layer in layers if layer.dtype == pl.String]
    counts = parse_numbers(pl.concat(texts), ".").convention_counts if texts else {".": 0, ",": 0}
    return "," if counts[","] > counts["."] else "."


def _format_layer(layer: pl.Series, decimal: str) -> pl.Series:
    if layer.dtype != pl.Float64:
        return layer if layer.dtype == pl.String else cast_to_text(layer)
    text = format_canonical(layer.to_numpy(), ColumnType("number"))
    # 1.234 is ambiguous, since the point may be a thousands separator. 1.2340 is not.
    text = text.str.replace(r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$", "${1}0")
    return text.str.replace(".", decimal, literal=True)


def transpose_rows(rows: list[SheetRow], column_count: int) -> list[TypedLayers]:
    """Return the layers of each column of `rows`, padded with empty columns to `column_count`."""
    columns = list(zip(*rows, strict=True))
    columns += [(None,) * len(rows)] * (column_count - len(columns))
    return [split_by_type(column) for column in columns]
