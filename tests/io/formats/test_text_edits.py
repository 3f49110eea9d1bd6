"""A text edit is stored verbatim in each format."""

import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.dataframes import open_frame
from outlier_pipeline.io.formats.pandas_changes import build_cleaned_pandas_frame
from outlier_pipeline.io.formats.polars_changes import build_cleaned_frame
from outlier_pipeline.io.formats.registry import open_file_reader, resolve_format
from outlier_pipeline.io.formats.writer import OutputTarget, write_rows
from outlier_pipeline.io.writers import file_writer
from outlier_pipeline.spec.read_options import ReadOptions

TEXT = 'a, "b"\nZoë'
COLUMNS = {"name": ["é", "old", "c"], "x": [1, 2, 3]}
EXPECTED = ["é", TEXT, "c"]
CSV = "name,x\né,1\nold,2\nc,3\n"
POLARS_DTYPES = [pl.String, pl.Categorical, pl.Enum([TEXT, *COLUMNS["name"]])]


def build_changes(text=TEXT):
    updates = CellUpdates(
        np.array([1]), np.array([np.nan]), ColumnType("text"), texts=pl.Series([text])
    )
    return ChangeSet(np.array([], int), {"name": updates}, [])


def rewrite_file(path, text=TEXT):
    reader = open_file_reader(path, ReadOptions(), ["name"])
    [batch] = reader.iter_batches(["name"])
    targets = [OutputTarget(path.with_stem(stem), resolve_format(path)) for stem in ("out", "drop")]
    write_rows(reader, [(batch, build_changes(text))], *targets)
    return targets[0].path


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_edit_is_quoted_in_csv(tmp_path, encoding):
    (path := tmp_path / "in.csv").write_text(CSV, encoding)
    content = rewrite_file(path).read_bytes().decode(encoding)
    assert [row["name"] for row in csv.DictReader(io.StringIO(content))] == EXPECTED


def test_text_edit_outside_the_encoding_writes_nothing(clean, tmp_path, monkeypatch):
    def write_with_text_edit(reader, batches, *targets):
        write_rows(reader, [(batch, build_changes("Łódź")) for batch, _ in batches], *targets)

    monkeypatch.setattr(file_writer, "write_rows", write_with_text_edit)
    result = clean("in.csv", CSV.encode("cp1252"))
    assert result.status == 2 and "cp1252" in result.err and "Ł" in result.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "spec.yaml"]
    with pytest.raises(DataError, match="Ł"):
        rewrite_file(tmp_path / "in.csv", "Łódź")


def test_text_edit_is_escaped_in_json_lines(tmp_path):
    pl.DataFrame(COLUMNS).write_ndjson(path := tmp_path / "in.jsonl")
    lines = rewrite_file(path).read_bytes().splitlines()
    assert [json.loads(line)["name"] for line in lines] == EXPECTED


def test_text_edit_is_a_string_in_excel(tmp_path):
    pd.DataFrame(COLUMNS).to_excel(path := tmp_path / "in.xlsx", index=False)
    sheet = openpyxl.load_workbook(rewrite_file(path)).active
    assert [cell.value for cell in sheet["A"]] == ["name", *EXPECTED]


@pytest.mark.parametrize("dtype", [pa.string(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_text_edit_preserves_the_arrow_type_in_parquet(tmp_path, dtype):
    pq.write_table(pa.table({"name": pa.array(COLUMNS["name"], dtype)}), tmp_path / "in.parquet")
    column = pq.read_table(rewrite_file(tmp_path / "in.parquet"))["name"]
    assert (column.to_pylist(), column.type) == (EXPECTED, dtype)


@pytest.mark.parametrize("dtype", POLARS_DTYPES)
def test_text_edit_preserves_the_polars_type(tmp_path, dtype):
    frame = pl.DataFrame(COLUMNS).cast({"name": dtype})
    frame.write_parquet(path := tmp_path / "in.parquet")
    for result in build_cleaned_frame(frame, build_changes()), pl.read_parquet(rewrite_file(path)):
        assert (result["name"].to_list(), result.schema) == (EXPECTED, frame.schema)


def test_text_edit_outside_the_enum_categories_is_rejected(tmp_path):
    frame = pl.DataFrame(COLUMNS).cast({"name": pl.Enum(COLUMNS["name"])})
    frame.write_parquet(path := tmp_path / "in.parquet")
    with pytest.raises(DataError, match="Enum"):
        build_cleaned_frame(frame, build_changes())
    with pytest.raises(DataError, match="Enum"):
        rewrite_file(path)


@pytest.mark.parametrize("dtype", ["object", "str", "string[pyarrow]", "category"])
def test_text_edit_preserves_the_pandas_dtype(dtype):
    frame = pd.DataFrame(COLUMNS).astype({"name": dtype})
    column = build_cleaned_pandas_frame(open_frame(frame), build_changes())["name"]
    assert (column.tolist(), column.dtype.name) == (EXPECTED, frame["name"].dtype.name)
