"""The Arrow IPC format, also known as Feather."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from outlier_pipeline.io.formats.columnar import ColumnarReader
from outlier_pipeline.io.formats.polars_reader import get_batch_rows, open_lazy_stream
from outlier_pipeline.io.formats.registry import FileFormat, FormatHandler

if TYPE_CHECKING:
    from outlier_pipeline.io.formats.passthrough.reader import ArrowFile


class ArrowReader(ColumnarReader):
    format = "arrow"

    def open_file(self, path: Path) -> ArrowFile:
        from outlier_pipeline.io.formats.passthrough.ipc_reader import IpcFile

        return IpcFile(path)

    def scan_file(self, path: Path) -> pl.LazyFrame:
        with path.open("rb") as file:
            if file.read(6) == b"ARROW1":
                return pl.scan_ipc(path, glob=False, hive_partitioning=False)
        # The stream format has no footer, so it cannot be scanned lazily.
        return pl.read_ipc_stream(path.read_bytes()).lazy()


def write_arrow(frames: Iterator[pl.DataFrame], path: Path, _: FileFormat) -> None:
    with open_lazy_stream(frames) as query:
        batch_rows = get_batch_rows(len(query.collect_schema()))
        query.sink_ipc(path.absolute(), compression="lz4", record_batch_size=batch_rows)


ARROW = FormatHandler(lambda path, *_: ArrowReader(path), write_arrow, None)
