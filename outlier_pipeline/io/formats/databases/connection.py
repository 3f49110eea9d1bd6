"""One transaction on a database, and the interface that each kind of database implements."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import polars as pl
import pyarrow as pa

from outlier_pipeline.core.error_translation import require_extra
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.databases.url import DatabaseLocation

with require_extra("databases", "a database"):
    from adbc_driver_manager import Error as DatabaseError
    from adbc_driver_manager import dbapi

TableName = tuple[str, ...]
"""A table's name, after its schema if one is given."""


@dataclass(frozen=True, eq=False)
class QueryColumn:
    """A column of a query, with the SQL `expression` that reads it without loss."""

    name: str
    declared_type: str
    """Its type in the database's SQL dialect."""
    expression: str
    storage_class_expression: str | None = None
    """For a column of mixed types, an expression for each cell's storage class."""
    parse: Callable[[pl.Series], pl.Series] | None = None
    """Parses cells that are transferred as text. A cell outside the type becomes null."""


@dataclass(frozen=True)
class StagedColumn:
    """A column of a staged table."""

    name: str
    declared_type: str
    staged_name: str
    storage_class_column: str | None


@dataclass(frozen=True)
class TableWrite:
    """An output table, and the temporary table that holds its staged rows."""

    table: TableName
    staging_table: str
    columns: Sequence[StagedColumn]
    """Without the table's generated columns."""


def build_conversion_error(
    write: TableWrite, column: StagedColumn, declared: str, staged: str, stored: str
) -> DataError:
    message = (
        f"column {quote_text(column.name)} of {quote_identifier(*write.table)} is {declared}, "
        f"and would store {quote_text(staged)} as {quote_text(stored)}"
    )
    return DataError(message, hint="change the type of the column or of the input's values")


def quote_identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


class DatabaseConnection(ABC):
    """An ADBC connection to `location`."""

    kind: ClassVar[str]

    def __init__(self, location: DatabaseLocation, *, read_only: bool) -> None:
        self.location = location
        self._connection = self._connect(read_only)

    @abstractmethod
    def _connect(self, read_only: bool) -> dbapi.Connection: ...

    @abstractmethod
    def begin_transaction(self, read_only: bool) -> None: ...

    def try_lock(self, table: TableName) -> bool:
        """Lock `table`, if the database supports that. Return False if another run holds it."""
        return True

    def release_locks(self) -> None:
        """Release the locks that would block other clients while the rules run."""
        return

    def open_cursor(self) -> dbapi.Cursor:
        return self._connection.cursor()

    def fetch_rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.open_cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return cursor.fetchall()

    def execute(self, sql: str) -> None:
        with self.open_cursor() as cursor:
            cursor.adbc_statement.set_sql_query(sql)
            cursor.adbc_statement.execute_update()

    def iter_frames(self, sql: str) -> Iterator[pl.DataFrame]:
        """Yield an empty frame with the schema of `sql`, and then its rows in batches."""
        with self.open_cursor() as cursor:
            reader = cursor.execute(sql).fetch_record_batch()
            yield pl.DataFrame(reader.schema.empty_table())
            for batch in reader:
                # SQLite stores any bytes as text.
                batch.validate(full=True)
                yield pl.DataFrame(batch)

    def get_column_names(self, select: str) -> list[str]:
        with self.open_cursor() as cursor:
            cursor.execute(f"SELECT * FROM ({select}\n) AS q LIMIT 0")
            return [column[0] for column in cursor.description or ()]

    def stage_frame(self, table: str, frame: pl.DataFrame, *, create_table: bool) -> None:
        data = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        with self.open_cursor() as cursor:
            cursor.adbc_ingest(table, data, "create" if create_table else "append", temporary=True)

    def commit(self) -> None:
        self._connection.commit()

    def close(self) -> None:
        with suppress(DatabaseError):
            self._connection.close()

    @abstractmethod
    def parse_table_name(self, table: Sequence[str]) -> TableName: ...

    @abstractmethod
    def build_select_query(self, table: TableName) -> str:
        """Return a query for the rows of `table`, in a deterministic order."""

    @abstractmethod
    def read_query(
        self, select: str, table: TableName | None
    ) -> tuple[list[QueryColumn], Iterator[pl.DataFrame]]:
        """Return the columns of `select`, and frames of its cells followed by storage classes."""

    @abstractmethod
    def get_read_tables(self, select: str, table: TableName | None) -> set[Hashable]:
        """Return the identities of the tables that `select` has read, through any view."""

    @abstractmethod
    def get_table_identities(self, table: TableName) -> set[Hashable]:
        """Return keys that are equal for every name of `table` and every URL of its database."""

    @abstractmethod
    def get_written_tables(self) -> set[Hashable]:
        """Return the identities of the tables written, through any view, trigger or partition."""

    @abstractmethod
    def get_existing_columns(self, table: TableName) -> list[str] | None:
        """Return the column names of `table`, or None if it does not exist."""

    @abstractmethod
    def get_sql_type(self, dtype: pl.DataType, declared: str | None) -> str:
        """Return the SQL type for `dtype`. `declared` is the column's type in the input table."""

    @abstractmethod
    def read_attributes(self, table: TableName) -> dict[str, tuple[str, bool]]:
        """Return each column's declared type, and whether the column is generated."""

    @abstractmethod
    def replace_rows(self, write: TableWrite) -> list[str]:
        """Return the other tables that this wrote to. Raise DataError for a lossy conversion."""

    @abstractmethod
    def compare_rows(self, write: TableWrite, columns: Sequence[StagedColumn]) -> bool:
        """Return whether `columns` hold the staged rows in any order, given equal row counts."""

    def check_foreign_keys(self, write: TableWrite) -> None:
        """Raise DataError for a violation that the database does not report itself."""
        return

    def advance_sequences(self, write: TableWrite) -> None:
        """A rollback does not undo this, so call it after all checks."""
        return


@contextmanager
def translate_database_errors(location: DatabaseLocation, operation: str) -> Iterator[None]:
    """Translate a driver's error into a DataError that names `operation` and no password."""
    try:
        yield
    except (DatabaseError, pa.ArrowException, OSError) as error:
        # The later lines contain only the generated SQL and the driver's error codes.
        cause = location.redact_secrets(str(error)).strip().partition("\n")[0]
        cause = re.sub(r"\A.*?\[(libpq|SQLite)\] *|\A.*ERROR: +", "", cause)
        raise DataError(f"cannot {operation}: {cause.rpartition('ERROR:  ')[2]}") from None
