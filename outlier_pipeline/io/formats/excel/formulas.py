"""Rejects formulas without a calculated value, which the reader would return as 0 or empty.

openpyxl stores no value. XlsxWriter stores 0, unless its caller supplies the result.
"""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element, fromstring, iterparse

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text

_BLOCK_BYTES = 1 << 20
_WITHOUT_VALUE = re.compile(rb"f>(?<=[/:]f>)(?!<(?:\w+:)?v>[^<])")
_WITHOUT_VALUE_OR_ZERO = re.compile(rb"f>(?<=[/:]f>)(?!<(?:\w+:)?v>(?!0<)[^<])")
_HINT = (
    "open the workbook in Excel, or in LibreOffice and press Ctrl+Shift+F9, and save it; "
    "or write values instead of formulas"
)


def check_calculated_formulas(path: Path, sheet_name: str) -> None:
    """Raise `DataError` for the sheet's first uncalculated cell. Only .xlsx and .xlsm have any."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        entries = {name.lower(): name for name in archive.namelist()}
        if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= entries.keys():
            return
        workbook = fromstring(archive.read(entries["xl/workbook.xml"]))
        relationships = fromstring(archive.read(entries["xl/_rels/workbook.xml.rels"]))
        entry = entries[_find_sheet_entry(workbook, relationships, sheet_name).lower()]
        # Excel saves a calculation chain, and LibreOffice never requests a recalculation.
        has_placeholders = "xl/calcchain.xml" not in entries and any(
            element.get("fullCalcOnLoad") in ("1", "true")
            for element in workbook.iterfind("{*}calcPr")
        )
        # Parsing XML is slow, so a byte search first excludes nearly every valid sheet.
        with archive.open(entry) as xml:
            if not _contains_pattern(
                xml, _WITHOUT_VALUE_OR_ZERO if has_placeholders else _WITHOUT_VALUE
            ):
                return
        with archive.open(entry) as xml:
            cell = _find_uncalculated_cell(xml, has_placeholders=has_placeholders)
    if cell:
        location = f"{path}, sheet {quote_text(sheet_name)}, cell {cell}"
        raise DataError(f"{location}: its formula was never calculated", hint=_HINT)


def _find_sheet_entry(workbook: Element, relationships: Element, sheet_name: str) -> str:
    sheet = next(s for s in workbook.iterfind(".//{*}sheet") if s.get("name") == sheet_name)
    identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(
        element.attrib["Target"] for element in relationships if element.get("Id") == identifier
    )
    path = target if target.startswith("xl/") else posixpath.join("/xl", target)
    return posixpath.normpath(path).lstrip("/")


def _contains_pattern(xml: IO[bytes], pattern: re.Pattern[bytes]) -> bool:
    """A value that a block boundary splits gives a false positive, never a false negative."""
    overlap = b""
    while block := xml.read(_BLOCK_BYTES):
        if pattern.search(overlap + block):
            return True
        overlap = block[-2:]
    return False


def _find_uncalculated_cell(xml: IO[bytes], *, has_placeholders: bool) -> str | None:
    """A 0 is a result, not a placeholder, in a column where another formula has a nonzero one."""
    first_zeros: dict[str, str] = {}
    calculated_columns = set()
    for column, row_number, cell in iter_formula_cells(xml):
        value = cell.findtext("{*}v")
        is_text = cell.find("{*}is") is not None or (value is not None and cell.get("t") == "str")
        if not (value or is_text):
            return f"{column}{row_number}"
        if value == "0" and has_placeholders:
            first_zeros.setdefault(column, f"{column}{row_number}")
        else:
            calculated_columns.add(column)
    return next((c for column, c in first_zeros.items() if column not in calculated_columns), None)


def iter_formula_cells(xml: IO[bytes]) -> Iterator[tuple[str, int, Element]]:
    """Yield each cell's column letters, row number and element. The attribute `r` is optional."""
    from xlsxwriter.utility import xl_col_to_name

    row_number = 0
    for _, row in iterparse(xml):
        if row.tag.endswith("}row"):
            row_number = int(row.get("r", row_number + 1))
            for index, cell in enumerate(row):
                if len(cell) and cell[0].tag.endswith("}f"):
                    column = cell.get("r", "").rstrip("0123456789") or xl_col_to_name(index)
                    yield column, row_number, cell
            row.clear()
