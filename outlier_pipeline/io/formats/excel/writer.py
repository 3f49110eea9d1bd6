"""The Excel handler, which writes a workbook of one sheet.

XlsxWriter creates an empty workbook, and the rows are streamed into its XML. XlsxWriter's cell API
would round numbers to 16 digits, treat text between <r> and </r> as markup, and leave temporary
files behind if the process is killed.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import CellUpdates
from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    ColumnType,
    Floats,
    Indices,
    to_typed_series,
)
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import BatchChanges
from outlier_pipeline.io.formats.excel.cells import SheetRow, transpose_rows
from outlier_pipeline.io.formats.excel.reader import ExcelReader
from outlier_pipeline.io.formats.excel.sheet_xml import (
    NUMBER_FORMATS,
    render_cells_xml,
    render_layers_xml,
)
from outlier_pipeline.io.formats.registry import FileFormat, FormatHandler
from outlier_pipeline.io.storage.spool import FrameSpool

_MAX_ROWS = 1_048_576
_MAX_COLUMNS = 16_384
_SHEET_ENTRY = "xl/worksheets/sheet1.xml"
_CHUNK_CELLS = 500_000


def enforce_sheet_row_limit(batches: BatchChanges) -> BatchChanges:
    """Yield `batches`, and raise at Excel's row limit before the remaining rows are parsed."""
    row_count = 1
    for batch, changes in batches:
        row_count += batch.row_count - len(changes.dropped_rows)
        _check_sheet_size(row_count, 0)
        yield batch, changes


