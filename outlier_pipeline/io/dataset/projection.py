"""Adds the columns that a file does not store, such as its partition values, to its rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.polars_changes import build_frame
from outlier_pipeline.io.parsing.typed_columns import cast_to_text


@dataclass(frozen=True)
class ProjectedBatch(Batch):
    reader: ProjectedSource
    stored: Batch

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        stored_names = self.reader.select_stored_names(names)
        if not stored_names:
            return self.reader.project_frame(pl.DataFrame(height=self.row_count), names)
        return self.reader.project_frame(self.stored.read_frame(stored_names), names)

    def get_stored_batch(self) -> Batch:
        return self.stored

    def read_unified_schema(self) -> pl.Schema:
        return self.reader.read_head().schema


class ProjectedSource(Reader):
    """A reader that adds constant columns to the reader `stored`."""

    def __init__(
        self, stored: Reader, constants: Mapping[str, pl.Series], schema: Mapping[str, pl.DataType]
    ) -> None:
        """`constants` holds one value per column; a column of `stored` takes precedence.

        A non-empty `schema` replaces the header and the types of `stored`. Its columns that
        are in neither `stored` nor `constants` are null.
        """
        self.stored, self._schema = stored, schema
        self.label, self.format, self.options = stored.label, stored.format, stored.options
        self.is_text_input, self.separator = stored.is_text_input, stored.separator
        self.padded_columns = stored.padded_columns
        self._stored_names = set(stored.column_names)
        header = list(schema or stored.header)
        folded_header = set(map(normalize_column_name, header))
        added = [name for name in constants if normalize_column_name(name) not in folded_header]
        self.header = header + added
        kinds = self.options.types
        text_names = {normalize_column_name(name) for name in kinds if kinds[name] == "text"}
        self._constants = {name: pl.Series([None], dtype=dtype) for name, dtype in schema.items()}
        for name, value in constants.items():
            is_text = name not in schema and normalize_column_name(name) in text_names
            self._constants[name] = cast_to_text(value) if is_text else value

    def select_stored_names(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name in self._stored_names]

    def project_frame(self, frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Return columns `names`. `frame` must contain those that the file stores."""
        columns = [
            _cast_column(frame.get_column(name), self._schema.get(name))
            if name in self._stored_names
            else self._constants[name].new_from_index(0, frame.height)
            for name in names
        ]
        return build_frame(names, columns, frame.height)

    def omit_columns(self, keys: Iterable[str]) -> Reader:
        """Return a reader without the constants in `keys`, or `stored` if none remains."""
        omitted = set(keys) - self._stored_names
        names = [name for name in self.column_names if name not in omitted]
        if self._stored_names.issuperset(names):
            return self.stored
        schema = {name: self._schema[name] for name in names}
        return ProjectedSource(self.stored, {name: self._constants[name] for name in names}, schema)

    def iter_batches(self, names: Sequence[str]) -> Iterator[ProjectedBatch]:
        for batch in self.stored.iter_batches(self.select_stored_names(names)):
            yield ProjectedBatch(
                batch.first_row, batch.row_count, batch.progress_fraction, self, batch
            )

    def read_head(self) -> pl.DataFrame:
        return self.project_frame(self.stored.read_head(), self.column_names)

    def format_row_location(self, row: int) -> str:
        return self.stored.format_row_location(row)

    def describe_input(self) -> dict[str, Any]:
        return self.stored.describe_input()

    def get_stored_readers(self) -> Sequence[Reader]:
        return [self.stored]

    def precompute_hash(self) -> None:
        self.stored.precompute_hash()

    def check_unchanged(self) -> None:
        self.stored.check_unchanged()


def _cast_column(column: pl.Series, dtype: pl.DataType | None) -> pl.Series:
    if dtype is None or column.dtype == dtype:
        return column
    if not dtype.is_nested():
        return column.cast(dtype)
    # Arrow matches struct fields by name, and fills those that an older file lacks with nulls.
    return pl.Series(column.to_arrow().cast(pl.Series(dtype=dtype).to_arrow().type))
