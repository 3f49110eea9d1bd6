"""The PostgreSQL relations behind an output table: base table, partitions and sequences."""

from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.formats.databases.connection import (
    DatabaseConnection,
    TableWrite,
    quote_identifier,
    translate_database_errors,
)


def find_base_table(database: DatabaseConnection, name: str) -> str:
    """Resolve views that select from exactly one relation. Names are quoted SQL."""
    sql = """SELECT DISTINCT refobjid::regclass::text FROM pg_rewrite
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
        WHERE ev_class = to_regclass($1) AND ev_type = '1'
        AND refclassid = 'pg_class'::regclass AND refobjid <> ev_class"""
    relations = database.fetch_rows(sql, name)
    return find_base_table(database, relations[0][0]) if len(relations) == 1 else name


def list_other_locked_tables(database: DatabaseConnection, base_table: str) -> set[str]:
    """The tables that this transaction has write-locked, except `base_table` and its partitions."""
    sql = """SELECT relation::regclass::text FROM pg_locks JOIN pg_class ON oid = relation
        WHERE pid = pg_backend_pid() AND mode NOT IN ('AccessShareLock', 'RowShareLock')
        AND relkind IN ('r', 'p', 'f', 'm') AND relpersistence <> 't' AND oid <> to_regclass($1)
        AND oid NOT IN (SELECT relid FROM pg_partition_tree(to_regclass($1)))"""
    return {name for (name,) in database.fetch_rows(sql, base_table)}


def advance_sequences(database: DatabaseConnection, write: TableWrite) -> None:
    """Move each identity or serial sequence past its column's values, and never backwards."""
    name = quote_identifier(*write.table)
    base_table = find_base_table(database, name)
    sql = """WITH source (table_id, column_number, sequence_id) AS (
            SELECT refobjid, refobjsubid, objid FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
            UNION
            SELECT adrelid, adnum, refobjid FROM pg_attrdef
            JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = pg_attrdef.oid
            WHERE refclassid = 'pg_class'::regclass)
        SELECT DISTINCT attname::text, seqrelid::regclass::text, seqincrement > 0, seqmin, seqmax
        FROM source JOIN pg_sequence ON seqrelid = sequence_id
        JOIN pg_attribute ON attrelid = table_id AND attnum = column_number
        JOIN pg_type ON pg_type.oid = atttypid AND typcategory = 'N'
        WHERE table_id = to_regclass($1)
        OR table_id IN (SELECT relid FROM pg_partition_ancestors(to_regclass($1)))"""
    staged_names = {column.name for column in write.columns}
    for column_name, sequence, is_ascending, minimum, maximum in database.fetch_rows(
        sql, base_table
    ):
        # A view can rename columns, so all sequences of its base table are considered.
        if base_table == name and column_name not in staged_names:
            continue
        column = quote_identifier(column_name)
        aggregate, operator = ("max", ">") if is_ascending else ("min", "<")
        attempt = f"advance the sequence of column {quote_text(column_name)} of {base_table}"
        with translate_database_errors(database.location, attempt):
            database.fetch_rows(
                f"""SELECT setval($1::text::regclass, extreme) FROM {sequence}, (
                    SELECT {aggregate}({column})::bigint AS extreme FROM {base_table}
                    WHERE {column} BETWEEN {minimum} AND {maximum}) AS stored
                WHERE extreme {operator} last_value OR (extreme = last_value AND NOT is_called)""",
                sequence,
            )
