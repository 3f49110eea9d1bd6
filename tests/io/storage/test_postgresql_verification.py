"""A PostgreSQL write stores exactly the staged rows and changes no other table, or rolls back."""

from datetime import date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import polars as pl
import pytest

CLEAN = "CREATE TABLE clean (id int PRIMARY KEY, x int); INSERT INTO clean VALUES (9, 9)"
OTHER = "CREATE TABLE other (id int); INSERT INTO other VALUES (9)"
PARTITIONED = """CREATE TABLE clean (id int PRIMARY KEY, x int) PARTITION BY RANGE (id);
    CREATE TABLE part PARTITION OF clean DEFAULT; INSERT INTO clean VALUES (9, 9)"""
INHERITED = f"{CLEAN}; CREATE TABLE other () INHERITS (clean); INSERT INTO other VALUES (9, 1)"
CASCADING = f"{PARTITIONED}; {OTHER}; ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES part"
AS_VIEW = "ALTER TABLE clean RENAME TO base; CREATE VIEW clean AS SELECT * FROM base"


def build_trigger(body, event="TRIGGER t BEFORE INSERT ON clean"):
    return f"""CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; END $$;
        CREATE {event} FOR EACH ROW EXECUTE FUNCTION f()"""


@pytest.fixture
def write_frame(postgresql, spec, command, tmp_path):
    def write(url=postgresql.url, **columns):
        columns = {"x": 5} | (columns or {"id": [1, 2]})
        pl.DataFrame(columns).write_parquet(tmp_path / "in.parquet")
        return command(spec(input="in.parquet", output={"database": url, "table": "clean"}))

    return write


def assert_rolled_back(postgresql, result, expected_message):
    assert result.status == 2
    assert expected_message in result.err
    assert postgresql("SELECT to_regclass('clean_audit') IS NULL") == ["t"]


@pytest.mark.parametrize(
    "setup",
    [
        INHERITED,
        f"{INHERITED}; {AS_VIEW}",
        f"{CASCADING} ON DELETE CASCADE",
        f"{CASCADING} ON DELETE SET NULL",
        f"{CASCADING} ON DELETE CASCADE; {AS_VIEW}",
        f"{CLEAN}; {OTHER}; CREATE RULE r AS ON DELETE TO clean DO ALSO DELETE FROM other",
        f"{CLEAN}; {OTHER}; {build_trigger('TRUNCATE other; RETURN NEW')}",
        f"{CLEAN}; {OTHER}; "
        + build_trigger(
            "DELETE FROM other; RETURN NULL",
            "CONSTRAINT TRIGGER t AFTER INSERT ON clean INITIALLY DEFERRED",
        ),
    ],
    ids=[
        "inheritance",
        "inheritance-view",
        "cascade",
        "set-null",
        "cascade-view",
        "rule",
        "trigger",
        "deferred",
    ],
)
def test_write_rejects_change_to_other_table(postgresql, write_frame, setup):
    rows_before = postgresql(setup, "TABLE other", "TABLE clean")
    assert_rolled_back(postgresql, write_frame(), "would change other too")
    assert postgresql("TABLE other", "TABLE clean") == rows_before


@pytest.mark.parametrize(
    "setup",
    [
        PARTITIONED,
        f"{PARTITIONED}; {AS_VIEW}",
        f"{CLEAN}; {build_trigger('RETURN NEW')}",
        f"{CLEAN}; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1), (2), (9);"
        "ALTER TABLE clean ADD FOREIGN KEY (id) REFERENCES other ON DELETE CASCADE",
    ],
    ids=["partitions", "view", "trigger", "child"],
)
def test_write_replaces_rows_without_side_effects(postgresql, write_frame, setup):
    postgresql(setup)
    assert write_frame().status == 0
    assert postgresql("TABLE clean ORDER BY id") == ["1|5", "2|5"]


@pytest.mark.parametrize(
    ("setup", "expected_message"),
    [
        (build_trigger("RETURN CASE NEW.id WHEN 1 THEN NEW END"), "hold 1 row instead of 2"),
        (build_trigger("RETURN NULL", "TRIGGER t BEFORE DELETE ON clean"), "3 rows instead of 2"),
        (build_trigger("NEW.x = NULL; RETURN NEW"), 'staged values in column "x"\n'),
        ("CREATE RULE r AS ON INSERT TO clean DO INSTEAD NOTHING", "0 rows instead of 2"),
        (f"{AS_VIEW} WHERE id > 1", "1 row instead of 2"),
        (
            "CREATE TABLE clean_summary (status text, summary text);"
            + build_trigger(
                "UPDATE clean SET x = 0; RETURN NEW", "TRIGGER t AFTER INSERT ON clean_summary"
            ),
            'staged values in column "x"\n',
        ),
    ],
    ids=["skip-insert", "skip-delete", "edit", "rule", "filtered-view", "later-output"],
)
def test_write_rejects_rows_that_differ(postgresql, write_frame, setup, expected_message):
    postgresql(CLEAN, setup)
    assert_rolled_back(postgresql, write_frame(), expected_message)
    assert postgresql("TABLE clean") == ["9|9"]


