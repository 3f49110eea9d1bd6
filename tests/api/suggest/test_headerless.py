from pathlib import Path

import pytest
import xlsxwriter


def write_workbook(rows):
    with xlsxwriter.Workbook("data.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return Path("data.xlsx")


@pytest.mark.parametrize("column_count", [1, 2, 3])
def test_suggest_keeps_all_rows_of_headerless_sheet(draft, column_count):
    result = draft(write_workbook([[row + 0.5] * column_count for row in range(30)]))
    assert result.summary["rows"]["input"] == 30
    assert len(result.spec["input"]["columns"]) == column_count


def test_suggest_treats_years_as_sheet_header(draft):
    result = draft(write_workbook([[2019, 2020, 2021], *([row + 0.5] * 3 for row in range(30))]))
    assert result.summary["rows"]["input"] == 30
    assert "columns" not in result.text.partition("rules:")[0]


def test_suggest_rejects_headerless_file_in_directory(command):
    Path("data").mkdir()
    Path("data/a.csv").write_text("x,y\n1.5,2\n")
    Path("data/b.csv").write_text("3.5,4\n5.5,6\n")
    result = command("suggest", "data")
    assert result.status == 2 and "b.csv, line 1: expected a header" in result.err
