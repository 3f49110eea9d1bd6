"""Concatenates Parquet files or Arrow IPC files that have the same column names."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from outlier_pipeline.io.formats.passthrough.conversion import convert_to_polars
from outlier_pipeline.io.formats.passthrough.output import open_output
from outlier_pipeline.io.formats.passthrough.rows import decode_dictionary
from outlier_pipeline.io.formats.passthrough.schema import build_schema, find_common_layout
from outlier_pipeline.io.formats.passthrough.table import ArrowTable


def concatenate_tables(tables: Sequence[ArrowTable], path: Path, format_name: str) -> None:
    """Where a column's Arrow types differ, such as string and large_string, Polars' is used."""
    empty = tables[0].read_head().clear()
    layouts = {name: find_common_layout(tables, name) for name in empty.columns}
    columns = {name: layout or empty[name].to_arrow().type for name, layout in layouts.items()}
    with open_output(path, format_name, build_schema(tables, columns)) as output:
        for table in tables:
            for batch in table.iter_batches(empty.columns):
                arrays = batch.read_arrays(empty.columns)
                output.append_buffered(
                    [
                        decode_dictionary(arrays[name], layout.field.type)
                        if layout
                        else pa.chunked_array(
                            [convert_to_polars(arrays[name], table.columns[name]).to_arrow()]
                        )
                        for name, layout in layouts.items()
                    ]
                )
