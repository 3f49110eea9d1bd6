"""Detects values that the type of a PostgreSQL column would change."""

from dataclasses import dataclass

from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    StagedColumn,
    TableWrite,
    build_conversion_error,
    quote_identifier,
    translate_database_errors,
)

_INTEGER_TYPES = ("smallint", "integer", "bigint")
_FLOAT_TYPES = ("real", "double precision")
NATIVE_TYPES = (*_INTEGER_TYPES, *_FLOAT_TYPES, "boolean", "bytea", "text")
"""The types that the driver transfers in binary. All others are transferred as text."""

# Excludes identifiers that only look numeric: 02134, +4420, 1E5.
_NUMBER_PATTERN = r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]+)?$"
_DATE_PATTERN = "^[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME_PATTERN = "^[0-9]{1,2}:"
_SUBMICROSECOND_PATTERN = r"\.[0-9]{6}0*[1-9]"


@dataclass(frozen=True)
class ColumnType:
    declared: str
    base: str
    """Without domain, length or scale. For an array, the type of its elements."""
    category: str
    """The `pg_type.typcategory` of `base`."""
    is_array: bool


def read_column_types(database: DatabaseConnection, write: TableWrite) -> dict[str, ColumnType]:
    sql = """WITH RECURSIVE resolved (name, declared, type_id, is_array) AS (
            SELECT attname::text, format_type(atttypid, atttypmod), atttypid, false
            FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
            UNION ALL
            SELECT name, declared, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                is_array OR typtype <> 'd'
            FROM resolved JOIN pg_type ON oid = type_id WHERE typtype = 'd' OR typcategory = 'A')
        SELECT name, declared, format_type(type_id, -1), typcategory::text, is_array
        FROM resolved JOIN pg_type ON oid = type_id WHERE typtype <> 'd' AND typcategory <> 'A'"""
    rows = database.fetch_rows(sql, quote_identifier(*write.table))
    return {name: ColumnType(*attributes) for name, *attributes in rows}


def build_cast(column: StagedColumn, target: ColumnType) -> str:
    """Return SQL for the stored value. The cast through text rejects 1.25 as an integer."""
    return f"{column.staged_name}::text::{target.declared}"


def _build_equivalence(column: StagedColumn, target: ColumnType) -> str:
    """An SQL condition: the stored value equals the staged value, although their text differs."""
    staged, stored = f"{column.staged_name}::text", build_cast(column, target)
    suffix = "[]" if target.is_array else ""

    def compare_as(wide_type: str, pattern: str = "", stored: str = f"{stored}::text") -> str:
        condition = f"{stored}::{wide_type}{suffix} = {staged}::{wide_type}{suffix}"
        if pattern and not target.is_array:
            return f"CASE WHEN {staged} ~ {_quote_pattern(pattern)} THEN {condition} END"
        return condition

    match target.category:
        case "N" if target.base == "money":
            return compare_as("numeric", _NUMBER_PATTERN, stored)
        case "N":
            return compare_as("numeric", _NUMBER_PATTERN)
        case "D" | "T":
            if target.category == "T":
                condition = compare_as("interval")
            elif target.base.startswith("time "):
                condition = compare_as("timetz", _TIME_PATTERN)
            else:
                condition = compare_as("timestamptz", _DATE_PATTERN)
            return f"{staged} !~ {_quote_pattern(_SUBMICROSECOND_PATTERN)} AND {condition}"
        case "S":
            return compare_as("text")
        case "C" | "R":
            # The fields of a composite or range can be rounded, so its text must be identical.
            return "false"
        case _:
            return f"{stored}::text = {staged}::{target.base}{suffix}::text"


def _quote_pattern(pattern: str) -> str:
    """Dollar quoting does not depend on `standard_conforming_strings`."""
    return f"$pattern${pattern}$pattern$"


def _build_loss_condition(column: StagedColumn, target: ColumnType) -> str:
    staged, stored = f"{column.staged_name}::text", build_cast(column, target)
    if column.declared_type in _INTEGER_TYPES and target.base in _FLOAT_TYPES:
        # A float's text is the shortest that identifies it, not its exact integer value.
        return f"{stored}::bigint <> {staged}::bigint"
    return f"""CASE WHEN {staged} IS NULL OR {stored}::text COLLATE "C" = {staged} THEN false
        ELSE ({_build_equivalence(column, target)}) IS NOT TRUE END"""


def check_conversions(database: DatabaseConnection, write: TableWrite) -> None:
    """Raise DataError, naming the column, if a staged value cannot be stored unchanged."""
    types = read_column_types(database, write)
    # One query per column: the error of a failed cast names no column, and ends the transaction.
    for column in write.columns:
        target = types[column.name]
        if column.declared_type == target.declared and target.declared in NATIVE_TYPES:
            continue
        condition = _build_loss_condition(column, target)
        values = f"{column.staged_name}::text, {build_cast(column, target)}::text"
        attempt = f"write column {quote_text(column.name)} of {quote_identifier(*write.table)}"
        with translate_database_errors(database.location, attempt):
            rows = database.fetch_rows(
                f"SELECT {values} FROM {write.staging_table} WHERE {condition} LIMIT 1"
            )
        if rows:
            raise build_conversion_error(write, column, target.declared, *rows[0])
