from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import nan

import polars as pl
import pytest
from numpy.testing import assert_array_equal

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, ColumnRequirement, ColumnType
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing import ParseOptions, cast_values, parse_columns
from outlier_pipeline.io.parsing.typed_columns import cast_to_text


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2", "x", "NA", "NA"], "number"),
        (["1", "x"], "text"),
        (["007", "010", "123"], "text"),
        (["0", "0.5", "-0.05"], "number"),
        (["TRUE", "false", ""], "boolean"),
        (["2024-01-01", "2024-01-02", "5"], "date"),
        (["2024-41-01"], "text"),
        (["$5", "€6", "a", "b", "c"], "text"),
        ([None, "", "NA"], "number"),
        ([], "number"),
    ],
)
def test_kind_is_inferred_from_majority(parse_column, cells, kind):
    column = parse_column(cells, "inferred")
    assert (column.column_type.kind, len(column)) == (kind, len(cells))
    assert (column.values is None) == (column.text is not None) == (kind == "text")
    assert (parse_column(cells, "if_number") is not None) == (kind == "number")


def test_boolean_parsing_ignores_case(parse_column):
    column = parse_column(["True", " FALSE", "NA", "yes"], "inferred")
    assert_array_equal(column.values, [1, 0, nan, nan])
    assert column.invalid_cells.rows() == [(3, "yes")]


def test_text_column_ignores_default_missing_markers(parse_column):
    column = parse_column([" NA ", "", None, "?", "007"], None, missing_markers=("?",))
    assert column.text.to_list() == ["NA", None, None, None, "007"]


def test_declared_and_locked_kinds_override_inference(parse_column):
    assert parse_column(["007"], "if_number", declared_kinds={"x": "number"}).values[0] == 7
    assert parse_column(["7"], "number", declared_kinds={"x": "text"}).column_type.kind == "text"
    assert parse_column(["7"], "if_number", locked_types={"x": ColumnType("text")}) is None
    assert (
        parse_column(
            ["7"], "inferred", locked_types={"x": ColumnType("number", 2)}
        ).column_type.decimals
        == 2
    )


def test_typed_string_column_is_numeric_only_if_required(parse_column):
    assert parse_column(["7"], "if_number", is_text_input=False) is None
    assert parse_column(pl.Series(["7"], dtype=pl.Categorical), is_text_input=False).values[0] == 7


@pytest.mark.parametrize("name", ["*", "^a$", "", "row", "text"])
def test_parse_columns_accepts_any_column_name(create_provider, name):
    frame = pl.DataFrame({name: ["1.234", "x", "$2"], "^b$": ["1,5", "2", "3"]})
    requirements = {name: ColumnRequirement("inferred", keep_text=True, is_low_cardinality=True)}
    column = parse_columns(create_provider(frame, batch_rows=2), requirements, ParseOptions())[name]
    assert_array_equal(column.values, [1234, nan, 2])
    assert column.text.dtype == pl.Categorical
    assert column.text.to_list() == ["1.234", "x", "$2"]


NOON = datetime(1970, 1, 2, 12)


@pytest.mark.parametrize(
    ("cell", "dtype", "value", "column_type", "text"),
    [
        (5, pl.UInt8, 5, ColumnType("number", 0), "5"),
        (-5, pl.Int128, -5, ColumnType("number", 0), "-5"),
        (2.0, pl.Float64, 2, ColumnType("number"), "2.0"),
        (0.1, pl.Float32, 0.1, ColumnType("number", is_float32=True), "0.1"),
        (Decimal("4.35"), pl.Decimal(9, 3), 4.35, ColumnType("number", 3), "4.350"),
        (True, pl.Boolean, 1, ColumnType("boolean"), "true"),
        (
            date(1969, 12, 31),
            pl.Date,
            -MICROSECONDS_PER_DAY,
            ColumnType("date", resolution_microseconds=MICROSECONDS_PER_DAY),
            "1969-12-31",
        ),
        (
            NOON,
            pl.Datetime("ms"),
            1.5 * MICROSECONDS_PER_DAY,
            ColumnType("date", resolution_microseconds=1_000),
            "1970-01-02T12:00:00",
        ),
        (
            NOON.replace(tzinfo=UTC),
            pl.Datetime("ns", "Asia/Tokyo"),
            1.5 * MICROSECONDS_PER_DAY,
            ColumnType("date", time_zone="Asia/Tokyo"),
            "1970-01-02T21:00:00+09:00",
        ),
        (timedelta(seconds=1.001), pl.Duration("ms"), 1.001, ColumnType("number", 3), "PT1.001S"),
        (time(0, 1, 1, 500_000), pl.Time, 61.5, ColumnType("number", 9), "00:01:01.500"),
    ],
)
def test_typed_column_round_trips(parse_column, cell, dtype, value, column_type, text):
    series = pl.Series("x", [cell, None]).cast(dtype)
    column = parse_column(series, "inferred", keep_text=True)
    assert_array_equal(column.values, [value, nan])
    assert (column.column_type, column.text.to_list()) == (column_type, [text, None])
    assert cast_values(column.values, column_type, series.dtype, "x").equals(
        series, check_dtypes=True
    )


