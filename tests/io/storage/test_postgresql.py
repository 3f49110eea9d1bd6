import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from outlier_pipeline import Pipeline, PipelineError
from outlier_pipeline.io.formats.databases import reader
from outlier_pipeline.io.formats.databases.postgresql import PostgreSQLConnection

SALES = "CREATE TABLE sales (id int PRIMARY KEY, x int); INSERT INTO sales VALUES (2, 500), (1, 5)"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"


@pytest.fixture
def write_table_spec(postgresql, spec):
    def write_spec(source="sales", target="clean", **keys):
        key = "query" if " FROM " in source else "table"
        input_options = {"database": postgresql.url, key: source}
        return spec(input=input_options, output={"table": target}, **keys)

    return write_spec


def test_run_writes_four_tables(postgresql, write_table_spec, command):
    postgresql(SALES)
    assert command(write_table_spec(key="id")).status == 0
    assert postgresql("TABLE clean") == ["1|5"]
    assert postgresql("TABLE clean_dropped") == ["2|500"]
    assert postgresql("SELECT row, key, value, upper FROM clean_audit") == ["2|2|500|100"]
    assert postgresql("SELECT summary::jsonb #>> '{rows,dropped}' FROM clean_summary") == ["1"]


def test_run_preserves_types_and_digits(postgresql, write_table_spec, command):
    postgresql(
        "CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN price AS numeric(6,2)",
        """CREATE TABLE sales (x numeric(30,10), free numeric, wild numeric, u uuid, j jsonb,
            a int[], m mood, p price, c char(3), v varchar(5), d date, t timestamp, z timestamptz,
            i interval, b bytea, f float8, r real, yes bool, "we""ird; --" text)""",
        r"""INSERT INTO sales VALUES (-12345678901234567890.0123456789, 1.50, 'NaN',
            gen_random_uuid(), '{"a": [1]}', '{1,NULL}', 'ok', 0.10, 'a', 'é', 'infinity',
            '2024-01-02 03:04:05.678901', '2024-06-01 12:00+02', '1 mon 2 days', '\x00ff',
            0.1::float8 + 0.2, 0.1, true, ''),
            (0.0000000001, 10000, 1e50, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '2024-02-29',
            NULL, NULL, NULL, NULL, 'NaN', NULL, NULL, NULL)""",
    )
    result = command(write_table_spec())
    assert result.status == 0, result.err
    assert postgresql("TABLE clean") == postgresql("TABLE sales")
    types = """SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = '{}'::regclass AND attnum > 0 ORDER BY attnum"""
    assert postgresql(types.format("clean")) == postgresql(types.format("sales"))


def test_cap_rounds_inward_at_numeric_scale(postgresql, write_table_spec, command):
    postgresql("CREATE TABLE sales (x numeric(8,2)); INSERT INTO sales VALUES (1.10), (999.99)")
    assert command(write_table_spec(rule={"max": 4.359, "action": "cap"})).status == 0
    assert postgresql("TABLE clean") == ["1.10", "4.35"]


def test_transform_writes_float_column(postgresql, write_table_spec, command):
    postgresql("CREATE TABLE sales (x numeric(8,2)); INSERT INTO sales VALUES (2)")
    assert command(write_table_spec(rule={"action": "log"})).status == 0
    assert postgresql("TABLE clean") == ["0.6931471805599453"]


@pytest.mark.parametrize(
    ("last", "expected"),
    [("0.125", Decimal("0.125")), ("1e-30", "0." + "0" * 29 + "1"), ("'NaN'", "NaN")],
)
def test_reader_widens_numeric_for_last_batch(
    postgresql, write_table_spec, tmp_path, monkeypatch, last, expected
):
    postgresql(
        f"CREATE TABLE sales (x int, n numeric); INSERT INTO sales VALUES (1, 1e20), (2, {last})"
    )
    monkeypatch.setattr(reader, "_coalesce_frames", lambda frames: pl.concat(frames).iter_slices(1))
    cleaned = Pipeline.from_yaml(tmp_path / write_table_spec()).check().cleaned
    assert cleaned["n"].to_list() == [type(expected)(10**20), expected]


