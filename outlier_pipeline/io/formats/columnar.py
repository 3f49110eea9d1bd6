"""The base class of the Parquet and Arrow IPC readers."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from outlier_pipeline.io.formats.base import HEAD_ROWS, Batch, FileReader, FrameBatch
from outlier_pipeline.io.formats.limits import check_column_count
from outlier_pipeline.io.formats.polars_reader import get_batch_rows

if TYPE_CHECKING:
    from outlier_pipeline.io.formats.passthrough.reader import ArrowFile
    from outlier_pipeline.io.formats.passthrough.table import ArrowTable


class ColumnarReader(FileReader):
    """Reads a file with PyArrow, or with Polars if PyArrow does not support one of its types."""

    table: ArrowTable | None = None
    """None if the file has a type that only Polars implements, such as Int128."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa

        from outlier_pipeline.io.formats.passthrough.reader import translate_arrow_errors
        from outlier_pipeline.io.formats.passthrough.table import ArrowTable

        super().__init__(path)
        with translate_arrow_errors(f"read {self.label}"):
            try:
                self.table = ArrowTable(self.open_file(path.absolute()))
                self.header, self.row_count = self.table.header, self.table.reader.row_count
            except pa.ArrowNotImplementedError:
                self._scan = self.scan_file(path.absolute())
                self.header = self._scan.collect_schema().names()
                self.row_count = self._scan.select(pl.len()).collect().item()
        check_column_count(self.label, len(self.header))

    @abstractmethod
    def open_file(self, path: Path) -> ArrowFile: ...

    @abstractmethod
    def scan_file(self, path: Path) -> pl.LazyFrame: ...

    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        return self.table.iter_batches(names) if self.table else self._iter_scan_batches(names)

    def _iter_scan_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        selected = list(names) or self.column_names[:1]
        indices = [self.column_indices[name] for name in selected]
        query = self._scan.select(pl.nth(index).alias(f"c{index}") for index in indices)
        first_row, total, size = 0, self.row_count, get_batch_rows(len(selected))
        for frame in query.collect_batches(chunk_size=size) if total else [query.collect()]:
            frame.columns, stop = selected, first_row + frame.height
            yield FrameBatch(first_row, frame.height, stop / max(total, 1), frame)
            first_row = stop

    def read_head(self) -> pl.DataFrame:
        if self.table:
            return self.table.read_head()
        head = self._scan.head(HEAD_ROWS).collect()
        head.columns = self.column_names
        return head