def write_excel(frames: Iterator[pl.DataFrame], path: Path, _: FileFormat) -> None:
    """Write `frames` to the workbook `path`, under one header row."""
    spool = FrameSpool()
    # The size is checked first, because counting is much faster than writing.
    row_count = 1
    for frame in frames:
        spool.append(frame)
        names, row_count = frame.columns, row_count + frame.height
        _check_sheet_size(row_count, len(names))

    def iter_chunks() -> Iterator[list[pl.Series]]:
        yield _render_rows([names], len(names))
        for frame in spool:
            for chunk in frame.iter_slices(max(_CHUNK_CELLS // len(names), 1000)):
                yield [render_cells_xml(column) for column in chunk]

    _write_sheet(path, "Sheet1", len(names), row_count, iter_chunks())


def rewrite_excel(
    reader: ExcelReader, batches: BatchChanges, cleaned: Path, dropped: Path, _: str | None
) -> None:
    """Write the paths `cleaned` and `dropped`, preserving cell types and non-data rows."""
    pairs, column_count, header = list(batches), len(reader.header), reader.leading_rows[-1:]
    added_names = [column.name for column in pairs[0][1].added_columns]
    dropped_rows = np.concatenate([batch.first_row + c.dropped_rows for batch, c in pairs])
    row_count = sum(batch.row_count for batch, _ in pairs) - len(dropped_rows)
    row_count += len(reader.leading_rows) + len(reader.interior_rows) + len(reader.footer_rows)
    _check_sheet_size(row_count, column_count + len(added_names))

    def render_columns(rows: Indices) -> dict[str, pl.Series]:
        return {
            name: render_layers_xml([layer.gather(rows) for layer in layers], name)
            for name, layers in zip(reader.column_names, reader.column_layers, strict=True)
        }

    interior_rows = [
        row + (added_names if [row] == header else [None] * len(added_names))
        for row in reader.interior_rows
    ]
    positions, output_column_count = reader.interior_positions, column_count + len(added_names)

    def iter_cleaned_chunks() -> Iterator[list[pl.Series]]:
        yield _render_rows(reader.leading_rows[:-1], column_count)
        yield _render_rows([row + added_names for row in header], column_count)
        start = 0
        for batch, changes in pairs:
            rows = np.arange(batch.row_count)
            columns = render_columns(batch.first_row + rows)
            for name, edit in changes.cell_updates.items():
                columns[name].scatter(edit.row_indices, _render_updates(edit, name))
            added = [_render_values(c.numbers, c.column_type) for c in changes.added_columns]
            kept_rows = np.delete(rows, changes.dropped_rows)
            chunk = [column.gather(kept_rows) for column in [*columns.values(), *added]]
            stop = int(np.searchsorted(positions, batch.first_row + batch.row_count, side="right"))
            if stop > start:
                inserted = _render_rows(interior_rows[start:stop], output_column_count)
                keys = np.append(positions[start:stop] - batch.first_row, kept_rows)
                order = np.argsort(keys, kind="stable")
                chunk = [
                    pl.concat(pair).gather(order) for pair in zip(inserted, chunk, strict=True)
                ]
            start = stop
            yield chunk
        yield _render_rows(reader.footer_rows, column_count)

    sheet_name = reader.sheet_name
    _write_sheet(
        cleaned, sheet_name, column_count + len(added_names), row_count, iter_cleaned_chunks()
    )
    chunks = [_render_rows(header, column_count), list(render_columns(dropped_rows).values())]
    _write_sheet(dropped, sheet_name, column_count, len(header) + len(dropped_rows), chunks)


def _render_updates(edit: CellUpdates, name: str) -> pl.Series:
    cells = _render_values(edit.values, edit.column_type)
    if edit.texts is None:
        return cells
    return render_cells_xml(edit.texts.alias(name)).zip_with(edit.texts.is_not_null(), cells)


def _render_values(values: Floats, column_type: ColumnType) -> pl.Series:
    cells = to_typed_series(values, column_type)
    is_date = (
        column_type.kind == "date" and column_type.resolution_microseconds >= MICROSECONDS_PER_DAY
    )
    return render_cells_xml(cells.cast(pl.Date) if is_date else cells)


def _render_rows(rows: list[SheetRow], column_count: int) -> list[pl.Series]:
    return [render_layers_xml(layers, "header") for layers in transpose_rows(rows, column_count)]


def _check_sheet_size(row_count: int, column_count: int) -> None:
    if row_count > _MAX_ROWS or column_count > _MAX_COLUMNS:
        limit = f"{_MAX_ROWS:,} rows" if row_count > _MAX_ROWS else f"{_MAX_COLUMNS:,} columns"
        message = f"the output exceeds Excel's limit of {limit}"
        raise DataError(message, hint="write CSV or Parquet instead")


def _create_empty_workbook(sheet_name: str, column_count: int) -> BytesIO:
    import xlsxwriter

    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as workbook:
        workbook.set_properties({"created": datetime(2000, 1, 1)})
        sheet = workbook.add_worksheet(re.sub(r"[][:*?/\\]", "_", sheet_name)[:31].strip("'"))
        # This width fits a datetime, which a narrower column displays as ####.
        sheet.set_column(0, column_count - 1, 19)
        # Styles are numbered in the order of their first use. These cells are replaced.
        for row, number_format in enumerate(NUMBER_FORMATS):
            sheet.write_blank(row, 0, None, workbook.add_format({"num_format": number_format}))
    return content


def _write_sheet(
    path: Path, name: str, column_count: int, row_count: int, chunks: Iterable[list[pl.Series]]
) -> None:
    from xlsxwriter.utility import xl_col_to_name

    with (
        zipfile.ZipFile(_create_empty_workbook(name, column_count)) as template,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as workbook,
    ):
        for entry in template.infolist():
            if entry.filename != _SHEET_ENTRY:
                workbook.writestr(entry, template.read(entry))
        prefix, suffix = re.split("<sheetData>.*</sheetData>", template.read(_SHEET_ENTRY).decode())
        letters = [xl_col_to_name(index) for index in range(column_count)]
        dimension = f'<dimension ref="A1:{letters[-1]}{max(row_count, 1)}"/>'
        with workbook.open(
            _SHEET_ENTRY, "w", force_zip64=row_count * column_count > 10**7
        ) as sheet:
            sheet.write((re.sub("<dimension [^>]*>", dimension, prefix) + "<sheetData>").encode())
            first_row = 1
            for columns in chunks:
                sheet.write(_join_rows(columns, letters, first_row))
                first_row += len(columns[0])
            sheet.write(f"</sheetData>{suffix}".encode())


def _join_rows(columns: list[pl.Series], letters: list[str], first_row: int) -> bytes:
    """Return the `<row>` elements of the rendered `columns`, numbered from `first_row`."""
    numbers = pl.int_range(first_row, first_row + len(columns[0]), eager=True).cast(pl.String)
    frame = pl.DataFrame(dict(zip(letters, columns, strict=False)) | {"number": numbers})
    number = pl.col("number")
    cells = [
        pl.concat_str(pl.lit(f'<c r="{letter}'), number, pl.lit('"'), pl.col(letter).str.slice(2))
        for letter in letters[: len(columns)]
    ]
    row = pl.concat_str(
        pl.lit('<row r="'), number, pl.lit('">'), *cells, pl.lit("</row>"), ignore_nulls=True
    )
    content: bytes = frame.select(row.str.join("").cast(pl.Binary)).item()
    return content


EXCEL = FormatHandler(ExcelReader, write_excel, rewrite_excel, enforce_sheet_row_limit)