def test_table_round_trips_parquet_types(postgresql, spec, command, tmp_path):
    frame = pl.DataFrame(
        {
            "x": pl.Series([Decimal("-99999999999999999999.0001"), None], dtype=pl.Decimal(30, 4)),
            "day": [date(2024, 2, 29), None],
            "at": [datetime(2024, 1, 1, 0, 0, 0, 5, tzinfo=UTC), None],
            "code": ["007", ""],
        }
    )
    frame.with_columns(tags=pl.Series([["a"], None])).write_parquet(tmp_path / "in.parquet")
    table = {"database": postgresql.url, "table": "clean"}
    assert command(spec(input="in.parquet", output=table)).status == 0
    assert command(spec(input=table, output="out.parquet")).status == 0
    round_tripped = pl.read_parquet(tmp_path / "out.parquet")
    assert round_tripped.drop("tags").schema == frame.schema
    assert round_tripped.rows() == [(*frame.row(0), '["a"]'), (*frame.row(1), None)]


def test_writer_infers_types_of_csv_columns(postgresql, spec, files, command):
    files({"in.csv": "zip;x\n007;1,5\n010;2000,5\n"})
    output = {"database": postgresql.url, "table": "clean"}
    assert command(spec(input="in.csv", output=output, audit="audit.csv")).status == 0
    assert postgresql("SELECT zip, x * 2 = 3 FROM clean") == ["007|t"]
    assert ",2000.5," in files()["audit.csv"]


def test_writer_quotes_identifiers(postgresql, write_table_spec, command):
    postgresql(SALES, 'CREATE SCHEMA "My s"')
    assert command(write_table_spec(target='My s.a"; DROP TABLE sales; --')).status == 0
    assert postgresql('TABLE "My s"."a""; DROP TABLE sales; --"') == ["1|5"]
    assert postgresql(TABLES) == ["sales"]
    assert "63 bytes" in command(write_table_spec(target="t" * 60)).err


def test_writer_keeps_constraints_and_grants(postgresql, write_table_spec, command):
    postgresql(
        SALES,
        "CREATE TABLE clean (x int CHECK (x < 50), id int PRIMARY KEY, seen bool DEFAULT true)",
        "GRANT SELECT ON clean TO PUBLIC; INSERT INTO clean VALUES (9, 9)",
    )
    assert command(write_table_spec()).status == 0
    assert postgresql("SELECT has_table_privilege('public', 'clean', 'SELECT')") == ["t"]
    postgresql("INSERT INTO sales VALUES (3, 70)")
    result = command(write_table_spec())
    assert (result.status, "clean_x_check" in result.err) == (2, True)
    assert postgresql("TABLE clean") == ["5|1|t"]


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ("x numeric(5,1), s text", 'would store "1.25" as "1.3"'),
        ("x int, s text", "1.25"),
        ("x numeric, s varchar(2)", 'would store "abc" as "ab"'),
        ("x numeric", 'no column "s"'),
    ],
)
def test_writer_rejects_truncated_value(
    postgresql, write_table_spec, command, columns, expected_message
):
    postgresql(f"CREATE TABLE sales AS SELECT 1.25 x, 'abc' s; CREATE TABLE clean ({columns})")
    result = command(write_table_spec())
    assert (result.status, expected_message in result.err) == (2, True), result.err
    assert postgresql(TABLES) == ["clean", "sales"]


@pytest.mark.parametrize(
    ("setup", "source", "target"),
    [
        ("SELECT", "sales", "public.sales"),
        ("SELECT", "SELECT * FROM SALES;", "sales"),
        ("CREATE VIEW v AS TABLE sales", "v", "sales"),
        ("CREATE VIEW v AS TABLE sales", "sales", "v"),
        ("CREATE VIEW clean_dropped AS TABLE sales", "sales", "clean"),
        ("CREATE TABLE up (id int, x int); ALTER TABLE sales INHERIT up", "sales", "up"),
    ],
)
def test_writer_rejects_input_table(postgresql, write_table_spec, command, setup, source, target):
    postgresql(SALES, setup)
    result = command(write_table_spec(source, target))
    assert (result.status, "would overwrite the input" in result.err) == (2, True), result.err
    assert postgresql("TABLE sales") == ["2|500", "1|5"]


def test_writer_detects_input_table_under_another_url(postgresql, spec, command):
    postgresql(SALES)
    other = postgresql.url.replace("postgresql:", "postgres:") + "?application_name=x"
    name = spec(
        input={"database": postgresql.url, "table": "sales"},
        output={"database": other, "table": "sales"},
    )
    assert "would overwrite the input" in command(name).err


