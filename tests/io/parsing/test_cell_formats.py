"""Percentages, accounting zeros, notations, the hour 24 and time zone abbreviations."""

from datetime import UTC, datetime
from math import inf, nan
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlier_pipeline.core.column import ColumnRequirement, ColumnType, TextFormat
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing import ParseOptions, format_values, parse_columns

ZONE_FORMAT = "%Y-%m-%d %H:%M %Z"
IANA_ZONES = [
    "Pacific/Honolulu",
    "America/Adak",
    "America/Anchorage",
    "America/Denver",
    "America/New_York",
    "America/St_Johns",
    "Europe/Lisbon",
    "Europe/Berlin",
    "Europe/Athens",
    "Africa/Lagos",
    "Africa/Maputo",
    "Africa/Johannesburg",
    "Africa/Nairobi",
    "Africa/Abidjan",
    "Asia/Karachi",
    "Asia/Jakarta",
    "Asia/Makassar",
    "Asia/Jayapura",
    "Asia/Tokyo",
    "Asia/Seoul",
    "Asia/Hong_Kong",
    "Australia/Perth",
    "Australia/Adelaide",
    "Australia/Sydney",
    "Pacific/Guam",
    "Pacific/Auckland",
    "Asia/Kathmandu",
    "America/Sao_Paulo",
    "UTC",
]


def to_microseconds(iso_text):
    return datetime.fromisoformat(iso_text).replace(tzinfo=UTC).timestamp() * 1e6


@pytest.mark.parametrize("batch_rows", [1, 100])
@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        (["0.12", "0.15", "14%"], 'line 4, column "x": "14%" is a percentage, but "0.12" (line 2)'),
        (["12%", "0", "-0.5", "13%"], '"12%" is a percentage, but "-0.5" (line 4)'),
        (["1.3", "125 %", "NA"], '"125 %" is a percentage, but "1.3" (line 2)'),
        (["2%", "1"], '"2%" is a percentage, but "1" (line 3)'),
        (["14,5%", "1,2e-1"], '"14,5%" is a percentage, but "1,2e-1" (line 3)'),
    ],
)
def test_parse_columns_rejects_percentages_among_fractions(
    create_provider, cells, expected_message, batch_rows
):
    provider = create_provider(pl.DataFrame({"x": cells}), batch_rows)
    with pytest.raises(DataError) as error:
        parse_columns(provider, {"x": ColumnRequirement("number")}, ParseOptions())
    assert expected_message in str(error.value)


def test_parse_columns_accepts_percentages_without_their_sign(parse_column):
    column = parse_column(["12%", "0", "13", "-1", "x%"], missing_markers=("-1",))
    np.testing.assert_array_equal(column.numbers, [12, 0, 13, nan, nan])


@pytest.mark.parametrize("cells", [["12%", "", "0.5%"], ["0.12", "0.5"]])
def test_parse_columns_reads_a_single_unit_in_one_pass(create_provider, cells):
    provider = create_provider(pl.DataFrame({"x": cells}))
    parse_columns(provider, {"x": ColumnRequirement("number")}, ParseOptions())
    assert provider.passes == [["x"]]


@pytest.mark.parametrize("cell", [" $-   ", "$   -", "-   €", "-\u00a0€", "£–", "CHF —", "- kr."])
def test_parse_columns_reads_accounting_dash_as_zero(parse_column, cell):
    column = parse_column([cell, cell, "5"], "inferred")
    assert column.numbers.tolist() == [0, 0, 5]
    assert not np.signbit(column.numbers).any()


@pytest.mark.parametrize("cell", ["-", "-%", "$--", "$-€", "($-"])
def test_parse_columns_keeps_other_dashes_invalid(parse_column, cell):
    assert parse_column([cell, "$5"]).invalid_cells["text"].to_list() == [cell]


def test_accounting_dash_as_missing_marker_matches_no_zero(parse_column):
    column = parse_column(["$-", "$0.00"], missing_markers=("$-",))
    np.testing.assert_array_equal(column.numbers, [nan, 0])


