"""Records which text columns a writer converts, for the summary."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypedDict

import polars as pl

from outlier_pipeline.io.formats.base import Reader


class ConversionSummary(TypedDict, total=False):
    conversions: list[dict[str, str]]


@contextmanager
def summarize_conversions(reader: Reader, summary: ConversionSummary) -> Iterator[None]:
    """Set `summary["conversions"]` if the block converts columns of `reader` or of its files."""
    entries: list[dict[str, str]] = []
    for target in (reader, *getattr(reader, "file_readers", ())):
        target.conversions = entries
    yield
    if entries:
        # The copy excludes conversions that are made after the block, such as for `Result.cleaned`.
        summary["conversions"] = entries.copy()


def record_conversions(reader: Reader, dtypes: Mapping[str, pl.DataType | None]) -> None:
    """Add `dtypes` to `reader.conversions`. A dtype of None means that the column remains text."""
    if reader.conversions is None:
        return
    # A set keeps this linear for inputs with thousands of columns.
    recorded = {(entry["column"], entry["type"]) for entry in reader.conversions}
    for name, dtype in dtypes.items():
        if dtype and (name, type_name := dtype.base_type().__name__) not in recorded:
            reader.conversions.append({"column": name, "type": type_name})
