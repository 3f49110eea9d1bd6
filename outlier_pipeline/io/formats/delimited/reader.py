"""The reader of CSV and TSV files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch, FileReader
from outlier_pipeline.io.formats.delimited import blocks
from outlier_pipeline.io.formats.delimited.block_parser import split_records, split_regular_records
from outlier_pipeline.io.formats.delimited.blocks import RecordBlock, iter_record_blocks
from outlier_pipeline.io.formats.delimited.dialect import detect_dialect
from outlier_pipeline.io.formats.delimited.lines import get_line_numbers
from outlier_pipeline.io.formats.delimited.records import RecordIndex, index_records
from outlier_pipeline.io.formats.delimited.segments import join_spans
from outlier_pipeline.io.formats.delimited.text import TextFile
from outlier_pipeline.io.formats.polars_changes import build_frame
from outlier_pipeline.io.formats.structure.records import RecordKind, describe_non_data_records
from outlier_pipeline.io.formats.structure.validation import (
    EDGE_ROWS,
    TableEdges,
    check_rows_are_data,
    compute_head_row_count,
)
from outlier_pipeline.io.parsing import RawCells
from outlier_pipeline.io.parsing.patterns import CELL_TERMINATOR
from outlier_pipeline.io.storage.spool import spill_to_disk
from outlier_pipeline.spec.read_options import ReadOptions

MIN_CELLS_TO_COMPILE = 40_000_000
"""The cell count from which compiled parsing saves more time than loading Numba takes."""
_HEAD_BYTES = 1 << 17
_MAX_FOOTER_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class DelimitedBatch(Batch):
    reader: DelimitedReader
    block: RecordBlock
    cached_records: RecordIndex | None
    """The index of the block during the first pass, which has it in memory."""

    def read_bytes(self) -> bytes:
        """Return the bytes of the block, possibly followed by bytes after its last record."""
        if self.cached_records is not None:
            return self.cached_records.data
        block = self.block
        stop = block.offset + int(block.record_offsets[-1]) - block.is_unterminated
        data = self.reader.text.read_bytes(block.offset, stop)
        self.reader.check_unchanged()
        return data + b"\n" * block.is_unterminated

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        return self.reader.parse_block(self.block, self.read_bytes(), names)

    def read_rows(self, rows: Indices, names: Sequence[str]) -> pl.DataFrame:
        if not self.block.has_valid_quotes:
            return self.read_frame(names)[rows]
        starts, stops = self.block.get_row_spans(rows)
        offsets = np.append(0, np.cumsum(stops - starts)).astype(np.uint32)
        block = replace(self.block, record_offsets=offsets, record_indices=None)
        data = bytes(join_spans(self.read_bytes(), starts, stops))
        return self.reader.parse_block(block, data, names)

    def read_cells(self, names: Sequence[str]) -> Iterable[RawCells]:
        reader, records = self.reader, self.cached_records
        is_large = len(names) * reader.estimated_row_count >= MIN_CELLS_TO_COMPILE
        if not (is_large and self.block.is_regular and records) or CELL_TERMINATOR in records.data:
            return self.read_frame(names)
        from outlier_pipeline.io.formats.delimited.column_extraction import pack_columns

        return pack_columns(records, len(reader.header), [reader.column_indices[n] for n in names])


class DelimitedReader(FileReader):
    """Indexes the records on the first pass, and reuses that index on later passes."""

    format, default_separator = "csv", ","
    is_text_input = True

    def __init__(self, path: Path, options: ReadOptions, expected_columns: Sequence[str]) -> None:
        super().__init__(path)
        self.options, self._expected_columns = options, expected_columns
        self.text = TextFile(path, options.encoding)
        self.dialect = detect_dialect(self.text, options, expected_columns, self.default_separator)
        self.header = self.dialect.header
        # With one column, the separator is arbitrary and implies no decimal separator.
        self.separator = self.dialect.syntax.separator if len(self.header) > 1 else None
        self.padded_columns = self.column_names[1:] if self._is_separator_padded() else []
        self.footer_bytes = self._measure_footer(options.footer_rows)
        self.estimated_row_count = 0
        """Extrapolated from the first block."""
        self._index: list[Callable[[], tuple[int, RecordBlock]]] | None = None
        """A loader of the first row and the block of each batch, set after a complete pass."""
        self._non_data_offsets: dict[RecordKind, list[int]] = {}

    def _is_separator_padded(self) -> bool:
        """Return whether a space follows every separator in the header, or in the first record."""
        start, separator = self.dialect.header_start, self.dialect.syntax.separator.encode()
        stop = (
            self.dialect.body_start
            if self.dialect.body_start > start
            else start + _MAX_FOOTER_BYTES
        )
        line = self.text.read_bytes(start, stop).partition(b"\n")[0]
        return (
            separator != b" "
            and line.count(separator + b" ") >= len(self.header) - 1
            and not line.count(separator + b'"')
        )

    def _measure_footer(self, footer_rows: int) -> int:
        """Return the length in bytes of the last `footer_rows` nonblank records."""
        if not footer_rows:
            return 0
        self.text.resolve_encoding()
        size, length = self.text.size, 0
        tail = self.text.read_bytes(max(self.dialect.body_start, size - _MAX_FOOTER_BYTES), size)
        separator, quote_count = self.dialect.syntax.separator.encode(), 0
        quote = (self.dialect.syntax.quote or "").encode()
        for line in reversed(tail.splitlines(keepends=True)):
            length += len(line)
            # A quoted cell can span several lines.
            if quote and (quote_count % 2 or quote + separator in line.rstrip(b"\r\n") + separator):
                quote_count += line.count(quote)
            footer_rows -= not quote_count % 2 and bool(line.strip(b" \t\r\n" + separator))
            if not footer_rows:
                return length
        raise DataError(f"{self.label}: input.footer_rows exceeds the number of records")

    def iter_batches(self, names: Sequence[str]) -> Iterator[DelimitedBatch]:
        if self._index is not None:
            yield from (self._build_batch(*load_block()) for load_block in self._index)
            return
        index, head = [], None
        last_batches: list[DelimitedBatch] = []
        non_data_offsets: dict[RecordKind, list[int]] = {}
        # Each column has a fixed overhead per block, so wide selections use larger blocks.
        for batch in self._scan_blocks(scale=min(1 + len(names) // 64, 4)):
            if not self.estimated_row_count:
                self.estimated_row_count = int(batch.row_count / (batch.progress_fraction or 1))
            index.append(spill_to_disk((batch.first_row, batch.block)))
            for kind, offsets in batch.block.non_data_offsets.items():
                non_data_offsets.setdefault(kind, []).extend(offsets.tolist())
            if batch.row_count:
                if head is None:
                    rows = np.arange(min(batch.row_count, compute_head_row_count(len(self.header))))
                    head = batch.read_rows(rows, self.column_names)
                last_batches = (
                    [*last_batches[-1:], batch] if batch.row_count < EDGE_ROWS else [batch]
                )
            yield batch
        self._non_data_offsets = non_data_offsets
        if head is not None:
            check_rows_are_data(self, self._expected_columns, self._read_edges(head, last_batches))
        self._index = index

    def _read_edges(self, head: pl.DataFrame, last_batches: list[DelimitedBatch]) -> TableEdges:
        row_count = last_batches[-1].first_row + last_batches[-1].row_count
        tail_rows = [(b, np.array(range(b.row_count)[-EDGE_ROWS:])) for b in last_batches]
        starts, stops = np.hstack(
            [
                batch.block.offset + np.array(batch.block.get_row_spans(rows))
                for batch, rows in tail_rows
            ]
        )

        def count_footer_records(row: int) -> int:
            later_count = sum(
                offset > starts[row - row_count]
                for offsets in self._non_data_offsets.values()
                for offset in offsets
            )
            return self.options.footer_rows + row_count - row + int(later_count)

        return TableEdges(
            head=head,
            tail=head.tail(EDGE_ROWS)
            if head.height == row_count
            else pl.concat(batch.read_rows(rows, self.column_names) for batch, rows in tail_rows),
            row_count=row_count,
            gap_mask=np.append(False, starts[1:] != stops[:-1]),
            count_footer_records=count_footer_records,
            get_line_number=self._get_line_number,
            iter_batches=self._scan_blocks,
        )

    def _scan_blocks(self, block_bytes: int = 0, scale: int = 1) -> Iterator[DelimitedBatch]:
        first_row, size = 0, block_bytes or scale * blocks.BLOCK_BYTES
        for block, records in iter_record_blocks(
            self.text, self.dialect, self.options, self.footer_bytes, size
        ):
            yield self._build_batch(first_row, block, records)
            first_row += block.row_count

    def _build_batch(
        self, first_row: int, block: RecordBlock, records: RecordIndex | None = None
    ) -> DelimitedBatch:
        stop = block.offset + int(block.record_offsets[-1])
        progress = min(stop / max(self.text.size - self.footer_bytes, 1), 1.0)
        return DelimitedBatch(first_row, block.row_count, progress, self, block, records)

    def parse_block(self, block: RecordBlock, data: bytes, names: Sequence[str]) -> pl.DataFrame:
        columns = [self.column_indices[name] for name in names]
        syntax, field_count = self.dialect.syntax, len(self.header)
        content = memoryview(data)[: int(block.record_offsets[-1])]
        if not block.row_count or not columns:
            cells = [pl.Series(dtype=pl.String) for _ in columns]
        elif block.is_regular:
            cells = split_regular_records(content, syntax.separator, field_count, columns)
        else:
            records = index_records(bytes(content), syntax, is_complete=True)
            cells = split_records(records, block.record_indices, field_count, columns)
        if cells and len(cells[0]) != block.row_count:
            counts = f"{block.row_count:,} records, but {len(cells[0]):,} were read"
            raise self.text.build_error(block.offset, f"the block that starts here has {counts}")
        return build_frame(names, cells, block.row_count)

    def read_head(self) -> pl.DataFrame:
        for batch in self._scan_blocks(_HEAD_BYTES):
            if batch.row_count:
                break
        return batch.read_frame(self.column_names).head(HEAD_ROWS)

    def format_row_location(self, row: int) -> str:
        return f"line {self._get_line_number(row)}"

    def _get_line_number(self, row: int) -> int:
        batches = self._scan_blocks() if self._index is None else self.iter_batches([])
        batch = next(batch for batch in batches if row < batch.first_row + batch.row_count)
        start, _ = batch.block.get_row_spans(np.array([row - batch.first_row]))
        return self.text.get_line_number(batch.block.offset + int(start[0]))

    def _find_nonblank_lines(self, start: int, stop: int) -> list[int]:
        """Return the offset of each nonblank line between the offsets `start` and `stop`."""
        offsets, padding = [], f" \t\r\n{self.dialect.syntax.separator}".encode()
        for line in self.text.read_bytes(start, stop).splitlines(keepends=True):
            offsets += [start] if line.strip(padding) else []
            start += len(line)
        return offsets

    def describe_input(self) -> dict[str, Any]:
        dialect = self.dialect
        has_header = dialect.body_start > dialect.header_start
        size = self.text.size
        offsets: dict[RecordKind, list[int]] = {
            **self._non_data_offsets,
            "preamble": self._find_nonblank_lines(dialect.preamble_start, dialect.header_start),
            "footer": self._find_nonblank_lines(size - self.footer_bytes, size),
        }
        return super().describe_input() | {
            "encoding": self.text.encoding,
            "separator": dialect.syntax.separator,
            "header_row": self.text.get_line_number(dialect.header_start) if has_header else None,
            **describe_non_data_records(offsets, partial(get_line_numbers, self.text)),
        }


class TsvReader(DelimitedReader):
    format, default_separator = "tsv", "\t"
