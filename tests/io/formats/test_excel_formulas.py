import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlsxwriter

from outlier_pipeline.io.formats.excel import formulas


@pytest.fixture(autouse=True, params=[3, 1 << 20])
def block_size(request, monkeypatch):
    monkeypatch.setattr(formulas, "_BLOCK_BYTES", request.param)


def save_with_xlsxwriter(*results):
    """The cover sheet always has an uncalculated formula. The default result is 0."""
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        workbook.add_worksheet("Cover").write_formula("A1", "=TODAY()")
        sheet = workbook.add_worksheet("Data")
        sheet.write_row("A1", ["x", "y"])
        for index, result in enumerate(results, 1):
            sheet.write_number(index, 0, index)
            sheet.write_formula(index, 1, f"=A{index + 1}-1", value=result)


def rewrite_archive(old, new, added_entries=()):
    with zipfile.ZipFile("in.xlsx") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in entries.values())
    with zipfile.ZipFile("in.xlsx", "w") as archive:
        for name, content in (entries | dict(added_entries)).items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize(("results", "cell"), [((0, 0), "B2"), ((5, ""), "B3")])
def test_uncalculated_formula_from_xlsxwriter_is_rejected(clean, results, cell):
    save_with_xlsxwriter(*results)
    result = clean("in.xlsx")
    assert result.status == 2 and f'sheet "Data", cell {cell}: its formula was never' in result.err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize(
    ("rows", "cell"),
    [([["x", "y"], [1, 2], [3, "=A3"]], "B3"), ([['="x"'], [1]], "A1"), ([["=1"]], "A1")],
)
def test_uncalculated_formula_from_openpyxl_is_rejected(clean, rows, cell):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("in.xlsx")
    result = clean("in.xlsx")
    assert result.status == 2 and f"cell {cell}: its formula was never" in result.err


def test_formula_with_supplied_results_is_read(clean):
    save_with_xlsxwriter(0, 1)
    assert clean("in.xlsx").status == 0
    assert Path("out.csv").read_text() == "x,y\n1,0\n2,1\n"


@pytest.mark.parametrize(
    ("attribute", "added_entries"),
    [(b"", {}), (b'fullCalcOnLoad="1"', {"xl/calcChain.xml": b"<calcChain/>"})],
    ids=["libreoffice", "excel"],
)
def test_formula_calculated_as_zero_or_empty_text_is_read(clean, attribute, added_entries):
    save_with_xlsxwriter(0, "placeholder")
    rewrite_archive(b'fullCalcOnLoad="1"', attribute, added_entries)
    rewrite_archive(b"placeholder", b"")
    assert clean("in.xlsx").status == 0
    assert Path("out.csv").read_text().splitlines()[1] == "1,0"
