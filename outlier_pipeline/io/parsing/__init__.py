"""Parses raw cells into the engine's columns, and formats new values as cells."""

from outlier_pipeline.io.parsing.column_reader import parse_columns
from outlier_pipeline.io.parsing.source import CellProvider, ParseOptions, RawCells
from outlier_pipeline.io.parsing.value_formatter import (
    cast_updates,
    cast_values,
    format_updates,
    format_values,
)

__all__ = [
    "CellProvider",
    "ParseOptions",
    "RawCells",
    "cast_updates",
    "cast_values",
    "format_updates",
    "format_values",
    "parse_columns",
]
