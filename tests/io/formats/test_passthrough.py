"""Parquet and Arrow IPC files read back equal in the tool that wrote them."""

import json
import uuid
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from outlier_pipeline.io.formats import polars_reader

CAP = {"max": 50, "action": "cap"}
KEY = uuid.UUID("12345678-9abc-def0-1234-56789abcdef0")
DUCKDB_QUERY = """
    select x, uuid() as id, '{"a": 1}'::json as document, to_months(x) + interval 3 second as span,
        'POINT(1 2)'::geometry as shape, timetz '10:00:00+02' as zoned, 1.5::decimal(9, 2) as small,
        2.5::decimal(20, 2) as large, map([1], [interval 1 day]) as spans, [uuid()] as ids,
        x::variant as anything, 'infinity'::timestamp as never, 'a'::enum('a', 'b') as category
    from unnest([1, 900, 60, 2]) as input(x)
"""


def read_lines(path):
    return Path(path).read_text(encoding="utf-8").splitlines()


def write_ipc(path, table, **options):
    with pa.ipc.new_file(path, table.schema, **options) as writer:
        writer.write_table(table)


@pytest.mark.parametrize("options", ["", ", geoparquet_version 'V2', parquet_version 'V2'"])
def test_duckdb_parquet_reads_back_equal(clean, options):
    database = duckdb.connect()
    database.sql(f"copy ({DUCKDB_QUERY}) to 'in.parquet' (compression zstd{options})")
    assert clean("in.parquet", output="out.parquet").status == 0
    for path, condition in [("out.parquet", "x <= 100"), ("out.dropped.parquet", "x > 100")]:
        actual = database.sql(f"from '{path}'")
        expected = database.sql(f"from 'in.parquet' where {condition}")
        assert actual.types == expected.types
        as_text = "columns(*)::varchar"
        assert actual.select(as_text).fetchall() == expected.select(as_text).fetchall()
    matches = database.sql("select x from 'out.parquet' where span > interval 30 month")
    assert matches.fetchall() == [(60,)]


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1001, 1004, name="order_id"),
        pd.RangeIndex(30, 0, -10),
        pd.RangeIndex(3, name="x"),
        pd.Index(["a", "b", "c"], name="key"),
        pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
    ],
)
def test_pandas_frame_reads_back_equal(clean, index, suffix):
    columns = {
        "x": pd.array([60, 900, None], "Int64"),
        "size": pd.Categorical(["s", "l", "s"], ["s", "m", "l"], ordered=True),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "time": pd.date_range("2024-01-01", periods=3, tz="+05:30"),
        "flag": pd.array([True, None, False], "boolean"),
    }
    frame = pd.DataFrame(columns).set_axis(index)
    if suffix == "parquet":
        frame.to_parquet("in.parquet")
    else:
        write_ipc("in.arrow", pa.Table.from_pandas(frame))
    read = pd.read_parquet if suffix == "parquet" else pd.read_feather
    original = read(f"in.{suffix}")
    assert clean(f"in.{suffix}", output=f"out.{suffix}", rules=[{}, CAP]).status == 0
    expected = original.iloc[[0, 2]].assign(x=pd.array([50, None], "Int64"))
    pd.testing.assert_frame_equal(read(f"out.{suffix}"), expected)
    pd.testing.assert_frame_equal(read(f"out.dropped.{suffix}"), original.iloc[[1]])


def test_default_pandas_index_adds_no_column(clean):
    pd.DataFrame({"x": [1, 900, 2]}).to_parquet("in.parquet")
    clean("in.parquet", output="out.parquet")
    assert pq.read_schema("out.parquet").names == ["x"]
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), pd.DataFrame({"x": [1, 2]}))


def test_named_range_index_is_a_csv_column(clean):
    frame = pd.DataFrame({"x": [1, 900, 2]}, pd.RangeIndex(1001, 1004, name="order_id"))
    frame.to_parquet("in.parquet")
    clean("in.parquet")
    assert read_lines("out.csv") == ["x,order_id", "1,1001", "2,1003"]


