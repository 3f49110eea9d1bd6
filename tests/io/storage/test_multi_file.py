import gzip
import hashlib
import json
import resource
import threading
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from outlier_pipeline.io.dataset.inputs import list_input_files

TWO_FILES = {"in/b.csv": "x;id\r\n900;3\r\n7;4\r\n", "in/a.csv": "id,x\n1,5\n2,500\n"}


def select_directory(contents, directory="out/"):
    return {name: text for name, text in contents.items() if name.startswith(directory)}


def test_directory_output_keeps_each_file_dialect(spec, files, command):
    files(TWO_FILES | {"in/2024/c.csv": "id,x\n"})
    assert command(spec(input="in", output="out/")).status == 0
    written = files()
    assert select_directory(written) == {
        "out/2024/c.csv": "id,x\n",
        "out/a.csv": "id,x\n1,5\n",
        "out/b.csv": "x;id\r\n7;4\r\n",
    }
    assert written["out.dropped.csv"] == "id,x\n2,500\n3,900\n"
    audit = pl.read_csv("out.audit.csv")
    assert audit.columns[-1] == "file"
    assert audit.select("row", "file").rows() == [(2, "a.csv"), (1, "b.csv")]
    descriptions = json.loads(written["out.summary.json"])["input"]["files"]
    assert descriptions[1]["sha256"] == hashlib.sha256(TWO_FILES["in/a.csv"].encode()).hexdigest()


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
def test_directory_dropped_rows_keep_cell_text(
    spec, files, command, monkeypatch, line_ending, block_bytes
):
    monkeypatch.setattr("outlier_pipeline.io.formats.delimited.blocks.BLOCK_BYTES", block_bytes)
    irregular_lines = [
        "x,s",
        "1,a",
        "",
        '500,5" pipe',
        "x,s",
        "600",
        "2",
        '700,"p,""q""\nr"',
        "3,b",
        "800,é",
    ]
    regular_lines = ["s,x", "c,4", '"d,e",900', "f,5", "g,0950"]
    files(
        {
            "in/a.csv": "x,s\n0,z\n",
            "in/b.csv": line_ending.join(irregular_lines),
            "in/c.csv": line_ending.join(regular_lines),
        }
    )
    assert command(spec(input="in", output="out/")).status == 0
    assert pl.read_csv("out.dropped.csv", infer_schema=False).rows() == [
        ("500", '5" pipe'),
        ("600", None),
        ("700", 'p,"q"\nr'),
        ("800", "é"),
        ("900", "d,e"),
        ("0950", "g"),
    ]


def test_glob_input_is_fitted_as_one_table(spec, files, command):
    files({"a1.csv": "x\n1\n2\n", "a2.csv": "x\n3\n4\n50\n", "b.csv": "x\n9\n"})
    rule = {"column": "x", "detector": "iqr", "action": "cap", "reason": "r"}
    assert command(spec(input="a*.csv", output="one.csv", rules=[rule])).status == 0
    # The quartiles are 2 and 4.
    assert files()["one.csv"] == "x\n1\n2\n3\n4\n7\n"


def test_file_output_keeps_decimal_comma_and_delimiter(spec, files, command):
    files({"in/a.csv": "i;x\n1;1,5\n", "in/b.csv.gz": gzip.compress(b"i;x\n2;0,25\n")})
    assert command(spec(input="in", output="one.csv.gz")).status == 0
    assert gzip.decompress(Path("one.csv.gz").read_bytes()) == b"i;x\n1;1,5\n2;0,25\n"


def test_transform_audit_entry_has_no_file(spec, files, command):
    files(TWO_FILES)
    assert command(spec({"action": "log"}, input="in", output="out/")).status == 0
    assert pl.read_csv("out.audit.csv")["file"].to_list() == [None, "a.csv", "b.csv"]


