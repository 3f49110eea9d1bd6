"""Reads multiple files as one table."""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby
from typing import Any

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.dataset.discovery import FileListing, ListedFile
from outlier_pipeline.io.dataset.hive import parse_partition_values
from outlier_pipeline.io.dataset.projection import ProjectedBatch, ProjectedReader
from outlier_pipeline.io.dataset.schema_unification import (
    CrossFileFormatChecker,
    compute_column_casts,
    has_common_dialect,
    resolve_common_header,
)
from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch, Reader, select_columns
from outlier_pipeline.io.parsing.typed_columns import cast_to_text, is_text_dtype
from outlier_pipeline.spec.read_options import ReadOptions

_MAX_HEAD_FILES = 20


@dataclass(frozen=True)
class MultiFileBatch(Batch):
    reader: MultiFileReader
    file_index: int
    file_batch: Batch

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        reader, index = self.reader, self.file_index
        with translate_io_errors(f"read {reader.file_readers[index].label}"):
            frame = reader.cast_to_common_types(index, self.file_batch.read_frame(names))
        reader.format_checker.observe_frame(index, self.file_batch.first_row, frame)
        return frame

    def get_stored_batch(self) -> Batch:
        return self.file_batch.get_stored_batch()

    def read_unified_schema(self) -> pl.Schema:
        return self.reader.read_head().schema


class MultiFileReader(Reader):
    """Concatenates the files of a listing, which must have the same columns."""

    def __init__(
        self,
        listing: FileListing,
        options: ReadOptions,
        expected_columns: Sequence[str],
        *,
        header: Sequence[str] | None = None,
        casts: Sequence[Mapping[str, pl.DataType]] | None = None,
    ) -> None:
        """If `listing` is a subset of the input, `header` and `casts` come from the whole input."""
        self.label, self.files, self.options = listing.label, listing.files, options
        self.file_readers = [file.open_reader(options, expected_columns) for file in listing.files]
        first = self.file_readers[0]
        self.header = header or resolve_common_header(self.file_readers)
        self.format, self.is_text_input = first.format, first.is_text_input
        self.padded_columns = min((reader.padded_columns for reader in self.file_readers), key=len)
        self.separator = first.separator if has_common_dialect(self.file_readers) else None
        self.format_checker = CrossFileFormatChecker(self, self.file_readers)
        self._casts = casts or compute_column_casts(self.file_readers)
        self._first_rows = [0]

    def cast_to_common_types(self, file_index: int, frame: pl.DataFrame) -> pl.DataFrame:
        """Cast `frame` to the input's common types. Raise DataError if a value would change."""
        casts = self._casts[file_index]
        if not casts or not frame.width:
            return frame
        columns = [
            self._cast_column(column, casts.get(column.name, column.dtype)) for column in frame
        ]
        for old, new in zip(frame, columns, strict=True):
            may_overflow = old.name in casts and (
                old.dtype.is_integer() or new.dtype == pl.Datetime
            )
            if may_overflow and not new.cast(old.dtype, strict=False).equals(old):
                message = (
                    f"{self.file_readers[file_index].label}: column {quote_text(old.name)} has "
                    f"values that {new.dtype}, its type in another file, cannot represent"
                )
                raise DataError(message, hint="give it one type in every file")
        return pl.DataFrame(columns, height=frame.height)

    def _cast_column(self, column: pl.Series, dtype: pl.DataType) -> pl.Series:
        if dtype != pl.String or is_text_dtype(column.dtype):
            # `cast_to_common_types` reports a timestamp that overflows the finer time unit.
            return column.cast(dtype, strict=dtype != pl.Datetime)
        text = cast_to_text(column).alias(column.name)
        if column.dtype.is_float():
            return text.str.replace(".", self.options.decimal or ".", literal=True)
        return text

    def iter_batches(self, names: Sequence[str]) -> Iterator[MultiFileBatch]:
        end_offsets = list(accumulate(file.version.size for file in self.files))
        first_row = 0
        for index, reader in enumerate(self.file_readers):
            with translate_io_errors(f"read {reader.label}"):
                surplus_names = reader.column_names[len(self.header) :]
                for batch in reader.iter_batches([*names, *surplus_names]):
                    _check_empty_columns(reader, batch, surplus_names)
                    unread_bytes = (1 - batch.progress_fraction) * self.files[index].version.size
                    fraction = (end_offsets[index] - unread_bytes) / end_offsets[-1]
                    yield MultiFileBatch(first_row, batch.row_count, fraction, self, index, batch)
                    first_row += batch.row_count
            if len(self._first_rows) == index + 1:
                self._first_rows.append(first_row)

    def group_by_file(
        self, batch_changes: Iterable[tuple[Batch, ChangeSet]]
    ) -> Iterator[tuple[Reader, Iterator[tuple[Batch, ChangeSet]]]]:
        """Yield each file's reader, as a directory output stores it, with its batch changes."""

        def get_file_index(pair: tuple[Batch, ChangeSet]) -> int:
            assert isinstance(pair[0], MultiFileBatch)
            return pair[0].file_index

        for index, pairs in groupby(batch_changes, key=get_file_index):
            file, reader = self.files[index], self.file_readers[index]
            if isinstance(reader, ProjectedReader):
                reader = reader.omit_columns(parse_partition_values(file))
            yield reader, self._localize_batches(file, reader, pairs)

    def _localize_batches(
        self, file: ListedFile, output: Reader, pairs: Iterable[tuple[Batch, ChangeSet]]
    ) -> Iterator[tuple[Batch, ChangeSet]]:
        partition_keys = set(map(normalize_column_name, parse_partition_values(file)))
        for batch, changes in pairs:
            assert isinstance(batch, MultiFileBatch)
            file_batch = batch.file_batch
            # Only a columnar format requires a new value to fit its column's common type.
            if self._casts[batch.file_index] and output.format in ("parquet", "arrow"):
                file_batch = replace(batch, first_row=file_batch.first_row)
            elif isinstance(file_batch, ProjectedBatch) and not isinstance(output, ProjectedReader):
                file_batch = file_batch.stored
            yield file_batch, _exclude_partition_updates(changes, partition_keys, file.label)

    def read_rows(self, file_index: int, batch: Batch, rows: Indices) -> pl.DataFrame:
        """Return `rows` of a `batch` from `group_by_file`, with every column of the input."""
        reader = self.file_readers[file_index]
        if isinstance(reader, ProjectedReader):
            frame = batch.read_rows(rows, reader.stored.column_names)
            frame = reader.project_frame(frame, reader.column_names)
        else:
            frame = batch.read_rows(rows, reader.column_names)
        return self.cast_to_common_types(file_index, select_columns(frame, self.column_names))

    def read_head(self) -> pl.DataFrame:
        heads: list[pl.DataFrame] = []
        for index, reader in enumerate(self.file_readers):
            if (head := reader.read_head()).height or not heads:
                head = select_columns(head, self.column_names)
                heads.append(self.cast_to_common_types(index, head))
            if sum(map(len, heads)) >= HEAD_ROWS or len(heads) == _MAX_HEAD_FILES:
                break
        return pl.concat(heads)

    def format_row_location(self, row: int) -> str:
        index = min(bisect_right(self._first_rows, row), len(self.file_readers)) - 1
        reader = self.file_readers[index]
        return f"{reader.label}, {reader.format_row_location(row - self._first_rows[index])}"

    def localize_audit_rows(self, entries: pl.DataFrame) -> pl.DataFrame:
        rows, first_rows = entries["row"], pl.Series(self._first_rows[: len(self.file_readers)])
        index = first_rows.search_sorted(rows.fill_null(1) - 1, side="right") - 1
        names = pl.Series([file.name for file in self.files]).gather(index)
        return entries.with_columns(
            row=rows - first_rows.gather(index), file=pl.when(rows.is_not_null()).then(names)
        )

    def describe_input(self) -> dict[str, Any]:
        return describe_files(self.label, [reader.describe_input() for reader in self.file_readers])

    def get_stored_readers(self) -> Sequence[Reader]:
        return [stored for reader in self.file_readers for stored in reader.get_stored_readers()]

    def precompute_hash(self) -> None:
        for reader in self.file_readers:
            reader.precompute_hash()

    def check_unchanged(self) -> None:
        for reader in self.file_readers:
            reader.check_unchanged()


