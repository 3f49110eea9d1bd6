"""Checks that run before the commit. Any failure rolls back the whole transaction."""

from collections.abc import Sequence

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    TableWrite,
    quote_identifier,
)


def check_other_tables(write: TableWrite, other_tables: Sequence[str]) -> None:
    if other_tables:
        message = (
            f"replacing the rows of {quote_identifier(*write.table)} would change "
            f"{format_list(other_tables)} too, through inheritance, a foreign key, a view, "
            "a trigger or a rule"
        )
        raise DataError(message, hint="write to another table")


def verify_rows(database: DatabaseConnection, write: TableWrite) -> None:
    """Raise DataError unless the table holds exactly the staged rows, in any order."""
    name = quote_identifier(*write.table)
    hint = "check its triggers, rules, row-level security or view definition, or use a new table"
    ((staged_count, stored_count),) = database.fetch_rows(
        f"SELECT (SELECT count(*) FROM {write.staging_table}), (SELECT count(*) FROM {name})"
    )
    if stored_count != staged_count:
        message = (
            f"{name} would hold {format_count(stored_count, 'row')} instead of {staged_count:,}"
        )
        raise DataError(message, hint=hint)
    if not database.compare_rows(write, write.columns):
        changed = [c for c in write.columns if not database.compare_rows(write, [c])]
        # If every column has the right values, they were exchanged between rows.
        names = format_list(quote_text(column.name) for column in changed or write.columns)
        message = f"{name} would differ from the staged values in column {names}"
        raise DataError(message, hint=hint)
