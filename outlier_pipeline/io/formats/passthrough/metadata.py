"""Keeps key-value metadata that describes the data consistent with the output."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import pyarrow as pa

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.io.formats.passthrough.footer import ARROW_SCHEMA_KEY
from outlier_pipeline.io.formats.passthrough.reader import ArrowFile, Metadata

_PANDAS, _GEO = b"pandas", b"geo"
# Readers prefer these copies of the schema, so a stale one hides or misreads columns.
_SCHEMA_KEYS = (
    b"org.apache.spark.sql.parquet.row.metadata",
    b"parquet.avro.schema",
    b"avro.schema",
    b"iceberg.schema",
)


@dataclass(frozen=True)
class RangeIndex:
    """Row labels that pandas stores only in the metadata."""

    name: Any
    column_name: str
    labels: range

    @property
    def is_named(self) -> bool:
        return bool(self.column_name == self.name)

    def get_labels(self, first_row: int, row_count: int) -> pa.ChunkedArray:
        labels = self.labels[first_row : first_row + row_count]
        series = pl.int_range(labels.start, labels.stop, labels.step, eager=True)
        return pa.chunked_array([series.to_arrow()])


def _parse_pandas(metadata: Metadata) -> dict[str, Any] | None:
    """Return None if the key is missing, or its value lacks the structure that pandas writes."""
    try:
        parsed = json.loads(metadata.get(_PANDAS, b""))
    except ValueError:
        return None
    match parsed:
        case {"index_columns": list(), "columns": list(columns)}:
            return dict(parsed) if all(isinstance(column, dict) for column in columns) else None
    return None


def find_range_index(reader: ArrowFile) -> RangeIndex | None:
    """Return the RangeIndex, or None for the default index, whose labels are row numbers."""
    match _parse_pandas(reader.metadata):
        case {"index_columns": [{"start": int(a), "stop": int(b), "step": int(step)} as index]}:
            name, labels = index.get("name"), range(a, b, step or 1)
            is_default = name is None and (a, step) == (0, 1)
            # pandas also ignores a range whose length is not the row count.
            if not is_default and len(labels) == reader.row_count:
                taken = {"", *(column.field.name for column in reader.columns)}
                candidates = [name, *(f"__index_level_{n}__" for n in range(len(taken)))]
                free = (
                    candidate
                    for candidate in candidates
                    if isinstance(candidate, str) and candidate not in taken
                )
                return RangeIndex(name, next(free), labels)
    return None


def merge_metadata(inputs: Sequence[Metadata]) -> Metadata:
    """Return the metadata entries that are valid for all files that are written to one output."""
    merged = {}
    for key, value in inputs[0].items():
        values = {metadata.get(key) for metadata in inputs}
        if len(values) == 1 or key in (_PANDAS, ARROW_SCHEMA_KEY):
            merged[key] = value
        elif key == _GEO:
            merged[key] = _merge_geo(
                [
                    json.loads(input_metadata[key])
                    for input_metadata in inputs
                    if key in input_metadata
                ]
            )
    return merged


def _merge_geo(documents: Sequence[dict[str, Any]]) -> bytes:
    for document in documents:
        for column in document["columns"].values():
            column.pop("bbox", None)
            column["geometry_types"] = []
    first = documents[0]
    if any(document["columns"] != first["columns"] for document in documents):
        names = format_list(map(quote_text, first["columns"]))
        message = f"the input files differ in the coordinate system or the encoding of {names}"
        raise DataError(message, hint="run the files separately")
    return json.dumps(first).encode()


def update_metadata(
    metadata: Metadata, new_fields: Sequence[pa.Field], index: RangeIndex | None
) -> Metadata:
    """`new_fields` were added or changed type. `index` is now stored as a column."""
    if not new_fields and not index:
        return metadata
    updated = {key: value for key, value in metadata.items() if key not in _SCHEMA_KEYS}
    if (pandas := _parse_pandas(metadata)) is None:
        return updated
    entries = {entry.get("field_name", entry.get("name")): entry for entry in pandas["columns"]}
    if index:
        pandas["index_columns"] = [index.column_name]
        entry = {"name": index.name, "field_name": index.column_name}
        entries[index.column_name] = entry | _describe_type(pa.int64())
    for field in new_fields:
        entry = entries.get(field.name, {"name": field.name, "field_name": field.name})
        entries[field.name] = entry | _describe_type(field.type, entry.get("numpy_type", ""))
    if any(entries[field.name]["name"] == field.name for field in new_fields):
        # pandas casts every column label to this type, and an added column's name is a string.
        labels = pandas.get("column_indexes", [])
        if len(labels) != 1 or labels[0].get("pandas_type") not in ("unicode", "object"):
            pandas["column_indexes"] = []
    pandas["columns"] = list(entries.values())
    return updated | {_PANDAS: json.dumps(pandas).encode()}


def _describe_type(dtype: pa.DataType, previous_type: str = "") -> dict[str, Any]:
    pandas_type = numpy_type = "object"
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_boolean(dtype):
        pandas_type = numpy_type = f"float{dtype.bit_width}"
        if not pa.types.is_floating(dtype):
            pandas_type = numpy_type = str(dtype)
        elif previous_type.startswith(("Int", "UInt", "Float")):
            numpy_type = numpy_type.capitalize()
    return {"pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": None}
