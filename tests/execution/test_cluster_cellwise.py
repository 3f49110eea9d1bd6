"""`cellwise` gives the same files in memory, under a lock and on a cluster."""

from pathlib import Path

import polars as pl
import pytest

from outlier_pipeline import Pipeline
from tests.execution.datasets import written

pytestmark = pytest.mark.xdist_group("cluster")

SHIPMENTS = Path(__file__).parents[2] / "examples/shipments/shipments.csv"


@pytest.mark.parametrize(
    "options", [{"given": ["product", "quantity"]}, {"given": "quantity", "group_by": "product"}]
)
def test_cellwise_executors_agree(options, cluster, tmp_path):
    (source := tmp_path / "in").mkdir()
    for index, part in enumerate(pl.read_csv(SHIPMENTS, infer_schema=False).iter_slices(150)):
        part.write_csv(source / f"{index}.csv")
    rule = {"columns": "numeric", "detector": "cellwise", "action": "repair", "reason": "Test."}
    pipeline = Pipeline.from_dict({"key": "id", "rules": [rule | options]})
    result = pipeline.run(source, output=f"{tmp_path}/memory/out/", report=tmp_path / "report.html")
    assert set(result.audit["key"]) == {"S021", "S076", "S141", "S211", "S331"}

    pipeline.fit(source).save(tmp_path / "lock.json")
    locked = pipeline.with_lock(tmp_path / "lock.json")
    runs = {
        "lock": (locked, None),
        "cluster": (pipeline, cluster.address),
        "locked_cluster": (locked, cluster.address),
    }
    for name, (variant, address) in runs.items():
        variant.run(source, output=f"{tmp_path}/{name}/out/", cluster=address)
        assert written(tmp_path / name) == written(tmp_path / "memory"), name