def test_list_input_files_skips_hidden_empty_and_linked_files(spec, files, tmp_path):
    skipped = ["_SUCCESS", ".a.csv.crc", "_temporary/a.csv", ".git/a.csv", "~$a.xlsx"]
    included = ["_day=1/a.csv", "_old.csv", "a.csv", "a/z.csv", "s1.csv", "s[1].csv"]
    files({f"[in]/{name}": "x\n1\n" for name in [*skipped, *included]} | {"[in]/empty.csv": ""})
    (tmp_path / "[in]/0-latest.csv").symlink_to("a.csv")
    (tmp_path / "[in]/a/loop").symlink_to("..")
    parsed_spec = Pipeline.from_yaml(tmp_path / spec()).spec

    def list_names(path):
        return [
            file.name for file in list_input_files(parsed_spec, f"{tmp_path}/[in]/{path}").files
        ]

    assert list_names("") == list_names("**/*.csv") == included
    assert list_names("s[1].csv") == ["s[1].csv"]
    assert list_names("s[12].csv") == ["s1.csv"]
    assert list_names("*/z.csv") == ["a/z.csv"]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("id,x\n1,2\n", "x,ref\n", 'in/b.csv does not have the columns of in/a.csv: it lacks "id"'),
        ("id,x\n1,2\n", "id,x\n1,2\n3,lots\n", "in/b.csv, line 3"),
        ("id;x\n1;2,5\n", "id,x\n1,1.234\n", '"," as its decimal mark in in/a.csv but "." in in/b'),
        (
            "id;x\n1;2.5\n",
            "id;x\n0,5;1.234\n",
            '"." as its decimal mark in in/a.csv but "," in in/b',
        ),
        (
            "id,x\n1,2.5\n",
            "id;x\n1;1.234\n",
            'in/b.csv, column "x": the decimal mark or date order is',
        ),
        (
            "id;x\n0,5;2\n",
            "id,x\n1,1.234\n",
            'in/b.csv, column "x": the decimal mark or date order is',
        ),
        ("x\n2.5\n", "x\n" + "1\n" * 3000 + '"2,5"\n', 'but "," in in/b.csv'),
        ("d,x\n25/03/2024,1\n", "d,x\n03/25/2024,1\n", "month first in in/b.csv"),
    ],
    ids=range(8),
)
def test_multi_file_rejects_inconsistent_files(spec, files, command, first, second, expected):
    files({"in/a.csv": first, "in/b.csv": second})
    result = command(spec(input="in", output="one.parquet"))
    assert (result.status, expected in result.err) == (2, True), result.err
    assert list(files()) == ["in/a.csv", "in/b.csv", "spec.yaml"]


def test_multi_file_resolves_ambiguity_within_one_dialect(spec, files, command):
    files({"in/a.csv": "id;x\n1;1.234\n", "in/b.csv": "id;x\n2;2,5\n"})
    assert command(spec(input="in", output="out/")).status == 0
    assert pl.read_csv("out.audit.csv")["value"].to_list() == [1234]


def test_multi_file_widens_types_without_loss(spec, command, tmp_path):
    (tmp_path / "in").mkdir()
    pl.DataFrame({"x": [1, 500], "s": None}).write_parquet("in/a.parquet")
    pl.DataFrame({"s": ["k"], "x": [2.5]}).write_parquet("in/b.parquet")
    name = spec({"action": "cap", "max": 4.5}, input="in", output="out/")
    assert command(name).status == 0
    assert pl.read_parquet("out/a.parquet").rows() == [(1, None), (4.5, None)]
    assert pl.read_parquet("out/b.parquet").rows() == [("k", 2.5)]
    pl.DataFrame({"x": [2**53 + 1], "s": None}).write_parquet("in/a.parquet")
    assert "Float64, its type in another file, cannot represent" in command(name).err
    pl.DataFrame({"x": [True], "s": None}).write_parquet("in/a.parquet")
    assert 'in/b.parquet: column "x" is of type Float64' in command(name).err


@pytest.mark.parametrize("output", ["one.parquet", "out/"])
def test_multi_file_unifies_time_units_without_loss(spec, command, output):
    def write_timestamp(name, ticks, unit, time_zone=None):
        timestamps = pl.Series([ticks]).cast(pl.Datetime(unit, time_zone))
        pl.DataFrame({"x": [1], "t": timestamps}).write_parquet(f"in/{name}.parquet")

    Path("in").mkdir()
    write_timestamp("a", 5, "us")
    write_timestamp("b", 7, "ns")
    name = spec(input="in", output=output)
    assert command(name).status == 0
    paths = sorted(Path("out").glob("*.parquet")) or [output]
    nanoseconds = pl.concat(pl.read_parquet(path)["t"].dt.epoch("ns") for path in paths)
    assert nanoseconds.to_list() == [5000, 7]
    write_timestamp("a", 2**60, "us")
    assert 'in/a.parquet: column "t" has values that' in command(name).err
    write_timestamp("a", 5, "us", "UTC")
    assert 'in/b.parquet: column "t" is of type' in command(name).err


