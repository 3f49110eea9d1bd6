"""A table or a query as an input: one snapshot, which every pass reads."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.core.column_names import deduplicate_names
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch, Reader, select_columns
from outlier_pipeline.io.formats.databases.connection import (
    QueryColumn,
    quote_identifier,
    translate_database_errors,
)
from outlier_pipeline.io.formats.databases.registry import open_connection
from outlier_pipeline.io.formats.databases.url import resolve_database_location
from outlier_pipeline.io.storage.spool import spill_to_disk
from outlier_pipeline.spec.models import Spec

_BATCH_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class DatabaseBatch(Batch):
    reader: DatabaseReader
    load_frame: Callable[[], pl.DataFrame]
    is_raw: bool = False
    """Whether cells stay in the database's text format, to be written back unchanged."""

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        frame = select_columns(self.load_frame(), names)
        if self.is_raw or not names:
            return frame
        return pl.DataFrame(list(map(self.reader.parse_column, frame)), height=frame.height)


class DatabaseReader(Reader):
    """Spills `frames` to disk, and infers the dtypes of the `columns` that arrive as text."""

    def __init__(self, columns: Sequence[QueryColumn], frames: Iterable[pl.DataFrame]) -> None:
        self.header = [column.name for column in columns]
        self.query_columns = dict(zip(self.column_names, columns, strict=True))
        mixed_names = [
            name for name, column in self.query_columns.items() if column.storage_class_expression
        ]
        stored_names = deduplicate_names(
            [*self.column_names, *(f"\0{name}" for name in mixed_names)]
        )
        self.storage_class_columns = dict(
            zip(mixed_names, stored_names[len(columns) :], strict=True)
        )
        """For each column of mixed types, the hidden column that holds its storage classes."""
        self.read_tables: set[Hashable] = set()
        self._dtypes: dict[str, pl.DataType] = {}
        self._batches: list[tuple[int, Callable[[], pl.DataFrame]]] = []
        for frame in _coalesce_frames(frames):
            frame.columns = stored_names
            self._update_dtypes(frame)
            self._batches.append((frame.height, spill_to_disk(frame)))

    def _update_dtypes(self, frame: pl.DataFrame) -> None:
        """A column stays text if its type cannot hold one cell: NaN, infinity, or a 39th digit."""
        for name, column in self.query_columns.items():
            if column.parse and self._dtypes.get(name) != pl.String:
                cells = frame.get_column(name)
                parsed = column.parse(cells)
                is_lossless = (
                    parsed.null_count() == cells.null_count() and parsed.dtype != pl.String
                )
                dtype = parsed.dtype if is_lossless else pl.String()
                self._dtypes[name] = self._widen_dtype(name, dtype, cells)

    def _widen_dtype(self, name: str, dtype: pl.DataType, cells: pl.Series) -> pl.DataType:
        previous = self._dtypes.get(name, dtype)
        if (
            not isinstance(dtype, pl.Decimal)
            or not isinstance(previous, pl.Decimal)
            or previous == dtype
        ):
            return dtype
        wider = previous if previous.scale > dtype.scale else dtype
        earlier = (
            load_frame().get_column(name) for _, load_frame in self._batches if wider is dtype
        )
        is_lossless = all(
            series.cast(wider, strict=False).null_count() == series.null_count()
            for series_group in ([cells], earlier)
            for series in series_group
        )
        return wider if is_lossless else pl.String()

    def parse_column(self, cells: pl.Series) -> pl.Series:
        dtype, parse = self._dtypes.get(cells.name), self.query_columns[cells.name].parse
        if dtype is None or parse is None or dtype == pl.String:
            return cells
        return cells.cast(dtype) if dtype.is_decimal() else parse(cells)

    def iter_batches(self, names: Sequence[str]) -> Iterator[DatabaseBatch]:
        first_row = 0
        for batch_number, (row_count, load_frame) in enumerate(self._batches, 1):
            yield DatabaseBatch(
                first_row, row_count, batch_number / len(self._batches), self, load_frame
            )
            first_row += row_count

    def read_head(self) -> pl.DataFrame:
        first_batch = next(self.iter_batches(self.column_names))
        return first_batch.read_frame(self.column_names).head(HEAD_ROWS)


def _coalesce_frames(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield `frames` concatenated into one or more batches of about `_BATCH_BYTES`."""
    pending_frames: list[pl.DataFrame] = []
    byte_count = 0.0
    for frame in frames:
        if byte_count >= _BATCH_BYTES:
            yield pl.concat(pending_frames, rechunk=True)
            pending_frames, byte_count = [], 0
        pending_frames.append(frame)
        byte_count += frame.estimated_size()
    yield pl.concat(pending_frames, rechunk=True)


def open_database(spec: Spec) -> DatabaseReader:
    """Read the input table or query of `spec` in one read-only transaction."""
    settings, location = spec.settings.input, resolve_database_location(spec, "input")
    operation = f"read {location.label}"
    with (
        translate_io_errors(operation),
        open_connection(location, operation, read_only=True) as database,
        translate_database_errors(location, operation),
    ):
        table = database.parse_table_name(settings.table) if settings.table else None
        query = (settings.query or "").strip().rstrip(";")
        select = database.build_select_query(table) if table else query
        reader = DatabaseReader(*database.read_query(select, table))
        reader.read_tables = database.get_read_tables(select, table)
    reader.label = f"{quote_identifier(*table) if table else 'the query'} in {location.label}"
    reader.format, reader.options, reader.input_location = database.kind, settings, location
    return reader
