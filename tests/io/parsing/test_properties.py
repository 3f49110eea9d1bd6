from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from outlier_pipeline.core.column import ColumnRequirement, ColumnType, TextFormat
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing import ParseOptions, format_values, parse_columns
from outlier_pipeline.io.parsing.patterns import pack_cells
from outlier_pipeline.io.parsing.plain_numbers import parse_packed_numbers

SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=120)

NUMBERS = ["1", "-20", "007", "1.5", "2,25", "1.234", "-1,234", "0.123", "01.234", "+1.234", "5."]
NUMBERS += ["1.234,5", "1,234.5", "1 000", "$3", "(4)", "5 €", "1e-3", "1,5E2", "inf", "-9.0"]
DATES = ["2024-01-31", "2024-01-31 10:00", "03/04/2024", "31/1/2024", "1/31/24", "04/04/2024"]
DATES += ["03.04.24", "24-01-31", "5 May 2024", "20240131", "2024-01-31T10:00:00Z"]
OTHERS = [None, "", "NA", " 7 ", "x", "true", "FALSE"]

cells_strategy = st.lists(
    st.sampled_from([NUMBERS, DATES, OTHERS]), min_size=1, max_size=2
).flatmap(lambda pools: st.lists(st.one_of(map(st.sampled_from, pools)), max_size=7))
options_strategy = st.builds(
    ParseOptions,
    field_separator=st.sampled_from([None, ",", ";"]),
    missing_markers=st.sampled_from([(), ("-9", "1.5")]),
    date_format=st.sampled_from([None, None, "%Y%m%d", "%m/%d/%Y"]),
)


def describe_parse_result(cells, requirement, options):
    try:
        column = parse_columns(cells, {"x": requirement}, options).get("x")
    except DataError as error:
        return str(error)
    if column is None:
        return None
    return (
        column.column_type,
        None if column.values is None else [repr(value) for value in column.values.tolist()],
        None if column.text is None else column.text.to_list(),
        None if column.invalid_cells is None else column.invalid_cells.rows(),
    )


@settings(SEEDED, max_examples=300)
@given(
    cells_strategy,
    st.sampled_from(["number", "date", "inferred", "if_number"]),
    options_strategy,
    st.integers(1, 4),
    st.integers(0, 3),
)
def test_parse_columns_is_independent_of_head_and_batch_size(
    create_provider, cells, values, options, batch_rows, head_rows
):
    frame = pl.DataFrame({"x": cells}, schema={"x": pl.String})
    expected = describe_parse_result(create_provider(frame), ColumnRequirement(values), options)
    assert (
        describe_parse_result(
            create_provider(frame, batch_rows, head_rows), ColumnRequirement(values), options
        )
        == expected
    )


@SEEDED
@given(st.lists(st.text("0019.,-+eE", max_size=7), max_size=5), options_strategy)
def test_number_cast_matches_grammar(create_provider, cells, options):
    """A leading space makes a cell bypass the cast."""
    plain, spaced = (
        create_provider(
            pl.DataFrame({"x": [prefix + cell for cell in cells]}, schema={"x": pl.String})
        )
        for prefix in ("", " ")
    )
    requirement = ColumnRequirement("inferred")
    assert describe_parse_result(plain, requirement, options) == describe_parse_result(
        spaced, requirement, options
    )


@settings(SEEDED, max_examples=300)
@given(
    cells_strategy
    | st.lists(st.from_regex(r"-?[019]{0,4}[.,]?[019]{0,4}", fullmatch=True), max_size=5),
    st.sampled_from(["number", "inferred"]),
    options_strategy,
)
def test_packed_cells_parse_like_series(create_provider, cells, values, options):
    class PackedProvider(create_provider):
        def map_batches(self, names, function):
            def pack_batch(frame):
                return function(
                    [
                        pack_cells(column.fill_null("")) if len(column) else column
                        for column in frame
                    ]
                )

            return super().map_batches(names, pack_batch)

    frame, requirement = (
        pl.DataFrame({"x": cells}, schema={"x": pl.String}),
        ColumnRequirement(values),
    )
    actual, expected = (
        describe_parse_result(provider_type(frame), requirement, options)
        for provider_type in (PackedProvider, create_provider)
    )
    assert repr(actual).replace("-0.0'", "0.0'") == repr(expected).replace("-0.0'", "0.0'")


@SEEDED
@given(st.lists(st.tuples(st.integers(1 - 10**15, 10**15 - 1), st.integers(0, 14)), min_size=1))
def test_packed_numbers_match_python_float(numbers):
    cells = [f"{Decimal(digits).scaleb(-decimals):f}" for digits, decimals in numbers]
    result = parse_packed_numbers(pack_cells(pl.Series(cells)), ".", is_inferred=False)
    assert result.take_values().tolist() == [float(cell) for cell in cells]
    assert result.decimals == max(decimals for _, decimals in numbers)


@SEEDED
@given(
    st.lists(st.integers(-(10**13), 10**13), max_size=5),
    st.sampled_from([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]),
    st.sampled_from([("{}", "-{}"), ("${}", "(${})"), ("{} €", "-{} €"), ("{}%", "{}-%")]),
)
def test_amounts_round_trip(parse_column, cents, separators, templates):
    amounts = [Decimal(amount) / 100 for amount in [-123_456_789, *cents]]
    translation = str.maketrans(dict(zip(".,", separators, strict=True)))
    cells = [
        templates[value < 0].format(f"{abs(value):,.2f}".translate(translation))
        for value in amounts
    ]
    column = parse_column(cells, "inferred")
    assert column.values.tolist() == [float(amount) for amount in amounts]
    assert format_values(column.values, column.column_type).to_list() == cells


@SEEDED
@given(
    st.lists(st.datetimes(datetime(1969, 1, 1), datetime(2068, 12, 31)), max_size=5),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%Y", "%d.%m.%Y"]
    ),
)
def test_date_parsing_matches_strptime(parse_column, timestamps, date_format):
    cells = [timestamp.strftime(date_format) for timestamp in [datetime(2000, 1, 31), *timestamps]]
    column = parse_column(cells, "inferred")
    offsets = [datetime.strptime(cell, date_format) - datetime(1970, 1, 1) for cell in cells]
    assert column.values.tolist() == [span // timedelta(microseconds=1) for span in offsets]
    assert format_values(column.values, column.column_type).to_list() == cells


@SEEDED
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=4), st.integers(1, 17))
def test_number_suffix_does_not_change_digits(numbers, decimals):
    values = np.array([*numbers, np.nan])
    plain, suffixed = (
        format_values(
            values, ColumnType("number", decimals, text_format=TextFormat(suffix=suffix))
        ).to_list()
        for suffix in ("", "%")
    )
    assert [text and f"{text}%" for text in plain] == suffixed


@SEEDED
@given(st.lists(st.integers(-(10**14), 10**14), max_size=4), st.integers(0, 14))
def test_number_formatting_matches_decimal(digits, decimals):
    numbers = [Decimal(value).scaleb(-decimals) for value in digits]
    formatted = format_values(np.array(numbers, dtype=float), ColumnType("number", decimals))
    assert formatted.to_list() == [f"{number:f}" for number in numbers]
