"""Delta Lake tables, compared with what the deltalake package itself reads."""

import json
import sys
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake


@pytest.fixture
def table_path(tmp_path):
    """Two live files and two removed files, of which a checkpoint records one."""
    path = tmp_path / "lake/sales"
    write_deltalake(path, pa.table({"day": [1], "x": [1]}), partition_by="day")
    write_deltalake(path, pa.table({"day": [1, 1, 2], "x": [5, 500, 2]}), mode="overwrite")
    DeltaTable(path).create_checkpoint()
    DeltaTable(path).update({"x": "7"}, predicate="x = 2")
    return path


def append_commit(path, *actions):
    commit = path / f"_delta_log/{DeltaTable(path).version() + 1:020}.json"
    commit.write_text("\n".join(map(json.dumps, actions)))


def read_first_action(path, kind):
    lines = (path / f"_delta_log/{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("lake/sales", "1,5\n2,7\n"),
        ("lake/", "1,5\n2,7\n"),
        ("lake/*/*/*.parquet", "1,5\n2,7\n"),
        ("**/part-*.parquet", "1,5\n2,7\n"),
        ("lake/sales/day=1/", "1,5\n"),
        ("lake/sales/day=2/*.parquet", "2,7\n"),
        ("links/", "2,7\n"),
    ],
)
def test_snapshot_excludes_removed_files(
    table_path, tmp_path, spec, files, command, source, expected
):
    if source == "links/":
        (tmp_path / "links").mkdir()
        (tmp_path / "links/latest").symlink_to(table_path / "day=2")
    result = command(spec(input=source, output="o.csv"))
    assert result.status == 0, result.err
    assert files()["o.csv"] == f"day,x\n{expected}"


def test_snapshot_is_read_from_s3(table_path, tmp_path, bucket, spec, files, command):
    for path in filter(lambda path: path.is_file(), table_path.rglob("*")):
        bucket.client.upload_file(path, bucket.name, path.relative_to(tmp_path).as_posix())
    assert command(spec(input=f"{bucket.url}/lake/", output="o.csv")).status == 0
    assert (files()["o.csv"], files()["o.dropped.csv"]) == ("day,x\n1,5\n2,7\n", "day,x\n1,500\n")


def test_snapshot_has_evolved_schema_and_typed_partitions(tmp_path, spec, command):
    path = tmp_path / "a b%20#"
    partitions = {
        "city": ["a b/%c", None],
        "code": ["1", "2"],
        "time": [datetime(2024, 1, 1, 3, tzinfo=UTC)] * 2,
        "rate": [Decimal("1.50")] * 2,
    }
    old_rows = pa.table(partitions | {"x": [1, 2], "point": [{"a": 1}, None]})
    new_rows = pa.table(partitions | {"x": [3, 4], "point": [{"a": 2, "b": "t"}] * 2, "y": [8, 9]})
    write_deltalake(path, old_rows, partition_by=list(partitions))
    write_deltalake(path, new_rows, mode="append", schema_mode="merge")
    result = command(spec(input=path.name, output="o.parquet"))
    assert result.status == 0, result.err
    actual = pl.read_parquet("o.parquet").sort("x")
    expected = pl.DataFrame(pa.concat_tables([old_rows, new_rows], promote_options="permissive"))
    expected = expected.select(field.name for field in DeltaTable(path).schema().fields)
    assert (actual.schema, actual.rows()) == (expected.schema, expected.rows())


def test_directory_output_has_columns_that_old_files_lack(table_path, spec, command):
    new_rows = pa.table({"day": [3], "x": [9], "y": [4]})
    write_deltalake(table_path, new_rows, mode="append", schema_mode="merge")
    result = command(spec(input="lake/sales", output="out/"))
    assert result.status == 0, result.err
    stored = pl.read_parquet("out/*/*.parquet", hive_partitioning=False)
    assert stored.to_dict(as_series=False) == {"x": [5, 7, 9], "y": [None, None, 4]}
    assert pl.read_parquet("out.dropped.parquet").to_dicts() == [{"day": 1, "x": 500, "y": None}]


