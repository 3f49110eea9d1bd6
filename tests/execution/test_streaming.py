"""Under a lock the input is processed in partitions, whose boundaries must not affect results."""

import pickle

import polars as pl
import pytest

from outlier_pipeline import DataError, Pipeline
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution import streaming
from outlier_pipeline.io.formats import polars_reader
from outlier_pipeline.io.formats.delimited import blocks
from tests.execution.datasets import RULES, build_table, spec, written


@pytest.fixture
def use_small_partitions(monkeypatch):
    """Return a function that enables small partitions and returns the list of table row counts."""
    row_counts, original_init = [], Table.__init__

    def record_row_count(self, *arguments, **options):
        original_init(self, *arguments, **options)
        row_counts.append(self.row_count)

    def enable():
        monkeypatch.setattr(streaming, "PARTITION_ROWS", 300)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 6000)
        monkeypatch.setattr(polars_reader, "BATCH_ROWS", 170)
        monkeypatch.setattr(Table, "__init__", record_row_count)
        return row_counts

    return enable


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_streaming_outputs_match_unpartitioned_run(tmp_path, use_small_partitions, extension):
    data = tmp_path / f"in.{extension}"
    getattr(build_table(), f"write_{extension}")(data)
    rules = [rule for rule in RULES if "order_by" not in rule and rule.get("detector") != "gap"]
    locked = Pipeline.from_dict(spec(rules)).fit(data)
    unpartitioned = locked.run(data, output=tmp_path / f"whole/out.{extension}")
    row_counts = use_small_partitions()
    partitioned = locked.run(data, output=tmp_path / f"parts/out.{extension}")
    assert len(row_counts) >= 3 and sum(row_counts) == 3000
    assert written(tmp_path / "parts") == written(tmp_path / "whole")
    assert partitioned.summary["rules"] == unpartitioned.summary["rules"]
    assert partitioned.summary["exceptions"] == unpartitioned.summary["exceptions"]


def test_streaming_changes_apply_across_batch_boundaries(
    tmp_path, use_small_partitions, monkeypatch
):
    build_table().write_parquet(data := tmp_path / "in.parquet")
    locked = Pipeline.from_dict(spec(RULES[:5] + RULES[-2:])).fit(data)
    expected = locked.check(data).cleaned
    use_small_partitions()
    result = locked.check(data)
    monkeypatch.setattr(polars_reader, "BATCH_ROWS", 1111)
    assert result.cleaned.equals(expected)


def test_streaming_resolves_decimal_separator_from_late_cell(tmp_path, use_small_partitions):
    rule = {"column": "x", "detector": "range", "max": 100, "action": "keep", "reason": "Test."}
    (tmp_path / "old.tsv").write_text("id\tx\n1\t1.5\n")
    (tmp_path / "new.tsv").write_text("id\tx\n" + "1\t1.234\n" * 5000 + "2\t1,5\n")
    locked = Pipeline.from_dict({"rules": [rule]}).fit(tmp_path / "old.tsv")
    use_small_partitions()
    audit = locked.check(tmp_path / "new.tsv").audit
    assert audit["value"].equals(pl.Series([1234.0] * 5000))


def test_streaming_reports_line_of_invalid_cell(tmp_path, use_small_partitions):
    rule = {"column": "x", "detector": "range", "max": 100, "action": "keep", "reason": "Test."}
    for name, last_line in (("a", ""), ("b", "2,oops\n")):
        (tmp_path / f"{name}.csv").write_text("id,x\n" + "1,5\n" * 9000 + last_line)
    locked = Pipeline.from_dict({"rules": [rule]}).fit(tmp_path / "a.csv")
    use_small_partitions()
    with pytest.raises(DataError, match=r'"oops" on .*b.csv, line 9002'):
        locked.check(tmp_path)


def test_frame_result_can_be_pickled():
    rule = {"column": "x", "detector": "range", "max": 100, "action": "drop", "reason": "Test."}
    result = Pipeline.from_dict({"rules": [rule]}).run(pl.DataFrame({"x": [1, 200]}))
    assert pickle.loads(pickle.dumps(result)).cleaned["x"].to_list() == [1]