def test_writer_rejects_cascading_delete(postgresql, write_table_spec, command):
    postgresql(
        SALES,
        "CREATE TABLE clean (id int PRIMARY KEY, x int); INSERT INTO clean VALUES (1, 1)",
        "CREATE TABLE notes (id int REFERENCES clean ON DELETE CASCADE)",
        "INSERT INTO notes VALUES (1)",
    )
    assert "would change notes" in command(write_table_spec()).err
    assert postgresql("TABLE notes") == ["1"]


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM sales RETURNING *",
        "WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone",
        "SELECT purge() AS x FROM sales",
        "SELECT * FROM sales; COMMIT; DELETE FROM sales",
    ],
)
def test_query_is_read_only(postgresql, write_table_spec, command, query):
    postgresql(
        SALES, "CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM sales; SELECT 1' LANGUAGE sql"
    )
    assert command(write_table_spec(query)).status == 2
    assert postgresql("SELECT count(*) FROM sales") == ["2"]


def test_reader_uses_one_snapshot(postgresql, write_table_spec, tmp_path):
    postgresql(SALES)
    pipeline = Pipeline.from_yaml(tmp_path / write_table_spec())
    pipeline.run(progress=lambda *_: postgresql("UPDATE sales SET x = x + 1000"))
    assert postgresql("TABLE clean") == ["1|5"]


def test_outputs_and_logs_omit_password(
    postgresql, spec, write_table_spec, command, files, monkeypatch, caplog
):
    postgresql(SALES)
    caplog.set_level("INFO", "outlier_pipeline")
    result = command(write_table_spec(report="report.html"), "--json")
    assert json.loads(result.out)["input"]["path"].endswith(f":{postgresql.port}/{postgresql.name}")
    outputs = [result.out, result.err, *postgresql("TABLE clean_summary"), files()["report.html"]]
    assert f'publishing "clean" in postgresql://127.0.0.1:{postgresql.port}' in caplog.text
    outputs.append(caplog.text)
    monkeypatch.setenv("WRONG", "s3cr%zz@t#?")
    for input_options in (
        {"database": postgresql.url.replace(postgresql.password, "${WRONG}"), "table": "sales"},
        {"database": postgresql.url + "?nonsense", "table": "sales"},
        {"database": postgresql.url.replace("postgresql", "mysql"), "table": "sales"},
        {"database": postgresql.url, "table": "absent"},
        {"database": postgresql.url},
        postgresql.url,
    ):
        result = command(spec(input=input_options, output="out.csv"))
        assert result.status == 2
        outputs += [result.err]
    assert [text for text in outputs if "s3cr" in text or "Pa:ss" in text] == []


def test_failure_artifacts_are_removed_by_passing_run(postgresql, write_table_spec, command):
    postgresql(SALES)
    assert command(write_table_spec(checks={"max_dropped": 0})).status == 1
    assert postgresql(TABLES) == ["clean_failed_audit", "clean_failed_summary", "sales"]
    assert command(write_table_spec()).status == 0
    assert postgresql(TABLES) == ["clean", "clean_audit", "clean_dropped", "clean_summary", "sales"]


@pytest.mark.parametrize("written_table_count", range(1, 5))
def test_writer_rolls_back_after_disconnect(
    postgresql, write_table_spec, command, written_table_count
):
    postgresql(SALES)
    assert command(write_table_spec()).status == 0
    queries = [f"TABLE clean{suffix}" for suffix in ("", "_audit", "_dropped", "_summary")]
    before = postgresql(*queries, TABLES)
    postgresql("INSERT INTO sales VALUES (3, 7), (4, 700)")
    replace_rows, calls = PostgreSQLConnection.replace_rows, []

    def replace_then_disconnect(*arguments):
        other_tables = replace_rows(*arguments)
        calls.append(1)
        if len(calls) == written_table_count:
            postgresql("""SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
                WHERE datname = current_database() AND pid <> pg_backend_pid()""")
        return other_tables

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PostgreSQLConnection, "replace_rows", replace_then_disconnect)
        result = command(write_table_spec())
    assert (result.status, result.err.startswith("error: cannot ")) == (2, True), result.err
    assert postgresql(*queries, TABLES) == before
    assert command(write_table_spec()).status == 0
    assert postgresql("TABLE clean") == ["1|5", "3|7"]


def test_writer_rejects_concurrent_run(postgresql, write_table_spec, tmp_path):
    postgresql(SALES)
    second = Pipeline.from_yaml(tmp_path / write_table_spec(target="public.clean"))
    errors = []

    def start_second_run(*_):
        with pytest.raises(PipelineError, match="another run") as error:
            second.run()
        errors.append(error)

    Pipeline.from_yaml(tmp_path / write_table_spec()).run(progress=start_second_run)
    assert errors
    assert postgresql("TABLE clean") == ["1|5"]
