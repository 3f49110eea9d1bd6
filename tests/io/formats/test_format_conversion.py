import os
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from outlier_pipeline.io.formats import polars_reader
from outlier_pipeline.io.formats.delimited import blocks
from outlier_pipeline.io.formats.passthrough import parquet_reader

PANDAS_IO = {
    "csv": (lambda f, p: f.to_csv(p, index=False), pd.read_csv),
    "tsv": (lambda f, p: f.to_csv(p, index=False, sep="\t"), pd.read_table),
    "parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
    "arrow": (pd.DataFrame.to_feather, pd.read_feather),
    "xlsx": (
        lambda f, p: f.to_excel(p, index=False),
        lambda p: pd.read_excel(p, engine="openpyxl"),
    ),
    "jsonl": (
        lambda f, p: f.to_json(p, orient="records", lines=True),
        lambda p: pd.read_json(p, lines=True),
    ),
}


@pytest.mark.parametrize("output_format", PANDAS_IO)
@pytest.mark.parametrize("input_format", PANDAS_IO)
def test_conversion_preserves_values_for_each_format_pair(clean, input_format, output_format):
    frame = pd.DataFrame({"*": ['é, "a"', "b", "c"], "x": [1.5, 900, 99], "^n$": [1, 2, 3]})
    PANDAS_IO[input_format][0](frame, f"in.{input_format}")
    rules = [{}, {"max": 50, "action": "cap"}]
    assert clean(f"in.{input_format}", output=f"out.{output_format}", rules=rules).status == 0
    cleaned, dropped = (
        PANDAS_IO[output_format][1](f"out{part}.{output_format}") for part in ("", ".dropped")
    )
    assert cleaned.to_dict("list") == {"*": ['é, "a"', "c"], "x": [1.5, 50], "^n$": [1, 3]}
    assert dropped.to_dict("list") == {"*": ["b"], "x": [900], "^n$": [2]}


@pytest.mark.parametrize("output_format", PANDAS_IO)
def test_empty_input_gives_empty_output(clean, output_format):
    assert clean("in.csv", "id,x\n", f"out.{output_format}").status == 0
    assert not len(PANDAS_IO[output_format][1](f"out.{output_format}"))


@pytest.mark.parametrize(
    ("cells", "expected", "options"),
    [
        ("1|NA|3", [1, None, 3], {}),
        ("1|2|1.234,5", [1.0, 2.0, 1234.5], {}),
        ("1.234|2|1.234.567", [1234, 2, 1234567], {}),
        ("1.234|2|3", [1234, 2, 3], {"decimal": ","}),
        ("1.234|2|3", ["1.234", "2", "3"], {}),
        ("1|2|007", ["1", "2", "007"], {}),
        ("1|2|007", [1, 2, 7], {"types": {"c": "number"}}),
        ("1|2|3", ["1", "2", "3"], {"types": {"c": "text"}}),
        ("1|2|oops", ["1", "2", "oops"], {}),
        ("1|2|oops", [1, 2, None], {"missing": ["oops"]}),
        ("1|2|9007199254740993", [1, 2, 9007199254740993], {}),
        ("1|2|12345678901234567890123", ["1", "2", "12345678901234567890123"], {}),
        ("1|2|0.12345678901234567891", ["1", "2", "0.12345678901234567891"], {}),
        ("1|2|+4930123456", ["1", "2", "+4930123456"], {}),
        ("$1|$2|3 €", ["$1", "$2", "3 €"], {}),
        ("NA|NA|", ["NA", "NA", None], {}),
        ("||TRUE", [None, None, True], {}),
        ("01/02/2024||01/31/2024", [date(2024, 1, 2), None, date(2024, 1, 31)], {}),
        ("01/02/2024||", ["01/02/2024", None, None], {}),
        (
            "2024-01-02||2024-01-02 10:00",
            [datetime(2024, 1, 2), None, datetime(2024, 1, 2, 10)],
            {},
        ),
    ],
)
@pytest.mark.parametrize("block_size", [4, 4096])
def test_text_column_gets_lossless_type(clean, monkeypatch, cells, expected, options, block_size):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_size)
    text = "x;c\n" + "".join(f"1;{cell}\n" for cell in cells.split("|"))
    assert clean("in.csv", text, "out.parquet", **options).status == 0
    assert repr(pl.read_parquet("out.parquet")["c"].to_list()) == repr(expected)


def test_dropped_invalid_cell_affects_only_dropped_schema(clean):
    rules = [{"column": "x", "detector": "not_numeric", "action": "drop"}]
    clean("in.csv", "x\n1\noops\n", "out.parquet", rules)
    assert pl.read_parquet("out.parquet")["x"].to_list() == [1]
    assert pl.read_parquet("out.dropped.parquet")["x"].to_list() == ["oops"]


def test_csv_to_tsv_preserves_text_formats(clean):
    clean("in.csv", "id;x\n007;1,50\n008;1.234,5\n", "out.tsv", [{"action": "cap"}])
    assert Path("out.tsv").read_text() == "id\tx\n007\t1,50\n008\t100,00\n"


