"""Finds the rows of a sheet that are not data."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import polars as pl

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.excel.cells import SheetRow
from outlier_pipeline.io.formats.structure.header import IndexedRecord
from outlier_pipeline.io.formats.structure.records import (
    RecordClassifier,
    RecordKind,
    match_total_pattern,
)
from outlier_pipeline.spec.read_options import ReadOptions


class SheetBody(NamedTuple):
    row_indices: list[int]
    non_data_indices: dict[RecordKind, list[int]]
    footer_start: int


def is_blank(row: SheetRow) -> bool:
    for cell in row:  # noqa: SIM110 (this runs for every row, and a generator costs more)
        if cell is not None and (type(cell) is not str or cell.strip()):
            return False
    return True


def format_cell(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return "" if cell is None else str(getattr(cell, "value", cell)).strip()


def iter_text_rows(
    rows: list[SheetRow], start: int, first_row: int, options: ReadOptions
) -> Iterator[IndexedRecord]:
    """Yield the nonblank `rows` from index `start` as text, except those in `skip_rows`."""
    for index in range(start, len(rows)):
        if not is_blank(rows[index]) and first_row + index not in options.skip_rows:
            yield index, list(map(format_cell, rows[index]))


def classify_rows(
    rows: list[SheetRow],
    start: int,
    first_row: int,
    column_count: int,
    options: ReadOptions,
    locate_row: Callable[[int], tuple[str, int]],
) -> SheetBody:
    """Classify `rows`, whose body begins at index `start`. `rows[0]` has the number `first_row`."""
    indices = [index for index in range(start, len(rows)) if not is_blank(rows[index])]
    if options.footer_rows > len(indices):
        raise DataError(f"{locate_row(start)[0]}: input.footer_rows exceeds the number of rows")
    body_count = len(indices) - options.footer_rows
    non_data: defaultdict[RecordKind, list[int]] = defaultdict(list)
    non_data["preamble"] = [index for index in range(start - 1) if not is_blank(rows[index])]
    non_data["footer"], indices = indices[body_count:], indices[:body_count]
    classifier = RecordClassifier(
        options, column_count, lambda: iter_text_rows(rows, start, first_row, options), locate_row
    )
    kinds: dict[int, RecordKind] = {}
    if pattern := options.declared_total_pattern:
        columns = (
            pl.Series([cell if type(cell) is str else None for cell in cells], dtype=pl.String)
            for cells in zip(*rows, strict=True)
        )
        mask = match_total_pattern(columns, pattern, len(rows))
        kinds |= dict.fromkeys(mask.nonzero()[0].tolist(), "total")
    kinds |= dict.fromkeys(classifier.find_units_records(), "units")
    kinds |= dict.fromkeys((number - first_row for number in options.skip_rows), "skipped")
    data_indices = {number - first_row for number in options.data_rows}
    header = rows[start - 1] if start and column_count > 1 else None
    prefix = options.declared_comment_prefix or "#"
    row_indices: list[int] = []
    for index in indices:
        row, kind = rows[index], kinds.get(index)
        if kind is None and index not in data_indices:
            if row == header:
                kind = "header"
            elif type(row[0]) is str and row[0].startswith(prefix):
                cells = list(map(format_cell, row))
                is_comment = classifier.is_comment(index, cells, lambda i: locate_row(i)[0])
                kind = "comment" if is_comment else None
        (row_indices if kind is None or index in data_indices else non_data[kind]).append(index)
    return SheetBody(row_indices, non_data, min(non_data["footer"], default=len(rows)))
