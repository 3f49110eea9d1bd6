"""An SQLite write stores exactly the staged rows and changes no other table, or rolls back."""

from decimal import Decimal

import polars as pl
import pytest

URL = "sqlite:///shop.db"
CLEAN = ("CREATE TABLE clean (id INTEGER PRIMARY KEY, x)", "INSERT INTO clean VALUES (1, 9)")
TRIGGER = "CREATE TRIGGER t {} ON clean BEGIN {}; END"


@pytest.fixture
def write_frame(spec, command, tmp_path):
    def write(**columns):
        pl.DataFrame({"x": 5} | columns).write_parquet(tmp_path / "in.parquet")
        return command(spec(input="in.parquet", output={"database": URL, "table": "clean"}))

    return write


def assert_rolled_back(sqlite, result, expected_message):
    assert result.status == 2
    assert expected_message in result.err
    assert sqlite("SELECT name FROM sqlite_master WHERE name = 'clean_audit'") == []


@pytest.mark.parametrize("setup", [(), ("CREATE TABLE clean (x INT, code ANY) STRICT",)])
@pytest.mark.parametrize("other_value", ["'8'", "8"])
def test_write_preserves_strict_any_values(sqlite, spec, command, setup, other_value):
    sqlite(
        "CREATE TABLE sales (x INT, code ANY) STRICT",
        f"INSERT INTO sales VALUES (1, '007'), (2, {other_value}), (500, '1.50')",
        *setup,
    )
    result = command(spec(input={"database": URL, "table": "sales"}, output={"table": "clean"}))
    assert result.status == 0, result.err
    stored = sqlite("SELECT quote(code) FROM clean UNION ALL SELECT quote(code) FROM clean_dropped")
    assert stored == [("'007'",), (other_value,), ("'1.50'",)]


@pytest.mark.parametrize(
    ("column_type", "value"),
    [
        ("INTEGER", "02134"),
        ("ANY", "007"),
        ("NUMERIC", "1E5"),
        ("REAL", 9007199254740993),
        ("REAL", "9007199254740993"),
        ("DECIMAL(20, 2)", Decimal("12345678901234567.89")),
        ("TEXT", float("inf")),
    ],
)
def test_write_rejects_lossy_conversion(sqlite, write_frame, column_type, value):
    sqlite(f"CREATE TABLE clean (x INT, v {column_type})")
    assert_rolled_back(sqlite, write_frame(v=[None, value]), 'column "v" of "clean"')


@pytest.mark.parametrize("table_options", ["", "WITHOUT ROWID"])
def test_write_accepts_lossless_conversions(sqlite, write_frame, table_options):
    cases = [
        ("REAL", 5, 5.0),
        ("INTEGER", 5.0, 5),
        ("INTEGER", 1.25, 1.25),
        ("INTEGER", "9007199254740993", 9007199254740993),
        ("INTEGER", "12 mugs", "12 mugs"),
        ("DECIMAL(6, 2)", Decimal("1.50"), 1.5),
        ("REAL", Decimal("0.00001000"), 0.00001),
        ("DATE", "2024-01-02", "2024-01-02"),
        ("TEXT", 5, "5"),
        ("TEXT", 0.25, "0.25"),
        ("TEXT", b"\xff", b"\xff"),
        ("REAL", b"12", b"12"),
    ]
    definitions = ", ".join(f"v{index} {case[0]}" for index, case in enumerate(cases))
    sqlite(f"CREATE TABLE clean (x INT PRIMARY KEY, {definitions}) {table_options}")
    result = write_frame(**{f"v{index}": [case[1]] for index, case in enumerate(cases)})
    assert result.status == 0, result.err
    assert sqlite("SELECT * FROM clean") == [(5, *(case[2] for case in cases))]


@pytest.mark.parametrize(
    ("event", "body", "expected_message"),
    [
        ("BEFORE INSERT", "SELECT RAISE(IGNORE) WHERE NEW.id = 2", "1 row instead of 2"),
        ("AFTER INSERT", "UPDATE clean SET x = '5'", 'staged values in column "x"\n'),
        ("AFTER DELETE", "DELETE FROM other", "would change other too"),
    ],
)
def test_write_rejects_trigger_side_effect(sqlite, write_frame, event, body, expected_message):
    sqlite(*CLEAN, "CREATE TABLE other AS SELECT 7, 7", TRIGGER.format(event, body))
    assert_rolled_back(sqlite, write_frame(id=[1, 2]), expected_message)
    assert sqlite("SELECT * FROM clean UNION ALL SELECT * FROM other") == [(1, 9), (7, 7)]


