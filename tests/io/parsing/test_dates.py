from datetime import datetime, timedelta

import polars as pl
import pytest

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ColumnType,
    TextFormat,
)
from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.io.parsing import format_values

MINUTE = 60 * MICROSECONDS_PER_SECOND


def to_microseconds(iso):
    return (datetime.fromisoformat(iso) - datetime(1970, 1, 1)) // timedelta(microseconds=1)


@pytest.mark.parametrize(
    ("cell", "iso", "resolution"),
    [
        ("2024-02-29", "2024-02-29", MICROSECONDS_PER_DAY),
        ("9999-12-31", "9999-12-31", MICROSECONDS_PER_DAY),
        ("2024/1/5", "2024-01-05", MICROSECONDS_PER_DAY),
        ("2024.01.05", "2024-01-05", MICROSECONDS_PER_DAY),
        ("2024-01-05T06:07:08", "2024-01-05 06:07:08", MICROSECONDS_PER_SECOND),
        ("2024-01-05 06:07", "2024-01-05 06:07", MINUTE),
        ("1969-12-31 23:59:59.250", "1969-12-31 23:59:59.25", 1_000),
        ("2024-01-05 06:07:08,123456", "2024-01-05 06:07:08.123456", 1),
        ("31/01/2024", "2024-01-31", MICROSECONDS_PER_DAY),
        ("1/31/24", "2024-01-31", MICROSECONDS_PER_DAY),
        ("31-01-1999", "1999-01-31", MICROSECONDS_PER_DAY),
        ("99-01-31", "1999-01-31", MICROSECONDS_PER_DAY),
        ("03.04.2024", "2024-04-03", MICROSECONDS_PER_DAY),
        ("25.08.69 18.00.00", "1969-08-25 18:00", MICROSECONDS_PER_SECOND),
        ("04/04/2024", "2024-04-04", MICROSECONDS_PER_DAY),
        ("05-Jan-24", "2024-01-05", MICROSECONDS_PER_DAY),
        ("5 September 2024", "2024-09-05", MICROSECONDS_PER_DAY),
        ("Fri, Jan 5, 2024", "2024-01-05", MICROSECONDS_PER_DAY),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05", MINUTE),
        ("1/31/2024, 1:05:09\u202fpm", "2024-01-31 13:05:09", MICROSECONDS_PER_SECOND),
    ],
)
def test_date_format_round_trips(parse_column, cell, iso, resolution):
    column = parse_column([cell], "inferred")
    assert (column.values[0], column.column_type.resolution_microseconds) == (
        to_microseconds(iso),
        resolution,
    )
    assert column.column_type.time_zone is None
    assert format_values(column.values, column.column_type).to_list() == [cell]


@pytest.mark.parametrize(
    ("cell", "iso"),
    [
        ("SEPT. 1st, 2024", "2024-09-01"),
        ("2024-01-05 06:07:08.5", "2024-01-05 06:07:08.5"),
        ("2024-01-05 06:07:08.123456789", "2024-01-05 06:07:08.123456"),
    ],
)
def test_date_without_exact_format_keeps_its_value(parse_column, cell, iso):
    column = parse_column([cell], "date")
    assert column.values[0] == to_microseconds(iso)
    assert parse_column(format_values(column.values, column.column_type), "date").values[
        0
    ] == to_microseconds(iso)


@pytest.mark.parametrize(
    "time", ["12:00Z", "12:00 UTC", "17:30+05:30", "08:30-0330", "13:00:00+01", "14:00 GMT+0200"]
)
def test_date_with_offset_is_converted_to_utc(parse_column, time):
    column = parse_column([f"2024-01-05T{time}"], "date")
    assert (column.values[0], column.column_type.time_zone) == (
        to_microseconds("2024-01-05 12:00"),
        "UTC",
    )


@pytest.mark.parametrize(
    "cell",
    [
        *["2023-02-29", "2024-13-01", "2024-00-10", "2024-01-00", "0000-01-01", "32/13/2024"],
        *["2024-01-05 24:01", "2024-01-05 10:60", "2024-01-05 13:00 PM", "2024-01-05 1:00+25:00"],
        *["2024-01/05", "1.2.10", "20240105", "Jan Feb 2024", "soon", "5 Auguſt 2024"],
    ],
)
def test_invalid_date_is_reported(parse_column, cell):
    assert parse_column(["2024-01-05", cell, "NA"], "date").invalid_cells.rows() == [(1, cell)]