def test_metadata_describes_transformed_and_added_columns(clean):
    frame = pd.DataFrame({"x": pd.array([4, 2, None], "Int64"), "y": [1, 900, 2]})
    table = pa.Table.from_pandas(frame)
    spark_key = b"org.apache.spark.sql.parquet.row.metadata"
    metadata = table.schema.metadata | {spark_key: b"{}", b"owner": b"sales"}
    pq.write_table(table.replace_schema_metadata(metadata), "in.parquet")
    rules = [{"column": "y", "action": "log", "into": "log_y"}]
    rules += [{"column": "x", "action": "log1p", "detector": None}]
    result = clean("in.parquet", output="out.parquet", rules=rules)
    assert result.status == 0, result.err
    expected = frame.assign(x=np.log1p(frame["x"]), log_y=np.log(frame["y"]))
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)
    assert pq.read_metadata("out.parquet").metadata.keys() == {b"pandas", b"owner", b"ARROW:schema"}
    assert pq.read_schema("out.dropped.parquet").metadata == metadata


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("integer_type", [pl.Int64, pl.Int128])
def test_polars_frame_reads_back_equal(clean, suffix, integer_type):
    frame = pl.DataFrame(
        [
            pl.Series("x", ["1", "900", "60"], pl.Categorical),
            pl.Series("id", [1, None, 3], integer_type),
            pl.Series("size", ["s", "l", None], pl.Enum(["s", "m", "l"])),
            pl.Series("sizes", [["l"], [], None], pl.List(pl.Enum(["s", "l"]))),
            pl.Series("pair", [[1, 2], [3, 4], [5, None]], pl.Array(pl.Int8, 2)),
            pl.Series("text", ["a", "a string of more than twelve bytes", None]),
        ]
    )
    kind = "parquet" if suffix == "parquet" else "ipc"
    getattr(frame, f"write_{kind}")(f"in.{suffix}")
    result = clean(f"in.{suffix}", output=f"out.{suffix}", rules=[{}, CAP])
    assert result.status == 0, result.err
    read = getattr(pl, f"read_{kind}")
    expected = frame[[0, 2]].with_columns(x=pl.Series(["1", "50"], dtype=pl.Categorical))
    assert_frame_equal(read(f"out.{suffix}"), expected)
    assert_frame_equal(read(f"out.dropped.{suffix}"), frame[[1]])


def write_int96(**columns):
    table = pa.table(columns)
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    return table


@pytest.mark.parametrize("batch_rows", [1, 1000])
def test_int96_keeps_its_range_precision_and_type(clean, monkeypatch, batch_rows):
    monkeypatch.setattr(polars_reader, "BATCH_ROWS", batch_rows)
    times = [datetime(9999, 12, 31, 23, 59, 59, 999_999), None, datetime(1, 1, 1, 0, 0, 1)]
    precise = pa.array([-1, 2, 1_700_000_000_123_456_789], pa.timestamp("ns"))
    write_int96(precise=precise, x=[1, 900, 2], time=times, nested=[[time] for time in times])
    assert clean("in.parquet", output="out.parquet").status == 0
    assert pq.read_metadata("out.parquet").schema.equals(pq.read_metadata("in.parquet").schema)
    output = pq.read_table("out.parquet", coerce_int96_timestamp_unit="us")
    assert output["time"].to_pylist() == [times[0], times[2]]
    assert output["nested"].to_pylist() == [[times[0]], [times[2]]]
    assert pq.read_table("out.parquet")["precise"].combine_chunks() == precise.take([0, 2])


def test_int96_is_exact_in_rules_and_csv(clean):
    write_int96(time=[datetime(9999, 12, 31), datetime(2300, 1, 1), datetime(1, 1, 1)])
    clean("in.parquet", rules=[{"column": "time", "max": "5000-01-01"}])
    assert read_lines("out.csv")[1:] == ["2300-01-01T00:00:00.000000", "0001-01-01T00:00:00.000000"]
    assert read_lines("out.dropped.csv")[1:] == ["9999-12-31T00:00:00.000000"]


def test_int96_with_nanoseconds_and_overflow_is_rejected(clean):
    table = pa.table({"x": [1, 2], "time": pa.array([1, 86_400 * 10**9], pa.timestamp("ns"))})
    options = {"compression": "none", "use_dictionary": False}
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, **options)
    # The Julian day of 1970-01-02 becomes that of 9999-12-31.
    old_day, new_day = ((day).to_bytes(4, "little") for day in (2_440_589, 5_373_484))
    result = clean("in.parquet", Path("in.parquet").read_bytes().replace(old_day, new_day))
    assert result.status == 2 and '"time"' in result.err


def test_types_that_polars_lacks_are_exact_text_in_csv(clean):
    digits = "9" * 38 + "." + "1" * 38
    columns = {
        "x": pa.array([0.1], pa.float32()),
        "id": pa.array([KEY.bytes], pa.uuid()),
        "document": pa.array(["[1]"], pa.json_()),
        "time": pa.array([0], pa.timestamp("ms", "+05:30")),
        "number": pa.array([Decimal(digits)], pa.decimal256(76, 38)),
        "span": pa.array([(14, 2, 1_500_000_000)], pa.month_day_nano_interval()),
    }
    write_ipc("in.arrow", pa.table(columns))
    clean("in.arrow")
    expected = f"0.1,{KEY},[1],1970-01-01T00:00:00.000+0000,{digits},P14M2DT1.5S"
    assert read_lines("out.csv")[1] == expected


