"""Adapts a reader to the interface of the column parser."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import polars as pl

from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.column_names import Header
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.parsing import ParseOptions, RawCells
from outlier_pipeline.spec.read_options import ReadOptions

_MIN_PROGRESS_FRACTION = 1e-3


class ReaderCellProvider:
    """A `CellProvider` for all rows of a reader, or for one partition of it."""

    def __init__(
        self,
        reader: Reader,
        progress: ProgressCallback = ignore_progress,
        *,
        batches: Sequence[Batch] = (),
        head: pl.DataFrame | None = None,
    ) -> None:
        """`batches` selects a partition. `head`, if given, replaces `reader.read_head()`."""
        self._reader, self._progress, self._batches, self._head = reader, progress, batches, head
        self._row_count: int | None = None
        self._progress_fraction = 0.0

    def map_batches[Result](
        self, names: Sequence[str], function: Callable[[Iterable[RawCells]], Result]
    ) -> Iterator[Result]:
        if self._batches:
            # Partitions are already processed in parallel, so each uses one thread.
            yield from (function(batch.read_cells(names)) for batch in self._batches)
            return

        def process_batch(batch: Batch) -> tuple[int, float, Result]:
            end_row = batch.first_row + batch.row_count
            return end_row, batch.progress_fraction, function(batch.read_cells(names))

        for end_row, fraction, result in map_ordered(
            process_batch, self._reader.iter_batches(names)
        ):
            self._row_count, self._progress_fraction = end_row, fraction
            self._progress("Reading", fraction)
            yield result

    def read_head(self) -> pl.DataFrame:
        return self._reader.read_head() if self._head is None else self._head

    def format_row_location(self, row: int) -> str:
        first_row = self._batches[0].first_row if self._batches else 0
        return self._reader.format_row_location(first_row + row)

    def __length_hint__(self) -> int:
        return int((self._row_count or 0) / max(self._progress_fraction, _MIN_PROGRESS_FRACTION))

    @property
    def row_count(self) -> int:
        """The reader's row count. It requires a pass only if `map_batches` has not made one."""
        if self._row_count is None:
            self._row_count = sum(batch.row_count for batch in self._reader.iter_batches([]))
        return self._row_count


def build_parse_options(
    reader: Reader, options: ReadOptions, locked_types: Mapping[str, ColumnType]
) -> ParseOptions:
    """Combine `options` and `locked_types`, keyed by the column names of `reader`."""
    header = Header(reader.column_names)

    def resolve_names[Result](values: Mapping[str, Result]) -> dict[str, Result]:
        return {
            match: value for name, value in values.items() for match in header.find_matches(name)
        }

    return ParseOptions(
        decimal_separator=options.decimal,
        date_format=options.date_format,
        zone_offsets=options.zone_offsets,
        missing_markers=options.missing,
        declared_kinds=resolve_names(options.types),
        field_separator=reader.separator,
        padded_columns=frozenset(reader.padded_columns),
        is_text_input=reader.is_text_input,
        locked_types=resolve_names(locked_types),
    )
