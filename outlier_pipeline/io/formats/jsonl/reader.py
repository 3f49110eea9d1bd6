"""The reader of JSON Lines. Opening reads the whole file, since any line can add a key."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats import limits
from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch, FileReader, select_columns
from outlier_pipeline.io.formats.delimited.text import BOM, TextFile, WriteFunction
from outlier_pipeline.io.formats.jsonl import parser
from outlier_pipeline.io.formats.jsonl.lines import index_lines
from outlier_pipeline.io.formats.jsonl.parser import InvalidLineError, JsonTypes
from outlier_pipeline.io.formats.polars_changes import build_frame
from outlier_pipeline.io.storage.spool import spill_to_disk
from outlier_pipeline.spec.read_options import ReadOptions

BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class JsonLinesBatch(Batch):
    reader: JsonLinesReader
    start: int
    stop: int
    load_cached_frame: Callable[[], pl.DataFrame]
    """Loads the expected columns, with the types that were inferred from this block alone."""

    def read_bytes(self) -> bytes:
        data = self.reader.read_records(self.start, self.stop)
        self.reader.check_unchanged()
        return data

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        cached, schema = self.load_cached_frame(), parser.build_schema(self.reader.get_types(names))
        if schema.items() <= cached.schema.items():
            return build_frame(names, [cached.get_column(key) for key in schema], self.row_count)
        return self.reader.parse_frame(self.start, self.read_bytes(), self.row_count, names)


class JsonLinesReader(FileReader):
    format = "jsonl"
    hint = "each line must hold one whole object; for an array of objects, set input.format: json"
    allows_cr_line_ends = True

    def __init__(self, path: Path, options: ReadOptions, expected_columns: Sequence[str]) -> None:
        super().__init__(path)
        self.text = TextFile(path, options.encoding)
        self.body_start = len(BOM) if self.text.read_bytes(0, len(BOM)) == BOM else 0
        self._prepare_records()
        self._types: JsonTypes = {}
        self._expected_names = {normalize_column_name(name) for name in expected_columns}
        self._batches: list[JsonLinesBatch] = []
        first_row = 0
        for start, stop, row_count, types, frame in map_ordered(
            self._infer_block_types, self._iter_blocks()
        ):
            progress, load = stop / self.text.size, spill_to_disk(frame)
            self._batches.append(
                JsonLinesBatch(first_row, row_count, progress, self, start, stop, load)
            )
            first_row += row_count
            self._types = parser.merge_types(self._types, types)
            limits.check_column_count(self.label, len(self._types))
        self._validate_row_count(first_row)
        if not self._types:
            raise DataError(f"{path} is empty")
        if decimal_keys := [key for key, kind in self._types.items() if kind == parser.DECIMAL]:
            blocks = (batch.read_bytes() for batch in self._batches)
            self._types |= parser.measure_decimals(blocks, decimal_keys)
        self.header = list(self._types)
        self.keys_by_column = dict(zip(self.column_names, self.header, strict=True))

    def _prepare_records(self) -> None:
        """A hook for a subclass, called before the first `read_records`."""

    def _validate_row_count(self, row_count: int) -> None:
        """A hook for a subclass, called after the last record is counted."""

    def read_records(self, start: int, stop: int) -> bytes:
        """Return the JSON Lines between two offsets of `text`."""
        return self.text.read_bytes(start, stop)

    @contextmanager
    def open_record_writer(self, path: Path, compression: str | None) -> Iterator[WriteFunction]:
        """Yield a function that writes records to `path`, after a copy of the input's preamble."""
        with self.text.open_writer(path, compression) as write:
            write(self.text.read_bytes(0, self.body_start))
            yield write

    def _iter_blocks(self) -> Iterator[tuple[int, bytes]]:
        start, size = self.body_start, BLOCK_BYTES
        while data := self.read_records(start, start + size):
            length = data.rfind(b"\n") + 1
            if not length and self.allows_cr_line_ends:
                length = data.rfind(b"\r", 0, -1) + 1
            length = length if len(data) == size else len(data)
            if (
                len(data) > limits.MAX_RECORD_BYTES
                and data.find(b"\n", 0, limits.MAX_RECORD_BYTES) < 0
            ):
                raise self.text.build_error(start, limits.RECORD_TOO_LONG_MESSAGE, self.hint)
            if length:
                yield start, data[:length]
            start, size = start + length, BLOCK_BYTES if length else 2 * size

    def _infer_block_types(
        self, block: tuple[int, bytes]
    ) -> tuple[int, int, int, JsonTypes, pl.DataFrame]:
        start, data = block
        self.text.check_utf8(data, len(data), start)
        lines = index_lines(data)
        with self._translate_line_errors(start, data):
            # Arrow would accept `null` as a row, and an object that spans several lines.
            if (malformed := lines.find_first_malformed()) is not None:
                raise InvalidLineError(malformed, "this is not one whole object")
            types, frame = parser.infer_types(data, len(lines))
        keys = [key for key in frame.columns if normalize_column_name(key) in self._expected_names]
        return start, start + len(data), len(lines), types, select_columns(frame, keys)

    @contextmanager
    def _translate_line_errors(self, start: int, data: bytes) -> Iterator[None]:
        try:
            yield
        except InvalidLineError as error:
            offset = start + _find_record_offset(data, error.index)
            raise self.text.build_error(offset, error.message, self.hint) from None

    def get_types(self, names: Sequence[str]) -> JsonTypes:
        return {self.keys_by_column[name]: self._types[self.keys_by_column[name]] for name in names}

    def parse_frame(
        self, start: int, data: bytes, row_count: int, names: Sequence[str]
    ) -> pl.DataFrame:
        with self._translate_line_errors(start, data):
            columns = parser.parse_block(data, row_count, self.get_types(names))
        return build_frame(names, columns, row_count)

    def iter_batches(self, names: Sequence[str]) -> Iterator[JsonLinesBatch]:
        return iter(self._batches)

    def read_head(self) -> pl.DataFrame:
        batch = next(batch for batch in self._batches if batch.row_count)
        data, row_count = batch.read_bytes(), min(batch.row_count, HEAD_ROWS)
        data = data[: index_lines(data).stops[row_count - 1]]
        return self.parse_frame(batch.start, data, row_count, self.column_names)

    def format_row_location(self, row: int) -> str:
        batch = next(batch for batch in self._batches if row < batch.first_row + batch.row_count)
        offset = batch.start + _find_record_offset(batch.read_bytes(), row - batch.first_row)
        return f"line {self.text.get_line_number(offset)}"


def _find_record_offset(data: bytes, record: int) -> int:
    """Return the offset of the first non-whitespace byte of `record`."""
    return len(data) - len(data[index_lines(data).starts[record] :].lstrip())