def _check_empty_columns(reader: Reader, batch: Batch, names: Sequence[str]) -> None:
    """Reject a value in the unnamed columns `names`, which the other files lack."""
    for column in batch.read_frame(names) if names else ():
        rows = (column.cast(pl.String).str.strip_chars() != "").arg_true()
        if len(rows):
            message = (
                f"{reader.label}, {reader.format_row_location(batch.first_row + rows[0])}: "
                f"{quote_text(str(column[rows[0]]))} is in an unnamed column that other files lack"
            )
            raise DataError(message, hint="give the files the same columns, or narrow the glob")


def _exclude_partition_updates(changes: ChangeSet, keys: set[str], label: str) -> ChangeSet:
    """Reject edits to partition `keys`, whose values a directory output keeps in the path."""
    cell_updates = dict(changes.cell_updates)
    for name in [name for name in cell_updates if normalize_column_name(name) in keys]:
        updates = cell_updates.pop(name)
        if len(updates.row_indices) or updates.is_transformed:
            message = (
                f"{label}: a rule edits the partition column {quote_text(name)}, "
                "whose value a directory output keeps in the path"
            )
            hint = "write to a single file, use action: flag or drop, or list it under except"
            raise DataError(message, hint=hint)
    return replace(changes, cell_updates=cell_updates)


def describe_files(label: str, files: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Combine the descriptions of `files`. The hash covers their hashes, one per line."""
    digest = hashlib.sha256("".join(f"{file['sha256']}\n" for file in files).encode()).hexdigest()
    return {"path": label, "format": files[0]["format"], "sha256": digest, "files": list(files)}
