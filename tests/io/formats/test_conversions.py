import json
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.io.formats.delimited import blocks


@pytest.fixture(autouse=True, params=[4, 4096])
def block_size(request, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", request.param)


def convert_column(clean, cells, rules=({},), **options):
    text = "x\tc\n" + "".join(f"1\t{cell}\n" for cell in cells.split("|"))
    assert clean("in.tsv", text, "out.parquet", rules, **options).status == 0
    return pl.read_parquet("out.parquet")["c"].to_list()


@pytest.mark.parametrize(
    "cells",
    [
        "1.9|1.10|1.11",
        "1.1|1.10",
        "1,9|1,10",
        "1E5|2|3",
        "+442079460123|+14155550100",
        "(5)|2",
        "5-|2",
        "12%|5%",
        "$85.00|$1.00",
        "2|2.0",
        "2|2.00",
        "0.12345|0.123450",
        "+5|5",
        "-0|0",
        "1,234.5|1234.5",
        "1e-3|0.001",
        "1234567890123456.7|1.5",
        "1.0e99999999999999999999|1.5",
        "1.10.12|2.11.13",
        "2024-01-02|2024-01-02 00:00",
        "2024-01-02T10:00+01:00|2024-01-02T09:00+00:00",
    ],
)
def test_unused_column_stays_text_if_conversion_is_lossy(clean, cells):
    assert convert_column(clean, cells) == cells.split("|")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("1|NA|-3|0", [1, None, -3, 0]),
        ("1.10|2.25|0|-0.50", [1.1, 2.25, 0.0, -0.5]),
        ("1,10|2,25", [1.1, 2.25]),
        ("2.0|2.25|3", [2.0, 2.25, 3.0]),
        ("1e-05|1.50E+20|0.30000000000000004", [1e-05, 1.5e20, 0.1 + 0.2]),
        ("1,234.50|7.25", [1234.5, 7.25]),
        (" 5|5|+6", [5, 5, 6]),
        ("31.01.2024|2024-02-01", [date(2024, 1, 31), date(2024, 2, 1)]),
        ("2024-01-02T10:00+01:00", [datetime(2024, 1, 2, 9, tzinfo=UTC)]),
    ],
)
def test_unused_column_is_converted_if_conversion_is_lossless(clean, cells, expected):
    actual = convert_column(clean, cells)
    assert actual == expected and list(map(type, actual)) == list(map(type, expected))


def test_column_is_converted_if_a_rule_or_types_declares_it_numeric(clean):
    cells, expected = "1.10|1E1|(5)", [1.1, 10.0, -5.0]
    assert convert_column(clean, cells, [{"column": "c", "action": "keep"}]) == expected
    assert convert_column(clean, cells, types={"c": "number"}) == expected


def test_group_column_stays_text(clean):
    rule = {
        "column": "x",
        "detector": "iqr",
        "group_by": "c",
        "min_group_size": 4,
        "action": "keep",
    }
    cells = ["1.1", "1.10"] * 4
    assert convert_column(clean, "|".join(cells), [rule]) == cells


def test_dropped_row_counts_as_evidence_in_result(clean):
    clean("in.csv", "x,version\n1,1.1\n900,1.10\n")
    result = Pipeline.from_yaml("spec.yaml").run()
    assert result.cleaned.rows() == [(1, "1.1")]
    assert result.dropped.rows() == [(900, "1.10")]


def test_workbook_numbers_among_missing_markers_are_converted(clean):
    workbook = openpyxl.Workbook()
    for row in [["x", "c"], [1, 1.234], [1, "N/A"], [1, 2.5], [1, 3]]:
        workbook.active.append(row)
    workbook.save("in.xlsx")
    assert clean("in.xlsx", output="out.parquet").status == 0
    assert pl.read_parquet("out.parquet")["c"].to_list() == [1.234, None, 2.5, 3.0]


def test_summary_lists_conversions(clean):
    content = "x,price,day,id\n1,2.50,2024-01-31,1E5\n"
    clean("in.csv", content, "typed.parquet")
    assert json.loads(Path("typed.summary.json").read_text())["conversions"] == [
        {"column": "x", "type": "Int64"},
        {"column": "price", "type": "Float64"},
        {"column": "day", "type": "Date"},
    ]
    clean("in.csv", content, "text.csv")
    assert "conversions" not in json.loads(Path("text.summary.json").read_text())


@pytest.mark.parametrize("output", ["out.parquet", "out/"])
def test_summary_lists_conversions_of_several_files_once(clean, output):
    Path("data").mkdir()
    for name in "ab":
        pl.DataFrame({"x": ["1"], "id": ["1E5"]}).write_excel(f"data/{name}.xlsx")
    assert clean("data", output=output).status == 0
    # A workbook that is written back keeps each cell's type.
    expected = None if output == "out/" else [{"column": "x", "type": "Int64"}]
    assert json.loads(Path("out.summary.json").read_text()).get("conversions") == expected
