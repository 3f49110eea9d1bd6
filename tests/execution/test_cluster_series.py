"""Series rules give the same files in one process and on a cluster, with and without a lock."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from tests.execution.datasets import written

pytestmark = pytest.mark.xdist_group("cluster")

ORDERED = {"order_by": "t"}
RULES = {
    "ordered": [
        {"detector": "gap", "column": "t"},
        {"detector": "flatline", "window": "3h", **ORDERED},
        {"detector": "level_shift", "column": "y", **ORDERED},
        {"detector": "rate_of_change", "max_change": 20, "per": "1h", **ORDERED},
        {"detector": "seasonal", "action": "impute", "score_column": "score", **ORDERED},
        {"detector": "missing", "action": "impute", "with": "forward_fill", **ORDERED},
    ],
    "file order": [
        {"detector": "rate_of_change", "max_change": 20, "where": "y > -1.5"},
        {"detector": "seasonal", "score_column": "score"},
        {"detector": "range", "max": 50, "action": "impute", "with": "interpolate"},
    ],
}


def write_input(directory):
    """Write three interleaved series, each of which spans both files."""
    random, hours = np.random.default_rng(0), np.arange(600) // 3
    values = 10 * np.sin(hours * np.pi / 6) + random.normal(size=600)
    values[[100, 301]], values[400:420], values[[103, 294, 298, 510]] = 99, 3, np.nan
    frame = pl.DataFrame(
        {
            "g": np.arange(600) % 3,
            "t": [datetime(2025, 1, 1) + timedelta(hours=int(hour)) for hour in hours],
            "x": pl.Series(values, nan_to_null=True),
            "y": random.normal(size=600) + 9 * (hours > 120),
        }
    ).filter(hours != 60)
    directory.mkdir()
    frame[:297].write_csv(directory / "a.csv", float_precision=2)
    frame[297:].write_csv(directory / "b.csv", float_precision=2)


@pytest.mark.parametrize("name", RULES)
def test_series_rules_agree_on_cluster(name, cluster, tmp_path):
    write_input(source := tmp_path / "in")
    defaults = {"column": "x", "group_by": "g", "action": "keep", "reason": "Test."}
    pipeline = Pipeline.from_dict({"rules": [defaults | rule for rule in RULES[name]]})
    expected = pipeline.run(source, output=f"{tmp_path}/memory/out/", report=tmp_path / "r.html")
    assert all(entry["flagged"] for entry in expected.summary["rules"])
    variants = {"cluster": pipeline}
    if name == "ordered":
        pipeline.fit(source, cluster=cluster.address).save(tmp_path / "lock.json")
        variants["locked"] = pipeline.with_lock(tmp_path / "lock.json")
    for label, variant in variants.items():
        result = variant.run(source, output=f"{tmp_path}/{label}/out/", cluster=cluster.address)
        assert written(tmp_path / label) == written(tmp_path / "memory"), label
        assert result.summary["rules"] == expected.summary["rules"], label