def test_write_requires_delete_policy_under_row_level_security(postgresql, write_frame):
    postgresql(
        CLEAN,
        f"CREATE ROLE writer LOGIN PASSWORD '{postgresql.password}'",
        "GRANT ALL ON SCHEMA public TO writer; GRANT ALL ON clean TO writer",
        "ALTER TABLE clean ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY reads ON clean FOR SELECT USING (true)",
        "CREATE POLICY inserts ON clean FOR INSERT WITH CHECK (true)",
    )
    url = postgresql.url.replace("tester", "writer")
    assert_rolled_back(postgresql, write_frame(url), "3 rows instead of 2")
    postgresql("CREATE POLICY deletes ON clean FOR DELETE USING (true)")
    assert write_frame(url).status == 0
    assert postgresql("TABLE clean") == ["1|5", "2|5"]


@pytest.mark.parametrize(
    ("column_type", "value"),
    [
        ("real", 5.123456789012),
        ("real", 123456790),
        ("double precision", 9007199254740993),
        ("double precision", Decimal("12345678901234567.89")),
        ("money", 1.239),
        ("price", 1.239),
        ("price[]", "{1.239}"),
        ("pair", "(1.239,1)"),
        ("date", datetime(2024, 1, 2, 3, 4)),
        ("date", "2024-01-02 03:04"),
        ("date", "today"),
        ("time", "2024-01-02 03:04"),
        ("timestamp(0)", datetime(2024, 1, 2, 3, 4, 5, 6)),
        ("timestamp", datetime(2024, 1, 2, tzinfo=ZoneInfo("Asia/Tokyo"))),
        ("interval day", "P1DT2H"),
        ("integer", "02134"),
        ("integer", 1.25),
        ("smallint", 40000),
        ("numeric", "1E5"),
        ("varchar(2)", "ab "),
        ("bit(2)", "101"),
    ],
)
def test_write_rejects_lossy_conversion(postgresql, write_frame, column_type, value):
    postgresql(
        "CREATE DOMAIN price AS numeric(6,2); CREATE TYPE pair AS (a price, b int);"
        f"CREATE TABLE clean (x int, v {column_type})"
    )
    assert_rolled_back(postgresql, write_frame(v=[None, value]), 'column "v" of "clean"')


def test_write_rejects_nanoseconds_in_new_table(postgresql, write_frame):
    result = write_frame(v=pl.Series([1_000, 1_001]).cast(pl.Datetime("ns")))
    assert_rolled_back(postgresql, result, '"1970-01-01T00:00:00.000001001"')


def test_write_accepts_lossless_conversions(postgresql, write_frame):
    cases = [
        ("real", 0.1, "0.1"),
        ("double precision", 2**60, "1.152921504606847e+18"),
        ("double precision", Decimal("1.50"), "1.5"),
        ("numeric", 1e-7, "0.0000001"),
        ("money", 1.2, "$1.20"),
        ("price", 1.2, "1.20"),
        ("price[]", "{1.2}", "{1.20}"),
        ("integer", "2134", "2134"),
        ("integer", 5.0, "5"),
        ("date", datetime(2024, 1, 2), "2024-01-02"),
        ("timestamp", date(2024, 1, 2), "2024-01-02 00:00:00"),
        ("timestamp", "2024-01-02T03:04", "2024-01-02 03:04:00"),
        ("time", "03:04", "03:04:00"),
        ("interval", "2 hours", "02:00:00"),
        ("char(3)", "a", "a  "),
        ("text", 1.5, "1.5"),
        ("boolean", "yes", "t"),
        ("jsonb", '{"a":1}', '{"a": 1}'),
    ]
    definitions = ", ".join(f"v{index} {case[0]}" for index, case in enumerate(cases))
    postgresql("CREATE DOMAIN price AS numeric(6,2)", f"CREATE TABLE clean (x int, {definitions})")
    result = write_frame(**{f"v{index}": [case[1], None] for index, case in enumerate(cases)})
    assert result.status == 0, result.err
    assert postgresql("TABLE clean")[0].split("|") == ["5", *(case[2] for case in cases)]


@pytest.mark.parametrize(
    ("definition", "setup", "ids", "expected_id"),
    [
        ("int GENERATED ALWAYS AS IDENTITY", "", [7, 2], 8),
        ("int GENERATED BY DEFAULT AS IDENTITY", "", [1], 2),
        ("int GENERATED ALWAYS AS IDENTITY (INCREMENT -1)", "", [-7, -2], -8),
        ("int GENERATED ALWAYS AS IDENTITY (START 50)", "", [7], 50),
        ("serial", "", [7, 2], 8),
        ("serial", "", [-3], 1),
        ("serial", AS_VIEW, [7], 8),
    ],
)
def test_write_advances_sequence(postgresql, write_frame, definition, setup, ids, expected_id):
    postgresql(f"CREATE TABLE clean (id {definition} PRIMARY KEY, x int); {setup}")
    result = write_frame(id=ids)
    assert result.status == 0, result.err
    assert postgresql("INSERT INTO clean (x) VALUES (1) RETURNING id") == [str(expected_id)]


def test_write_leaves_sequence_after_rollback(postgresql, write_frame):
    postgresql("CREATE TABLE clean (id serial, x int)", build_trigger("NEW.x = 0; RETURN NEW"))
    assert write_frame().status == 2
    assert postgresql("SELECT nextval('clean_id_seq')") == ["1"]


def test_write_lets_table_compute_generated_column(postgresql, write_frame):
    postgresql("CREATE TABLE clean (x int, twice int GENERATED ALWAYS AS (2 * x) STORED)")
    assert write_frame(twice=[0]).status == 0
    assert postgresql("TABLE clean") == ["5|10"]