def test_date_column_uses_finest_resolution(parse_column):
    column = parse_column(["2024-01-05", "2024-01-06", "2024-01-07 10:00:01"], "date")
    assert column.column_type.resolution_microseconds == MICROSECONDS_PER_SECOND
    assert format_values(column.values, column.column_type)[0] == "2024-01-05 00:00:00"


@pytest.mark.parametrize(
    ("other_cells", "options", "iso"),
    [
        (["31/01/2024"], {}, "2024-04-03"),
        (["1/31/2024 10:00"], {}, "2024-03-04"),
        (["01/31/2024", "01/30/2024", "29/01/2024"], {}, "2024-03-04"),
        ([], {"other_columns": [["01/31/2024"]]}, "2024-03-04"),
        ([], {"date_format": "%m/%d/%Y"}, "2024-03-04"),
        ([], {"date_format": "%m/%d/%y %H:%M"}, "2024-03-04"),
        (["31/01/2024"], {"date_format": "%Y-%m-%d"}, "2024-04-03"),
        (
            [],
            {
                "locked_types": {
                    "x": ColumnType(
                        "date",
                        resolution_microseconds=MICROSECONDS_PER_DAY,
                        text_format=TextFormat(date_format="%-m/%-d/%Y"),
                    )
                }
            },
            "2024-03-04",
        ),
    ],
)
def test_date_order_is_resolved_from_evidence(parse_column, other_cells, options, iso):
    assert parse_column(["03/04/2024", *other_cells], "date", **options).values[
        0
    ] == to_microseconds(iso)


@pytest.mark.parametrize("cell", ["03/04/2024", "24-01-31"])
def test_ambiguous_date_is_rejected(parse_column, cell):
    with pytest.raises(DataError, match=rf'(?s)line 3, column "x": "{cell}".*`date_format'):
        parse_column(["2024-01-01", cell], "date")


@pytest.mark.parametrize(
    ("date_format", "cell", "iso", "resolution"),
    [
        ("%Y%m%d", "20240131", "2024-01-31", MICROSECONDS_PER_DAY),
        ("%d%b%Y", "31Jan2024", "2024-01-31", MICROSECONDS_PER_DAY),
        ("%Y-%m", "2024-02", "2024-02-01", MICROSECONDS_PER_DAY),
        ("%y/%m/%d", "24/01/31", "2024-01-31", MICROSECONDS_PER_DAY),
        ("%H:%M %d/%m/%Y", "10:30 03/04/2024", "2024-04-03 10:30", MINUTE),
        ("%Y%m%d %H%M%S.%f", "20240131 100000.250", "2024-01-31 10:00:00.25", 1),
        ("%d/%m/%Y %H:%M%z", "03/04/2024 10:30+0000", "2024-04-03 10:30", MINUTE),
    ],
)
def test_date_format_option_round_trips(parse_column, date_format, cell, iso, resolution):
    column = parse_column([cell], "inferred", date_format=date_format)
    assert (column.values[0], column.column_type.resolution_microseconds) == (
        to_microseconds(iso),
        resolution,
    )
    assert format_values(column.values, column.column_type).to_list() == [cell]


def test_date_format_option_requires_full_width_fields(parse_column):
    assert parse_column(["03/04/24"], "date", date_format="%d/%m/%Y").values[0] == to_microseconds(
        "2024-04-03"
    )
    assert (
        parse_column(["202411", "7"], "inferred", date_format="%Y%m%d").column_type.kind == "number"
    )


def test_invalid_date_format_option_is_rejected(parse_column):
    with pytest.raises(SpecError, match="date_format"):
        parse_column(["2024-01-31 10"], "date", date_format="%Y-%m-%d %H")


def test_locked_date_format_applies_to_coarser_batch(parse_column):
    locked_type = ColumnType(
        "date", resolution_microseconds=MINUTE, text_format=TextFormat(date_format="%Y-%m-%d %H:%M")
    )
    column = parse_column(["2024-01-05"], "date", locked_types={"x": locked_type})
    assert format_values(column.values + MINUTE, column.column_type).to_list() == [
        "2024-01-05 00:01"
    ]


@pytest.mark.parametrize("cells", [["9999-12-31 23:59:59.999999"], pl.Series([datetime.max])])
def test_maximum_timestamp_stays_in_year_9999(parse_column, cells):
    column = parse_column(cells, "date")
    assert (
        format_values(column.values, column.column_type)
        .str.contains(r"^9999-12-31.23:59:59\.9999")
        .all()
    )
