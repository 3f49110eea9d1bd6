"""Compares an SQLite table with its staged rows, and finds foreign key violations."""

from collections import Counter
from collections.abc import Sequence

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_count, format_list, quote_text
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    StagedColumn,
    TableWrite,
    quote_identifier,
)
from outlier_pipeline.io.formats.databases.sqlite_conversion import (
    build_stored_value,
    read_column_types,
)

type Violations = Counter[tuple[str, int, int]]
"""By child table, foreign key ID and rowid (0 in a table without rowids)."""


def compare_rows(
    database: DatabaseConnection, write: TableWrite, columns: Sequence[StagedColumn]
) -> bool:
    types = read_column_types(database, write.table[-1])
    # A unary plus removes the operand's affinity, under which '5' would equal 5.
    expected = [f"+{build_stored_value(column, types[column.name][1])}" for column in columns]
    actual = [f"+{quote_identifier('stored', column.name)} COLLATE BINARY" for column in columns]
    staged, stored = (
        f"{write.staging_table} AS staged",
        f"{quote_identifier(*write.table)} AS stored",
    )

    # Rows usually keep their rowids, and then no sort is needed.
    has_rowid = "SELECT 1 FROM pragma_table_list(?) WHERE type = 'table' AND NOT wr"
    if database.fetch_rows(has_rowid, write.table[-1]):
        cases = " ".join(
            f"WHEN {a} IS NOT {e} THEN 1" for a, e in zip(actual, expected, strict=True)
        )
        if not database.fetch_rows(
            f"""SELECT 1 FROM {staged} LEFT JOIN {stored} ON stored._rowid_ = staged.rowid
            WHERE CASE WHEN stored._rowid_ IS NULL THEN 1 {cases} END LIMIT 1"""
        ):
            return True
    aliases = ", ".join(column.staged_name for column in columns)
    return not database.fetch_rows(
        f"""WITH outlier_pipeline_rows (weight, {aliases}) AS (
            SELECT 1, {", ".join(actual)} FROM {stored}
            UNION ALL SELECT -1, {", ".join(expected)} FROM {staged})
        SELECT 1 FROM outlier_pipeline_rows GROUP BY {aliases} HAVING sum(weight) <> 0 LIMIT 1"""
    )


def find_orphans(database: DatabaseConnection, parent: str) -> Violations:
    """The rows of other tables that reference a key that `parent` lacks."""
    sql = """SELECT child.name, violation.fkid, ifnull(violation.rowid, 0)
        FROM (SELECT DISTINCT t.name FROM sqlite_master AS t, pragma_foreign_key_list(t.name) AS k
            WHERE t.type = 'table' AND k."table" = ?1 COLLATE NOCASE
            AND t.name <> ?1 COLLATE NOCASE) AS child,
        pragma_foreign_key_check(child.name) AS violation
        WHERE violation.parent = ?1 COLLATE NOCASE"""
    return Counter(database.fetch_rows(sql, parent))


def check_foreign_keys(
    database: DatabaseConnection, table_name: str, prior_orphans: Violations
) -> None:
    """Raise DataError if the table violates a foreign key, or has orphaned a row of another."""
    violations = find_orphans(database, table_name) - prior_orphans
    sql = "SELECT ?1, fkid, ifnull(rowid, 0) FROM pragma_foreign_key_check(?1)"
    violations.update(database.fetch_rows(sql, table_name))
    if not violations:
        return
    child, key_id, _ = next(iter(violations))
    row_count = sum(count for key, count in violations.items() if key[:2] == (child, key_id))
    key_columns = database.fetch_rows(
        'SELECT "from", "table" FROM pragma_foreign_key_list(?) WHERE id = ?', child, key_id
    )
    message = (
        f"replacing the rows of {quote_identifier(table_name)} would violate a foreign key: in "
        f"{format_count(row_count, 'row')} of {quote_identifier(child)}, column "
        f"{format_list(quote_text(name) for name, _ in key_columns)} would have no match in "
        f"{quote_identifier(key_columns[0][1])}"
    )
    raise DataError(message, hint="write to another table")
