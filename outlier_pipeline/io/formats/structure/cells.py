"""Coarse cell and column types, which distinguish data records from the text around them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats
from outlier_pipeline.io.parsing.date_patterns import DATE_REGEX
from outlier_pipeline.io.parsing.number_patterns import NUMBER_REGEX
from outlier_pipeline.io.parsing.numbers import parse_numbers
from outlier_pipeline.io.parsing.text import DEFAULT_MISSING_MARKERS

type Cells = Sequence[str]
"""The unquoted, trimmed cells of one record."""
type CellType = Literal["missing", "number", "date", "text"]

VALUE_TYPES = ("number", "date")
_MISSING_MARKERS = {"", "-", "--", "?", ".", *DEFAULT_MISSING_MARKERS}


def is_present(cell: object) -> bool:
    return str(cell).strip().lower() not in _MISSING_MARKERS


def infer_cell_type(cell: str) -> CellType:
    if not is_present(cell):
        return "missing"
    if re.match(DATE_REGEX, cell):
        return "date"
    return "number" if re.match(NUMBER_REGEX, cell) else "text"


def contains_value(cells: Cells) -> bool:
    """Return whether any of `cells` is a number or a date."""
    return any(infer_cell_type(cell) in VALUE_TYPES for cell in cells)


def infer_value_columns(records: Sequence[Cells]) -> dict[int, CellType]:
    """Map column indices to types, where the non-empty cells are mostly numbers or dates."""
    value_columns: dict[int, CellType] = {}
    for index, cells in enumerate(zip_longest(*records, fillvalue="")):
        counts = Counter(map(infer_cell_type, cells))
        if counts["number"] + counts["date"] > counts["text"]:
            value_columns[index] = "number" if counts["number"] >= counts["date"] else "date"
    return value_columns


def format_frame_rows(frame: pl.DataFrame) -> list[Cells]:
    return [["" if cell is None else str(cell).strip() for cell in row] for row in frame.rows()]


def parse_addends(column: pl.Series, decimal: str, missing_markers: Sequence[str]) -> Floats:
    """Parse `column` as numbers, with 0 for each cell that is not a finite number."""
    cells = column.alias("text").cast(pl.String)
    values = parse_numbers(cells, decimal, tuple(missing_markers), is_inferred=False).take_values()
    return np.where(np.isfinite(values), values, 0)
