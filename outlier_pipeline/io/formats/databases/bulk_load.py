"""Stages frames for a table. An existing table is kept, with its constraints and grants."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.core.json_text import encode_json
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    StagedColumn,
    TableName,
    TableWrite,
    quote_identifier,
)
from outlier_pipeline.io.parsing.typed_columns import cast_to_text


@dataclass(frozen=True)
class SourceColumnTypes:
    """The column types of an input that is in the same kind of database as the output."""

    declared_types: Mapping[str, str] = field(default_factory=dict)
    """Read only after the last frame, since a transform changes a type."""
    storage_class_columns: Mapping[str, str] = field(default_factory=dict)


def stage_table(
    database: DatabaseConnection,
    table: TableName,
    frames: Iterator[pl.DataFrame],
    source_types: SourceColumnTypes,
    write_index: int,
) -> TableWrite:
    """Copy one or more frames of one schema to a temporary table, and create `table` if absent."""
    staging_table = f"outlier_pipeline_staged_{write_index}"
    first = next(frames)
    schema = first.schema
    staged_names = {name: f"c{index}" for index, name in enumerate(schema)}
    for index, frame in enumerate(chain([first], frames)):
        portable_columns = [
            _cast_to_portable_type(column.alias(staged_names[column.name])) for column in frame
        ]
        database.stage_frame(staging_table, pl.DataFrame(portable_columns), create_table=index == 0)
    storage_names = {
        name: staged_names[hidden] for name, hidden in source_types.storage_class_columns.items()
    }
    columns = [
        StagedColumn(
            name,
            database.get_sql_type(dtype, source_types.declared_types.get(name)),
            staged_names[name],
            storage_names.get(name),
        )
        for name, dtype in schema.items()
        if name not in source_types.storage_class_columns.values()
    ]
    if database.get_existing_columns(table) is None:
        definitions = ", ".join(f"{quote_identifier(c.name)} {c.declared_type}" for c in columns)
        database.execute(f"CREATE TABLE {quote_identifier(*table)} ({definitions})")
    existing_names = set(database.get_existing_columns(table) or ())
    if missing_names := [
        quote_text(column.name) for column in columns if column.name not in existing_names
    ]:
        message = (
            f"the table {quote_identifier(*table)} has no column {format_list(missing_names, 'or')}"
        )
        raise DataError(message, hint="add the missing columns, or write to a new table")
    generated_names = {
        name for name, (_, is_generated) in database.read_attributes(table).items() if is_generated
    }
    return TableWrite(table, staging_table, [c for c in columns if c.name not in generated_names])


def _cast_to_portable_type(column: pl.Series) -> pl.Series:
    """Cast `column` to a type that both drivers transfer exactly, or else to text."""
    dtype = column.dtype
    if dtype in (pl.String, pl.Binary, pl.Boolean, pl.Float32, pl.Float64):
        return column
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return column.cast(pl.Int64)
    if dtype.is_nested():
        return encode_json(column).set(column.is_null(), None).alias(column.name)
    if dtype.is_temporal():
        return cast_to_text(column).alias(column.name)
    return column.cast(pl.String)
