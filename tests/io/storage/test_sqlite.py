import sys

import polars as pl
import pytest

SALES = ("CREATE TABLE sales (id INTEGER, x REAL)", "INSERT INTO sales VALUES (1, 5), (2, 500)")
URL = "sqlite:///shop.db"


@pytest.fixture
def write_table_spec(spec):
    def write_spec(source="sales", target="clean", **keys):
        key = "query" if " FROM " in source else "table"
        return spec(input={"database": URL, key: source}, output={"table": target}, **keys)

    return write_spec


def test_run_writes_tables_with_quoted_names(sqlite, write_table_spec, command, files):
    sqlite(*SALES)
    for _ in range(2):
        result = command(write_table_spec(target='a.b"; DROP TABLE sales; --'))
        assert result.status == 0, result.err
    assert sqlite('SELECT * FROM "a.b""; DROP TABLE sales; --"') == [(1, 5.0)]
    assert sqlite('SELECT * FROM "a.b""; DROP TABLE sales; --_dropped"') == [(2, 500.0)]
    assert sqlite("SELECT count(*) FROM sales") == [(2,)]
    assert list(files()) == ["shop.db", "spec.yaml"]


def test_query_keeps_row_order(sqlite, spec, command, files):
    sqlite(*SALES, "INSERT INTO sales VALUES (3, 0.1 + 0.2)")
    query = "SELECT id, x FROM sales ORDER BY id DESC -- newest first"
    assert command(spec(input={"database": URL, "query": query}, output="o.csv")).status == 0
    assert files()["o.csv"] == "id,x\n3,0.30000000000000004\n1,5\n"


def test_reader_detects_type_in_last_row(sqlite, spec, command, tmp_path):
    sqlite(
        "CREATE TABLE sales (x, note)",
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
            INSERT INTO sales SELECT 1, NULL FROM n""",
        "INSERT INTO sales VALUES (2.5, 'late')",
    )
    assert command(spec(input={"database": URL, "table": "sales"}, output="o.parquet")).status == 0
    cleaned = pl.read_parquet(tmp_path / "o.parquet")
    assert (cleaned.height, cleaned.row(-1)) == (20001, (2.5, "late"))


def test_run_preserves_mixed_storage_classes(sqlite, write_table_spec, command):
    sqlite(
        "CREATE TABLE sales (x, other)",
        """INSERT INTO sales VALUES (1, 9007199254740993), ('2', 0.1 + 0.2), (2.5, '007'),
            ('N/A', x'12'), (NULL, NULL), (3, '5'), ('500', 1), (600.5, 2)""",
    )
    assert command(write_table_spec()).status == 0
    typed_query = "SELECT x, typeof(x), other, typeof(other) FROM "
    assert sqlite(typed_query + "clean") + sqlite(typed_query + "clean_dropped") == sqlite(
        typed_query + "sales"
    )
    assert sqlite("SELECT value FROM clean_audit") == [(500,), (600.5,)]


@pytest.mark.parametrize("cells", ["(1), ('lots')", "('1,5'), ('2,5'), (1.234)"])
def test_run_rejects_invalid_cell(sqlite, write_table_spec, command, cells):
    sqlite("CREATE TABLE sales (x REAL)", f"INSERT INTO sales VALUES {cells}")
    result = command(write_table_spec())
    assert (result.status, "lots" in result.err or "1.234" in result.err) == (2, True)


def test_run_keeps_schema_of_empty_table(sqlite, write_table_spec, command):
    sqlite(SALES[0])
    assert command(write_table_spec()).status == 0
    assert sqlite("SELECT name, type FROM pragma_table_info('clean')") == [
        ("id", "INTEGER"),
        ("x", "REAL"),
    ]


@pytest.mark.parametrize(
    ("setup", "source", "target"),
    [
        ((), "sales", "SALES"),
        ((), "SELECT * FROM main.sales", "sales"),
        (("CREATE VIEW v AS SELECT * FROM sales",), "v", "sales"),
        (
            (
                "CREATE TABLE clean (id, x)",
                "CREATE TRIGGER t AFTER INSERT ON clean BEGIN DELETE FROM sales; END",
            ),
            "sales",
            "clean",
        ),
    ],
)
def test_writer_rejects_input_table(sqlite, write_table_spec, command, setup, source, target):
    sqlite(*SALES, *setup)
    result = command(write_table_spec(source, target))
    assert (result.status, "would overwrite the input" in result.err) == (2, True), result.err
    assert sqlite("SELECT count(*) FROM sales") == [(2,)]


def test_writer_rejects_link_to_input_database(sqlite, spec, command, tmp_path):
    sqlite(*SALES)
    (tmp_path / "link.csv").symlink_to("shop.db")
    source = {"database": URL, "table": "sales"}
    assert "would overwrite the input" in command(spec(input=source, output="link.csv")).err
    other = {"database": "sqlite:///link.csv", "table": "sales"}
    assert "would overwrite the input" in command(spec(input=source, output=other)).err


def test_query_is_read_only(sqlite, write_table_spec, command):
    sqlite(*SALES)
    assert command(write_table_spec("DELETE FROM sales RETURNING *")).status == 2
    assert sqlite("SELECT count(*) FROM sales") == [(2,)]


def test_constraint_violation_rolls_back_all_tables(sqlite, write_table_spec, command):
    sqlite(*SALES, "CREATE TABLE clean_dropped (id, x CHECK (x < 9))")
    assert "CHECK constraint failed" in command(write_table_spec()).err
    assert sqlite("SELECT name FROM sqlite_master") == [("sales",), ("clean_dropped",)]


def test_failed_run_creates_no_database(spec, files, command, tmp_path):
    before = files({"in.csv": "x\n1\nlots\n"})
    output = {"database": "sqlite:///new/out.db", "table": "clean"}
    assert command(spec(input="in.csv", output=output)).status == 2
    assert "does not exist" in command(spec(input=output, output="o.csv")).err
    assert {path.name for path in tmp_path.iterdir()} == {*before, "spec.yaml"}


def test_import_error_names_extra(write_table_spec, command, monkeypatch):
    monkeypatch.delitem(sys.modules, "outlier_pipeline.io.formats.databases.sqlite", raising=False)
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite", None)
    assert "pip install 'outlier_pipeline[databases]'" in command(write_table_spec()).err
