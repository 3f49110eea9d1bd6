"""Great Expectations as checks."""

import json
import subprocess
import sys

import polars as pl
import pytest

from outlier_pipeline import Pipeline, SpecError

pytestmark = pytest.mark.great_expectations

DATA = """\
id,code,Unit Price,day,empty,a`b,ok
1,010,"1,5",2024-01-01,,1,true
2,20,"2,5",2024-01-02,,1,true
3,no,"300,0",2024-01-03,,2,false
4,no,"9999,0",2024-01-04,,2,false
"""
RULES = """\
input: in.csv
rules:
  - {column: unit_price, detector: sentinel, values: 9999, action: drop, reason: Test.}
  - {column: unit_price, detector: range, max: 10, action: cap, flag_column: big, reason: Test.}
checks:
"""


def format_condition(column, operator, parameter):
    return (
        f"row_condition: {{type: comparison, column: {{name: '{column}'}}, "
        f"operator: '{operator}', parameter: {parameter}}}"
    )


BETWEEN = "column_values_to_be_between, column: "
# By expectation: (passed, actual), or the error text if it cannot be evaluated.
CASES = {
    BETWEEN + "unit_price, max_value: 1e1": (True, 0),
    BETWEEN + "unit_price, max_value: 2": (False, 2),
    BETWEEN + "unit_price, max_value: 2, mostly: 0.3": (True, 2),
    BETWEEN + "day, min_value: 2024-01-02": (False, 1),
    BETWEEN + "unit_price, max_value: 2, " + format_condition("code", "==", "20"): (False, 1),
    BETWEEN + "unit_price, max_value: 2, " + format_condition("day", "==", "2024-01-01"): (True, 0),
    BETWEEN + "unit_price, max_value: 3, " + format_condition("a`b", "<", "2"): (True, 0),
    "column_values_to_be_in_set, column: code, value_set: [010, 20, no]": (True, 0),
    "column_values_to_not_be_in_set, column: code, value_set: [20]": (False, 1),
    "column_values_to_not_be_in_set, column: id, value_set: ['2']": (False, 1),
    "column_values_to_not_be_in_set, column: day, value_set: [2024-01-02]": (False, 1),
    "column_values_to_be_in_set, column: big, value_set: [false]": (False, 1),
    "column_sum_to_be_between, column: unit_price, min_value: 14, max_value: 14": (True, 14),
    "column_max_to_be_between, column: day, max_value: 2024-01-03": (True, None),
    "column_pair_values_to_be_equal, column_A: id, column_B: a`b": (False, 2),
    "compound_columns_to_be_unique, column_list: [id, code]": (True, 0),
    "column_values_to_be_null, column: empty": (True, 0),
    "table_row_count_to_equal, value: 3": (True, 3),
    "table_row_count_to_equal, value: 0, " + format_condition("id", ">", "3"): (True, 0),
    "table_column_count_to_equal, value: 8": (True, 8),
    "column_to_exist, column: big": (True, None),
    "column_to_exist, column: small": (False, None),
    BETWEEN + "unit_prise, max_value: 2": 'no column "unit_prise"; did you mean "Unit Price"?',
    BETWEEN + "empty, max_value: 2": 'every value of "empty" is missing',
    BETWEEN + "id, max_value: 9, " + format_condition("id", ">", "3"): "no row meets its condition",
    BETWEEN + "code, max_value: 2": "same type",
    "column_values_to_match_like_pattern, column: code, like_pattern: a": "No provider",
}


def write_spec(directory, checks):
    (directory / "in.csv").write_text(DATA)
    (directory / "spec.yaml").write_text(RULES + checks)
    return directory / "spec.yaml"


@pytest.fixture(scope="module")
def check_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("expectations")
    write_spec(
        directory, "  expectations:\n" + "".join(f"    - {{type: expect_{c}}}\n" for c in CASES)
    )
    # The audit hook reports every socket connection, whichever library opens it.
    script = (
        "import sys; from outlier_pipeline.cli.main import main\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') "
        "and print(event))\n"
        "sys.exit(main(['check', 'spec.yaml', '--json']))"
    )
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True), directory


def test_check_prints_only_summary_and_writes_no_files(check_run):
    process, directory = check_run
    assert process.returncode == 1
    assert json.loads(process.stdout)["status"] == "failed"
    assert "Calculating Metrics" not in process.stderr
    assert "Traceback" not in process.stderr
    assert sorted(path.name for path in directory.iterdir()) == ["in.csv", "spec.yaml"]


