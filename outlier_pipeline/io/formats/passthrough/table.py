"""A Parquet or Arrow IPC file as batches that give both Arrow and Polars columns."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from outlier_pipeline.core.column_names import deduplicate_names
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch
from outlier_pipeline.io.formats.passthrough.conversion import convert_to_polars
from outlier_pipeline.io.formats.passthrough.metadata import find_range_index
from outlier_pipeline.io.formats.passthrough.reader import (
    ArrowFile,
    ColumnLayout,
    LoadColumns,
    translate_arrow_errors,
)
from outlier_pipeline.io.formats.polars_changes import build_frame
from outlier_pipeline.io.formats.polars_reader import get_batch_rows


class ArrowTable:
    def __init__(self, reader: ArrowFile) -> None:
        self.reader = reader
        self.range_index = find_range_index(reader)
        columns = list(reader.columns)
        if self.range_index:
            field = pa.field(self.range_index.column_name, pa.int64())
            columns.append(ColumnLayout(field, columns[0].codec if columns else None, "PLAIN"))
        self.header = [column.field.name for column in columns]
        self.columns = dict(zip(deduplicate_names(self.header), columns, strict=True))
        self.stored_indices = dict(zip(self.columns, range(len(reader.columns)), strict=False))
        # A named RangeIndex is a column like any other index. An unnamed one is only written back.
        if self.range_index and not self.range_index.is_named:
            self.header.pop()

    def iter_batches(self, names: Sequence[str]) -> Iterator[ArrowBatch]:
        indices = [self.stored_indices[name] for name in names if name in self.stored_indices]
        first_row, total = 0, self.reader.row_count
        if not total:
            yield ArrowBatch(0, 0, 1.0, self, self.reader.load_empty)
            return
        with translate_arrow_errors(f"read {self.reader.path}"):
            for row_count, load in self.reader.iter_chunks(
                indices or [0], get_batch_rows(len(names))
            ):
                yield ArrowBatch(first_row, row_count, (first_row + row_count) / total, self, load)
                first_row += row_count

    def read_head(self) -> pl.DataFrame:
        with translate_arrow_errors(f"read {self.reader.path}"):
            return self._convert_head(self.reader.read_head(HEAD_ROWS))

    def get_polars_schema(self) -> pl.Schema:
        return self._convert_head(self.reader.load_empty(range(len(self.reader.columns)))).schema

    def _convert_head(self, arrays: list[pa.ChunkedArray]) -> pl.DataFrame:
        """A column that cannot be converted is null here, and an error only where it is used."""
        row_count = len(arrays[0]) if arrays else 0
        if self.range_index and self.range_index.is_named:
            arrays.append(self.range_index.get_labels(0, row_count))
        converted = []
        for array, column in zip(arrays, self.columns.values(), strict=False):
            cells = pl.Series(dtype=pl.Null)
            try:
                cells = convert_to_polars(array, column)
            except DataError:
                # If only a value is invalid, the column keeps its type.
                with suppress(DataError):
                    cells = convert_to_polars(array.slice(0, 0), column)
                cells = cells.clear(row_count)
            converted.append(cells)
        return build_frame(list(self.columns)[: len(converted)], converted, row_count)


@dataclass(frozen=True, eq=False)
class ArrowBatch(Batch):
    table: ArrowTable
    load: LoadColumns

    def read_arrays(self, names: Sequence[str]) -> dict[str, pa.ChunkedArray]:
        indices, index = self.table.stored_indices, self.table.range_index
        stored = [name for name in names if name in indices]
        with translate_arrow_errors(f"read {self.table.reader.path}"):
            arrays = dict(zip(stored, self.load([indices[name] for name in stored]), strict=True))
        if any(len(array) != self.row_count for array in arrays.values()):
            message = f"a column does not have the {self.row_count} rows that the footer states"
            raise DataError(f"cannot read {self.table.reader.path}: {message}")
        if index and index.column_name in names:
            arrays[index.column_name] = index.get_labels(self.first_row, self.row_count)
        return arrays

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        arrays, columns = self.read_arrays(names), self.table.columns
        converted = [convert_to_polars(arrays[name], columns[name]) for name in names]
        return build_frame(names, converted, self.row_count)