def test_write_rejects_values_exchanged_between_rows(sqlite, write_frame):
    sqlite(*CLEAN, TRIGGER.format("AFTER INSERT", "UPDATE clean SET x = 3 - id"))
    assert_rolled_back(sqlite, write_frame(id=[1, 2], x=[1, 2]), "differ from the staged values")


def test_write_rejects_case_change_under_nocase_collation(sqlite, write_frame):
    trigger = TRIGGER.format("AFTER INSERT", "UPDATE clean SET v = upper(v)")
    sqlite("CREATE TABLE clean (x, v TEXT COLLATE NOCASE)", trigger)
    assert_rolled_back(sqlite, write_frame(v=["a"]), 'staged values in column "v"\n')


def test_write_rejects_null_replaced_by_rowid(sqlite, write_frame):
    sqlite(*CLEAN)
    assert_rolled_back(sqlite, write_frame(id=[1, None]), 'staged values in column "id"\n')


@pytest.mark.parametrize("action", ["", "ON DELETE CASCADE"])
def test_write_rejects_only_new_orphans(sqlite, write_frame, action):
    sqlite(
        *CLEAN,
        f"CREATE TABLE notes (sale_id REFERENCES CLEAN {action})",
        "INSERT INTO notes VALUES (1), (404)",
    )
    assert_rolled_back(sqlite, write_frame(id=[2]), '1 row of "notes", column "sale_id"')
    assert sqlite("SELECT * FROM clean") == [(1, 9)]
    assert write_frame(id=[2, 1]).status == 0
    assert sqlite("SELECT * FROM notes") == [(1,), (404,)]


def test_write_rejects_row_without_parent(sqlite, write_frame):
    sqlite("CREATE TABLE shops (id PRIMARY KEY)", "CREATE TABLE clean (x, shop REFERENCES shops)")
    assert_rolled_back(sqlite, write_frame(shop=[3]), 'column "shop" would have no match in')


def test_write_advances_autoincrement(sqlite, write_frame):
    sqlite("CREATE TABLE Clean (id INTEGER PRIMARY KEY AUTOINCREMENT, x)")
    assert write_frame(id=[7, 2]).status == 0
    assert sqlite("INSERT INTO clean (x) VALUES (1) RETURNING id") == [(8,)]


def test_write_replaces_rows_through_view(sqlite, write_frame):
    sqlite(
        "CREATE TABLE base AS SELECT 9 AS x",
        "CREATE VIEW clean AS SELECT x FROM base",
        TRIGGER.format("INSTEAD OF INSERT", "INSERT INTO base VALUES (NEW.x)"),
        "CREATE TRIGGER d INSTEAD OF DELETE ON clean BEGIN DELETE FROM base; END",
    )
    assert write_frame().status == 0
    assert sqlite("SELECT * FROM base") == [(5,)]


def test_write_rejects_trigger_on_virtual_table(spec, files, command, sqlite):
    files({"in.csv": "x\n1\n"})
    sqlite(
        "CREATE TABLE clean (x)",
        "CREATE VIRTUAL TABLE notes USING fts5(body)",
        "INSERT INTO notes VALUES ('kept')",
        "CREATE TRIGGER purge AFTER INSERT ON clean BEGIN DELETE FROM notes; END",
    )
    output = {"database": "sqlite:///shop.db", "table": "clean"}
    result = command(spec(input="in.csv", output=output))
    assert (result.status, "would change notes too" in result.err) == (2, True)
    assert sqlite("SELECT * FROM notes") == [("kept",)]


@pytest.mark.parametrize(("source", "status"), [("clean", 2), ("raw", 0)])
def test_virtual_table_is_written_unless_it_is_the_input(spec, command, sqlite, source, status):
    for name in ("raw", "clean"):
        sqlite(
            f"CREATE VIRTUAL TABLE {name} USING fts5(x)", f"INSERT INTO {name} VALUES (1), (500)"
        )
    query = {"database": "sqlite:///shop.db", "query": f"SELECT * FROM {source}"}
    assert command(spec(input=query, output={"table": "clean"})).status == status
    assert sqlite("SELECT x FROM clean") == ([(1,), (500,)] if status else [(1,)])
