"""Reads Parquet row groups as Arrow data, on any thread."""

import base64
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.passthrough import footer
from outlier_pipeline.io.formats.passthrough.reader import (
    ArrowFile,
    ColumnLayout,
    LoadColumns,
    group_by_row_count,
    make_loader,
)
from outlier_pipeline.io.formats.passthrough.thrift import Struct, get_value

# A row group of more batches than this is streamed instead of decoded whole.
_MAX_BATCHES_PER_GROUP = 2
_SCAN_ROWS = 250_000
_MAX_DICTIONARY_BYTES_PER_VALUE = 8
_CODECS = {"UNCOMPRESSED": "NONE"} | {name: name for name in ("SNAPPY", "GZIP", "BROTLI", "ZSTD")}
_ENCODINGS = ("DELTA_BINARY_PACKED", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT")
_STRING_TYPES = (pa.string(), pa.large_string(), pa.string_view())


class ParquetFile(ArrowFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with pa.OSFile(os.fsencode(path)) as file:
            parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="us")
            self._file_metadata, schema = parquet.metadata, parquet.schema_arrow
            elements = footer.split_columns(footer.read_footer(file, footer.SCHEMA))
        self.metadata = dict(self._file_metadata.metadata or {})
        self._groups = list(map(self._file_metadata.row_group, range(parquet.num_row_groups)))
        self.row_count = sum(group.num_rows for group in self._groups)
        leaf_counts = (sum(map(footer.is_leaf, column)) for column in elements)
        self._leaves = [range(*ends) for ends in pairwise(accumulate(leaf_counts, initial=0))]
        self._dictionary_leaves: list[int] = []
        self._units = ["us"] * len(schema)
        self.columns = [
            self._describe_column(index, field, elements[index])
            for index, field in enumerate(schema)
        ]
        if serialized := self.metadata.get(footer.ARROW_SCHEMA_KEY):
            stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(serialized)))
            if stored.names == schema.names:
                pairs = zip(self.columns, stored, strict=True)
                self.columns = [replace(column, stored_field=field) for column, field in pairs]

    def _describe_column(self, index: int, field: pa.Field, elements: list[Struct]) -> ColumnLayout:
        leaves = dict(zip(self._leaves[index], filter(footer.is_leaf, elements), strict=True))
        int96 = [i for i, leaf in leaves.items() if get_value(leaf, footer.TYPE) == footer.INT96]
        if int96 and self._needs_nanoseconds(int96, field.name):
            self._units[index] = "ns"
            with self._open_reader("ns") as reader:
                field = reader.schema_arrow.field(index)
        group = next((group for group in self._groups if group.num_rows), None)
        if group is None or not leaves:
            return ColumnLayout(field, "SNAPPY", elements=elements)
        chunk = group.column(self._leaves[index][0])
        encoding = None
        if not any(name.endswith("DICTIONARY") for name in chunk.encodings):
            encoding = next((name for name in _ENCODINGS if name in chunk.encodings), "PLAIN")
        elif (
            field.type in _STRING_TYPES
            and chunk.total_uncompressed_size < _MAX_DICTIONARY_BYTES_PER_VALUE * group.num_rows
        ):
            # Repeated strings are filtered and encoded again as indices, without being hashed.
            self._dictionary_leaves += leaves
        return ColumnLayout(field, _CODECS.get(chunk.compression, "LZ4"), encoding, elements)

    def _needs_nanoseconds(self, leaves: Sequence[int], name: str) -> bool:
        """INT96 has the range of microseconds and the precision of nanoseconds; int64 has one."""
        has_nanoseconds = overflows = False
        for leaf in leaves:
            scans = (self._iter_batches([leaf], _SCAN_ROWS, unit) for unit in ("us", "ns"))
            for batches in zip(*scans, strict=True):
                micros, nanos = (_get_ticks(batch.column(0)) for batch in batches)
                # Both sides wrap around in the same way on overflow.
                has_nanoseconds |= bool((micros * 1000 != nanos).any())
                overflows |= bool((micros != nanos // 1000).any())
        if has_nanoseconds and overflows:
            message = (
                f"{self.path}: the INT96 column {quote_text(name)} has both nanosecond digits and "
                "timestamps outside 1677 to 2262, which no 64-bit timestamp type can represent"
            )
            raise DataError(message, hint="write the column with microsecond precision")
        return has_nanoseconds

    @contextmanager
    def _open_reader(self, unit: str, **options: Any) -> Iterator[Any]:
        """A reader is not thread-safe, so each read has its own. It selects columns by index."""
        with pa.OSFile(os.fsencode(self.path)) as file:
            yield pq.ParquetFile(
                file,
                metadata=self._file_metadata,
                read_dictionary=self._dictionary_leaves,
                coerce_int96_timestamp_unit=unit,
                pre_buffer=False,
                **options,
            ).reader

    def _iter_batches(
        self, leaves: Sequence[int], batch_rows: int, unit: str, groups: Sequence[int] = ()
    ) -> Iterator[pa.RecordBatch]:
        with self._open_reader(unit, buffer_size=1 << 16) as reader:
            for group in groups or range(len(self._groups)):
                yield from reader.iter_batches(batch_rows, [group], leaves, use_threads=False)

    def _split_by_unit(self, indices: Sequence[int]) -> dict[str, list[int]]:
        by_unit: dict[str, list[int]] = {}
        for index in sorted(set(indices)):
            by_unit.setdefault(self._units[index], []).append(index)
        return by_unit

    def _get_leaves(self, indices: Sequence[int]) -> list[int]:
        return [leaf for index in indices for leaf in self._leaves[index]]

    def _load_groups(self, groups: Sequence[int], indices: Sequence[int]) -> list[pa.ChunkedArray]:
        columns: dict[int, pa.ChunkedArray] = {}
        for unit, selected in self._split_by_unit(indices).items():
            with self._open_reader(unit) as reader:
                # PyArrow cannot read a nested dictionary across row groups in one call.
                leaves = self._get_leaves(selected)
                tables = [reader.read_row_group(i, leaves, use_threads=False) for i in groups]
            columns.update(zip(selected, pa.concat_tables(tables).columns, strict=True))
        for index, array in columns.items():
            if array.num_chunks > 1 and array.type != self.columns[index].field.type:
                # The writer abandons dictionary encoding when a chunk has another dictionary.
                columns[index] = array.unify_dictionaries()
        return [columns[index] for index in indices]

    def _stream_group(
        self, group: int, indices: Sequence[int], batch_rows: int
    ) -> Iterator[tuple[int, LoadColumns]]:
        by_unit = self._split_by_unit(indices)
        order = [index for selected in by_unit.values() for index in selected]
        scans = [
            self._iter_batches(self._get_leaves(selected), batch_rows, unit, [group])
            for unit, selected in by_unit.items()
        ]
        for batches in zip(*scans, strict=True):
            columns = (pa.chunked_array([array]) for batch in batches for array in batch.columns)
            yield batches[0].num_rows, make_loader(order, columns)

    def iter_chunks(
        self, indices: Sequence[int], batch_rows: int
    ) -> Iterator[tuple[int, LoadColumns]]:
        row_counts = [group.num_rows for group in self._groups]
        # Small row groups are merged. Each larger row group is one chunk.
        min_rows = batch_rows // 4
        for groups in group_by_row_count(range(len(row_counts)), row_counts.__getitem__, min_rows):
            row_count = sum(row_counts[group] for group in groups)
            if row_count > _MAX_BATCHES_PER_GROUP * batch_rows:
                yield from self._stream_group(groups[0], indices, batch_rows)
            else:
                yield row_count, partial(self._load_groups, groups)


def _get_ticks(array: pa.Array) -> np.ndarray:
    """Return the non-null timestamps of an array that has a single leaf."""
    while array.type.num_fields:
        array = array.field(0) if pa.types.is_struct(array.type) else array.values
    return np.from_dlpack(array.view(pa.int64()).drop_null())