def test_parquet_uuid_json_and_interval_are_text_in_the_audit_and_csv(command):
    columns = f"900 x, '{KEY}'::uuid id, '[1]'::json document, interval '1 month 100 s' span"
    duckdb.connect().sql(f"copy (select {columns}) to 'in.parquet'")
    rule = {"column": "x", "detector": "range", "reason": "r"} | CAP
    spec = {"input": "in.parquet", "output": "out.csv", "key": ["id", "document"], "rules": [rule]}
    Path("spec.yaml").write_text(json.dumps(spec))
    result = command("spec.yaml", "--quiet")
    assert result.status == 0, result.err
    assert read_lines("out.csv")[1] == f"50,{KEY},[1],P1M0DT100S"
    assert f"{KEY} | [1]" in read_lines("out.audit.csv")[1]


def test_union_passes_through_and_is_rejected_as_csv(clean):
    children = [pa.array([1, 2]), pa.array(["a", "b"])]
    union = pa.UnionArray.from_sparse(pa.array([1, 0], pa.int8()), children)
    write_ipc("in.arrow", pa.table({"x": [1, 900], "either": union}))
    result = clean("in.arrow")
    assert result.status == 2 and '"either"' in result.err
    assert clean("in.arrow", output="out.arrow").status == 0
    assert pa.ipc.open_file("out.arrow").read_all()["either"].chunk(0) == union[:1]


def test_edit_keeps_the_zone_and_nanoseconds_of_other_cells(clean):
    dtype = pa.timestamp("ns", "+05:30")
    pq.write_table(pa.table({"time": pa.array([1, 10**18], dtype)}), "in.parquet")
    rule = {"column": "time", "max": "1970-01-02T00:00:00Z", "action": "cap"}
    assert clean("in.parquet", output="out.parquet", rules=[rule]).status == 0
    assert pq.read_table("out.parquet")["time"].chunk(0) == pa.array([1, 86_400 * 10**9], dtype)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize(
    ("dtype", "limit", "expected_type", "expected_ticks"),
    [
        (pa.duration("s"), 10, pa.duration("s"), [1, 10, 2]),
        (pa.duration("s"), 10.5, pa.duration("ms"), [1000, 10_500, 2000]),
    ],
)
def test_edit_refines_a_time_unit_only_if_needed(
    clean, monkeypatch, suffix, dtype, limit, expected_type, expected_ticks
):
    monkeypatch.setattr(polars_reader, "BATCH_ROWS", 1)
    table = pa.table({"x": pa.array([1, 900, 2], dtype)})
    pq.write_table(table, "in.parquet")
    write_ipc("in.arrow", table)
    clean(f"in.{suffix}", output=f"out.{suffix}", rules=[CAP | {"max": limit}])
    assert read_table(f"out.{suffix}") == pa.table({"x": pa.array(expected_ticks, expected_type)})


@pytest.mark.parametrize(
    ("codec", "magic"), [("zstd", b"\x28\xb5\x2f\xfd"), ("lz4", b"\x04\x22\x4d\x18")]
)
def test_ipc_keeps_its_codec_and_footer_metadata(clean, codec, magic):
    options = pa.ipc.IpcWriteOptions(compression=codec)
    write_ipc("in.arrow", pa.table({"x": [1] * 999}), options=options, metadata={"a": "b"})
    clean("in.arrow", output="out.arrow")
    assert magic in Path("out.arrow").read_bytes()
    assert pa.ipc.open_file("out.arrow").metadata == {b"a": b"b"}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("dtype", [pa.string(), pa.string_view()])
def test_dropped_string_is_not_in_the_cleaned_file(clean, suffix, dtype):
    names = pa.array(["a common name of a customer"] * 99 + ["a secret name of a customer"], dtype)
    table = pa.table({"x": [1] * 99 + [900], "name": names})
    pq.write_table(table, "in.parquet", compression="none")
    write_ipc("in.arrow", table)
    clean(f"in.{suffix}", output=f"out.{suffix}")
    assert b"secret" not in Path(f"out.{suffix}").read_bytes()
    assert read_table(f"out.{suffix}") == table[:99]