@pytest.mark.parametrize(
    ("cells", "values", "expected"),
    [
        (["1.2E-09", "9.9E-06"], [1.8e-9, 0, -1234e-9], ["1.8E-09", "0.0E+00", "-1.234E-06"]),
        (["1,50e+003", "0", "0"], [2e5, nan, inf], ["2,00e+005", None, "inf"]),
        (["1e5", "2.5e-7", "1e10"], [3e12, 0.25, 10], ["3e12", "2.5e-1", "1e1"]),
        (["1e-05", "0.5", "0.25"], [2e-5], ["0.00002"]),
        (
            ["1,23,456.78", "12,345.00"],
            [5e5, -123456789, 999],
            ["5,00,000.00", "-12,34,56,789.00", "999.00"],
        ),
        (["0", "0", "0", "5.5%"], [0.5], ["0.5%"]),
        (["₹12,34,567"], [1e3, 1e7], ["₹1,000", "₹1,00,00,000"]),
        (["1,23,456.5", "123,456.5", "1,234,567.5"], [5e5], ["500,000.0"]),
    ],
)
def test_format_values_keeps_column_notation(parse_column, cells, values, expected):
    column_type = parse_column(cells).column_type
    assert format_values(np.array(values, dtype=float), column_type).to_list() == expected


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
def test_scientific_notation_matches_numpy(values):
    values = np.array(values, dtype=float) + 0.0
    column_type = ColumnType("number", text_format=TextFormat(exponent="e+00"))
    expected = [np.format_float_scientific(value, trim="-") for value in values]
    assert format_values(values, column_type).to_list() == expected


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("2024-02-29 24:00", None, "2024-03-01"),
        ("31.12.2023 24:00:00.000", None, "2024-01-01"),
        ("2024-03-30T24:00:00+02:00", None, "2024-03-30T22:00"),
        ("202403312400", "%Y%m%d%H%M", "2024-04-01"),
        ("24:00:00 2024/091", "%T %Y/%j", "2024-04-01"),
        ("20240331 24:00:00.000", "%Y%m%d %H:%M:%S.%f", "2024-04-01"),
        ("2024-01-31 24:00 CET", ZONE_FORMAT, "2024-01-31T23:00"),
    ],
)
def test_parse_columns_reads_hour_24_as_end_of_day(parse_column, cell, date_format, expected):
    column = parse_column([cell], "date", date_format=date_format)
    assert column.numbers.tolist() == [to_microseconds(expected)]


@pytest.mark.parametrize("date_format", [None, "%F %H:%M:%S.%f"])
@pytest.mark.parametrize(
    "time", ["24:01:00.0", "24:00:01.0", "24:00:00.5", "25:00:00.0", "24:00 PM"]
)
def test_parse_columns_rejects_times_after_end_of_day(parse_column, time, date_format):
    assert np.isnan(
        parse_column([f"2024-03-30 {time}"], "date", date_format=date_format).numbers[0]
    )


@pytest.mark.parametrize(
    "date_format",
    [ZONE_FORMAT, "%a %b %d %T %Z %Y", "%d %B %Y %I:%M %p (%Z)", "%Z %F %R", "%Y%m%d%H%M%Z"],
)
def test_zone_abbreviations_match_iana_offsets(parse_column, date_format):
    times = [
        datetime(2024, month, 15, 10, 30, tzinfo=ZoneInfo(zone))
        for zone in IANA_ZONES
        for month in (1, 7)
    ]
    column = parse_column(
        [time.strftime(date_format) for time in times], "date", date_format=date_format
    )
    assert column.numbers.tolist() == [time.timestamp() * 1e6 for time in times]
    written = format_values(column.numbers, column.column_type)
    assert (
        parse_column(written, "date", date_format=date_format).numbers.tolist()
        == column.numbers.tolist()
    )


@pytest.mark.parametrize("parse_as", ["date", "inferred"])
@pytest.mark.parametrize(
    ("zone", "cause"),
    [("IST", "ambiguous"), ("CST", "ambiguous"), ("pst", "ambiguous"), ("XYZ", "unknown")],
)
def test_parse_columns_rejects_unresolved_zone(parse_column, zone, cause, parse_as):
    cells = ["2024-03-01 10:00 CET", *[f"2024-03-01 10:00 {zone}"] * 2]
    with pytest.raises(DataError, match=f"line 3.* {cause} time zone abbreviation {zone}"):
        parse_column(cells, parse_as, date_format=ZONE_FORMAT)


def test_zone_offsets_override_the_default_offsets(parse_column):
    cells = [
        "2024-03-01 10:00 IST",
        "2024-03-01 10:00 EST",
        "2024-03-01 10:00 GMT-3",
        "2024-13-01 10:00 CST",
    ]
    offsets = {"ist": "+05:30", "EST": "+10:00"}
    column = parse_column(cells, "date", date_format=ZONE_FORMAT, zone_offsets=offsets)
    expected = [to_microseconds(f"2024-03-01T{time}") for time in ("04:30", "00:00", "13:00")]
    np.testing.assert_array_equal(column.numbers, [*expected, nan])
