from pathlib import Path

import polars as pl
import pytest


@pytest.mark.parametrize("extension", ["xls", "xlsm", "XLS"])
@pytest.mark.parametrize(
    ("source", "expected"), [("data/a.{}", "out/a.cleaned.xlsx"), ("data", "out/cleaned.xlsx")]
)
def test_suggest_names_a_writable_workbook(draft, extension, source, expected):
    # The reader detects the kind of workbook from the content, and the output follows the name.
    Path("data").mkdir()
    pl.DataFrame({"x": [index * 1.5 for index in range(40)]}).write_excel("a.xlsx")
    Path("a.xlsx").rename(f"data/a.{extension}")
    assert draft(Path(source.format(extension))).spec["output"] == expected
    assert pl.read_excel(Path("specs", expected), engine="openpyxl").height == 40
