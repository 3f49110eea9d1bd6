"""Selects the reader for an in-memory frame."""

import sys

import polars as pl

from outlier_pipeline.core.errors import append_hint
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.polars_reader import LazyFrameReader, PolarsFrameReader


def open_frame(data: object) -> Reader:
    """Return a reader for the Polars or pandas frame `data`, or raise `TypeError`."""
    if isinstance(data, pl.DataFrame):
        return PolarsFrameReader(data)
    if isinstance(data, pl.LazyFrame):
        return LazyFrameReader(data)
    # If pandas has not been imported, `data` cannot be a pandas frame.
    if "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame):
        from outlier_pipeline.io.formats.pandas_reader import PandasReader

        return PandasReader(data)
    message = (
        "expected a Polars DataFrame or LazyFrame, a pandas DataFrame or a path, "
        f"found {type(data).__name__}"
    )
    conversion = "data.to_frame()" if hasattr(data, "to_frame") else "polars.DataFrame(data)"
    raise TypeError(append_hint(message, f"make a frame of it with {conversion}"))
