"""Writes the Arrow IPC file format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough.rows import materialize_views
from outlier_pipeline.io.formats.passthrough.schema import OutputSchema
from outlier_pipeline.io.storage.temporary_files import create_temporary_path, remove_temporary_path


class IpcWriter:
    def __init__(self, path: Path, schema: OutputSchema) -> None:
        self.schema = schema
        fields = [column.field for column in schema.columns]
        self._arrow_schema = pa.schema(fields, schema.metadata or None)
        self.file = path.open("wb")
        # A file has one dictionary per field, which is known only after the last batch. A stream
        # can replace a dictionary, so batches with dictionaries are spooled to one.
        self._spool: Path | None = None
        if any(_has_dictionary(field.type) for field in fields):
            self._spool = create_temporary_path("batches.arrows")
            self._spool_file = pa.OSFile(os.fsencode(self._spool), "wb")
            self._writer = pa.ipc.new_stream(self._spool_file, self._arrow_schema)
        else:
            self._writer = self._open_writer()

    def _open_writer(self, *, unify_dictionaries: bool = False) -> Any:
        codec = self.schema.columns[0].codec
        options = pa.ipc.IpcWriteOptions(compression=codec, unify_dictionaries=unify_dictionaries)
        metadata = self.schema.footer_metadata
        return pa.ipc.new_file(self.file, self._arrow_schema, options=options, metadata=metadata)

    def encode(self, arrays: Sequence[pa.ChunkedArray]) -> pa.Table:
        """`append` compresses the buffers, on PyArrow's own threads."""
        compacted = []
        for array in arrays:
            # Views share their buffers with the rows that were sliced off or dropped.
            copy = materialize_views(array)
            compacted.append(array if copy is array else copy.cast(array.type))
        return pa.Table.from_arrays(compacted, schema=self._arrow_schema)

    def append(self, encoded: pa.Table) -> None:
        self._writer.write_table(encoded)

    def finish(self) -> None:
        self._writer.close()
        if self._spool:
            self._spool_file.close()
            with (
                pa.memory_map(os.fsencode(self._spool)) as spool,
                pa.ipc.open_stream(spool) as reader,
            ):
                table = reader.read_all()
                is_replaced = reader.stats.num_replaced_dictionaries > 0
                with self._open_writer(unify_dictionaries=is_replaced) as writer:
                    writer.write_table(table)
            remove_temporary_path(self._spool)
        self.file.close()


def _has_dictionary(dtype: pa.DataType) -> bool:
    if isinstance(dtype, pa.BaseExtensionType):
        return _has_dictionary(dtype.storage_type)
    children = (dtype.field(index).type for index in range(dtype.num_fields))
    return pa.types.is_dictionary(dtype) or any(map(_has_dictionary, children))
