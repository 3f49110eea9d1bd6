from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import DataError, SpecError
from outlier_pipeline.execution import streaming
from outlier_pipeline.io.formats import polars_reader
from outlier_pipeline.reporting.checks.batch import uniqueness
from tests.reporting.checks.helpers import RANGE, create_pipeline, get_check, get_checks


@pytest.mark.parametrize(("minimum", "expected"), [(3, True), (4, False)])
def test_min_rows_counts_input_rows_inclusively(minimum, expected):
    pipeline = create_pipeline({"min_rows": minimum}, [RANGE | {"max": 1, "action": "drop"}])
    assert pipeline.check(pl.DataFrame({"x": [1, 2, 3]})).passed is expected


@pytest.mark.parametrize("max_buffered_keys", [50, 10_000])
def test_unique_counts_repeats_across_partitions_and_spills(monkeypatch, max_buffered_keys):
    monkeypatch.setattr(uniqueness, "MAX_BUFFERED_KEYS", max_buffered_keys)
    monkeypatch.setattr(streaming, "PARTITION_ROWS", 40)
    monkeypatch.setattr(polars_reader, "BATCH_ROWS", 40)
    rows = np.random.default_rng(0).integers(20, size=(300, 3)).tolist()
    frame = pl.DataFrame(rows, ["x", "a", "b"], orient="row")
    keys = [(a, b) for x, a, b in rows if x <= 15]
    pipeline = create_pipeline({"unique": [["a", "b"]]}, [RANGE | {"max": 15, "action": "drop"}])
    in_memory, streamed = (
        get_check(p.check(frame), "unique") for p in (pipeline, pipeline.fit(frame))
    )
    assert streamed["actual"] == len(keys) - len(set(keys))
    assert streamed == in_memory


@pytest.mark.parametrize(
    ("values", "expected_count"),
    [([2**62, 2**62 + 1], 0), (["007", "7", None, None], 0), (["é", "e\u0301 ", "E"], 1)],
)
def test_unique_compares_values_as_keys(values, expected_count):
    result = create_pipeline({"unique": "id"}, []).check(pl.DataFrame({"id": values}))
    assert get_check(result, "unique")["actual"] == expected_count


def test_unique_sees_edited_cells(tmp_path):
    (tmp_path / "in.csv").write_text("x\n10.00\n12.50\n3.25\n")
    pipeline = create_pipeline({"unique": "x"}, [RANGE | {"max": 10, "action": "cap"}])
    assert get_check(pipeline.check(tmp_path / "in.csv"), "unique")["actual"] == 1


@pytest.mark.parametrize(
    ("latest", "limit", "expected_days", "expected_passed"),
    [
        (date(2024, 5, 30), "2d", 2, True),
        (date(2024, 5, 29), "2d", 3, False),
        (date(2024, 6, 1), "0d", 0, True),
        (datetime(2024, 5, 31, 18), "6h", 0.25, True),
        (datetime(2024, 5, 31, 12, tzinfo=UTC), "6h", 0.5, False),
        (None, "2d", None, False),
    ],
)
def test_max_age_measures_latest_date(latest, limit, expected_days, expected_passed):
    frame = pl.DataFrame({"t": [latest, latest and latest - timedelta(90), None]})
    result = create_pipeline({"max_age": {"t": limit}}, []).check(frame, as_of="2024-06-01")
    assert (get_check(result, "max_age")["actual"], result.passed) == (
        expected_days,
        expected_passed,
    )


@pytest.mark.parametrize("time_zone", [None, UTC])
@pytest.mark.parametrize(("minutes", "expected"), [(1, True), (20, False)])
def test_max_age_in_minutes_uses_current_time(time_zone, minutes, expected):
    frame = pl.DataFrame({"t": [datetime.now(time_zone) - timedelta(minutes=minutes)]})
    assert create_pipeline({"max_age": {"t": "10m"}}, []).check(frame).passed is expected


def test_max_age_rejects_numbers_and_added_columns():
    frame = pl.DataFrame({"x": [1]})
    with pytest.raises(DataError, match="max_age needs dates"):
        create_pipeline({"max_age": {"x": "2d"}}).check(frame)
    with pytest.raises(SpecError, match="not an input column"):
        create_pipeline({"max_age": {"f": "2d"}}, [RANGE | {"flag_column": "f"}]).check(frame)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("Note,day,x,code\n,31/01/2024,1.5,7", None),
        ("x,day,note,code,\n1,30.06.2024,a,7,", None),
        ("x,day,code\n1,2024-01-02,A1", 'missing column "note"'),
        ("x,day,note,code,y\n1,2024-01-02,a,7,1", 'new column "y"'),
        ("x,day,note,code\n1,Monday,a,B", '"day" holds text, not dates'),
    ],
)
def test_locked_schema_compares_names_and_kinds(tmp_path, content, expected_message):
    (tmp_path / "old.csv").write_text("x,day,note,code\n1,2024-01-01,a,7\n2,2024-01-02,b,A7\n")
    (tmp_path / "new.csv").write_text(content)
    pipeline = create_pipeline({"schema": "locked"}).fit(tmp_path / "old.csv")
    check = get_check(pipeline.check(tmp_path / "new.csv"), "schema")
    assert (None if check["passed"] else check["message"]) == expected_message


def test_schema_list_requires_columns_and_allows_others():
    frame = pl.DataFrame({"x": [1], "y": [2]})
    assert create_pipeline({"schema": ["Y"]}).check(frame).passed
    check = get_check(create_pipeline({"schema": ["y", "z"]}).check(frame), "schema")
    assert (check["passed"], check["message"]) == (False, 'missing column "z"')


def test_per_file_fails_file_without_rows(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "b.csv").write_text("x\n")
    (tmp_path / "c.csv").write_text("x\n1\n2\n")
    result = create_pipeline({"per_file": True, "min_rows": 1}).check(tmp_path)
    assert get_check(result, "has_rows")["file"] == "b.csv"
    counts = {check["file"]: check["actual"] for check in get_checks(result, "min_rows")}
    assert counts == {"a.csv": 1, "c.csv": 2}


def test_warnings_apply_only_to_their_own_checks():
    frame, rule = pl.DataFrame({"x": [5]}), RANGE | {"max": 1, "max_flagged": 0}
    assert create_pipeline({}, [rule | {"severity": "warn"}]).check(frame).passed
    assert not create_pipeline({"warn": "max_flagged"}, [rule]).check(frame).passed
    assert (
        not create_pipeline({"max_flagged": 0}, [rule | {"severity": "warn"}]).check(frame).passed
    )


@pytest.mark.parametrize("action", ["cap", "set_null", "impute", "drop"])
def test_empty_input_fails_checks_if_rule_selects_no_numeric_column(tmp_path, action):
    (tmp_path / "in.csv").write_text("x\n")
    rule = {"columns": "numeric", "detector": "iqr", "action": action, "reason": "Test."}
    result = create_pipeline({"min_rows": 1}, [rule]).check(tmp_path / "in.csv")
    assert [check["name"] for check in result.summary["checks"]] == ["has_rows", "min_rows"]
    assert not result.passed
