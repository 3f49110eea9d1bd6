"""An output file whose batches are encoded on any thread and appended in order."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough.ipc_reader import IpcFile
from outlier_pipeline.io.formats.passthrough.ipc_writer import IpcWriter
from outlier_pipeline.io.formats.passthrough.parquet_reader import ParquetFile
from outlier_pipeline.io.formats.passthrough.parquet_writer import ParquetWriter
from outlier_pipeline.io.formats.passthrough.reader import translate_arrow_errors
from outlier_pipeline.io.formats.passthrough.schema import OutputSchema
from outlier_pipeline.io.formats.polars_reader import get_batch_rows
from outlier_pipeline.io.storage.temporary_files import create_temporary_path, remove_temporary_path

type Arrays = Sequence[pa.ChunkedArray]

_READERS: dict[str, type[ParquetFile | IpcFile]] = {"parquet": ParquetFile, "arrow": IpcFile}
_WRITERS: dict[str, type[ParquetWriter | IpcWriter]] = {
    "parquet": ParquetWriter,
    "arrow": IpcWriter,
}
_MAX_BUFFERED_BYTES = 32 << 20


@dataclass(frozen=True)
class EncodedBatch:
    arrays: Arrays
    writer: object = None
    """The writer whose schema `data` was encoded for."""
    data: Any = None


class Output:
    def __init__(self, path: Path, format_name: str, schema: OutputSchema) -> None:
        self._path, self._format_name = path, format_name
        self._initial_types = [column.field.type for column in schema.columns]
        self.writer = _WRITERS[format_name](path, schema)
        self._buffered: list[Arrays] = []
        self._buffered_rows = self._buffered_bytes = 0

    def _find_widened_fields(self, arrays: Arrays, schema: OutputSchema) -> dict[int, pa.Field]:
        """Edits can put a null in a non-nullable column, or a finer time unit in a temporal one."""
        fields = {}
        for index, (column, array) in enumerate(zip(schema.columns, arrays, strict=True)):
            field = column.field.with_nullable(column.field.nullable or array.null_count > 0)
            if pa.types.is_temporal(array.type) and array.type != self._initial_types[index]:
                field = field.with_type(array.type)
            if field != column.field:
                fields[index] = field
        return fields

    def encode(self, arrays: Arrays) -> EncodedBatch:
        """Encode `arrays`, unless that requires a wider schema. This method is thread-safe."""
        writer = self.writer
        if not len(arrays[0]) or self._find_widened_fields(arrays, writer.schema):
            return EncodedBatch(arrays)
        return EncodedBatch(arrays, writer, _encode_arrays(writer, arrays))

    def append(self, batch: EncodedBatch) -> None:
        if batch.writer is self.writer:
            self.writer.append(batch.data)
        elif len(batch.arrays[0]):
            if fields := self._find_widened_fields(batch.arrays, self.writer.schema):
                self._rewrite_file(self.writer.schema.replace_fields(fields))
            self.writer.append(_encode_arrays(self.writer, batch.arrays))

    def _rewrite_file(self, schema: OutputSchema) -> None:
        """Encodes the rows written so far again, under `schema`."""
        self.writer.finish()
        shutil.copyfile(self._path, copy := create_temporary_path("written"))
        self.writer = _WRITERS[self._format_name](self._path, schema)
        indices = range(len(schema.columns))
        reader = _READERS[self._format_name](copy)
        for _, load in reader.iter_chunks(indices, get_batch_rows(len(indices))):
            self.writer.append(_encode_arrays(self.writer, load(indices)))
        remove_temporary_path(copy)

    def append_buffered(self, arrays: Arrays) -> None:
        """Collects small batches into one. Each array has exactly its field's type."""
        if not len(arrays[0]):
            return
        self._buffered.append(arrays)
        self._buffered_rows += len(arrays[0])
        self._buffered_bytes += sum(array.get_total_buffer_size() for array in arrays)
        is_full = self._buffered_rows >= get_batch_rows(len(arrays))
        if is_full or self._buffered_bytes >= _MAX_BUFFERED_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._buffered:
            columns = zip(*self._buffered, strict=True)
            arrays = [
                pa.chunked_array([c for part in parts for c in part.chunks]) for parts in columns
            ]
            self._buffered, self._buffered_rows, self._buffered_bytes = [], 0, 0
            self.append(EncodedBatch(arrays))


def _encode_arrays(writer: ParquetWriter | IpcWriter, arrays: Arrays) -> Any:
    pairs = zip(arrays, (column.field.type for column in writer.schema.columns), strict=True)
    return writer.encode(
        [array.cast(dtype) if pa.types.is_temporal(dtype) else array for array, dtype in pairs]
    )


@contextmanager
def open_output(path: Path, format_name: str, schema: OutputSchema) -> Iterator[Output]:
    with translate_arrow_errors(f"write the {format_name} output"):
        output = Output(path, format_name, schema)
        try:
            yield output
            output.flush()
            output.writer.finish()
        finally:
            output.writer.file.close()