def build_typed_frame():
    cells = {
        "money": Decimal("1.50"),
        "zoned": datetime(2024, 1, 1, tzinfo=UTC),
        "category": "a",
        "enum": "b",
        "nested": {"a": [1, None]},
        "bytes": b"\xff",
        "span": timedelta(hours=1),
        "time": time(10, 30),
        "nothing": None,
    }
    frame = pl.DataFrame({"x": [1, 900]} | {name: [cell] * 2 for name, cell in cells.items()})
    return frame.cast(
        {"x": pl.Int16, "category": pl.Categorical, "enum": pl.Enum(["c", "b"])}
    ).with_columns(pl.col("zoned").dt.convert_time_zone("Asia/Tokyo"))


@pytest.mark.parametrize("by_page", [False, True])
@pytest.mark.parametrize("output_format", ["parquet", "arrow"])
def test_columnar_output_preserves_types(clean, monkeypatch, output_format, by_page):
    if by_page:
        monkeypatch.setattr(polars_reader, "BATCH_ROWS", 1)
        monkeypatch.setattr(parquet_reader, "_MAX_BATCHES_PER_GROUP", 1)
    build_typed_frame().write_parquet("in.parquet")
    assert clean("in.parquet", output=f"out.{output_format}").status == 0
    read = pl.read_parquet if output_format == "parquet" else pl.read_ipc
    assert_frame_equal(read(f"out.{output_format}"), build_typed_frame().head(1))
    assert_frame_equal(read(f"out.dropped.{output_format}"), build_typed_frame().tail(1))


def test_text_output_encodes_unsupported_types(clean):
    build_typed_frame().write_parquet("in.parquet")
    for output_format in ("csv", "jsonl", "xlsx"):
        assert clean("in.parquet", output=f"{output_format}/out.{output_format}").status == 0
    assert Path("csv/out.csv").read_text().splitlines()[1] == (
        '1,1.50,2024-01-01T09:00:00.000000+0900,a,b,"{""a"":[1,null]}",ff,PT1H,10:30:00.000000000,'
    )
    pl.DataFrame({"x": [1], "blobs": [[b"a"]]}).write_parquet("in.parquet")
    assert '"blobs"' in clean("in.parquet").err


def test_arrow_stream_format_is_read(clean):
    table = pa.table({"x": [1, 900]})
    with pa.ipc.new_stream("in.arrow", table.schema) as stream:
        stream.write_table(table)
    clean("in.arrow")
    assert Path("out.csv").read_text() == "x\n1\n"


@pytest.mark.parametrize("output_format", ["parquet", "arrow"])
def test_output_bytes_are_independent_of_thread_count(clean, output_format):
    numbers = np.random.default_rng(0).integers(0, 102, 600_000)
    frame = pl.DataFrame({"x": numbers}).with_columns(
        text=pl.format("a rather long text {}", "x"),
        kind=pl.format("k{}", "x").cast(pl.Categorical),
    )
    frame.write_parquet("in.parquet", row_group_size=70_000)
    clean("in.parquet", output=f"out.{output_format}")
    outputs = {Path(f"out.{output_format}").read_bytes()}
    for threads in ["1" if pl.thread_pool_size() > 1 else "4"]:
        command = [sys.executable, "-m", "outlier_pipeline", "spec.yaml", "--quiet"]
        subprocess.run(command, env=os.environ | {"POLARS_MAX_THREADS": threads}, check=True)
        outputs.add(Path(f"out.{output_format}").read_bytes())
    assert len(outputs) == 1


@pytest.mark.parametrize("extension", ["csv", "parquet", "arrow", "xlsx", "xls"])
@pytest.mark.parametrize("actual_format", ["csv", "parquet", "arrow", "xlsx"])
def test_wrong_extension_requires_input_format(clean, actual_format, extension):
    PANDAS_IO[actual_format][0](pd.DataFrame({"x": [1]}), f"real.{actual_format}")
    result = clean(f"in.{extension}", Path(f"real.{actual_format}").read_bytes())
    assert (
        result.status == 0 if actual_format.startswith(extension) else "input.format" in result.err
    )
    assert clean(f"in.{extension}", format=actual_format.replace("xlsx", "excel")).status == 0


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx"])
def test_truncated_file_is_rejected(clean, suffix):
    PANDAS_IO[suffix][0](pd.DataFrame({"x": range(99)}), f"whole.{suffix}")
    result = clean(f"in.{suffix}", Path(f"whole.{suffix}").read_bytes()[:-40])
    assert result.status == 2 and f"in.{suffix}" in result.err


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.PeriodIndex(["2020-01", None], freq="M"), ["2020-01", None]),
        (
            pa.array([[(1, 2)], None], pa.map_(pa.int32(), pa.int32())),
            ['[{"key":1,"value":2}]', None],
        ),
        (pa.array([2**31 - 1, 0], pa.date32()), ["+5881580-07-11", "1970-01-01"]),
    ],
)
def test_csv_output_formats_types_without_a_csv_equivalent(clean, values, expected):
    pq.write_table(pa.table({"x": [1, 2], "other": pa.array(values)}), "in.parquet")
    assert clean("in.parquet").status == 0
    assert pl.read_csv("out.csv", infer_schema=False)["other"].to_list() == expected


def test_suggest_accepts_a_map_column(command):
    maps = pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int32()))
    pq.write_table(pa.table({"x": [1, 2], "tags": maps}), "in.parquet")
    assert command("suggest", "in.parquet").status == 0
