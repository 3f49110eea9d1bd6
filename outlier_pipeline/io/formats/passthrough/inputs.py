"""Finds the Arrow data beneath readers that combine files or add partition columns."""

from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.columnar import ColumnarReader
from outlier_pipeline.io.formats.passthrough.table import ArrowTable


def get_arrow_tables(reader: Reader) -> list[ArrowTable]:
    """Return one table per file, or none unless PyArrow reads every file in the same format."""
    files = reader.get_stored_readers()
    tables = [file.table for file in files if isinstance(file, ColumnarReader) and file.table]
    return tables if len(tables) == len(files) and len(set(map(type, files))) == 1 else []


def find_widened_columns(batch: Batch, tables: list[ArrowTable]) -> set[str]:
    """Return the columns whose type in `batch` differs from their type in one of `tables`."""
    if (unified := batch.read_unified_schema()) is None:
        return set()
    return {
        name
        for table in tables
        for name, dtype in table.get_polars_schema().items()
        if unified.get(name, dtype) != dtype
    }
