"""The batch checks give the same results on each executor, and per file as on that file alone."""

import numpy as np
import polars as pl
import pytest

from outlier_pipeline.execution import run_result, streaming
from outlier_pipeline.execution.in_memory import run_in_memory
from outlier_pipeline.execution.lock import serialize_lock
from outlier_pipeline.execution.result_store import ResultStore
from outlier_pipeline.io.formats.delimited import blocks
from tests.reporting.checks.helpers import RANGE, create_pipeline

pytestmark = pytest.mark.xdist_group("cluster")

AS_OF = "2024-01-05"
RULES = [
    RANGE | {"max": 30, "action": "drop", "max_flagged": "1%"},
    {"column": "x", "detector": "iqr", "group_by": "city", "action": "cap", "reason": "Test."},
    {"columns": ["x", "y"], "detector": "mahalanobis", "action": "keep", "reason": "Test."},
]
CHECKS = {
    "min_rows": 1500,
    "max_dropped": 9,
    "max_flagged": "5%",
    "max_unjudged": "5%",
    "max_missing": {"y": "5%", "note": "5%"},
    "max_total_change": {"x": "1%"},
    "max_age": {"day": "2d"},
    "max_drift": {"x": "5%", "city": "5%"},
    "unique": ["id", ["id", "city"]],
    "schema": "locked",
}


def write_files(directory, scales):
    directory.mkdir()
    rng = np.random.default_rng(len(scales))
    for index, scale in enumerate(scales):
        count = 1000 * (index + 1)
        columns = {
            "id": rng.integers(10**5, size=count),
            "x": rng.lognormal(size=count) * scale,
            "y": np.where(rng.random(count) < 0.04 * index, np.nan, rng.normal(size=count)),
            "city": rng.choice(["Oslo", "Rome", f"New {scale}"], count),
            "note": rng.choice(["NA", "1", "2", "3"], count),
            "day": f"2024-01-0{index + 1}",
        }
        pl.DataFrame(columns).write_csv(directory / f"{index}.csv", float_precision=6)
    return directory


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "PARTITION_ROWS", 1300)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 30_000)
    return write_files(tmp_path / "old", [1, 1, 1, 1]), write_files(tmp_path / "new", [1, 3, 1])


def list_checks(pipeline, path, **options):
    """Round each fraction, because a sum's last digits depend on the partitions."""
    checks = pipeline.check(path, as_of=AS_OF, **options).summary["checks"]
    return [check | {"actual": round(check["actual"], 9)} for check in checks]


@pytest.mark.parametrize("per_file", [False, True])
def test_executors_agree_on_batch_checks(cluster, inputs, monkeypatch, per_file):
    def run_whole_table(spec, reader, lock, observers, progress):
        table = run_result.load_table(spec, reader, lock)
        return ResultStore(run_in_memory(table, lock, observers))

    old, new = inputs
    pipeline = create_pipeline(CHECKS | {"per_file": per_file}, RULES).fit(old)
    streamed = list_checks(pipeline, new)
    assert {check["name"] for check in streamed} == CHECKS.keys()
    assert list_checks(pipeline, new, cluster=cluster.address) == streamed
    monkeypatch.setattr(run_result, "_run_rules", run_whole_table)
    assert list_checks(pipeline, new) == streamed


def test_cluster_fits_same_baseline(cluster, inputs):
    pipeline = create_pipeline(CHECKS)
    local, remote = (
        pipeline.fit(inputs[0], cluster=address) for address in (None, cluster.address)
    )
    assert serialize_lock(local.spec, local.fitted_model) == serialize_lock(
        remote.spec, remote.fitted_model
    )


def test_per_file_results_equal_those_of_each_file_alone(inputs):
    old, new = inputs
    pipeline = create_pipeline(CHECKS | {"per_file": True}, RULES).fit(old)
    checks = list_checks(pipeline, new)
    for path in new.iterdir():
        expected = [
            (check["actual"], check["passed"], f"{path.name}: {check['message']}")
            for check in list_checks(pipeline, path)
            if check["name"] not in ("unique", "schema")
        ]
        file_checks = [check for check in checks if check.get("file") == path.name]
        assert [(c["actual"], c["passed"], c["message"]) for c in file_checks] == expected
