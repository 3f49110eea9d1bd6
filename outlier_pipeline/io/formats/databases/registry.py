"""Selects the connection class for a database."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pkgutil import resolve_name

from outlier_pipeline.core.error_translation import require_extra
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    translate_database_errors,
)
from outlier_pipeline.io.formats.databases.url import DatabaseLocation


@contextmanager
def open_connection(
    location: DatabaseLocation, operation: str, *, read_only: bool
) -> Iterator[DatabaseConnection]:
    """Yield a connection in a transaction, which is rolled back on exit unless it was committed."""
    class_name = "sqlite:SQLiteConnection" if location.path else "postgresql:PostgreSQLConnection"
    with require_extra("databases", "a database"):
        connection_class = resolve_name(f"{__package__}.{class_name}")
    with translate_database_errors(location, operation):
        connection = connection_class(location, read_only=read_only)
    with closing(connection):
        with translate_database_errors(location, operation):
            connection.begin_transaction(read_only)
        yield connection
