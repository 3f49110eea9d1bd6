"""Detects values that the type affinity of an SQLite column would change."""

from typing import Literal

from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    StagedColumn,
    TableWrite,
    build_conversion_error,
)

type Affinity = Literal["TEXT", "NUMERIC", "REAL", "BLOB"]
"""INTEGER affinity stores the same values as NUMERIC."""

_RESTORED = """CASE {1} WHEN 'integer' THEN CAST({0} AS NUMERIC) WHEN 'real' THEN CAST({0} AS REAL)
    WHEN 'blob' THEN unhex(substr({0}, 3, length({0}) - 3)) ELSE {0} END"""
# In the order of precedence of https://sqlite.org/datatype3.html#determination_of_column_affinity
_AFFINITIES: dict[Affinity, tuple[str, ...]] = {
    "NUMERIC": ("INT",),
    "TEXT": ("CHAR", "CLOB", "TEXT"),
    "BLOB": ("BLOB",),
    "REAL": ("REAL", "FLOA", "DOUB"),
}


def _get_affinity(declared: str, is_strict: bool) -> Affinity:
    declared = declared.upper()
    if not declared or (is_strict and declared == "ANY"):
        return "BLOB"
    matches = (name for name, parts in _AFFINITIES.items() if any(p in declared for p in parts))
    return next(matches, "NUMERIC")


def read_column_types(
    database: DatabaseConnection, table_name: str
) -> dict[str, tuple[str, Affinity]]:
    """Return each column's declared type and affinity."""
    sql = """SELECT c.name, c.type, t.strict
        FROM pragma_table_list(?) AS t, pragma_table_xinfo(t.name, 'main') AS c
        WHERE t.schema = 'main'"""
    return {
        name: (declared, _get_affinity(declared, is_strict))
        for name, declared, is_strict in database.fetch_rows(sql, table_name)
    }


def build_staged_value(column: StagedColumn) -> str:
    """Return SQL for the value in its original storage class, from the table alias `staged`."""
    value = f"staged.{column.staged_name}"
    return (
        _RESTORED.format(value, f"staged.{column.storage_class_column}")
        if column.storage_class_column
        else value
    )


def build_stored_value(column: StagedColumn, affinity: Affinity) -> str:
    """Return SQL for the staged value as a column of this affinity stores it."""
    value = build_staged_value(column)
    if affinity == "BLOB":
        return value
    if affinity == "TEXT":
        return f"iif(typeof({value}) = 'blob', {value}, CAST({value} AS TEXT))"
    # The comparison applies numeric affinity, so it is true only for a well-formed number.
    return f"iif(CAST({value} AS NUMERIC) = {value}, CAST({value} AS {affinity}), {value})"


def _build_loss_condition(column: StagedColumn, affinity: Affinity) -> str:
    staged, stored = build_staged_value(column), build_stored_value(column, affinity)
    decimal_count = f"iif(instr({staged}, '.'), length({staged}) - instr({staged}, '.'), 0)"
    # Decimals are staged as text: '1.50' may become 1.5, but '007' must not become 7.
    return f"""CASE WHEN typeof({stored}) = typeof({staged}) THEN 0
        WHEN typeof({staged}) = 'text'
            THEN {staged} NOT IN (CAST({stored} AS TEXT), printf('%.*f', {decimal_count}, {stored}))
        ELSE CAST({stored} AS NUMERIC) <> {staged} END"""


def check_conversions(database: DatabaseConnection, write: TableWrite) -> None:
    """Raise DataError, naming the column, if a staged value cannot be stored unchanged."""
    types = read_column_types(database, write.table[-1])
    cases = " ".join(
        f"WHEN {_build_loss_condition(column, affinity)} THEN {index}"
        for index, column in enumerate(write.columns)
        if (affinity := types[column.name][1]) != "BLOB"
    )
    if not cases:
        return
    source = f"{write.staging_table} AS staged"
    for row_id, index in database.fetch_rows(
        f"SELECT rowid, CASE {cases} END AS lossy FROM {source} WHERE lossy IS NOT NULL LIMIT 1"
    ):
        column = write.columns[index]
        declared, affinity = types[column.name]
        ((staged, stored),) = database.fetch_rows(
            f"SELECT {build_staged_value(column)}, {build_stored_value(column, affinity)} "
            f"FROM {source} WHERE rowid = {row_id}"
        )
        raise build_conversion_error(write, column, declared, str(staged), str(stored))
