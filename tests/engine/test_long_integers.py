"""Integers beyond 2**53 are matched and written without loss of precision."""

import json

import openpyxl
import pandas as pd
import polars as pl
import pytest

from outlier_pipeline import DataError, Pipeline

LONG = 1234567890123456789
SENTINEL = {"column": "x", "detector": "sentinel", "values": [LONG, -1], "action": "drop"}
IMPUTE = {"column": "x", "detector": "missing", "action": "impute", "with": LONG}
FRAME_WITH_NULL = pl.DataFrame({"id": [1, 2, 3], "x": [5, None, 7]})


def build_pipeline(rule):
    return Pipeline.from_dict({"rules": [rule | {"reason": "Test."}]})


@pytest.mark.parametrize("template", ["{}", "{:,}", "{}.00", "${}"])
def test_sentinel_matches_only_its_digits(template):
    cells = [template.format(value) for value in (LONG - 1, LONG, LONG + 1)]
    result = build_pipeline(SENTINEL).run(pl.DataFrame({"x": cells}))
    assert result.audit.select("row", "value").rows() == [(2, cells[1])]


def test_sentinel_mixes_long_and_short_values():
    result = build_pipeline(SENTINEL).run(pl.DataFrame({"x": [-LONG, LONG, -1, LONG + 1, 1]}))
    assert result.dropped["x"].to_list() == [LONG, -1]


def test_impute_writes_every_digit_to_frames():
    result = build_pipeline(IMPUTE).run(FRAME_WITH_NULL)
    assert result.cleaned["x"].to_list() == [5, LONG, 7]
    assert result.audit["new_value"].to_list() == [str(LONG)]
    frame = pd.DataFrame({"x": pd.array([5, None, 7], dtype="Int64")})
    assert build_pipeline(IMPUTE).run(frame).cleaned["x"].tolist() == [5, LONG, 7]


@pytest.mark.parametrize(
    ("suffix", "write", "read_cell"),
    [
        ("csv", pl.DataFrame.write_csv, lambda path: pl.read_csv(path)["x"][1]),
        ("parquet", pl.DataFrame.write_parquet, lambda path: pl.read_parquet(path)["x"][1]),
        (
            "jsonl",
            pl.DataFrame.write_ndjson,
            lambda path: json.loads(path.read_text().splitlines()[1])["x"],
        ),
        (
            "xlsx",
            pl.DataFrame.write_excel,
            lambda path: int(openpyxl.load_workbook(path).active["B3"].value),
        ),
    ],
)
def test_impute_writes_every_digit_to_files(suffix, write, read_cell, tmp_path):
    write(FRAME_WITH_NULL, tmp_path / f"in.{suffix}")
    build_pipeline(IMPUTE).run(tmp_path / f"in.{suffix}", output=tmp_path / f"out.{suffix}")
    assert read_cell(tmp_path / f"out.{suffix}") == LONG


def test_impute_rejects_integer_overflow():
    with pytest.raises(DataError, match=f"cannot hold {LONG}"):
        _ = build_pipeline(IMPUTE).run(FRAME_WITH_NULL.cast({"x": pl.Int32})).cleaned