def test_partition_value_comes_from_the_log(tmp_path, spec, command):
    path = tmp_path / "in"
    write_deltalake(path, pa.table({"day": [1], "x": [5]}), partition_by="day")
    action = read_first_action(path, "add")
    (path / action["path"]).rename(path / "flat.parquet")
    removal = {"path": action["path"], "dataChange": True}
    append_commit(path, {"remove": removal}, {"add": action | {"path": "flat.parquet"}})
    assert command(spec(input="in", output="out/")).status == 0
    assert pl.read_parquet("out/flat.parquet").rows() == [(1, 5)]


def test_deletion_vectors_are_rejected_once_used(tmp_path, spec, command):
    path = tmp_path / "in"
    write_deltalake(
        path, pa.table({"x": [1, 2]}), configuration={"delta.enableDeletionVectors": "true"}
    )
    assert command(spec(input="in", output="o.csv")).status == 0
    action = read_first_action(path, "add")
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "0" * 20,
        "offset": 1,
        "sizeInBytes": 34,
        "cardinality": 1,
    }
    removal = {"path": action["path"], "dataChange": True}
    append_commit(path, {"remove": removal}, {"add": action | {"deletionVector": vector}})
    result = command("spec.yaml")
    assert (result.status, "uses deletion vectors" in result.err) == (2, True), result.err


def test_column_mapping_is_rejected(tmp_path, spec, command):
    configuration = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path / "in", pa.table({"x": [1]}), configuration=configuration)
    result = command(spec(input="in", output="o.csv"))
    assert (result.status, "uses column mapping" in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("missing_file", "which is missing or empty"),
        ("no_rows", "no file of the current Delta snapshot"),
        ("corrupt_log", "cannot read the Delta table"),
        ("unknown_feature", "futureFeature"),
        ("absolute_path", "absolute file paths"),
        ("missing_package", "pip install 'outlier_pipeline[delta]'"),
    ],
)
def test_unreadable_table_is_rejected(
    table_path, spec, files, command, monkeypatch, fault, expected
):
    match fault:
        case "missing_file":
            for path in table_path.glob("day=2/*"):
                path.unlink()
        case "no_rows":
            DeltaTable(table_path).delete()
        case "corrupt_log":
            (table_path / f"_delta_log/{2:020}.json").write_text('{"add": {')
        case "unknown_feature":
            features = {key: ["futureFeature"] for key in ("readerFeatures", "writerFeatures")}
            versions = {"minReaderVersion": 3, "minWriterVersion": 7}
            append_commit(table_path, {"protocol": versions | features})
        case "absolute_path":
            action = read_first_action(table_path, "add")
            append_commit(
                table_path, {"add": action | {"path": (table_path / "a.parquet").as_uri()}}
            )
        case "missing_package":
            monkeypatch.delitem(sys.modules, "outlier_pipeline.io.dataset.delta_log", raising=False)
            monkeypatch.setitem(sys.modules, "deltalake", None)
    result = command(spec(input="lake", output="o.csv"))
    assert (result.status, expected in result.err) == (2, True), result.err
    assert "o.csv" not in files()


def test_directory_output_follows_the_snapshot(table_path, spec, command):
    assert command(spec(input="lake/sales", output="out/")).status == 0
    DeltaTable(table_path).update({"x": "8"}, predicate="x = 7")
    assert command("spec.yaml").status == 0
    assert pl.read_parquet("out/*/*.parquet")["x"].to_list() == [5, 8]


@pytest.mark.parametrize("content", ["", "[]", '{"version": null}', '{"vers'])
def test_snapshot_ignores_a_corrupt_checkpoint_pointer(spec, command, table_path, content):
    (table_path / "_delta_log/_last_checkpoint").write_text(content)
    assert command(spec(input="lake/sales", output="o.csv")).status == 0
    assert pl.read_csv("o.csv").rows() == [(1, 5), (2, 7)]
