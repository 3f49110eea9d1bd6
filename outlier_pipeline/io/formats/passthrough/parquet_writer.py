"""Writes one Parquet file from row groups that are encoded in parallel.

PyArrow's writer uses one thread and cannot annotate every logical type. So each row group is
encoded as a file in memory, and its column chunks are appended under a footer that is built here.
"""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from outlier_pipeline.io.formats.passthrough import footer
from outlier_pipeline.io.formats.passthrough.reader import ColumnLayout
from outlier_pipeline.io.formats.passthrough.rows import materialize_views
from outlier_pipeline.io.formats.passthrough.schema import OutputSchema
from outlier_pipeline.io.formats.passthrough.thrift import (
    BINARY,
    I32,
    I64,
    Struct,
    encode_struct,
    get_list,
    get_value,
    make_list,
)

# RowGroup
_CHUNKS, _TOTAL_SIZE, _GROUP_ROW_COUNT = 1, 2, 3
# ColumnChunk and ColumnMetaData
_CHUNK_METADATA = 3
_PATH, _UNCOMPRESSED_SIZE, _COMPRESSED_SIZE, _STATISTICS = 3, 6, 7, 12
_PAGE_OFFSETS = (9, 11)
# LogicalType
_TIMESTAMP = 8
_PAGE_ROWS = 20_000


@dataclass(frozen=True)
class _Segment:
    """Adjacent columns that share the options which PyArrow sets only for a whole file."""

    indices: list[int]
    options: dict[str, Any]


class ParquetWriter:
    def __init__(self, path: Path, schema: OutputSchema) -> None:
        self.schema = schema
        self._segments: list[_Segment] = []
        self._elements: list[Struct] = []
        self._column_orders: list[Struct] = []
        self._leaves: list[tuple[list[bytes], bool]] = []
        """Return each leaf column's path, and whether PyArrow's statistics are valid for it."""
        columns = schema.columns
        for options, indices in groupby(range(len(columns)), lambda i: _get_options(columns[i])):
            self._add_segment(_Segment(list(indices), options))
        self._row_groups: list[bytes] = []
        self._row_count = 0
        self.file = path.open("wb")
        self.file.write(footer.MAGIC)

    def _add_segment(self, segment: _Segment) -> None:
        """Encode an empty table to obtain the Parquet schema that PyArrow gives these columns."""
        columns = [self.schema.columns[index] for index in segment.indices]
        empty = [pa.nulls(0, column.field.type) for column in columns]
        self._template = footer.read_footer(pa.BufferReader(self._encode_segment(segment, empty)))
        self._column_orders += get_list(self._template, footer.COLUMN_ORDERS)
        dictionary_paths, encodings = [], {}
        for column, written in zip(columns, footer.split_columns(self._template), strict=True):
            restored = footer.restore_annotations(written, column.elements or written)
            restored[0] = restored[0] | {footer.NAME: (BINARY, column.field.name.encode())}
            self._elements += restored
            pairs = zip(footer.iter_leaves(written), footer.iter_leaves(restored), strict=True)
            for (written_path, written_leaf), (path, leaf) in pairs:
                self._leaves.append((path, _has_same_sort_order(written_leaf, leaf)))
                dotted_path = b".".join(written_path).decode()
                if column.encoding is None or len(written) > 1 or _is_dictionary(column):
                    dictionary_paths.append(dotted_path)
                elif column.elements and leaf[footer.TYPE] == column.elements[0][footer.TYPE]:
                    encodings[dotted_path] = column.encoding
        segment.options.update(use_dictionary=dictionary_paths, column_encoding=encodings)
        self._segments.append(segment)

    def _encode_segment(self, segment: _Segment, arrays: Sequence[Any]) -> pa.Buffer:
        # PyArrow cannot write nested views, and Parquet stores strings alike in either layout.
        arrays = list(map(materialize_views, arrays))
        # Options address columns by dotted path, which is unambiguous only with generated names.
        schema = pa.schema(
            self.schema.columns[index].field.with_name(f"c{index}").with_type(array.type)
            for index, array in zip(segment.indices, arrays, strict=True)
        )
        table, sink = pa.Table.from_arrays(arrays, schema=schema), pa.BufferOutputStream()
        with pq.ParquetWriter(
            sink,
            schema,
            store_schema=False,
            data_page_version="1.0",
            write_batch_size=_PAGE_ROWS,
            **segment.options,
        ) as writer:
            if table.num_rows:
                writer.write_table(table, row_group_size=table.num_rows)
        return sink.getvalue()

    def encode(self, arrays: Sequence[pa.ChunkedArray]) -> list[pa.Buffer]:
        """Thread-safe. `arrays` has at least one row."""
        return [
            self._encode_segment(segment, [arrays[index] for index in segment.indices])
            for segment in self._segments
        ]

    def append(self, encoded: Sequence[pa.Buffer]) -> None:
        chunks: list[Struct] = []
        total_size = 0
        for buffer in encoded:
            (group,) = get_list(footer.read_footer(pa.BufferReader(buffer)), footer.ROW_GROUPS)
            shift, data_size = self.file.tell() - len(footer.MAGIC), 0
            for chunk in get_list(group, _CHUNKS):
                metadata = get_value(chunk, _CHUNK_METADATA)
                path, has_valid_statistics = self._leaves[len(chunks)]
                metadata[_PATH] = make_list(path, BINARY)
                for field_id in metadata.keys() & _PAGE_OFFSETS:
                    metadata[field_id] = I64, get_value(metadata, field_id) + shift
                if not has_valid_statistics:
                    metadata.pop(_STATISTICS, None)
                data_size += get_value(metadata, _COMPRESSED_SIZE)
                total_size += get_value(metadata, _UNCOMPRESSED_SIZE)
                chunks.append(chunk)
            self.file.write(buffer.slice(len(footer.MAGIC), data_size))
        row_count = get_value(group, _GROUP_ROW_COUNT)
        sizes = {_TOTAL_SIZE: (I64, total_size), _GROUP_ROW_COUNT: (I64, row_count)}
        self._row_groups.append(encode_struct({_CHUNKS: make_list(chunks)} | sizes))
        self._row_count += row_count

    def finish(self) -> None:
        root = get_list(self._template, footer.SCHEMA)[0]
        root = root | {footer.CHILD_COUNT: (I32, len(self.schema.columns))}
        fields = self._template | {
            footer.SCHEMA: make_list([root, *self._elements]),
            footer.ROW_COUNT: (I64, self._row_count),
            footer.ROW_GROUPS: make_list(self._row_groups),
            footer.COLUMN_ORDERS: make_list(self._column_orders),
        }
        if metadata := _build_key_values(self.schema):
            pairs = [{1: (BINARY, key), 2: (BINARY, value)} for key, value in metadata.items()]
            fields[footer.KEY_VALUES] = make_list(pairs)
        encoded = encode_struct(fields)
        self.file.write(encoded + len(encoded).to_bytes(4, "little") + footer.MAGIC)
        self.file.close()


