"""openpyxl writes and verifies the workbooks, because it is independent of the product."""

import csv
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from python_calamine import CalamineWorkbook


def save_workbook(hidden=(), **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    workbook.active = len(sheets) - 1
    workbook.save("in.xlsx")


def read_rows(name):
    return [list(row) for row in openpyxl.load_workbook(name).active.values]


def test_rewrite_preserves_cell_types(clean):
    header = ["code", "x", "when"]
    rows = [
        ["007", 5, datetime(2024, 1, 31)],
        [7, 900, datetime(2024, 2, 1, 10, 30, 15)],
        ["12", "N/A", "soon"],
        ["#DIV/0!", 0.1234567890123, time(10, 30)],
        [True, -4, timedelta(hours=30)],
    ]
    save_workbook(Sales=[["Report"], [], header, *rows, ["Printed today"]])
    rules = [{"action": "cap", "flag_column": "odd"}, {"min": 0}]
    assert clean("in.xlsx", output="out.xlsx", rules=rules, footer_rows=1).status == 0
    assert read_rows("out.dropped.xlsx") == [header, rows[4]]
    rows[1][1] = 100
    assert read_rows("out.xlsx") == [
        ["Report", None, None, None],
        [None] * 4,
        [*header, "odd"],
        *([*row, index == 1] for index, row in enumerate(rows[:4])),
        ["Printed today", None, None, None],
    ]
    sheet = openpyxl.load_workbook("out.xlsx")["Sales"]
    assert sheet["A7"].data_type == "e"


@pytest.mark.parametrize("invalid_cell", ["#DIV/0!", "oops"])
def test_invalid_cell_error_names_sheet_row(clean, invalid_cell):
    save_workbook(
        Sales=[[], [], ["id", "x"], *([row, 5] for row in range(1500)), [], [None, invalid_cell]]
    )
    result = clean("in.xlsx")
    assert result.status == 2 and f'"{invalid_cell}" on row 1505 of sheet "Sales"' in result.err


@pytest.mark.parametrize(
    ("sheet", "value"), [({}, "2"), ({"sheet": "old"}, "1"), ({"sheet": 4}, "3")]
)
def test_sheet_is_selected_by_columns_name_or_position(clean, sheet, value):
    save_workbook(
        ["Old"], Old=[["x"], [1]], Notes=[["Read me"]], New=[["x"], [2]], Next=[["x"], [3]]
    )
    assert clean("in.xlsx", **sheet).status == 0
    assert Path("out.csv").read_text() == f"x\n{value}\n"


def test_cover_sheet_is_skipped_without_named_columns(clean):
    save_workbook(Cover=[["Sales"], ["by month"]], Data=[["x"], [2], [900]])
    clean(
        "in.xlsx", rules=[{"columns": "numeric", "detector": "range", "max": 9, "action": "drop"}]
    )
    assert Path("out.csv").read_text() == "x\n2\n"


def test_unknown_sheet_error_suggests_close_match(clean):
    save_workbook(Sales=[["x"], [1]])
    assert 'did you mean "Sales"' in clean("in.xlsx", sheet="Sale").err


def test_totals_row_is_rejected(clean):
    save_workbook(Sales=[["item", "x"], ["a", 1.5], ["b", 2], ["Total", 3.5]])
    assert 'row 4 of sheet "Sales"' in clean("in.xlsx").err
    assert clean("in.xlsx", footer_rows=1).status == 0


def test_mixed_column_parses_numeric_and_text_cells(clean):
    save_workbook(Sales=[["x"], [1.234], ["2,5"], ["1.234,5"]])
    assert clean("in.xlsx", output="out.parquet").status == 0
    assert pl.read_parquet("out.parquet")["x"].to_list() == [1.234, 2.5]


def test_writer_stores_text_as_literal_strings(clean):
    texts = ["=1+1", "https://example.com", "<r><t>&</t></r>", " a\r\nb\x01 ", "_x0041_", "007"]
    with Path("in.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["a", "A", "x"], *([text, "b", 1] for text in texts)])
    assert clean("in.csv", output="out.xlsx").status == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert {(cell.data_type, cell.hyperlink) for cell in sheet["A"]} == {("s", None)}
    with CalamineWorkbook.from_path("out.xlsx") as workbook:
        rows = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert rows == [["a", "A", "x"], *([text, "b", 1] for text in texts)]


def test_writer_stores_unrepresentable_values_as_text(clean):
    cells = {
        "x": (0.1 + 0.2, 0.30000000000000004),
        "long": (1234567890123456789, "1234567890123456789"),
        "money": (Decimal("1.50"), 1.5),
        "fine": (Decimal("1.0000000000000000001"), "1.0000000000000000001"),
        "infinite": (float("-inf"), "-inf"),
        "day": (date(2024, 2, 29), datetime(2024, 2, 29)),
        "old": (date(1850, 1, 1), "1850-01-01"),
        "micro": (datetime(2024, 1, 1, 0, 0, 0, 1), "2024-01-01T00:00:00.000001"),
        "zoned": (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01T00:00:00+00:00"),
        "list": ([1, 2], "[1,2]"),
    }
    pl.DataFrame({name: [pair[0]] for name, pair in cells.items()}).write_parquet("in.parquet")
    assert clean("in.parquet", output="out.xlsx").status == 0
    assert read_rows("out.xlsx")[1] == [pair[1] for pair in cells.values()]


@pytest.mark.parametrize(
    ("frame", "limit"),
    [
        ({"x": [1], "t": ["a" * 32_768]}, "32,767"),
        ({"x": pl.ones(1_048_576, eager=True)}, "1,048,576"),
    ],
)
def test_output_over_sheet_limit_is_rejected(clean, frame, limit):
    pl.DataFrame(frame).write_parquet("in.parquet")
    result = clean("in.parquet", output="out.xlsx")
    assert result.status == 2 and limit in result.err and not Path("out.xlsx").exists()


def test_default_output_of_xlsm_is_xlsx(command):
    save_workbook(Sales=[["item", "x"], ["a", 5], ["b", 900]])
    Path("in.xlsx").rename("in.xlsm")
    rule = "{column: x, detector: range, max: 100, action: drop, reason: r}"
    Path("spec.yaml").write_text(f"input: in.xlsm\nrules: [{rule}]\n")
    assert command("spec.yaml").status == 0
    assert read_rows("in.cleaned.xlsx") == [["item", "x"], ["a", 5]]
