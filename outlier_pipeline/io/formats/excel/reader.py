"""The reader of one sheet of a workbook."""

import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import polars as pl

from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError, suggest_close_match
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.formats.base import (
    HEAD_ROWS,
    Batch,
    FileReader,
    iter_frame_batches,
)
from outlier_pipeline.io.formats.excel.cells import SheetRow, merge_layers, transpose_rows
from outlier_pipeline.io.formats.excel.classification import (
    classify_rows,
    format_cell,
    is_blank,
    iter_text_rows,
)
from outlier_pipeline.io.formats.excel.formulas import check_calculated_formulas
from outlier_pipeline.io.formats.excel.merges import MergedRange, fill_ranges, load_sheet
from outlier_pipeline.io.formats.structure.header import (
    SAMPLE_RECORDS,
    HeaderLocation,
    IndexedRecord,
    check_header,
    infer_header,
    match_header,
)
from outlier_pipeline.io.formats.structure.records import describe_non_data_records
from outlier_pipeline.io.formats.structure.validation import (
    EDGE_ROWS,
    TableEdges,
    check_rows_are_data,
    compute_head_row_count,
)
from outlier_pipeline.spec.read_options import ReadOptions

_BATCH_CELLS = 500_000


class _Sheet(NamedTuple):
    name: str
    rows: list[SheetRow]
    first_row: int
    """The one-based sheet row number of `rows[0]`."""
    header_index: int
    location: HeaderLocation
    """The header as it was located, before merged ranges moved it to `header_index`."""

    @property
    def matches(self) -> int:
        return self.location.match_count

    def locate_row(self, path: Path, index: int) -> tuple[str, int]:
        """Return the location of `rows[index]` for a message, and its row number."""
        row_number = self.first_row + index
        return f"{path}, row {row_number} of sheet {quote_text(self.name)}", row_number

    @property
    def match_score(self) -> tuple[int, bool]:
        """A sort key. Without matching names, numeric cells identify the data sheet."""
        body = self.rows[self.header_index + 1 :][:SAMPLE_RECORDS]
        return self.matches, bool(self.matches) or any(float in map(type, row) for row in body)


