import pickle
from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from outlier_pipeline import Pipeline, PipelineError

HIGH = {"name": "high", "column": "x", "detector": "range", "max": 10, "action": "cap"}
CROSSED = {"name": "crossed", "detector": "condition", "when": "x > y", "action": "drop"}
FRAME = pl.DataFrame({"id": [1, 2, 3], "x": [12.0, 120.0, 5.0], "y": [50.0, 3.0, 9.0]})


def build_spec(rules, *entries, **settings):
    rules = [rule | {"reason": "Rule."} for rule in rules]
    exceptions = [{"key": 2, "reason": "Reviewed."} | entry for entry in entries]
    return {"key": "id", "rules": rules, "exceptions": exceptions, **settings}


def run_spec(data, rules, *entries, **settings):
    return Pipeline.from_dict(build_spec(rules, *entries, **settings)).check(data)


def build_replacement(corrected_value, **fields):
    return {"decision": "replace", "corrected_value": corrected_value, **fields}


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ([{"value": "120.00"}], [10, 120, 5]),
        ([{"value": "1.2E+02"}], [10, 120, 5]),
        ([{"value": 12}], [10, 10, 5]),
        ([{"column": "y"}], [10, 10, 5]),
        ([{"column": "X"}], [10, 120, 5]),
        ([{"decision": "drop"}], [10, 5]),
        ([{"decision": "drop", "key": 3}], [10, 10, 5]),
        ([{"decision": "drop", "until": "2001-01-01"}], [10, 10, 5]),
        ([{}, build_replacement(2), build_replacement(3)], [10, 2, 5]),
        ([build_replacement(2), {"decision": "drop"}], [10, 5]),
    ],
)
def test_entry_decides_matching_flag(entries, expected):
    assert run_spec(FRAME, [HIGH], *entries).cleaned["x"].to_list() == expected


def test_decisions_are_audited_with_reviewer():
    entries = {"key": 1, "decision": "drop", "by": "Ana"}, build_replacement(1.5, by="Bo")
    result = run_spec(FRAME, [HIGH], *entries, checks={"max_flagged": 0})
    assert result.audit.select("value", "action", "new_value", "reason", "note").rows() == [
        (12, "drop", None, "Reviewed.", "reviewed by Ana"),
        (120, "replace", 1.5, "Reviewed.", "reviewed by Bo"),
    ]
    assert result.passed
    assert result.dropped["id"].to_list() == [1]


def test_row_flag_is_audited_once_per_replaced_cell():
    entries = build_replacement(3, column="x", by="Bo"), build_replacement(120, column="y")
    result = run_spec(FRAME, [CROSSED], *entries)
    assert result.cleaned.row(1) == (2, 3, 120)
    assert sorted(result.audit.select("column", "value", "new_value", "note").rows()) == [
        ("x", 120, 3, "x > y; reviewed by Bo"),
        ("y", 3, 120, "x > y"),
    ]
    assert result.summary["rules"][0]["excepted"] == 1


def test_row_flag_replaces_date_cell():
    frame = pl.DataFrame({"id": [2], "x": [date(2042, 1, 5)], "y": [date(2024, 1, 9)]})
    result = run_spec(frame, [CROSSED], build_replacement("2024-01-05", column="x"))
    assert result.cleaned["x"].to_list() == [date(2024, 1, 5)]
    assert result.audit.select("value", "new_value").rows() == [("2042-01-05", "2024-01-05")]


def test_time_without_offset_is_in_column_time_zone():
    zone = ZoneInfo("Asia/Tokyo")
    frame = pl.DataFrame({"id": [2], "x": [datetime(2042, 1, 5, 10, tzinfo=zone)]})
    entry = build_replacement("2024-01-05 08:00", value="2042-01-05T01:00:00Z")
    result = run_spec(frame, [HIGH | {"max": "2030-01-01"}], entry)
    assert result.cleaned["x"].to_list() == [datetime(2024, 1, 5, 8, tzinfo=zone)]


@pytest.mark.parametrize(
    ("cells", "rule", "entry", "expected"),
    [
        (["1", "120"], {}, build_replacement("1.25"), "1,25"),
        (["1,5", "120,0"], {}, build_replacement("2"), "2,0"),
        (["1,5", "120,0"], {}, build_replacement("1.25"), "1,25"),
        (["1", "120"], {}, build_replacement("-12345678901234567891"), "-12345678901234567891"),
        (
            ["31/01/2024", "31/01/2042"],
            {"max": "2030-01-01"},
            build_replacement("2024-02-03"),
            "03/02/2024",
        ),
        (
            ["1", "7 kg?"],
            {"detector": "not_numeric", "max": None},
            build_replacement(7, value="7 kg?"),
            "7",
        ),
        (
            ["a", "b"],
            {"detector": "pattern", "regex": "a", "max": None},
            build_replacement("007", value="b"),
            "007",
        ),
    ],
)
def test_corrected_value_is_written_unrounded_in_column_format(
    tmp_path, cells, rule, entry, expected
):
    (path := tmp_path / "in.csv").write_text(f"id;x\n1;{cells[0]}\n2;{cells[1]}\n")
    later = {"column": "x", "detector": "missing", "action": "drop"}
    spec = build_spec([HIGH | {"action": "drop"} | rule, later], entry | {"rule": "high"})
    Pipeline.from_dict(spec).run(path, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == f"id;x\n1;{cells[0]}\n2;{expected}\n"


@pytest.mark.parametrize(
    ("rules", "entry", "message"),
    [
        ([HIGH], {"decision": "replace"}, "requires corrected_value"),
        ([HIGH], {"corrected_value": 1}, "requires the decision replace"),
        ([HIGH], {"decision": "fix"}, "expected keep, drop or replace"),
        ([HIGH], {"valeu": 1}, 'did you mean "value"'),
        ([HIGH], build_replacement("abc"), r'exceptions\[0\]: .*expected a number.*"abc"'),
        ([HIGH], build_replacement("1,234"), "expected a number"),
        ([CROSSED], {"value": 120}, 'requires column.*\n.*"x" or "y"'),
        ([HIGH | {"column": "z", "action": "keep"}], build_replacement(1), "is derived"),
    ],
)
def test_invalid_entry_is_rejected(rules, entry, message):
    with pytest.raises(PipelineError, match=message):
        run_spec(FRAME, rules, entry, derive={"z": "x"})


def test_decisions_change_no_fit():
    frame = pl.DataFrame({"id": range(20), "x": [0.0, 1.0, 120.0, *range(3, 20)]})
    rules = [HIGH | {"max": 100}, {"column": "x", "detector": "zscore", "action": "keep"}]
    plain, reviewed = run_spec(frame, rules), run_spec(frame, rules, build_replacement(2))
    assert reviewed.summary["rules"][1]["upper"] == plain.summary["rules"][1]["upper"]


def test_estimators_never_drop_rows_at_prediction():
    from sklearn.linear_model import LinearRegression

    from outlier_pipeline.sklearn import CleanedEstimator, OutlierTransformer

    spec = build_spec([HIGH], {"decision": "drop"})
    estimator = CleanedEstimator(spec, LinearRegression()).fit(FRAME, [1, 2, 3])
    assert len(pickle.loads(pickle.dumps(estimator)).predict(FRAME)) == 3
    with pytest.raises(PipelineError, match=r"exceptions\[0\]: OutlierTransformer cannot drop"):
        OutlierTransformer(spec).fit(FRAME)
