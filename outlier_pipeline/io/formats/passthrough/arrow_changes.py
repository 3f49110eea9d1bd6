"""Applies a change set to Arrow data. Only edited or widened columns are converted to Polars."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.base import Batch, BatchChanges, Reader
from outlier_pipeline.io.formats.passthrough.conversion import (
    choose_edited_type,
    convert_to_arrow,
    convert_to_polars,
)
from outlier_pipeline.io.formats.passthrough.inputs import find_widened_columns, get_arrow_tables
from outlier_pipeline.io.formats.passthrough.output import Arrays, EncodedBatch, open_output
from outlier_pipeline.io.formats.passthrough.reader import ColumnLayout, translate_arrow_errors
from outlier_pipeline.io.formats.passthrough.rows import (
    compact_dictionary,
    decode_dictionary,
    replace_rows,
    take_rows,
)
from outlier_pipeline.io.formats.passthrough.schema import build_schema, find_common_layout
from outlier_pipeline.io.formats.passthrough.table import ArrowBatch
from outlier_pipeline.io.formats.polars_changes import build_cleaned_frame, build_frame


class Rewriter:
    """Rewrites `batches` in the input's format, with the schema that the first batch implies."""

    def __init__(self, reader: Reader, batches: BatchChanges, *, is_member: bool) -> None:
        """`is_member` is true if `reader` is one file of a directory or glob."""
        remaining = iter(batches)
        first_batch, self._first_changes = next(remaining)
        self.batches = chain([(first_batch, self._first_changes)], remaining)
        self._tables = tables = get_arrow_tables(reader)
        names, index = list(reader.column_names), tables[0].range_index
        is_single_file = isinstance(first_batch, ArrowBatch) and not is_member
        if index and not index.is_named and is_single_file:
            names.append(index.column_name)
        widened = find_widened_columns(first_batch, tables)
        layouts = {name: find_common_layout(tables, name) for name in names if name not in widened}
        self._passthrough = {name: layout for name, layout in layouts.items() if layout}
        self._converted = [name for name in names if name not in self._passthrough]
        self._empty_converted = sample = first_batch.read_frame(self._converted).clear()
        self._columns: dict[str, ColumnLayout | pa.DataType] = {
            name: self._passthrough.get(name) or sample[name].to_arrow().type for name in names
        }
        self.input_schema = build_schema(tables, self._columns)
        self._types = {
            name: column.field.type
            for name, column in zip(names, self.input_schema.columns, strict=True)
        }

    def read_batch(self, batch: Batch) -> tuple[dict[str, pa.ChunkedArray], pl.DataFrame]:
        """Return all columns as Arrow data, and the converted columns also as a Polars frame."""
        stored = batch.get_stored_batch()
        assert isinstance(stored, ArrowBatch)
        arrays = stored.read_arrays(list(self._passthrough))
        converted = batch.read_frame(self._converted)
        for cells in converted:
            arrays[cells.name] = pa.chunked_array([cells.to_arrow()])
        return {name: arrays[name] for name in self._columns}, converted

    def get_dropped(self, arrays: Mapping[str, pa.ChunkedArray], changes: ChangeSet) -> Arrays:
        dropped = take_rows(list(arrays.values()), changes.dropped_rows)
        return list(map(decode_dictionary, dropped, self._types.values(), strict=True))

    def apply_cell_updates(
        self, arrays: Mapping[str, pa.ChunkedArray], converted: pl.DataFrame, changes: ChangeSet
    ) -> dict[str, pa.ChunkedArray]:
        """Return the edited and the added columns, including the rows to be dropped."""
        cell_updates = changes.cell_updates
        names = [name for name, e in cell_updates.items() if len(e.row_indices) or e.is_transformed]
        columns = [
            convert_to_polars(arrays[name], self._passthrough[name])
            if name in self._passthrough
            else converted[name]
            for name in names
        ]
        frame = build_frame(names, columns, converted.height)
        results = {}
        without_drops = replace(changes, dropped_rows=changes.dropped_rows[:0])
        for cells in build_cleaned_frame(frame, without_drops):
            name = cells.name
            if name not in self._passthrough or cell_updates[name].is_transformed:
                results[name] = pa.chunked_array([cells.to_arrow()])
                continue
            dtype, rows = self._types[name], cell_updates[name].row_indices
            with translate_arrow_errors(f"store a value in the {dtype} column {quote_text(name)}"):
                if pa.types.is_integer(dtype) or pa.types.is_floating(dtype):
                    results[name] = pa.chunked_array([convert_to_arrow(cells, dtype)])
                else:
                    # The other cells are never converted, so they stay exactly as they are.
                    new_cells, array = cells.gather(rows), decode_dictionary(arrays[name], dtype)
                    if (new_type := choose_edited_type(new_cells, dtype)) != dtype:
                        array = array.cast(new_type)
                    results[name] = replace_rows(array, rows, convert_to_arrow(new_cells, new_type))
        return results

    def write_rows(self, format_name: str, cleaned: Path, dropped: Path) -> None:
        columns = self._columns | self._find_new_types(self._first_changes)
        schema = build_schema(self._tables, columns)
        types = [column.field.type for column in schema.columns]
        with (
            open_output(cleaned, format_name, schema) as cleaned_output,
            open_output(dropped, format_name, self.input_schema) as dropped_output,
        ):

            def process_batch(pair: tuple[Batch, ChangeSet]) -> tuple[EncodedBatch, Arrays]:
                batch, changes = pair
                arrays, converted = self.read_batch(batch)
                edited = arrays | self.apply_cell_updates(arrays, converted, changes)
                cleaned_arrays = [edited[name] for name in columns]
                if len(changes.dropped_rows):
                    kept_rows = np.delete(np.arange(batch.row_count), changes.dropped_rows)
                    cleaned_arrays = take_rows(cleaned_arrays, kept_rows)
                    cleaned_arrays = list(
                        map(compact_dictionary, cleaned_arrays, types, strict=True)
                    )
                return cleaned_output.encode(cleaned_arrays), self.get_dropped(arrays, changes)

            for encoded, dropped_arrays in map_ordered(process_batch, self.batches):
                cleaned_output.append(encoded)
                dropped_output.append_buffered(dropped_arrays)

    def _find_new_types(self, changes: ChangeSet) -> dict[str, pa.DataType]:
        """Return the types of the transformed and the added columns, which no batch changes."""
        arrays = {name: pa.chunked_array([pa.nulls(0, t)]) for name, t in self._types.items()}
        results = self.apply_cell_updates(arrays, self._empty_converted, changes.slice_rows(0, 0))
        return {
            name: array.type
            for name, array in results.items()
            if array.type != self._types.get(name)
        }


def rewrite_rows(
    reader: Reader, batches: BatchChanges, cleaned: Path, dropped: Path, *, is_member: bool
) -> None:
    """Write the paths `cleaned` and `dropped`, preserving the input's Arrow types and metadata."""
    Rewriter(reader, batches, is_member=is_member).write_rows(reader.format, cleaned, dropped)


def tee_dropped_rows(reader: Reader, batches: BatchChanges, path: Path) -> BatchChanges:
    """Yield `batches` unchanged, and write their dropped rows to `path`."""
    rewriter = Rewriter(reader, batches, is_member=True)

    def read_dropped(pair: tuple[Batch, ChangeSet]) -> tuple[Batch, ChangeSet, Arrays | None]:
        batch, changes = pair
        if not len(changes.dropped_rows):
            return batch, changes, None
        return batch, changes, rewriter.get_dropped(rewriter.read_batch(batch)[0], changes)

    with open_output(path, reader.format, rewriter.input_schema) as output:
        for batch, changes, arrays in map_ordered(read_dropped, rewriter.batches):
            if arrays:
                output.append_buffered(arrays)
            yield batch, changes