def test_nested_string_views_pass_through(clean):
    schema = pa.schema({"x": pa.int8(), "tags": pa.list_(pa.struct({"a": pa.string_view()}))})
    tables = [pa.table({"x": [x], "tags": [[{"a": str(x)}]]}, schema) for x in (1, 101, 2)]
    with pq.ParquetWriter("in.parquet", schema) as writer:
        for table in tables:
            writer.write_table(table)
    assert clean("in.parquet", output="out.parquet").status == 0
    assert pq.read_table("out.parquet") == pa.concat_tables(tables[::2])


def write_directory(suffix):
    """Two files with different dictionaries, in Hive partitions. Returns their schema."""
    for day, labels in [(1, ["a", "b"]), (2, ["c", "a"])]:
        columns = {
            "x": [day, 900],
            "id": pa.array([KEY.bytes] * 2, pa.uuid()),
            "time": pa.array([day, 0], pa.timestamp("ms", "+05:30")),
            "label": pa.array(labels).dictionary_encode(),
        }
        table = pa.table(columns, metadata={"owner": "sales"})
        Path(f"in/day={day}").mkdir(parents=True)
        path = f"in/day={day}/part.{suffix}"
        pq.write_table(table, path) if suffix == "parquet" else write_ipc(path, table)
    return table.schema


def read_table(path):
    if path.endswith("parquet"):
        return pq.ParquetFile(path).read()
    return pa.ipc.open_file(path).read_all()


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_directory_to_one_file_keeps_the_schema(clean, suffix):
    schema = write_directory(suffix).append(pa.field("day", pa.int64()))
    result = clean("in/", output=f"out.{suffix}")
    assert result.status == 0, result.err
    for name, labels in [("out", ["a", "c"]), ("out.dropped", ["b", "a"])]:
        table = read_table(f"{name}.{suffix}")
        assert table.schema.equals(schema, check_metadata=True)
        assert table.select(["label", "day"]).to_pydict() == {"label": labels, "day": [1, 2]}


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.parametrize("options", [[], ["--cluster", "local"]])
def test_directory_to_directory_keeps_the_schema(command, suffix, options):
    schema = write_directory(suffix)
    rule = {"column": "x", "detector": "range", "max": 100, "action": "drop", "reason": "r"}
    Path("spec.yaml").write_text(json.dumps({"input": "in/", "output": "out/", "rules": [rule]}))
    result = command("spec.yaml", "--quiet", *options)
    assert result.status == 0, result.err
    cleaned, dropped = read_table(f"out/day=2/part.{suffix}"), read_table(f"out.dropped.{suffix}")
    assert cleaned.schema.equals(schema, check_metadata=True)
    assert cleaned["label"].to_pylist() == ["c"]
    assert dropped.schema.equals(schema.append(pa.field("day", pa.int64())), check_metadata=True)
    assert dropped.select(["label", "day"]).to_pydict() == {"label": ["b", "a"], "day": [1, 2]}


def test_directory_of_pandas_slices_gains_no_index_column(clean):
    Path("in").mkdir()
    frame = pd.DataFrame({"x": [1, 2, 900, 4]})
    frame[:2].to_parquet("in/a.parquet")
    frame[2:].to_parquet("in/b.parquet")
    assert clean("in/", output="out/").status == 0
    assert pl.read_parquet("out/*.parquet").to_dict(as_series=False) == {"x": [1, 2, 4]}


@pytest.mark.parametrize("value", ["time '24:00:00'", "[time '24:00:00']"])
@pytest.mark.parametrize("source", ["in/a.parquet", "in/"])
def test_end_of_day_time_passes_through_and_never_becomes_null(clean, source, value):
    Path("in").mkdir()
    duckdb.sql(f"copy (select 1 as x, {value} as closes) to 'in/a.parquet'")
    assert clean(source, output="out.parquet").status == 0
    assert duckdb.sql(f"select closes = {value} from 'out.parquet'").fetchall() == [(True,)]
    result = clean(source, output="text.csv")
    assert (result.status, 'column "closes"' in result.err) == (2, True)


@pytest.mark.parametrize("dtype", [pa.timestamp("s"), pa.duration("s")])
def test_seconds_that_overflow_milliseconds_are_never_wrapped(clean, dtype):
    table = pa.table({"x": [1], "expiry": pa.array([2**63 - 1], dtype)})
    write_ipc("in.arrow", table)
    assert clean("in.arrow", output="out.arrow").status == 0
    assert pa.ipc.open_file("out.arrow").read_all().equals(table)
    result = clean("in.arrow", output="text.csv")
    assert (result.status, 'column "expiry"' in result.err) == (2, True)
