"""The CSV and TSV handlers, and the writer of frames as UTF-8 delimited text."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import polars as pl

from outlier_pipeline.io.formats.delimited.reader import DelimitedReader, TsvReader
from outlier_pipeline.io.formats.delimited.rewriter import rewrite_delimited
from outlier_pipeline.io.formats.nested_types import flatten_column
from outlier_pipeline.io.formats.registry import FileFormat, FormatHandler
from outlier_pipeline.io.storage.compression import open_compressed_writer


def write_delimited(frames: Iterator[pl.DataFrame], path: Path, file_format: FileFormat) -> None:
    """Write `frames` with the separator and the compression of `file_format`."""
    separator = file_format.separator or ","
    with open_compressed_writer(path, file_format.compression) as file:
        for index, frame in enumerate(frames):
            flattened = pl.DataFrame([_widen_float(flatten_column(column)) for column in frame])
            buffer = BytesIO()
            _quote_blank_records(flattened).write_csv(
                buffer, include_header=index == 0, separator=separator, float_scientific=False
            )
            file.write(buffer.getbuffer())


def _widen_float(column: pl.Series) -> pl.Series:
    """Cast to Float64 via text, because the CSV writer prints Float32 0.1 as 0.100000001."""
    if not column.dtype.is_float() or column.dtype == pl.Float64:
        return column
    return column.cast(pl.String).cast(pl.Float64)


def _quote_blank_records(frame: pl.DataFrame) -> pl.DataFrame:
    """Make the first cell of each all-null row `""`, so that it is not read as a blank line."""
    if not all(column.has_nulls() for column in frame):
        return frame
    blank_mask = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
    if not blank_mask.any():
        return frame
    first_column = frame.to_series()
    text = first_column.alias("first").cast(pl.String).set(blank_mask, "")
    return frame.clone().replace_column(0, text.alias(first_column.name))


CSV = FormatHandler(DelimitedReader, write_delimited, rewrite_delimited)
TSV = FormatHandler(TsvReader, write_delimited, rewrite_delimited)
