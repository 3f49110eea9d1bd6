"""The Parquet format."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from outlier_pipeline.io.formats.columnar import ColumnarReader
from outlier_pipeline.io.formats.polars_reader import get_batch_rows, open_lazy_stream
from outlier_pipeline.io.formats.registry import FileFormat, FormatHandler

if TYPE_CHECKING:
    from outlier_pipeline.io.formats.passthrough.reader import ArrowFile


class ParquetReader(ColumnarReader):
    format = "parquet"

    def open_file(self, path: Path) -> ArrowFile:
        from outlier_pipeline.io.formats.passthrough.parquet_reader import ParquetFile

        return ParquetFile(path)

    def scan_file(self, path: Path) -> pl.LazyFrame:
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def write_parquet(frames: Iterator[pl.DataFrame], path: Path, _: FileFormat) -> None:
    with open_lazy_stream(frames) as query:
        batch_rows = get_batch_rows(len(query.collect_schema()))
        query.sink_parquet(path.absolute(), compression="snappy", row_group_size=batch_rows)


PARQUET = FormatHandler(lambda path, *_: ParquetReader(path), write_parquet, None)
