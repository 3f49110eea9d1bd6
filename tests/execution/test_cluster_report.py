"""The report of a run on a cluster has the tables and the series band of a local run."""

import numpy as np
import polars as pl
import pytest

from outlier_pipeline import Pipeline
from tests.reporting.conftest import Page

pytestmark = pytest.mark.xdist_group("cluster")


def test_report_agrees_on_cluster(cluster, tmp_path):
    random, rows = np.random.default_rng(0), np.arange(300)
    values = random.normal(50, 1, 300).round(2)
    values[[70, 220]] = 500, 900
    cities = np.where(rows % 100 == 7, "Rome ", "Rome")
    frame = pl.DataFrame({"t": rows, "g": "a", "x": values, "y": values.clip(0, 53), "c": cities})
    (source := tmp_path / "in").mkdir()
    for index, part in enumerate(frame.iter_slices(150)):
        part.write_csv(source / f"{index}.csv")
    rules = [
        {"column": "c", "detector": "whitespace"},
        {"columns": ["x", "y"], "detector": "cellwise"},
        {"column": "x", "detector": "seasonal", "order_by": "t", "group_by": "g"},
    ]
    rules = [rule | {"action": "keep", "reason": "Test."} for rule in rules]
    pipeline, pages = Pipeline.from_dict({"rules": rules}), []
    for address in (None, cluster.address):
        pipeline.check(source, report=tmp_path / "r.html", cluster=address)
        pages.append(Page((tmp_path / "r.html").read_text(encoding="utf-8")))
    local, remote = pages
    assert remote.tables == local.tables
    assert [row["t"] for row in remote.tables["Most severe rows"]] == ["220", "70"]
    assert remote.charts == local.charts
    assert remote.text.count("expected band") == 2
