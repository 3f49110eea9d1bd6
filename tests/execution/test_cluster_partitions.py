"""Hive partitions and Delta snapshots on a cluster."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from outlier_pipeline import DataError, Pipeline

pytestmark = pytest.mark.xdist_group("cluster")

TABLE = pa.table({"day": [1, 2, 2], "x": [500, 7, 900]})
RULE = {"column": "x", "detector": "range", "max": 100, "action": "drop", "reason": "r"}


@pytest.mark.parametrize("layout", ["hive", "delta"])
def test_cluster_reads_partition_columns(cluster, tmp_path, layout):
    if layout == "hive":
        pq.write_to_dataset(TABLE, tmp_path / "in", partition_cols=["day"])
    else:
        for _ in range(2):
            write_deltalake(tmp_path / "in", TABLE, partition_by="day", mode="overwrite")
    pipeline = Pipeline.from_dict({"rules": [RULE | {"where": "day = 2"}]})
    pipeline.run(tmp_path / "in", output=f"{tmp_path}/out/", cluster=cluster.address)
    stored = pl.read_parquet(tmp_path / "out/*/*.parquet", hive_partitioning=False)
    assert stored.rows() == [(500,), (7,)]
    assert pl.read_parquet(tmp_path / "out.dropped.parquet").to_dicts() == [{"day": 2, "x": 900}]


def test_cluster_rejects_a_partition_edit(cluster, tmp_path):
    pq.write_to_dataset(TABLE, tmp_path / "in", partition_cols=["day"])
    pipeline = Pipeline.from_dict({"rules": [RULE | {"column": "day", "max": 1, "action": "cap"}]})
    with pytest.raises(DataError, match="edits the partition column"):
        pipeline.run(tmp_path / "in", output=f"{tmp_path}/out/", cluster=cluster.address)
