"""SQLite, where each cell has its own storage class, whatever type its column declares."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import polars as pl
from adbc_driver_manager import dbapi
from adbc_driver_sqlite import StatementOptions
from adbc_driver_sqlite.dbapi import connect

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.base import HEAD_ROWS
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    QueryColumn,
    StagedColumn,
    TableName,
    TableWrite,
    quote_identifier,
)
from outlier_pipeline.io.formats.databases.sqlite_conversion import (
    build_staged_value,
    check_conversions,
)
from outlier_pipeline.io.formats.databases.sqlite_verification import (
    Violations,
    check_foreign_keys,
    compare_rows,
    find_orphans,
)
from outlier_pipeline.io.storage.local import LocalPath

_BATCH_ROWS = 16_384
_READ_OPCODES = ("OpenRead", "VOpen")
_WRITE_OPCODES = ("OpenWrite", "Clear", "VUpdate")
_CTE_NAME = "outlier_pipeline_rows"
_EXAMPLE_LITERALS = {"INTEGER": "0", "REAL": "0.5", "TEXT": "''", "BLOB": "x'00'"}
_VALUE_CLASS_SQL = """CASE
    WHEN typeof({0}) = 'integer' AND {0} NOT BETWEEN -(1 << 53) AND 1 << 53 THEN 'long'
    WHEN typeof({0}) = 'text' AND {0} GLOB '*[0-9],[0-9]*' THEN 'comma'
    ELSE nullif(typeof({0}), 'null') END"""
_VALUE_CLASSES_BY_TYPE = {
    "TEXT": {"text", "comma"},
    "INTEGER": {"integer", "long"},
    "REAL": {"integer", "real"},
    "BLOB": {"blob"},
}


def _build_select_prefix(select: str, aliases: Sequence[str]) -> str:
    return f"WITH {_CTE_NAME} ({', '.join(aliases)}) AS ({select}\n) SELECT"


def _find_common_type(value_classes: set[str]) -> str | None:
    return next(
        (kind for kind, allowed in _VALUE_CLASSES_BY_TYPE.items() if value_classes <= allowed), None
    )


def _plan_column(
    name: str, alias: str, value_classes: set[str], declared: str | None
) -> tuple[QueryColumn, str]:
    """Return how to read a column that has `value_classes`, and the SQL type it is read as."""
    if sql_type := _find_common_type(value_classes):
        declared = sql_type if declared is None else declared
        return QueryColumn(name, declared, f"CAST({alias} AS {sql_type})"), sql_type
    # Unlike a cast, quote() keeps every digit of a real.
    text = f"quote({alias})"
    if "comma" in value_classes:
        # In a column with decimal commas, the real 1.234 must not be parsed as 1234.
        text += f" || iif({text} GLOB '*.[0-9][0-9][0-9]', '0', '')"
    expression = f"iif(typeof({alias}) IN ('text', 'null'), {alias}, {text})"
    return QueryColumn(name, declared or "", expression, f"typeof({alias})"), "TEXT"


class SQLiteConnection(DatabaseConnection):
    kind = "sqlite"

    def _connect(self, read_only: bool) -> dbapi.Connection:
        self._written_tables: set[Hashable] = set()
        self._prior_orphans: dict[str, Violations] = {}
        if read_only and not self._path.is_file():
            raise DataError(f"the database {self._path} does not exist")
        return connect(f"{self._path.absolute().as_uri()}?mode={'ro' if read_only else 'rwc'}")

    @property
    def _path(self) -> Path:
        assert self.location.path is not None
        return self.location.path

    def begin_transaction(self, read_only: bool) -> None:
        self.fetch_rows("PRAGMA busy_timeout = 5000")

    def release_locks(self) -> None:
        self._connection.rollback()

    def open_cursor(self) -> dbapi.Cursor:
        cursor = super().open_cursor()
        cursor.adbc_statement.set_options(**{StatementOptions.BATCH_ROWS.value: str(_BATCH_ROWS)})
        return cursor

    def parse_table_name(self, table: Sequence[str]) -> TableName:
        return tuple(table)

    def build_select_query(self, table: TableName) -> str:
        return f"SELECT * FROM {quote_identifier(*table)} NOT INDEXED"

    def read_attributes(self, table: TableName) -> dict[str, tuple[str, bool]]:
        sql = "SELECT name, type, hidden FROM pragma_table_xinfo(?, 'main')"
        return {
            name: (kind, bool(hidden)) for name, kind, hidden in self.fetch_rows(sql, table[-1])
        }

    def read_query(
        self, select: str, table: TableName | None
    ) -> tuple[list[QueryColumn], Iterator[pl.DataFrame]]:
        names = self.get_column_names(select)
        aliases = [f"c{index}" for index in range(len(names))]
        # A query may cost as much for its first rows as for all rows, so only a table is sampled.
        classes = self._sample_value_classes(select, aliases) if table else None
        classes = classes or self._scan_value_classes(select, aliases)
        attributes = self.read_attributes(table) if table else {}
        plans = [
            _plan_column(name, alias, value_classes, attributes.get(name, [None])[0])
            for name, alias, value_classes in zip(names, aliases, classes, strict=True)
        ]
        columns = [column for column, _ in plans]
        selected = [(column.expression, sql_type) for column, sql_type in plans]
        selected += [(sql, "TEXT") for c in columns if (sql := c.storage_class_expression)]
        # The driver infers each column's type from the first rows, so an example row is prepended.
        examples = ", ".join(
            f"{_EXAMPLE_LITERALS[kind]} AS c{i}" for i, (_, kind) in enumerate(selected)
        )
        expressions = ", ".join(expression for expression, _ in selected)
        union = f"{examples} UNION ALL SELECT {expressions} FROM {_CTE_NAME}"
        frames = self.iter_frames(f"{_build_select_prefix(select, aliases)} {union}")
        return columns, (frame.slice(1) if i == 1 else frame for i, frame in enumerate(frames))

    def _scan_value_classes(self, select: str, aliases: Sequence[str]) -> list[set[str]]:
        """Return the set of `_VALUE_CLASS_SQL` results in each column of `select`."""
        aggregates = ", ".join(
            f"ifnull(group_concat(DISTINCT {_VALUE_CLASS_SQL.format(a)}), '')" for a in aliases
        )
        (row,) = self.fetch_rows(
            f"{_build_select_prefix(select, aliases)} {aggregates} FROM {_CTE_NAME}"
        )
        return [set(value_classes.split(",")) - {""} for value_classes in row]

    def _sample_value_classes(self, select: str, aliases: Sequence[str]) -> list[set[str]] | None:
        """Return the first rows' value classes, or None if a later row has another type.

        Confirming a type is several times faster than `_scan_value_classes`.
        """
        classes = self._scan_value_classes(f"{select} LIMIT {HEAD_ROWS}", aliases)
        if not all(sql_types := list(map(_find_common_type, classes))):
            return None
        # Unlike a chain of ORs, a CASE has no limit on its length.
        mismatches = " ".join(
            f"WHEN typeof({alias}) <> '{str(sql_type).lower()}' AND {alias} IS NOT NULL THEN 1"
            for alias, sql_type in zip(aliases, sql_types, strict=True)
        )
        prefix = _build_select_prefix(select, aliases)
        rows = self.fetch_rows(f"{prefix} 1 FROM {_CTE_NAME} WHERE CASE {mismatches} END LIMIT 1")
        return None if rows else classes

    def _find_opened_tables(self, sql: str, opcodes: tuple[str, ...]) -> set[str]:
        """Return the tables that the bytecode of `sql`, or of its triggers, opens by `opcodes`."""
        pages, handles = set(), set()
        for _, opcode, p1, p2, p3, p4, *_ in self.fetch_rows(f"EXPLAIN {sql}"):
            if opcode in opcodes and opcode in ("VOpen", "VUpdate"):
                handles.add(p4)
            elif opcode in opcodes:
                pages.add((p1, p2) if opcode == "Clear" else (p2, p3))
        tables = self.fetch_rows("SELECT rootpage, tbl_name FROM main.sqlite_master")
        names = {name for page, name in tables if (page, 0) in pages}
        return names | self._find_virtual_tables(handles) if handles else names

    def _find_virtual_tables(self, handles: set[str]) -> set[str]:
        """A virtual table has no root page: bytecode refers to it by one of `handles`."""
        sql = "SELECT name FROM main.sqlite_master WHERE type = 'table' AND rootpage = 0"
        names = set()
        for (name,) in self.fetch_rows(sql):
            # A table whose module is not loaded cannot be opened by any statement.
            with suppress(dbapi.Error):
                program = self.fetch_rows(f"EXPLAIN SELECT 1 FROM {quote_identifier('main', name)}")
                if handles.intersection(p4 for _, _, _, _, _, p4, *_ in program):
                    names.add(name)
        return names

    def _identify_tables(self, names: set[str]) -> set[Hashable]:
        return {identity for name in names for identity in self.get_table_identities((name,))}

    def get_read_tables(self, select: str, table: TableName | None) -> set[Hashable]:
        names = self._find_opened_tables(select, _READ_OPCODES) | set(table[-1:] if table else ())
        return self._identify_tables(names)

    def get_written_tables(self) -> set[Hashable]:
        return self._written_tables

    def get_table_identities(self, table: TableName) -> set[Hashable]:
        # SQLite ignores the case of ASCII letters only.
        name = table[-1].encode().lower()
        return {(file, name) for file in LocalPath(self._path).get_identities()}

    def get_existing_columns(self, table: TableName) -> list[str] | None:
        return list(self.read_attributes(table)) or None

    def get_sql_type(self, dtype: pl.DataType, declared: str | None) -> str:
        if declared is not None and declared.upper() == "ANY":
            # Outside a STRICT table, ANY has numeric affinity. An untyped column converts nothing.
            return ""
        if declared is not None and re.fullmatch(r"[\w ]*(\([\d, ]+\))?", declared):
            return declared
        if dtype.is_float():
            return "REAL"
        if dtype == pl.Boolean or (
            dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128)
        ):
            return "INTEGER"
        return "BLOB" if dtype == pl.Binary else "TEXT"

    def _find_base_table(self, table: TableName) -> str:
        """Return the stored name of `table` or, for a view of exactly one table, of that table."""
        names = self._find_opened_tables(self.build_select_query(table[-1:]), _READ_OPCODES)
        return names.pop() if len(names) == 1 else table[-1]

    def replace_rows(self, write: TableWrite) -> list[str]:
        """Foreign key enforcement stays off, so no cascade fires: see `check_foreign_keys`."""
        check_conversions(self, write)
        name = quote_identifier("main", write.table[-1])
        base_table = self._find_base_table(write.table)
        self._prior_orphans.setdefault(base_table, find_orphans(self, base_table))
        names = ", ".join(quote_identifier(column.name) for column in write.columns)
        values = ", ".join(map(build_staged_value, write.columns))
        # OR ABORT overrides a table's ON CONFLICT IGNORE, which would lose rows silently.
        insert = (
            f"INSERT OR ABORT INTO {name} ({names}) "
            f"SELECT {values} FROM {write.staging_table} AS staged"
        )
        written_tables: set[str] = set()
        for sql in (f"DELETE FROM {name}", insert):
            written_tables |= self._find_opened_tables(sql, _WRITE_OPCODES)
            self.execute(sql)
        self._written_tables |= self._identify_tables(written_tables)
        return sorted(written_tables - {base_table, "sqlite_sequence"})

    def compare_rows(self, write: TableWrite, columns: Sequence[StagedColumn]) -> bool:
        return compare_rows(self, write, columns)

    def check_foreign_keys(self, write: TableWrite) -> None:
        base_table = self._find_base_table(write.table)
        check_foreign_keys(self, base_table, self._prior_orphans[base_table])