class ExcelReader(FileReader):
    format = "excel"
    # A numeric column with one "n/a" cell is read as text, so its type must be inferred.
    is_text_input = True

    def __init__(self, path: Path, options: ReadOptions, expected_columns: Sequence[str]) -> None:
        super().__init__(path)
        sheet = _select_sheet(
            path, options, {normalize_column_name(name) for name in expected_columns}
        )
        self.options, self.sheet_name, rows = options, sheet.name, sheet.rows
        location = f"{self.label}, sheet {quote_text(sheet.name)}"
        self._header_row = None if options.columns else sheet.first_row + sheet.header_index
        start = 0 if options.columns else sheet.header_index + 1
        self.leading_rows = rows[:start]
        self.header = list(options.columns or map(format_cell, rows[sheet.header_index]))
        if len(rows[0]) > len(self.header):
            counts = f"{len(rows[0])} columns, but input.columns names {len(self.header)}"
            raise DataError(f"{location}: the sheet has {counts}")
        body = classify_rows(
            rows, start, sheet.first_row, len(self.header), options, partial(sheet.locate_row, path)
        )
        row_indices, non_data = body.row_indices, body.non_data_indices
        self.footer_rows = rows[body.footer_start :]
        interior = sorted(
            i for indices in non_data.values() for i in indices if start <= i < body.footer_start
        )
        self.interior_rows = [rows[index] for index in interior]
        """The nonblank rows between the header and the footer that are not data."""
        self.interior_positions = (
            np.searchsorted(row_indices, interior) if interior else np.empty(0, np.intp)
        )
        """For each of `interior_rows`, the number of data rows above it."""
        self._non_data = describe_non_data_records(
            non_data, lambda indices: [sheet.first_row + i for i in indices]
        )
        self._row_numbers = pl.Series(row_indices, dtype=pl.Int32) + sheet.first_row
        self.column_layers = transpose_rows(
            [rows[index] for index in row_indices], len(self.header)
        )
        columns = (merge_layers(layers, options.decimal) for layers in self.column_layers)
        self._frame = pl.DataFrame(dict(zip(self.column_names, columns, strict=True)))
        if row_indices:
            edges = TableEdges(
                head=self._frame.head(compute_head_row_count(len(self.header))),
                tail=self._frame.tail(EDGE_ROWS),
                row_count=len(row_indices),
                gap_mask=np.append(False, np.diff(row_indices[-EDGE_ROWS:]) > 1),
                count_footer_records=lambda row: sum(
                    not is_blank(cells) for cells in rows[row_indices[row] :]
                ),
                get_line_number=self._row_numbers.item,
                iter_batches=lambda: self.iter_batches([]),
            )
            check_rows_are_data(self, expected_columns, edges)

    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return iter_frame_batches(self._frame, max(_BATCH_CELLS // len(self.header), 1000))

    def read_head(self) -> pl.DataFrame:
        return self._frame.head(HEAD_ROWS)

    def format_row_location(self, row: int) -> str:
        return f"row {self._row_numbers[row]} of sheet {quote_text(self.sheet_name)}"

    def describe_input(self) -> dict[str, Any]:
        return super().describe_input() | {
            "sheet": self.sheet_name,
            "header_row": self._header_row,
            **self._non_data,
        }


def _select_sheet(path: Path, options: ReadOptions, expected_names: set[str]) -> _Sheet:
    """Load the sheet `options.sheet`, or the first visible sheet that has `expected_names`."""
    import python_calamine as calamine

    best, examined = None, []
    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as workbook:
            names = [
                sheet.name
                for sheet in workbook.sheets_metadata
                if sheet.typ == calamine.SheetTypeEnum.WorkSheet
                and (options.sheet or sheet.visible == calamine.SheetVisibleEnum.Visible)
            ]
            for name in (
                [_resolve_sheet_name(path, options.sheet, names)] if options.sheet else names
            ):
                examined.append(name)
                content, ranges = load_sheet(workbook, path, name)
                rows = content.to_python(preserve_errors=True, empty_as_none=True)
                first_row = (content.start or (0, 0))[0] + 1
                sheet = _locate_header(
                    name, fill_ranges(rows, ranges), first_row, options, expected_names
                )
                if sheet and ranges:
                    sheet = _resolve_merged_header(sheet, rows, ranges, options, expected_names)
                if sheet and (best is None or sheet.match_score > best.match_score):
                    best = sheet
                if best and best.match_score == (len(expected_names), True):
                    examined = [best.name]
                    break
        # If no sheet matches, uncalculated formulas in any of them may be the cause.
        for name in [best.name] if best and best.matches else examined:
            check_calculated_formulas(path, name)
    except (calamine.CalamineError, zipfile.BadZipFile, ParseError) as error:
        hint = "save it from Excel without a password, and without cells far from the table"
        raise DataError(f"{path} cannot be read as a workbook: {error}", hint=hint) from None
    if best is None:
        location = f", sheet {quote_text(options.sheet)}" if options.sheet else ""
        suffix = f" from row {options.header_row} on" if options.header_row else ""
        raise DataError(f"{path}{location} is empty{suffix}")
    if not (options.columns or options.header_row or best.matches):
        cells = best.rows[best.header_index]
        is_numeric = not any(isinstance(cell, str) for cell in cells)
        names = list(map(format_cell, cells))
        check_header(best.location, names, partial(best.locate_row, path), is_numeric=is_numeric)
    return best


def _resolve_sheet_name(path: Path, requested: str, names: list[str]) -> str:
    """Return the entry of `names` that `requested` selects by name or one-based position."""
    if requested in names:
        return requested
    choices = {str(position): name for position, name in enumerate(names, 1)}
    choices |= {normalize_column_name(name): name for name in names}
    if name := choices.get(requested) or choices.get(normalize_column_name(requested)):
        return name
    listing = f"its sheets are {format_list(map(quote_text, names))}"
    hint = suggest_close_match(requested, names) or listing
    raise DataError(f"{path} has no sheet {quote_text(requested)}", hint=hint)


def _resolve_merged_header(
    sheet: _Sheet,
    rows: list[SheetRow],
    ranges: list[MergedRange],
    options: ReadOptions,
    expected_names: set[str],
) -> _Sheet:
    """Refill the original `rows` so that no title is repeated and no header cell becomes data."""
    if options.columns:
        return sheet
    header_index = sheet.header_index
    # A header of several rows names its columns in the last one.
    last = min(
        (merged.bottom for merged in ranges if merged.top <= header_index < merged.bottom),
        default=header_index,
    )
    names = {normalize_column_name(format_cell(cell)) for cell in sheet.rows[last]}
    is_text = all(isinstance(cell, str | None) for cell in rows[last])
    if not options.header_row and is_text and not is_blank(rows[last]):
        header_index = last if len(expected_names & names) >= sheet.matches else header_index
    filled = fill_ranges(rows, [merged for merged in ranges if merged.top > header_index])
    filled[header_index] = sheet.rows[header_index]
    return sheet._replace(rows=filled, header_index=header_index)


def _locate_header(
    name: str, rows: list[SheetRow], first_row: int, options: ReadOptions, expected_names: set[str]
) -> _Sheet | None:
    """Return the sheet with its header located, or None if it has no content."""
    start = max((options.header_row or 0) - first_row, 0)
    limit = 1 if options.header_row or options.columns else None

    def iter_candidates() -> Iterator[IndexedRecord]:
        prefix = options.declared_comment_prefix if limit is None else None
        records = iter_text_rows(rows, start, first_row, options)
        return islice((r for r in records if not (prefix and r[1][0].startswith(prefix))), limit)

    location = match_header(
        islice(iter_candidates(), SAMPLE_RECORDS), expected_names
    ) or infer_header(iter_candidates())
    return location and _Sheet(name, rows, first_row, location.record_index, location)
