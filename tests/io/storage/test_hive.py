"""Hive partition directories as columns."""

from datetime import date

import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

PARTITIONS = {"in/day=1/a.csv": "x\r\n500\r\n", "in/day=2/a.csv": "x\r\n7\r\n900\r\n"}
ON_DAY_2 = {"where": "day = 2"}
WRITERS = {
    "csv": "write_csv",
    "parquet": "write_parquet",
    "arrow": "write_ipc",
    "jsonl": "write_ndjson",
    "xlsx": "write_excel",
}
READERS = {
    "csv": pl.read_csv,
    "parquet": pl.read_parquet,
    "arrow": pl.read_ipc,
    "jsonl": pl.read_ndjson,
    "xlsx": lambda path: pl.read_excel(path, engine="openpyxl"),
}


@pytest.fixture(params=WRITERS)
def extension(request, tmp_path):
    """Writes two partitions in each format."""
    for day, values in ((1, [500]), (2, [7, 900])):
        (directory := tmp_path / f"in/day={day}").mkdir(parents=True)
        write_frame = getattr(pl.DataFrame({"x": values}), WRITERS[request.param])
        write_frame(directory / f"a.{request.param}")
    return request.param


def test_file_output_has_partition_columns(spec, command, extension):
    assert command(spec(ON_DAY_2, input="in", output=f"o.{extension}")).status == 0
    read_frame = READERS[extension]
    assert read_frame(f"o.{extension}").to_dict(as_series=False) == {"x": [500, 7], "day": [1, 2]}
    assert read_frame(f"o.dropped.{extension}").rows() == [(900, 2)]


def test_directory_output_keeps_partition_values_in_the_path(spec, command, extension, tmp_path):
    assert command(spec(ON_DAY_2, input="in", output="out/")).status == 0
    read_frame = READERS[extension]
    for day, expected in ((1, [(500,)]), (2, [(7,)])):
        with (tmp_path / f"out/day={day}/a.{extension}").open("rb") as file:
            assert read_frame(file).rows() == expected
    assert read_frame(f"out.dropped.{extension}").rows() == [(900, 2)]


def test_directory_output_keeps_csv_bytes(spec, files, command):
    files(PARTITIONS)
    assert command(spec(ON_DAY_2, input="in/day=*/*.csv", output="out/")).status == 0
    assert files()["out/day=2/a.csv"] == "x\r\n7\r\n"


def test_partition_values_round_trip_from_pyarrow(spec, command, tmp_path):
    table = pa.table(
        {
            "x": [1, 2, 3, 4],
            "city": ["São Paulo/SP", "a=b 100%+", None, "2"],
            "zip": ["02134", "10001", "10001", None],
            "day": [date(2024, 1, 31), None, date(2024, 2, 1), date(2024, 2, 1)],
            "shard": [-1, 2**60 + 1, None, 0],
        }
    )
    keys = table.column_names[1:]
    ds.write_dataset(
        table, tmp_path / "in", format="parquet", partitioning=keys, partitioning_flavor="hive"
    )
    assert command(spec(input="in", output="o.parquet")).status == 0
    actual, expected = pl.read_parquet("o.parquet").sort("x"), pl.DataFrame(table)
    assert (actual.schema, actual.rows()) == (expected.schema, expected.rows())


def test_partition_type_follows_input_types(spec, files, command):
    files(PARTITIONS)
    assert command(spec(input={"path": "in", "types": {"day": "text"}}, output="o.pq")).status == 0
    assert pl.read_parquet("o.pq").rows() == [(7, "2")]


def test_zero_padded_partition_can_be_typed_as_a_number(spec, files, command):
    files({name.replace("=", "=0"): text for name, text in PARTITIONS.items()})
    source = {"path": "in", "types": {"day": "number"}}
    assert command(spec(ON_DAY_2, input=source, output="o.csv")).status == 0
    assert files()["o.csv"] == "x,day\n500,01\n7,02\n"


def test_directories_above_the_input_root_are_not_partitions(spec, files, command):
    files(PARTITIONS)
    assert command(spec(input="in/day=2/", output="o.csv")).status == 0
    assert files()["o.csv"] == "x\n7\n"


@pytest.mark.parametrize("name", ["day", "Day"])
def test_stored_column_takes_precedence(spec, files, command, name):
    files({"in/day=2024-01-01/a.csv": f"{name},x\n2024-01-01 09:30,5\n"})
    assert command(spec(input="in", output="o.csv")).status == 0
    assert files()["o.csv"] == f"{name},x\n2024-01-01 09:30,5\n"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (
            "in/z.csv",
            'in/z.csv has no partition key, but in/day=1/a.csv has the partition key "day"',
        ),
        ("in/hour=1/a.csv", 'has the partition key "hour"'),
        ("in/day=1/day=2/a.csv", '"day" occurs twice'),
        ("in/day=%FF/a.csv", "day=%FF is not percent-encoded UTF-8"),
    ],
)
def test_invalid_partition_layout_is_rejected(spec, files, command, path, expected):
    files(PARTITIONS | {path: "x\n1\n"})
    result = command(spec(input="in", output="o.csv"))
    assert (result.status, expected in result.err) == (2, True), result.err


@pytest.mark.parametrize("content", ["x\n5\n", "x,day\n5,900\n"])
def test_partition_edit_needs_a_file_output(spec, files, command, content):
    files({"in/day=900/a.csv": content})
    result = command(spec({"column": "day", "action": "cap"}, input="in", output="out/"))
    assert (result.status, 'edits the partition column "day"' in result.err) == (2, True)
    assert list(files()) == ["in/day=900/a.csv", "spec.yaml"]
    assert command("spec.yaml", "--output", "o.csv").status == 0
    assert files()["o.csv"] == "x,day\n5,100\n"


def test_partition_rule_without_edits_allows_a_directory_output(spec, files, command):
    files(PARTITIONS)
    assert command(spec({"column": "day", "action": "cap"}, input="in", output="out/")).status == 0
    assert files()["out/day=2/a.csv"] == PARTITIONS["in/day=2/a.csv"]


def test_lock_groups_by_partition_column(spec, files, command):
    files({f"in/site={site}/a.csv": "x\n" + f"{site}0\n{site}1\n{site}2\n" * 20 for site in (1, 9)})
    rule = {"column": "x", "detector": "iqr", "group_by": "site"}
    rules = [rule | {"action": "drop", "reason": "r"}]
    result = command("fit", spec(input="in", output="o.csv", rules=rules))
    assert result.status == 0, result.err
    files({f"new/site={site}/a.csv": "x\n11\n91\n" for site in (1, 9)})
    assert command("spec.yaml", "--input", "new", "--lock", "spec.lock.json").status == 0
    assert files()["o.csv"] == "x,site\n11,1\n91,9\n"


def test_s3_prefix_has_partition_columns(bucket, spec, files, command):
    bucket(PARTITIONS)
    assert command(spec(ON_DAY_2, input=f"{bucket.url}/in/", output="o.csv")).status == 0
    assert files()["o.csv"] == "x,day\n500,1\n7,2\n"
