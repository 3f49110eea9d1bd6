"""Reads the Arrow IPC file format and stream format."""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough.reader import (
    ArrowFile,
    ColumnLayout,
    LoadColumns,
    group_by_row_count,
    make_loader,
)

_MAGIC = b"ARROW1"
# Field indices of the tables in File.fbs and Message.fbs.
_FOOTER_BATCHES, _MESSAGE_HEADER, _BATCH_COMPRESSION, _COMPRESSION_CODEC = 3, 2, 3, 0


class IpcFile(ArrowFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.OSFile(os.fsencode(path)) as file:
            self._is_stream = file.read(len(_MAGIC)) != _MAGIC
            reader = self._open_reader(file)
            if self._is_stream:
                self.row_count = sum(batch.num_rows for batch in reader)
                file.seek(0)
                messages = pa.ipc.MessageReader.open_stream(file)
                message = next(
                    (candidate for candidate in messages if candidate.type == "record batch"), None
                )
            else:
                self.row_count, self.footer_metadata = reader.count_rows(), reader.metadata
                message = _read_first_message(file) if reader.num_record_batches else None
        codec = _get_codec(message.metadata.to_pybytes()) if message else None
        self.metadata = dict(reader.schema.metadata or {})
        self.columns = [ColumnLayout(field, codec) for field in reader.schema]

    def _open_reader(self, file: pa.NativeFile, indices: Sequence[int] = ()) -> Any:
        file.seek(0)
        options = pa.ipc.IpcReadOptions(included_fields=list(indices))
        return (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file, options=options)

    def iter_chunks(
        self, indices: Sequence[int], batch_rows: int
    ) -> Iterator[tuple[int, LoadColumns]]:
        indices = sorted(set(indices))
        with pa.OSFile(os.fsencode(self.path)) as file:
            batches = reader = self._open_reader(file, indices)
            if not self._is_stream:
                batches = map(reader.get_batch, range(reader.num_record_batches))
            slices = (
                batch.slice(start, batch_rows)
                for batch in map(_validate_batch, batches)
                for start in range(0, batch.num_rows, batch_rows)
            )
            for group in group_by_row_count(slices, len, batch_rows):
                table = pa.Table.from_batches(group)
                yield table.num_rows, make_loader(indices, table.columns)


def _validate_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    """IPC buffers are used as stored, so a corrupt offset would read out of bounds."""
    for array in batch.columns:
        is_flat = pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type)
        array.validate(full=not is_flat)
    return batch


def _read_first_message(file: pa.NativeFile) -> pa.ipc.Message:
    trailer_size = 4 + len(_MAGIC)
    file.seek(-trailer_size, os.SEEK_END)
    size = int.from_bytes(file.read(4), "little")
    file.seek(-trailer_size - size, os.SEEK_END)
    data = file.read(size)
    blocks = _follow_offset(data, _find_field(data, _follow_offset(data, 0), _FOOTER_BATCHES))
    file.seek(struct.unpack_from("<q", data, blocks + 4)[0])
    return pa.ipc.read_message(file)


def _get_codec(message: bytes) -> str | None:
    """PyArrow does not report the codec, so it is read from the record batch's FlatBuffer."""
    header = _find_field(message, _follow_offset(message, 0), _MESSAGE_HEADER)
    compression = _find_field(message, _follow_offset(message, header), _BATCH_COMPRESSION)
    if not compression:
        return None
    codec = _find_field(message, _follow_offset(message, compression), _COMPRESSION_CODEC)
    return "zstd" if codec and message[codec] else "lz4"


def _follow_offset(data: bytes, position: int) -> int:
    return position + int.from_bytes(data[position : position + 4], "little")


def _find_field(data: bytes, table: int, index: int) -> int:
    """Return the offset of a FlatBuffers table's field, or 0 if it has its default value."""
    vtable = table - struct.unpack_from("<i", data, table)[0]
    slot = 4 + 2 * index
    if slot >= struct.unpack_from("<H", data, vtable)[0]:
        return 0
    offset: int = struct.unpack_from("<H", data, vtable + slot)[0]
    return table + offset if offset else 0