def test_missing_markers_match_typed_values(parse_column):
    missing = ("-999", "1900-01-01", "?")
    assert_array_equal(
        parse_column(pl.Series([-999.0, 1]), missing_markers=missing).values, [nan, 1]
    )
    days = pl.Series([date(1900, 1, 1), date(1970, 1, 1)])
    assert_array_equal(parse_column(days, "date", missing_markers=missing).values, [nan, 0])


@pytest.mark.parametrize("cell", [[], [1], {"a": None}, b"", b"\xff"])
def test_nested_and_binary_columns_are_text(parse_column, cell):
    column = parse_column(pl.Series([cell, None]))
    assert (column.column_type.kind, column.get_missing_mask().tolist()) == ("text", [False, True])


@pytest.mark.parametrize(("time_zone", "offset"), [(None, ""), ("UTC", "+00:00")])
@pytest.mark.parametrize(
    ("unit", "ticks", "expected"),
    [
        # The documented limits of java.time.Instant, DuckDB and pandas.
        ("ms", 2**63 - 1, "+292278994-08-17T07:12:55.807"),
        ("ms", -(2**63), "-292275055-05-16T16:47:04.192"),
        ("us", 2**63 - 1, "+294247-01-10T04:00:54.775807"),
        ("ns", 2**63 - 1, "2262-04-11T23:47:16.854775807"),
    ],
)
def test_cast_to_text_formats_int64_limits(unit, ticks, expected, time_zone, offset):
    cells = pl.Series([0, None, ticks]).cast(pl.Datetime(unit, time_zone))
    assert cast_to_text(cells).to_list() == [
        f"1970-01-01T00:00:00{offset}",
        None,
        expected + offset,
    ]


def test_cast_to_text_formats_int32_date_limit():
    cells = pl.Series([0, 2**31 - 1], dtype=pl.Int32).cast(pl.Date)
    assert cast_to_text(cells).to_list() == ["1970-01-01", "+5881580-07-11"]


def test_cast_to_text_rejects_nested_int64_limit():
    cells = pl.Series([{"t": [2**63 - 1]}]).cast(pl.Struct({"t": pl.List(pl.Datetime("us"))}))
    with pytest.raises(DataError, match="260,000 years"):
        cast_to_text(cells)


def test_typed_column_keeps_its_kind(parse_column):
    assert parse_column(pl.Series([1]), "date").column_type.kind == "number"
    assert parse_column(pl.Series([None]), "date").column_type.kind == "date"


def test_parse_columns_rereads_only_mispredicted_column(create_provider):
    frame = pl.DataFrame(
        {
            "plain": ["1", "2", "3.5"],
            "comma": ["1,5", "2", "1.000,5"],
            "day": ["01/31/2024", "01/02/2024", ""],
            "town": ["Rome", "Oslo", "5"],
            "late": ["1", "2", "3,5"],
        }
    )
    cells = create_provider(frame, head_rows=2)
    columns = parse_columns(
        cells, dict.fromkeys(frame.columns, ColumnRequirement("inferred")), ParseOptions()
    )
    assert cells.passes == [frame.columns, ["late"]]
    assert_array_equal(columns["late"].values, [1, 2, 3.5])
