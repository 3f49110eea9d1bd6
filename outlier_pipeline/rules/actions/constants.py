"""Converts the constants that a spec gives as text to the values of a column."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import (
    KIND_PLURALS,
    MAX_EXACT_INTEGER,
    CellValues,
    Column,
    ColumnType,
    Floats,
    Indices,
    format_canonical,
)
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.options import LongInteger, parse_date_literal, parse_number
from outlier_pipeline.rules.actions.base import check_action_values
from outlier_pipeline.rules.actions.precision import round_to_column_precision


def parse_constant(text: str, column_type: ColumnType) -> float:
    """Return `text` as a value of `column_type`, or NaN if it is not one."""
    try:
        if column_type.kind == "date":
            return parse_date_literal(text.strip()).to_microseconds(column_type.time_zone)
        if column_type.kind == "boolean":
            return ["false", "true"].index(text.strip().lower())
        return parse_number(text.strip())
    except ValueError:
        return np.nan


def has_exact_digits(text: str) -> bool:
    """Whether `text` is an integer that a float would change: a long one, or a code such as 007."""
    return _is_code(text) or isinstance(parse_constant(text, ColumnType("number")), LongInteger)


def _is_code(text: str) -> bool:
    return re.fullmatch(r"0[0-9]+", text) is not None


def convert_constants(texts: Sequence[str], column: Column, key: str) -> CellValues:
    """Return the option `key`'s `texts` at the precision of `column`. An empty text is missing."""
    column_type = column.column_type
    if column.values is None:
        return pl.Series(texts, dtype=pl.String).replace("", None)
    numbers = [parse_constant(text, column_type) for text in texts]
    exact_texts: dict[int, str] = {}
    for index, (text, number) in enumerate(zip(texts, numbers, strict=True)):
        if text and not np.isfinite(number):
            raise SpecError(
                f"{key} gives {quote_text(text)}, "
                f"but the column {quote_text(column.name)} holds {KIND_PLURALS[column_type.kind]}"
            )
        if isinstance(number, LongInteger) and column_type.decimals is not None:
            exact_texts[index] = number.digits + ("." + "0" * column_type.decimals).rstrip(".")
        elif _is_code(text) and column_type.decimals == 0 and column_type.text_format is not None:
            exact_texts[index] = text
    values = round_to_column_precision(np.array(numbers, dtype=np.float64), column_type)
    if not exact_texts:
        return values
    return format_canonical(values, column_type).scatter(
        list(exact_texts), list(exact_texts.values())
    )


def check_copied_digits(values: Floats, column_type: ColumnType, rows: Indices) -> None:
    """Raise ActionValueError if any of `values`, copied from other cells, has lost digits."""
    if column_type.kind == "number" and column_type.decimals is not None:
        check_action_values(
            np.abs(values) >= MAX_EXACT_INTEGER,
            "cannot be replaced: the new value has more digits than a 64-bit float holds",
            "if the values are identifiers, set their columns to text under input.types",
            rows,
        )