@pytest.mark.parametrize(("index", "case"), list(enumerate(CASES)))
def test_expectation_reports_result_and_line(check_run, index, case):
    check, expected = json.loads(check_run[0].stdout)["checks"][index], CASES[case]
    assert check["line"] == 7 + index
    assert ("could not be evaluated" in check["message"]) == isinstance(expected, str), check
    if isinstance(expected, str):
        assert not check["passed"]
        assert expected in check["message"]
    else:
        assert (check["passed"], check["actual"]) == expected


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{type: expect_column_values_to_be_uniqe, column: id}", "did you mean"),
        ("{type: expect_column_values_to_be_unique, colum: id}", 'did you mean "column"'),
        ("{type: expect_column_values_to_be_unique}", "column: field required"),
        ("{type: expect_column_values_to_be_unique, column: id, mostly: 7}", "mostly"),
        ("{type: expect_column_values_to_be_between, column: id}", "min_value"),
        ("{column: id}", 'missing the key "type"'),
        ("unique", "expected a mapping"),
        ("{type: expect_column_values_to_be_unique, column: id, row_condition: id > 1}", "free"),
        (
            "{type: expect_column_values_to_be_unique, column: id, row_condition: {type: and, "
            "conditions: [{type: pass_through, pass_through_filter: id > 1}]}}",
            "free text",
        ),
        ("{type: unexpected_rows_expectation, unexpected_rows_query: SELECT 1}", "SQL"),
        ("{type: expect_table_row_count_to_equal, value: {$PARAMETER: now()}}", "PARAMETER"),
        (
            "{type: expect_column_values_to_match_json_schema, column: id, "
            "json_schema: {$ref: other.json}}",
            "fetched",
        ),
    ],
)
def test_spec_rejects_invalid_expectation_with_line(tmp_path, entry, message):
    with pytest.raises(SpecError, match=rf"(?s)spec.yaml:7:\d+: .*{message}"):
        Pipeline.from_yaml(write_spec(tmp_path, f"  expectations:\n    - {entry}\n"))


def test_check_loads_suite_written_by_library(tmp_path):
    from outlier_pipeline.spec.gx import import_great_expectations

    with import_great_expectations() as gx:
        column = gx.expectations.row_conditions.Column
        expectation = gx.expectations.ExpectColumnValuesToBeBetween(
            column="Unit Price",
            max_value={"$PARAMETER": "limit"},
            row_condition=(column("id") > 1) & column("code").is_not_null(),
        )
        suite = gx.ExpectationSuite("prices", [expectation], suite_parameters={"limit": 2})
        (tmp_path / "suite.json").write_text(json.dumps(suite.to_json_dict()))
    result = Pipeline.from_yaml(write_spec(tmp_path, "  suite: suite.json\n")).check()
    assert [(c["passed"], c["actual"], c["line"]) for c in result.summary["checks"]] == [
        (False, 2, 6)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read the suite"),
        ("", "expected a suite in JSON"),
        ('{"expectations": []}', "one or more"),
        (
            '{"expectations": [{"type": "expect_column_values_to_be_unique", "kwargs": '
            '{"column": "id", "row_condition": "id > 1", "condition_parser": "pandas"}}]}',
            "expectation 1: a row_condition in free text",
        ),
    ],
)
def test_check_rejects_invalid_suite(tmp_path, content, message):
    if content is not None:
        (tmp_path / "suite.json").write_text(content)
    with pytest.raises(SpecError, match=rf"spec.yaml:6:10: .*suite.json: .*{message}"):
        Pipeline.from_yaml(write_spec(tmp_path, "  suite: suite.json\n")).check()


def test_expectations_read_only_referenced_columns():
    unreadable = pl.col("x").cast(pl.String).str.to_date("%F")
    query = pl.LazyFrame({"x": [1, 2, 2]}).with_columns(day=unreadable)
    expectation = {"type": "expect_column_values_to_be_unique", "column": "x"}
    rule = {"column": "x", "detector": "iqr", "action": "keep", "reason": "Test."}
    spec = {"rules": [rule], "checks": {"expectations": [expectation]}}
    result = Pipeline.from_dict(spec).run(query)
    assert [check["actual"] for check in result.summary["checks"]] == [2]


def test_expectation_parses_currency_in_unruled_column(tmp_path):
    (tmp_path / "in.csv").write_text("x,price\n1,$1.50\n2,($5.00)\n")
    between = {"type": "expect_column_values_to_be_between", "column": "price", "min_value": 0}
    rule = {"column": "x", "detector": "range", "max": 9, "action": "keep", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [rule], "checks": {"expectations": [between]}})
    assert pipeline.check(tmp_path / "in.csv").summary["checks"][0]["actual"] == 1
