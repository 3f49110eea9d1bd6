"""`checks.max_missing`, and the failure on a column that is entirely missing."""

import polars as pl
import pytest

from outlier_pipeline import Pipeline, SpecError
from outlier_pipeline.execution import streaming

RANGE = {"column": "x", "detector": "range", "max": 10}
MISSING = {"column": "x", "detector": "missing"}
CSV = """x,count,country,day,price,unused
1,NA,NA,03/04/2024,$1,
,null,DE,,€2,
NA,3,FR,n/a,-999,NA
4,4,,05/06/2024,$4,
"""
EXPECTED_COUNTS = {"x": 2, "count": 2, "country": 1, "day": 2, "price": 1, "unused": 4}


def create_pipeline(rules, **settings):
    rules = [{"action": "keep", "reason": "Test.", **rule} for rule in rules]
    return Pipeline.from_dict({"rules": rules, **settings})


def get_failures(result):
    return [
        (check["name"], check["column"])
        for check in result.summary["checks"]
        if not check["passed"]
    ]


def get_counts(result):
    return {check["column"]: check["actual"] for check in result.summary["checks"]}


@pytest.fixture
def empty_x(tmp_path):
    path = tmp_path / "in.csv"
    path.write_text("x,y,unused\n,1,\n,2,\n,3,\n")
    return path


@pytest.mark.parametrize(
    "rule",
    [
        RANGE,
        RANGE | {"column": "X"},
        RANGE | {"column": "quadruple"},
        RANGE | {"column": "y", "where": "x > 0"},
        RANGE | {"column": "y", "group_by": "x", "action": "impute", "with": "median",
                 "min_group_size": 1},
        {"detector": "condition", "when": "x > y"},
    ],
)  # fmt: skip
def test_empty_column_fails_when_a_rule_uses_it(empty_x, rule):
    derive = {"twice": "2 * x", "quadruple": "2 * twice"}
    result = create_pipeline([rule, rule], checks={}, derive=derive).check(empty_x)
    assert get_failures(result) == [("has_values", "x")]


@pytest.mark.parametrize(
    ("rules", "settings"),
    [
        ([RANGE], {}),
        ([RANGE, MISSING], {"checks": {}}),
        ([RANGE], {"checks": {"max_missing": {"X": "100%"}}}),
        ([RANGE | {"column": "y"}], {"checks": {}, "key": "x"}),
        ([{"columns": "numeric", "detector": "range", "max": 10}], {"checks": {}}),
    ],
)
def test_empty_column_passes_when_allowed_or_unused(empty_x, rules, settings):
    assert create_pipeline(rules, **settings).check(empty_x).passed


def test_empty_column_fails_under_a_lock_of_numeric_columns(empty_x):
    pipeline = create_pipeline([{"columns": "numeric", "detector": "iqr"}], checks={})
    result = pipeline.fit(pl.DataFrame({"x": range(20), "y": range(20)})).check(empty_x)
    assert get_failures(result) == [("has_values", "x")]


def test_empty_column_ignores_cells_that_rules_set_to_null():
    pipeline = create_pipeline([RANGE | {"action": "set_null"}, RANGE], checks={})
    assert pipeline.check(pl.DataFrame({"x": [50, 60]})).passed


@pytest.mark.parametrize(
    ("limit", "passed"), [("50%", True), ("49%", False), (2, True), (1, False)]
)
def test_max_missing_limits_the_input(limit, passed):
    rule = MISSING | {"action": "impute", "with": 0}
    pipeline = create_pipeline([rule], checks={"max_missing": {"x": limit}})
    result = pipeline.check(pl.DataFrame({"x": [1, None, float("nan"), 4]}, strict=False))
    assert (result.passed, get_counts(result)) == (passed, {"x": 2})


@pytest.mark.parametrize("locked", [False, True])
def test_max_missing_counts_any_input_column(tmp_path, monkeypatch, locked):
    monkeypatch.setattr(streaming, "PARTITION_ROWS", 1)
    header, *rows = CSV.splitlines()
    for index, row in enumerate(rows):
        (tmp_path / f"{index}.csv").write_text(f"{header}\n{row}\n", encoding="utf-8")
    pipeline = create_pipeline(
        [RANGE],
        input={"missing": ["-999"]},
        checks={"max_missing": dict.fromkeys(EXPECTED_COUNTS, "50%")},
    )
    result = (pipeline.fit(tmp_path) if locked else pipeline).check(tmp_path)
    assert get_counts(result) == EXPECTED_COUNTS
    assert get_failures(result) == [("max_missing", "unused")]


def test_max_missing_follows_input_types(tmp_path):
    (tmp_path / "in.csv").write_text(CSV, encoding="utf-8")
    types = {"count": "text", "country": "number"}
    checks = {"max_missing": dict.fromkeys(types, 4)}
    result = create_pipeline([RANGE], input={"types": types}, checks=checks).check(tmp_path)
    assert get_counts(result) == {"count": 0, "country": 2}


def test_max_missing_counts_typed_columns():
    frame = pl.DataFrame({"x": [1, 2], "tags": [["a"], None], "ratio": [float("nan"), None]})
    pipeline = create_pipeline([RANGE], checks={"max_missing": {"tags": 0, "ratio": 0}})
    assert get_counts(pipeline.check(frame)) == {"tags": 1, "ratio": 2}


@pytest.mark.parametrize(
    ("name", "message"), [("absent", 'no column "absent"'), ("twice", "not an input column")]
)
def test_max_missing_rejects_other_columns(empty_x, name, message):
    pipeline = create_pipeline(
        [RANGE], derive={"twice": "2 * y"}, checks={"max_missing": {name: 0}}
    )
    with pytest.raises(SpecError, match=message):
        pipeline.check(empty_x)
