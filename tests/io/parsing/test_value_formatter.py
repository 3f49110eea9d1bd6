from decimal import Decimal
from math import inf, nan

import numpy as np
import polars as pl
import pytest

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, ColumnType, TextFormat
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing import cast_values, format_values


@pytest.mark.parametrize(
    ("example", "negative", "positive"),
    [
        ("1.25", "-1234567.50", "5.00"),
        ("1.000,25 €", "-1.234.567,50 €", "5,00 €"),
        ("($1,000.25)", "($1,234,567.50)", "$5.00"),
        ("$-1.5", "$-1234567.5", "$5.0"),
        ("1 000,5-", "1 234 567,5-", "5,0"),
        ("−1.5 %", "−1234567.5 %", "5.0 %"),
    ],
)
def test_format_values_uses_column_format(parse_column, example, negative, positive):
    cells = format_values(np.array([-1234567.5, 5, nan, -inf]), parse_column([example]).column_type)
    assert cells.to_list() == [negative, positive, None, "-inf"]


def test_format_values_uses_shortest_representation():
    column_type = ColumnType("number", text_format=TextFormat(","))
    cells = format_values(np.array([0.1 + 0.2, 1e-7, 1e21, -0.0]), column_type)
    assert cells.to_list() == ["0,30000000000000004", "0,0000001", "1" + "0" * 21, "0"]


def test_format_values_avoids_negative_zero():
    assert format_values(np.array([-0.001, 0.1 + 0.2]), ColumnType("number", 2)).to_list() == [
        "0.00",
        "0.30",
    ]


@pytest.mark.parametrize("values", [[], [nan]])
@pytest.mark.parametrize(
    "column_type",
    [
        ColumnType("number", 2, text_format=TextFormat(",", ".")),
        ColumnType("date"),
        ColumnType("boolean"),
    ],
)
def test_format_values_accepts_empty_and_missing_values(values, column_type):
    cells = format_values(np.array(values, dtype=float), column_type)
    assert (cells.dtype, cells.to_list()) == (pl.String, [None] * len(values))


def test_cast_values_keeps_decimals_exact():
    converted = cast_values(
        np.array([4.35, 1e15]), ColumnType("number", 20), pl.Decimal(38, 20), "x"
    )
    assert converted.to_list() == [Decimal("4.35"), Decimal(10**15)]


def test_cast_values_keeps_nanoseconds_exact():
    converted = cast_values(
        np.array([1_700_000_000_000_001.0]), ColumnType("date"), pl.Datetime("ns"), "x"
    )
    assert converted.to_physical()[0] == 1_700_000_000_000_001_000


@pytest.mark.parametrize("dtype", [pl.String(), pl.Categorical(), pl.Enum(["1.50"])])
def test_cast_values_formats_text_types(dtype):
    converted = cast_values(np.array([1.5, nan]), ColumnType("number", 2), dtype, "x")
    assert (converted.dtype, converted.to_list()) == (dtype, ["1.50", None])


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (128, pl.Int8()),
        (-1, pl.UInt64()),
        (2.0**63, pl.Int64()),
        (1.5, pl.Int64()),
        (inf, pl.Int64()),
        (1e39, pl.Float32()),
        (100, pl.Decimal(4, 2)),
        (1.005, pl.Decimal(4, 2)),
        (2, pl.Boolean()),
        (MICROSECONDS_PER_DAY / 2, pl.Date()),
        (1e17, pl.Datetime("ns")),
        (1, pl.Datetime("ms")),
        (86_400, pl.Time()),
        (-1, pl.Time()),
        (1e12, pl.Duration("ns")),
        (1, pl.Enum(["2"])),
        (1, pl.List(pl.Int8)),
    ],
)
def test_cast_values_rejects_unrepresentable_value(value, dtype):
    with pytest.raises(DataError, match=r'column "x".*cannot hold'):
        cast_values(np.array([nan, value]), ColumnType("number"), dtype, "x")
