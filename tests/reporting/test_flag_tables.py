"""The tables of text changes, duplicates and flagged cells, and the input's cells beside them."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.execution import streaming
from outlier_pipeline.reporting.renderers.html.cells import ValueCell
from outlier_pipeline.reporting.renderers.html.value_counts import ValueCounts

RANGE = {"column": "x", "detector": "range", "max": 10}
WHITESPACE = {"column": "city", "detector": "whitespace", "action": "repair"}
CELLWISE = {"columns": ["net", "tax", "total"], "detector": "cellwise", "action": "repair"}


def list_rows(table):
    return [list(row.values()) for row in table]


def generate_invoices(row_count):
    random = np.random.default_rng(0)
    net = random.uniform(100, 900, row_count).round(2)
    tax = (net * random.normal(0.2, 0.01, row_count)).round(2)
    return {"net": net, "tax": tax, "total": (net + tax).round(2)}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("New York", "New York"),
        (" New  York ", "·New··York·"),
        ("a\xa0b\tc\n", r"a\xa0b\tc\n"),
        ("a" * 30 + " ", "a" * 8 + "…aa·"),
    ],
)
def test_value_cell_shows_irregular_whitespace(value, expected):
    assert ValueCell(value, 12) == expected


def test_changes_table_counts_old_and_new_values(render_page):
    cities = ["Rome ", "Oslo", " Rome", "Rome ", "12 ", "<b>  x", "Rome "]
    frame = pl.DataFrame({"id": list("abcdefg"), "city": cities})
    page = render_page(frame, WHITESPACE, key="id", exceptions=[{"key": "g", "reason": "Seen."}])
    assert list(page.tables["Changes"][0]) == ["Old value", "New value", "Count"]
    assert list_rows(page.tables["Changes"]) == [
        ["Rome·", "Rome", "2"],
        ["·Rome", "Rome", "1"],
        ["12·", "12", "1"],
        ["<b>··x", "<b> x", "1"],
    ]
    assert [entry["Value"] for entry in page.tables["Audit"]][2:5] == ["Rome·", "12·", "<b>··x"]
    assert "&lt;b&gt;<mark>··</mark>x" in page.source


def test_changes_table_shows_action_per_value(render_page):
    rule = {"column": "c", "detector": "allowed_values", "values": ["FR"], "action": "replace"}
    frame = pl.DataFrame({"c": ["FR", "F", "F", "?"]})
    page = render_page(frame, rule | {"mapping": {"F": "FR"}})
    assert list_rows(page.tables["Changes"]) == [
        ["F", "FR", "replace", "2"],
        ["?", "(unchanged)", "keep", "1"],
    ]
    assert "2\xa0replace" in page.text
    assert [row["Action"] for row in page.tables["First rows flagged"]] == ["replace"] * 2 + [
        "keep"
    ]


def test_changes_table_lists_imputed_and_invalid_cells(render_page):
    frame = pl.DataFrame({"c": ["a", "a", "?"], "day": ["2024-01-01", "2024-02-30", "2024-01-03"]})
    impute = {"column": "c", "detector": "sentinel", "values": ["?"], "action": "impute"}
    page = render_page(frame, impute | {"with": "mode"})
    assert list_rows(page.tables["Changes"]) == [["?", "a", "1"]]
    page = render_page(frame, {"column": "day", "detector": "not_date", "action": "set_null"})
    assert list_rows(page.tables["Changes"]) == [["2024-02-30", "(missing)", "1"]]
    assert not page.charts


def test_values_table_states_omitted_cells(render_page):
    frame = pl.DataFrame({"city": [f"00{n} " for n in range(100)]})
    page = render_page(frame, WHITESPACE | {"action": "keep"})
    assert page.tables["Flagged values"][0] == {"Value": "000·", "Expected": "000", "Count": "1"}
    assert page.tables["Audit"][7]["Expected"] == "007"
    assert "Not shown: 85 more cells." in page.text


def test_value_counts_merge_is_inexact_after_truncation():
    def count(values):
        return ValueCounts.from_frame(pl.DataFrame({"value": list(values), "count": 1}), 2)

    assert (count("aab") + count("bbc")).frame.rows() == [("b", 3), ("a", 2)]
    assert (count("aab") + count("bbc")).is_exact
    assert not (count("abc") + count("c")).is_exact


def test_duplicate_section_lists_repeated_rows_without_chart(render_page):
    frame = pl.DataFrame({"a": [1, 2, 1, 1, 2, 3], "b": list("xyxxyz")})
    page = render_page(frame, {"columns": "all", "detector": "duplicate", "action": "drop"})
    assert not page.charts
    assert list_rows(page.tables["Most repeated rows"]) == [["duplicate of row 1", "2"]]
    assert list_rows(page.tables["First rows flagged"])[2] == ["5", "duplicate of row 2", "2", "y"]


@pytest.mark.parametrize("checks", [None, {"max_flagged": 5}])
def test_status_is_shown_only_with_checks(render_page, checks):
    settings = {"checks": checks} if checks else {}
    frame = pl.DataFrame({"x": [1, 99]})
    result = Pipeline.from_dict({"rules": [RANGE | {"action": "keep", "reason": "r"}], **settings})
    assert ("passed" in render_page(frame, RANGE, **settings).text.lower()) == bool(checks)
    assert ("Passed" in result.run(frame)._repr_html_()) == bool(checks)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "arrow", "jsonl"])
def test_top_rows_show_other_columns_of_file(tmp_path, parse_page, suffix):
    frame = pl.DataFrame({"x": [1, 50, 2, 99], "<u>": list("abcd"), "day": date(2024, 5, 1)})
    method = {"arrow": "ipc", "jsonl": "ndjson"}.get(suffix, suffix)
    getattr(frame, f"write_{method}")(path := tmp_path / f"in.{suffix}")
    pipeline = Pipeline.from_dict({"rules": [RANGE | {"action": "drop", "reason": "r"}]})
    pipeline.check(path, report=tmp_path / "r.html")
    page = parse_page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert page.tables["Most severe rows"] == [
        {"Row": "4", "Value": "99", "Upper": "10", "<u>": "d", "day": "2024-05-01"},
        {"Row": "2", "Value": "50", "Upper": "10", "<u>": "b", "day": "2024-05-01"},
    ]


def test_top_rows_format_columns_of_any_type(render_page):
    cells = {
        "time": [datetime(2024, 5, 1, 9, 30)],
        "span": [timedelta(hours=2)],
        "list": [[1, 2]],
        "bytes": [b"\xff"],
        "nested": [[b"a"]],
        "object": pl.Series([range(3)], dtype=pl.Object),
        "null": [None],
    }
    (row,) = render_page(pl.DataFrame({"x": [99], **cells}), RANGE).tables["Most severe rows"]
    expected = ["2024-05-01 09:30:00", "PT2H", "[1,2]", "ff", "[b'a']", "range(0, 3)", ""]
    assert [row[name] for name in cells] == expected


def test_top_rows_limit_input_cells_and_prefer_referenced_columns(render_page):
    frame = pl.DataFrame({**{f"c{n}": ["y" * 500] * 20 for n in range(30)}, "x": 99})
    page = render_page(frame, {"detector": "condition", "when": "x > 10"})
    rows = page.tables["First rows flagged"]
    assert len(rows) == 6
    assert list(rows[0])[-12:] == [*(f"c{n}" for n in range(11)), "x"]
    assert len(rows[0]["c0"]) == 40
    assert "Not shown: 19 more columns of the input." in page.text


def test_cell_map_shows_flagged_cells_within_their_rows(render_page):
    columns = generate_invoices(300)
    net, tax, total = (columns[name][7] for name in columns)
    columns["net"][7], columns["tax"][7] = tax, net
    page = render_page(pl.DataFrame(columns), CELLWISE)
    assert page.tables["Flagged cells"] == [
        {
            "Row": "8",
            "net": f"{tax} → {net} swapped with tax",
            "tax": f"{net} → {tax} swapped with net",
            "total": f"{total}",
        }
    ]
    assert list(page.charts) == [f"{n}, observed (y) against expected (x)" for n in ("net", "tax")]
    page = render_page(pl.DataFrame(columns), CELLWISE | {"action": "keep"})
    assert page.tables["Flagged cells"][0]["net"].startswith(f"{tax} expected {net}")


def test_report_is_identical_for_any_partitioning(tmp_path, monkeypatch):
    columns = generate_invoices(900)
    columns["total"][::40] *= 10
    cities = [f"City {n % 7}" + " " * (n % 11 == 0) for n in range(900)]
    frame = pl.DataFrame({**columns, "city": cities})
    (source := tmp_path / "in").mkdir()
    for index, part in enumerate(frame.iter_slices(250)):
        part.write_parquet(source / f"{index}.parquet")
    rules = [rule | {"reason": "r"} for rule in (WHITESPACE, CELLWISE)]
    pipeline, pages = Pipeline.from_dict({"rules": rules}).fit(source), []
    for partition_rows in (10_000, 100):
        monkeypatch.setattr(streaming, "PARTITION_ROWS", partition_rows)
        audit = pipeline.check(source, report=tmp_path / "r.html").audit
        pages.append((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert pages[0] == pages[1]
    row_count = audit.filter(detector="cellwise").n_unique(["file", "row"])
    assert f"The 15 most severe of {row_count} flagged rows." in pages[0]


def test_audit_table_shows_decision_and_reviewer(render_page):
    frame = pl.DataFrame({"id": ["a", "b"], "x": [99, 50]})
    entry = {"key": "a", "decision": "replace", "corrected_value": 9, "reason": "Typo", "by": "Ana"}
    page = render_page(frame, RANGE, key="id", exceptions=[entry])
    assert list_rows(page.tables["Audit"])[0][-3:] == [
        "replace",
        "9",
        "Exception: Typo (reviewed by Ana)",
    ]
    assert [row["Key"] for row in page.tables["Most severe rows"]] == ["b"]
