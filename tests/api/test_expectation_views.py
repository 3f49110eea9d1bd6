"""Expectations see the cleaned data's own text, and exact integers."""

from datetime import date
from decimal import Decimal

import polars as pl
import pytest

from outlier_pipeline import Pipeline

pytestmark = pytest.mark.great_expectations

LARGE = 2**60
CSV = f"""x,day,zip,id,other,price
1,01/13/2024,10001,{LARGE},{LARGE},$1.50
2,01/14/2024,NA,{LARGE + 1},{LARGE},$99.00
3,01/15/2024,10003,,5,$2.00
99,01/16/2024,123,{LARGE},5,$3.00
"""
FRAME = pl.DataFrame(
    {
        "x": [1, 2, 3],
        "day": [date(2024, 1, day) for day in (13, 14, 15)],
        "zip": [10001, None, 10003],
        "id": [LARGE, LARGE + 1, None],
        "other": [LARGE, LARGE, 5],
        "price": [Decimal("1.50"), Decimal("99.00"), Decimal("2.00")],
        "serial": [Decimal(10**25 + offset) for offset in range(3)],
    }
)
RULES = [
    {"column": "x", "detector": "range", "max": 9, "action": "drop", "reason": "Test."},
    {"column": "price", "detector": "range", "max": 5, "action": "cap", "reason": "Test."},
]


def create_condition(operator, parameter):
    column = {"name": "id"}
    return {"type": "comparison", "column": column, "operator": operator, "parameter": parameter}


# The expectation, its column, its other arguments, and the count or value that it finds.
COMMON_CASES = [
    ("column_values_to_match_regex", "zip", {"regex": r"^\d{5}$"}, 0),
    ("column_value_lengths_to_equal", "zip", {"value": 5}, 0),
    ("column_values_to_not_be_null", "zip", {}, 1),
    ("column_values_to_be_between", "zip", {"max_value": 10002}, 1),
    ("column_values_to_be_increasing", "id", {"strictly": True}, 0),
    ("column_mean_to_be_between", "zip", {"min_value": 0}, 10002),
    ("column_median_to_be_between", "zip", {"min_value": 0}, 10002),
    ("column_max_to_be_between", "id", {"min_value": 0}, LARGE + 1),
    ("column_values_to_be_unique", "id", {}, 0),
    ("column_unique_value_count_to_be_between", "id", {"min_value": 0}, 2),
    ("column_values_to_be_in_set", "id", {"value_set": [LARGE]}, 1),
    ("column_pair_values_to_be_equal", None, {"column_A": "id", "column_B": "other"}, 2),
    ("compound_columns_to_be_unique", None, {"column_list": ["id", "other"]}, 0),
    *(
        ("table_row_count_to_equal", None, {"value": 0, "row_condition": condition}, count)
        for condition, count in [
            (create_condition("==", LARGE), 1),
            (create_condition("!=", LARGE), 2),
            (create_condition(">", LARGE), 1),
        ]
    ),
]
ISO_DATE = {"regex": r"^\d{4}-\d\d-\d\d$"}


def assert_cases(data, cases):
    expectations = [
        {"type": f"expect_{kind}", "column": column, **arguments}
        for kind, column, arguments, _ in cases
    ]
    pipeline = Pipeline.from_dict({"rules": RULES, "checks": {"expectations": expectations}})
    checks = pipeline.check(data).summary["checks"]
    for check, (*_, expected) in zip(checks, cases, strict=True):
        assert check["actual"] == expected, check["message"]


def test_expectations_see_the_text_of_a_text_input(tmp_path):
    (tmp_path / "in.csv").write_text(CSV)
    cases = [
        ("column_values_to_match_regex", "day", ISO_DATE, 3),
        ("column_values_to_match_strftime_format", "day", {"strftime_format": "%m/%d/%Y"}, 0),
        ("column_values_to_be_between", "day", {"max_value": "2024-01-14"}, 1),
        ("column_values_to_match_regex", "price", {"regex": r"^\$\d\.\d\d$"}, 0),
    ]
    assert_cases(tmp_path / "in.csv", COMMON_CASES + cases)


def test_expectations_see_exact_values_of_a_typed_input():
    cases = [
        ("column_values_to_match_regex", "day", ISO_DATE, 0),
        ("column_values_to_match_strftime_format", "day", {"strftime_format": "%Y-%m-%d"}, 0),
        ("column_values_to_match_regex", "price", {"regex": r"^\d\.\d\d$"}, 0),
        ("column_values_to_be_unique", "serial", {}, 0),
    ]
    assert_cases(FRAME, COMMON_CASES + cases)
