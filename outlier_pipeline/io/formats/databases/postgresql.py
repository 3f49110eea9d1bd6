"""PostgreSQL. Non-native types are transferred as text, which the server parses exactly."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial

import polars as pl
from adbc_driver_manager import dbapi
from adbc_driver_postgresql.dbapi import connect  # type: ignore[import-untyped]

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    QueryColumn,
    StagedColumn,
    TableName,
    TableWrite,
    quote_identifier,
)
from outlier_pipeline.io.formats.databases.postgresql_catalog import (
    advance_sequences,
    find_base_table,
    list_other_locked_tables,
)
from outlier_pipeline.io.formats.databases.postgresql_conversion import (
    NATIVE_TYPES,
    build_cast,
    check_conversions,
    read_column_types,
)

_SETTINGS = (
    "DateStyle = 'ISO'",
    "TimeZone = 'UTC'",
    "IntervalStyle = 'iso_8601'",
    "extra_float_digits = 3",
    "client_encoding = 'UTF8'",
    # Either feature would make the row order nondeterministic.
    "synchronize_seqscans = off",
    "max_parallel_workers_per_gather = 0",
    # The output's transaction waits while the rules run.
    "idle_in_transaction_session_timeout = 0",
    "client_min_messages = error",
)
_DTYPES_BY_SQL_TYPE = {
    "smallint": (pl.Int8, pl.UInt8, pl.Int16),
    "integer": (pl.UInt16, pl.Int32),
    "bigint": (pl.UInt32, pl.Int64),
    "numeric": (pl.UInt64, pl.Int128, pl.UInt128),
    "real": (pl.Float16, pl.Float32),
    "double precision": (pl.Float64,),
    "boolean": (pl.Boolean,),
    "bytea": (pl.Binary,),
    "date": (pl.Date,),
    "time": (pl.Time,),
    "interval": (pl.Duration,),
    "jsonb": (pl.List, pl.Array, pl.Struct),
}
_MAX_NAME_BYTES = 63
_FIRST_USER_OID = 16384
_MAX_DECIMAL_DIGITS = 38


def _parse_decimals(cells: pl.Series, declared: str) -> pl.Series:
    fraction_lengths = cells.str.len_bytes().cast(pl.Int64) - cells.str.find(".", literal=True) - 1
    precision, scale = (
        _MAX_DECIMAL_DIGITS,
        int(fraction_lengths.fill_null(0).to_numpy().max(initial=0)),
    )
    if (match := re.fullmatch(r"numeric\((\d+),(\d+)\)", declared)) and (
        int(match[2]) <= int(match[1]) <= _MAX_DECIMAL_DIGITS
    ):
        precision, scale = int(match[1]), int(match[2])
    if scale > _MAX_DECIMAL_DIGITS:
        return cells.clear(len(cells))
    return cells.cast(pl.Decimal(precision, scale), strict=False)


def _get_parser(base_type: str, declared: str) -> Callable[[pl.Series], pl.Series] | None:
    parsers: dict[str, Callable[[pl.Series], pl.Series]] = {
        "numeric": partial(_parse_decimals, declared=declared),
        "date": lambda cells: cells.str.to_date("%F", strict=False),
        "time without time zone": lambda cells: cells.str.to_time("%T%.f", strict=False),
        "timestamp without time zone": lambda cells: cells.str.to_datetime(
            "%F %T%.f", time_unit="us", strict=False
        ),
        "timestamp with time zone": lambda cells: cells.str.to_datetime(
            "%F %T%.f+00", time_unit="us", time_zone="UTC", strict=False
        ),
    }
    return parsers.get(base_type)


def _check_name_length(name: str) -> None:
    if len(name.encode()) > _MAX_NAME_BYTES:
        message = (
            f"PostgreSQL would truncate the name {quote_text(name, 100)} to {_MAX_NAME_BYTES} bytes"
        )
        raise SpecError(message, hint="choose a shorter one")


class PostgreSQLConnection(DatabaseConnection):
    kind = "postgresql"

    def _connect(self, read_only: bool) -> dbapi.Connection:
        connection: dbapi.Connection = connect(self.location.url)
        return connection

    def begin_transaction(self, read_only: bool) -> None:
        if read_only:
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        for setting in _SETTINGS:
            self.execute(f"SET LOCAL {setting}")

    def parse_table_name(self, table: Sequence[str]) -> TableName:
        name = tuple(table[0].split(".", 1) if len(table) == 1 else table)
        for part in name:
            _check_name_length(part)
        return name

    def try_lock(self, table: TableName) -> bool:
        """The advisory lock is released when the transaction ends, for any reason."""
        sql = """SELECT pg_try_advisory_xact_lock(hashtext('outlier_pipeline'), hashtext(
            coalesce(nullif($1, ''), current_schema(), '') || '.' || $2))"""
        return bool(self.fetch_rows(sql, "".join(table[:-1]), table[-1])[0][0])

    def build_select_query(self, table: TableName) -> str:
        sql = """SELECT attname::text FROM pg_index
            JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
            WHERE indrelid = to_regclass($1) AND indisprimary
            ORDER BY array_position(indkey::int2[], attnum)"""
        key = ", ".join(
            quote_identifier(name) for (name,) in self.fetch_rows(sql, quote_identifier(*table))
        )
        return f"SELECT * FROM {quote_identifier(*table)}" + (f" ORDER BY {key}" if key else "")

    def read_attributes(self, table: TableName) -> dict[str, tuple[str, bool]]:
        sql = """SELECT attname::text, format_type(atttypid, atttypmod), attgenerated <> ''
            FROM pg_attribute
            WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
        rows = self.fetch_rows(sql, quote_identifier(*table))
        return {name: (declared, is_generated) for name, declared, is_generated in rows}

    def read_query(
        self, select: str, table: TableName | None
    ) -> tuple[list[QueryColumn], Iterator[pl.DataFrame]]:
        names = self.get_column_names(select)
        aliases = [f"c{index}" for index in range(len(names))]
        aliased_query = f"({select}\n) AS q ({', '.join(aliases)})"
        # COALESCE turns a domain into its base type.
        types = ", ".join(f"pg_typeof(COALESCE({alias}, NULL))::text" for alias in aliases)
        empty_query = f"(SELECT * FROM {aliased_query} LIMIT 0) AS q"
        sql = f"SELECT {types} FROM (SELECT) AS one LEFT JOIN {empty_query} ON true"
        (base_types,) = self.fetch_rows(sql)
        attributes = self.read_attributes(table) if table else {}
        columns = []
        for name, alias, base_type in zip(names, aliases, base_types, strict=True):
            # Without a length, these two types would hold one character.
            unbounded = {"character": "bpchar", "bit": "varbit"}.get(base_type, base_type)
            declared = attributes[name][0] if name in attributes else unbounded
            expression = f"{alias}::{base_type if base_type in NATIVE_TYPES else 'text'}"
            columns.append(
                QueryColumn(name, declared, expression, parse=_get_parser(base_type, declared))
            )
        cells = ", ".join(column.expression for column in columns)
        return columns, self.iter_frames(f"SELECT {cells} FROM {aliased_query}")

    @cached_property
    def _database_identity(self) -> Hashable:
        return self.fetch_rows(
            "SELECT system_identifier, current_database()::text FROM pg_control_system()"
        )[0]

    def _get_locked_tables(self, condition: str) -> set[Hashable]:
        """The transaction holds a lock on each table that it has accessed."""
        sql = f"""SELECT relation::bigint FROM pg_locks
            WHERE pid = pg_backend_pid() AND relation >= {_FIRST_USER_OID} AND {condition}"""
        return {(self._database_identity, oid) for (oid,) in self.fetch_rows(sql)}

    def get_read_tables(self, select: str, table: TableName | None) -> set[Hashable]:
        return self._get_locked_tables("true")

    def get_written_tables(self) -> set[Hashable]:
        return self._get_locked_tables("mode NOT IN ('AccessShareLock', 'RowShareLock')")

    def get_table_identities(self, table: TableName) -> set[Hashable]:
        ((oid,),) = self.fetch_rows("SELECT to_regclass($1)::oid::bigint", quote_identifier(*table))
        return set() if oid is None else {(self._database_identity, oid)}

    def get_existing_columns(self, table: TableName) -> list[str] | None:
        _check_name_length(table[-1])
        return list(self.read_attributes(table)) if self.get_table_identities(table) else None

    def get_sql_type(self, dtype: pl.DataType, declared: str | None) -> str:
        if declared is not None:
            # The input's own types, such as enums, may not exist here.
            ((type_exists,),) = self.fetch_rows("SELECT to_regtype($1) IS NOT NULL", declared)
            if type_exists:
                return declared
        if isinstance(dtype, pl.Decimal):
            return f"numeric({dtype.precision or _MAX_DECIMAL_DIGITS},{dtype.scale})"
        if isinstance(dtype, pl.Datetime):
            return "timestamptz" if dtype.time_zone else "timestamp"
        return next(
            (name for name, dtypes in _DTYPES_BY_SQL_TYPE.items() if dtype in dtypes), "text"
        )

    def replace_rows(self, write: TableWrite) -> list[str]:
        check_conversions(self, write)
        name, types = quote_identifier(*write.table), read_column_types(self, write)
        names = ", ".join(quote_identifier(column.name) for column in write.columns)
        values = ", ".join(build_cast(column, types[column.name]) for column in write.columns)
        base_table = find_base_table(self, name)
        locked_before = list_other_locked_tables(self, base_table)
        self.execute("SET CONSTRAINTS ALL DEFERRED")
        # Unlike TRUNCATE, this lets readers see the old rows until the new ones are committed.
        self.execute(f"DELETE FROM {name}")
        self.execute(
            f"INSERT INTO {name} ({names}) "
            f"OVERRIDING SYSTEM VALUE SELECT {values} FROM {write.staging_table}"
        )
        # Deferred triggers would otherwise fire at the commit, after the verification.
        self.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return sorted(list_other_locked_tables(self, base_table) - locked_before)

    def compare_rows(self, write: TableWrite, columns: Sequence[StagedColumn]) -> bool:
        """Compares sums of 64-bit row hashes, which takes one scan of each table and no sort."""
        types = read_column_types(self, write)
        checksum = """(SELECT sum(hashtextextended(ROW({})::text COLLATE "C", 0)) FROM {})"""
        expected = checksum.format(
            ", ".join(build_cast(column, types[column.name]) for column in columns),
            write.staging_table,
        )
        actual = checksum.format(
            ", ".join(quote_identifier(column.name) for column in columns),
            quote_identifier(*write.table),
        )
        return bool(self.fetch_rows(f"SELECT {actual} IS NOT DISTINCT FROM {expected}")[0][0])

    def advance_sequences(self, write: TableWrite) -> None:
        advance_sequences(self, write)
