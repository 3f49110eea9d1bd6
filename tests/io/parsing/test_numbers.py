from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from outlier_pipeline.core.column import ColumnType, TextFormat
from outlier_pipeline.core.errors import DataError


@pytest.mark.parametrize(
    ("cell", "value", "decimals"),
    [
        ("7", 7, 0),
        (" +1.50\t", 1.5, 2),
        ("007", 7, 0),
        (".5", 0.5, 1),
        ("5.", 5, 0),
        ("1.234", 1.234, 3),
        ("0,234", 0.234, 3),
        ("1234,567", 1234.567, 3),
        ("1.234,5", 1234.5, 1),
        ("1,234.5", 1234.5, 1),
        ("1,000,000", 1e6, 0),
        ("1.000.000", 1e6, 0),
        ("1 234,5", 1234.5, 1),
        ("1\u202f004\u202f000", 1_004_000, 0),
        ("1'234.50", 1234.5, 2),
        ("12,34,567.5", 1_234_567.5, 1),
        ("$85.00", 85, 2),
        ("$.23", 0.23, 2),
        ("-10,22\xa0€", -10.22, 2),
        ("($85.00)", -85, 2),
        ("$ (85.00)", -85, 2),
        ("$-85", -85, 0),
        ("EUR 1.234,50", 1234.5, 2),
        ("kr. 12,50", 12.5, 2),
        ("85-", -85, 0),
        ("900,-", 900, 0),
        ("-1.900,- €", -1900, 0),
        ("Fr. 85.--", 85, 0),
        ("−5", -5, 0),
        ("12%", 12, 0),
        ("1e3", 1000, 0),
        ("1.25E-3", 0.00125, 5),
        ("1,25e+1", 12.5, 1),
        ("1e-99999999999999999999", 0, 324),
        ("inf", inf, 0),
        ("-Infinity", -inf, 0),
    ],
)
def test_number_format_is_parsed(parse_column, cell, value, decimals):
    column = parse_column([cell])
    assert (column.values[0], column.column_type.decimals, column.invalid_cells) == (
        value,
        decimals,
        None,
    )


@pytest.mark.parametrize(
    "cell",
    [
        *["12E345", "9" * 400, "abc", "1-2", "--5", "(5", "(-5)", "-5-", "$5€", "$5%", "$", "-"],
        *["1,23,4", "1.2.3", "12 34", "1,234 567.5", "0,123.5", "0x10", "1_000", "5 kg", "٣"],
        *["1\0002", "1\n2", "2024-01-31", "e5", "1e", "-nan"],
    ],
)
def test_invalid_number_is_reported(parse_column, cell):
    column = parse_column(["1", f" {cell} ", "$2"])
    assert_array_equal(column.values, [1, nan, 2])
    assert column.invalid_cells.rows() == [(1, cell)]


def test_missing_markers_are_not_invalid(parse_column):
    cells = [None, "", " ", "NA", "n/a", "NaN", "NULL", "None", "#N/A", "?", "-999", "-999.0", "4"]
    column = parse_column(cells, missing_markers=("?", "-999"))
    assert column.get_missing_mask().tolist() == [True] * 12 + [False]
    assert column.invalid_cells is None


def test_missing_marker_is_not_format_evidence(parse_column):
    column = parse_column(["-9.99", "-9.99", "1,5", "-9,990"], missing_markers=("-9.99",))
    assert_array_equal(column.values, [nan, nan, 1.5, nan])
    assert column.invalid_cells is None


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["1,234", "2,5"], {}, [1.234, 2.5]),
        (["1,234", "2.5"], {}, [1234, 2.5]),
        (["1.234", "2,5"], {"field_separator": ";"}, [1234, 2.5]),
        (["1.234", "2.5"], {"field_separator": ";"}, [1.234, 2.5]),
        (["1.234", "1.345", "2,5"], {"field_separator": ","}, [1.234, 1.345, nan]),
        (["1,5", "2,5", "3.5"], {}, [1.5, 2.5, nan]),
        (["1,5", "2.5"], {"field_separator": ";"}, [1.5, nan]),
        (["1,5", "2.5"], {}, [nan, 2.5]),
        (["1,234"], {"decimal_separator": ","}, [1.234]),
        (["1,234", "2,5"], {"decimal_separator": "."}, [1234, nan]),
        (["1,234"], {"other_columns": [["2.5"]]}, [1234]),
        (["1.234"], {"other_columns": [["2,5"]]}, [1234]),
        (["1.234"], {"other_columns": [["2.5"]], "field_separator": ";"}, [1.234]),
        (["1.234"] * 3, {"other_columns": [["2,5", "a", "b"]]}, [1.234] * 3),
        (
            ["1,234"],
            {"locked_types": {"x": ColumnType("number", 3, text_format=TextFormat(","))}},
            [1.234],
        ),
    ],
)
def test_decimal_separator_is_resolved_from_evidence(parse_column, cells, options, values):
    assert_array_equal(parse_column(cells, **options).values, values)


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("1,234", {"field_separator": "\t"}),
        ("$1,234", {"field_separator": ","}),
        ("-1.234", {"field_separator": ";"}),
        ("1.234", {"other_columns": [["1,5", "2"], ["1.5", "2"]]}),
    ],
)
def test_ambiguous_number_is_rejected(parse_column, cell, options):
    with pytest.raises(DataError) as error:
        parse_column(["5", cell], **options)
    for part in ("line 3", '"x"', f'"{cell}"', "`decimal", "`input`"):
        assert part in str(error.value)


def test_mixed_currencies_are_rejected(parse_column):
    with pytest.raises(DataError, match=r'line 4.*"£7".*"5 €" \(line 2\)'):
        parse_column(["5 €", "6 EUR", "£7"])


def test_integer_column_uses_file_decimal_separator(parse_column):
    assert parse_column(["5"], field_separator=";").column_type.text_format.decimal_separator == ","
    assert (
        parse_column(
            ["5"], field_separator=";", other_columns=[["1.5"]]
        ).column_type.text_format.decimal_separator
        == "."
    )


def test_number_format_follows_majority(parse_column):
    assert (
        parse_column(["1000", "2000", "-1", "-2", "$3,000.5", "(4)"]).column_type.text_format
        == TextFormat()
    )


@pytest.mark.parametrize("count", [255, 256, 257])
def test_pattern_index_supports_256_patterns(parse_column, count):
    column = parse_column([f"$0.5{'0' * zeros}" for zeros in range(count)] + ["x"])
    assert_array_equal(column.values, np.append(np.full(count, 0.5), nan))
