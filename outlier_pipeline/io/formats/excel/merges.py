"""Merged ranges: every row of a range has its value, in the range's first column.

The other columns stay empty, since a copy there would count one number twice and make a title
look like a header.
"""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree.ElementTree import iterparse

from outlier_pipeline.io.formats.excel.cells import SheetRow

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class MergedRange(NamedTuple):
    """Zero-based indexes, inclusive."""

    top: int
    bottom: int
    column: int


def load_sheet(
    workbook: CalamineWorkbook, path: Path, name: str
) -> tuple[CalamineSheet, list[MergedRange]]:
    """Return the sheet and its non-empty multi-row ranges, indexed and clipped as its rows are."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        ranges = [(start[0], end[0], start[1]) for start, end in sheet.merged_cell_ranges]
    except MergedCellsNotSupported:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        ranges = list(_read_ods_ranges(path, name))
    first_row, first_column = sheet.start or (0, 0)
    last_index = sheet.height - 1
    clipped = (
        MergedRange(top - first_row, min(bottom - first_row, last_index), column - first_column)
        for top, bottom, column in ranges
    )
    return sheet, [r for r in clipped if 0 <= r.top < r.bottom and 0 <= r.column < sheet.width]


def _read_ods_ranges(path: Path, sheet_name: str) -> Iterator[MergedRange]:
    ranges: list[MergedRange] = []
    row_index = 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_ODS_TABLE}table-row":
                column_index = 0
                for cell in element:
                    bottom = row_index + int(cell.get(f"{_ODS_TABLE}number-rows-spanned", 1)) - 1
                    if bottom > row_index:
                        ranges.append(MergedRange(row_index, bottom, column_index))
                    column_index += int(cell.get(f"{_ODS_TABLE}number-columns-repeated", 1))
                row_index += int(element.get(f"{_ODS_TABLE}number-rows-repeated", 1))
                element.clear()
            elif element.tag == f"{_ODS_TABLE}table":
                if element.get(f"{_ODS_TABLE}name") == sheet_name:
                    yield from ranges
                    return
                ranges, row_index = [], 0


def fill_ranges(rows: list[SheetRow], ranges: list[MergedRange]) -> list[SheetRow]:
    """Return `rows` with each range's value in its empty cells. `rows` is not modified."""
    skipped = _find_continuation_rows(rows, ranges)
    filled = list(rows)
    for top, bottom, column in ranges:
        for index in range(top + 1, bottom + 1):
            if index not in skipped and rows[index][column] is None:
                if filled[index] is rows[index]:
                    filled[index] = list(rows[index])
                filled[index][column] = rows[top][column]
    return filled


def _find_continuation_rows(rows: list[SheetRow], ranges: list[MergedRange]) -> set[int]:
    """Find the blank rows over which every value of a record or a note is merged.

    Filling them would duplicate that record.
    """
    bottoms: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for top, bottom, column in ranges:
        bottoms[top][column] = bottom
    indices: set[int] = set()
    for top, by_column in bottoms.items():
        ends = [by_column.get(i, top) for i, cell in enumerate(rows[top]) if cell is not None]
        below = range(top + 1, min(ends, default=top) + 1)
        if all(cell is None for index in below for cell in rows[index]):
            indices.update(below)
    return indices
