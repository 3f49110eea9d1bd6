import zipfile
from pathlib import Path

import openpyxl
import pytest


def save_workbook(rows, *ranges):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in ranges:
        workbook.active.merge_cells(cell_range)
    workbook.save("in.xlsx")


def read_rows(name):
    return [list(row) for row in openpyxl.load_workbook(name).active.values]


@pytest.mark.parametrize(
    ("rows", "ranges", "expected"),
    [
        pytest.param(
            [["g", "x"], ["a", 1], [None, 2], ["b", 3], [None, 4], [None, 5]],
            ["A2:A3", "A4:A5"],
            "g,x\na,1\na,2\nb,3\nb,4\n,5\n",
            id="groups",
        ),
        pytest.param(
            [[], [None, "g", "x"], [None, "a", 1], [None, None, 2]],
            ["B3:B900", "A1:A4", "E3:E4"],
            "g,x\na,1\na,2\n",
            id="ranges_outside_the_content",
        ),
        pytest.param(
            [["g", "x"], ["a", 1], [], [], [None, 4]],
            ["A2:A5"],
            "g,x\na,1\na,\na,\na,4\n",
            id="missing_values_in_a_group",
        ),
        pytest.param(
            [["g", "x"], ["a", 1], [], [None, 2], [], ["b", 3]],
            ["A2:A5", "B2:B3", "B4:B5"],
            "g,x\na,1\na,2\nb,3\n",
            id="records_of_two_rows",
        ),
        pytest.param(
            [["g", "y", "x"], [7, None, 1], [None, None, 2]],
            ["A2:B3"],
            "g,y,x\n7,,1\n7,,2\n",
            id="several_columns",
        ),
        pytest.param(
            [["g", "Sales"], [None, "x", "y"], ["a", 1, 2]],
            ["A1:A2", "B1:C1"],
            "g,x,y\na,1,2\n",
            id="column_named_in_second_header_row",
        ),
        pytest.param(
            [["x", "Sales"], [None, "q1", "q2"], [1, 2, 3]],
            ["A1:A2", "B1:C1"],
            "x,q1,q2\n1,2,3\n",
            id="column_named_in_first_header_row",
        ),
        pytest.param(
            [["g", "x"], [], ["a", 1]], ["A1:A2", "B1:B2"], "g,x\na,1\n", id="tall_header"
        ),
    ],
)
def test_merged_range_fills_each_row(clean, rows, ranges, expected):
    save_workbook(rows, *ranges)
    assert clean("in.xlsx").status == 0
    assert Path("out.csv").read_text() == expected


def test_merged_range_is_preserved_after_drop_and_update(clean):
    rows = [["Report"], [], ["g", "x", "y"], ["a", 900, 70], [None, 2], [None, 3], ["Note"]]
    save_workbook(rows, "A1:C2", "A4:A6", "C4:C6", "A7:C9")
    rules = [{}, {"column": "y", "max": 50, "action": "cap", "where": "x = 3"}]
    assert clean("in.xlsx", output="out.xlsx", rules=rules, footer_rows=1).status == 0
    assert read_rows("out.xlsx") == [
        ["Report", None, None],
        [None, None, None],
        ["g", "x", "y"],
        ["a", 2, 70],
        ["a", 3, 50],
        ["Note", None, None],
    ]
    assert read_rows("out.dropped.xlsx")[1:] == [["a", 900, 70]]


def test_merged_range_in_ods_fills_each_row(clean):
    def format_cell(text, attributes=""):
        return f'<table:table-cell office:value-type="string" {attributes}><text:p>{text}</text:p></table:table-cell>'  # noqa: E501

    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        format_cell("g") + format_cell("x"),
        format_cell("a", 'table:number-rows-spanned="2"') + format_cell(1),
        "<table:covered-table-cell/>" + format_cell(2),
    ]
    namespaces = " ".join(
        f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{prefix}:1.0"'
        for prefix in ("office", "table", "text")
    )
    with zipfile.ZipFile("in.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="Data">'
            f'<table:table-row table:number-rows-repeated="3">{margin}</table:table-row>'
            + "".join(f"<table:table-row>{margin}{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert clean("in.ods").status == 0
    assert Path("out.csv").read_text() == "g,x\na,1\na,2\n"
