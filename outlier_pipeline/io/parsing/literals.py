"""Parses individually typed cells, which share no format from which to infer a convention."""

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.io.parsing.dates import parse_dates
from outlier_pipeline.io.parsing.numbers import parse_numbers


def parse_number_literals(texts: pl.Series, field_separator: str | None) -> Floats:
    """Return NaN for a cell that is no number, or whose mark is ambiguous, as in 1,234.

    A spreadsheet separates fields with a semicolon where the decimal mark is a comma.
    """
    with_point, with_comma = (parse_numbers(texts, mark).take_values() for mark in ".,")
    is_comma_decimal = field_separator == ";"
    has_usual_mark = texts.str.contains("," if is_comma_decimal else ".", literal=True)
    return np.where(
        has_usual_mark.fill_null(False).to_numpy(),
        _coalesce_values(with_comma, with_point)
        if is_comma_decimal
        else _coalesce_values(with_point, with_comma),
        _select_unambiguous(with_point, with_comma),
    )


def parse_date_literals(texts: pl.Series) -> Floats:
    """Return epoch microseconds; NaN for a cell that is no date, or is ambiguous as 3/4/2024 is."""
    day_first, month_first = (parse_dates(texts, order).take_values() for order in ("dmy", "mdy"))
    return _select_unambiguous(day_first, month_first)


def _coalesce_values(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _select_unambiguous(first: Floats, second: Floats) -> Floats:
    return np.where((first < second) | (first > second), np.nan, _coalesce_values(first, second))