def test_multi_file_accepts_mixed_workbook_cell_types(spec, command):
    Path("in").mkdir()
    for name, cells in {"a": [1, 500], "b": [1.234, 900.5], "c": ["N/A", "7"]}.items():
        pl.DataFrame({"id": ["p", "q"], "x": cells}).write_excel(f"in/{name}.xlsx")
    assert command(spec({"action": "cap"}, input="in", output="out/")).status == 0
    assert pl.read_csv("out.audit.csv")["value"].to_list() == [500, 900.5]
    sheets = (openpyxl.load_workbook(f"out/{name}.xlsx").active for name in "ab")
    assert [[x for _, x in sheet.values][1:] for sheet in sheets] == [[1, 100], [1.234, 100]]


def test_multi_file_accepts_mixed_json_number_types(spec, files, command):
    files({"in/a.jsonl": '{"x": 1}\n{"x": 500}\n', "in/b.jsonl": '{"x": 2.5}\n'})
    assert command(spec({"action": "cap", "max": 4.5}, input="in", output="out/")).status == 0
    assert [json.loads(line) for line in files()["out/a.jsonl"].splitlines()] == [
        {"x": 1},
        {"x": 4.5},
    ]


def test_directory_output_removes_only_stale_files(spec, files, command, tmp_path):
    files(TWO_FILES | {"in/old/c.csv": "id,x\n", "in/d.csv": "id,x\n", "out/mine.csv": "mine"})
    name = spec(input="in", output="out/")
    assert command(name).status == 0
    files({"out/d.csv": "x,id\n"})
    for removed in ("b.csv", "old/c.csv", "d.csv"):
        (tmp_path / "in" / removed).unlink()
    assert command(name).status == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.csv", "d.csv", "mine.csv"]


def test_directory_output_replaces_symbolic_link(spec, files, command):
    files({"in/a.csv": "x\n1\n", "out/other.txt": "theirs"})
    Path("out/a.csv").symlink_to("other.txt")
    assert command(spec(input="in", output="out/")).status == 0
    assert select_directory(files()) == {"out/a.csv": "x\n1\n", "out/other.txt": "theirs"}


def test_directory_output_never_removes_current_input(spec, files, command):
    files({"in/sub/a.csv": "x\n1\n"})
    assert command(spec(input="in", output="out/")).status == 0
    assert command(spec(input="out/sub", output="out/")).status == 2
    assert list(select_directory(files())) == ["out/sub/a.csv"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"input": "in"}, "needs an output"),
        ({"input": "in", "output": "in/"}, "would overwrite the input"),
        ({"input": "in", "output": "in/out/"}, "within the input"),
        ({"input": "in", "output": "link/one.parquet"}, "within the input"),
        ({"input": "in/*.csv", "output": "in/one.parquet"}, "in/one.audit.csv lies within"),
        ({"input": "in", "output": "out/", "report": "in/r.html"}, "within the input"),
        ({"input": "in/*.tsv", "output": "out/"}, "contains no non-empty file"),
        ({"input": "in/a.csv/", "output": "out/"}, "in/a.csv is not a directory"),
        ({"input": "in/a.cvs", "output": "o.csv"}, 'did you mean "a.csv"'),
    ],
)
def test_multi_file_rejects_invalid_paths(spec, files, command, tmp_path, settings, expected):
    (tmp_path / "link").symlink_to("in")
    before = files(TWO_FILES)
    result = command(spec(**settings))
    assert (result.status, expected in result.err) == (2, True), result.err
    assert set(files()) == {*before, "spec.yaml"}


def test_multi_file_bounds_threads_and_descriptors(spec, files, tmp_path):
    files({f"in/{number:03}.csv": f"x\n{number}\n" for number in range(150)})
    pipeline = Pipeline.from_yaml(tmp_path / spec(input="in", output="out/"))
    threads, limits = [threading.active_count()], resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 60, limits[1])
    )
    try:
        result = pipeline.run(progress=lambda *_: threads.append(threading.active_count()))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert result.summary["rows"] == {"input": 150, "output": 101, "dropped": 49}
    assert max(threads) < threads[0] + 20