def _is_dictionary(column: ColumnLayout) -> bool:
    return bool(pa.types.is_dictionary(column.field.type))


def _get_options(column: ColumnLayout) -> dict[str, Any]:
    leaves = list(filter(footer.is_leaf, column.elements))
    has_int96 = any(get_value(leaf, footer.TYPE) == footer.INT96 for leaf in leaves)
    has_int64_timestamp = any(
        _TIMESTAMP in get_value(leaf, footer.LOGICAL_TYPE, {}) for leaf in leaves
    )
    return {
        "compression": column.codec,
        "use_deprecated_int96_timestamps": has_int96 and not has_int64_timestamp,
        "store_decimal_as_integer": any(
            get_value(leaf, footer.CONVERTED_TYPE) == footer.DECIMAL
            and get_value(leaf, footer.TYPE) in (footer.INT32, footer.INT64)
            for leaf in leaves
        ),
    }


def _has_same_sort_order(written: Struct, restored: Struct) -> bool:
    """Bytewise minima and maxima are meaningless for intervals and geometries."""
    is_binary = get_value(written, footer.TYPE) in (footer.BYTE_ARRAY, footer.FIXED_LEN_BYTE_ARRAY)
    annotations = {footer.CONVERTED_TYPE, footer.LOGICAL_TYPE}
    return not is_binary or bool(annotations & written.keys()) or annotations.isdisjoint(restored)


def _build_key_values(schema: OutputSchema) -> dict[bytes, bytes]:
    """The input's serialized Arrow schema is replaced only if it is out of date."""
    metadata = dict(schema.metadata)
    if (serialized := metadata.pop(footer.ARROW_SCHEMA_KEY, None)) is None:
        return metadata
    stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(serialized)))
    fields = [
        (column.stored_field or column.field).with_nullable(column.field.nullable)
        for column in schema.columns
    ]
    stored_keys = (stored.metadata or {}).keys() & metadata.keys()
    current = pa.schema(fields, {key: metadata[key] for key in metadata if key in stored_keys})
    if not current.equals(stored, check_metadata=True):
        serialized = base64.b64encode(current.serialize())
    return metadata | {footer.ARROW_SCHEMA_KEY: serialized}
