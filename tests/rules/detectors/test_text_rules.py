"""Text rules against brute-force and pandas references, on seeded random data."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from rapidfuzz.distance import OSA

from outlier_pipeline import Pipeline
from outlier_pipeline.rules.detectors.categorical.neighbors import find_neighbors


def build_pipeline(**rule):
    return Pipeline.from_dict({"rules": [{"action": "keep", "reason": "Test.", **rule}]})


def test_find_neighbors_equals_all_pairs_comparison():
    random = np.random.default_rng(0)
    words = sorted({"".join(random.choice(list("abé"), random.integers(1, 6))) for _ in range(300)})
    queries, choices = words[::2], words[1::2]
    expected = [
        (i, j)
        for (i, query), (j, choice) in product(enumerate(queries), enumerate(choices))
        if OSA.distance(query, choice) == 1
    ]
    assert len(expected) > 100
    assert find_neighbors(pl.Series(queries), pl.Series(choices)).rows() == expected


@pytest.mark.parametrize("keep", ["first", "last", "none"])
def test_duplicate_equals_pandas(keep):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "number": random.integers(0, 30, 2000),
            "text": random.choice(["a", "b", "ab", None], 2000),
            "float": random.choice([0.5, 1.0, np.nan, 1e-9], 2000),
        }
    )
    expected = np.flatnonzero(frame.duplicated(keep=keep != "none" and keep)) + 1
    audit = build_pipeline(columns="all", detector="duplicate", keep=keep).run(frame).audit
    assert audit["row"].tolist() == expected.tolist()


def test_duplicate_handles_hash_collisions(monkeypatch):
    monkeypatch.setattr(
        pl.DataFrame, "hash_rows", lambda frame: pl.zeros(frame.height, pl.UInt64, eager=True)
    )
    audit = (
        build_pipeline(columns="all", detector="duplicate")
        .run(pl.DataFrame({"x": list("abcb")}))
        .audit
    )
    assert audit["row"].to_list() == [4]


def test_category_variant_lock_omits_single_values(tmp_path):
    frame = pl.DataFrame({"x": ["France"] * 20 + ["Frnace", "Confidential"]})
    build_pipeline(column="x", detector="category_variant").fit(frame).save(tmp_path / "lock.json")
    content = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"France" in content
    assert b"Confidential" not in content


def test_orders_example_reconciles_totals():
    result = Pipeline.from_yaml(Path(__file__).parents[3] / "examples/orders/spec.yaml").check()
    cleaned = result.cleaned
    assert result.passed
    assert cleaned["order_id"].to_list() == list(range(5001, 5201))
    assert set(cleaned["country"]) == {"France", "Germany", "United Kingdom"}
    assert cleaned["day"].null_count() == 2
    assert cleaned["tip"].max() == 20
    np.testing.assert_allclose(cleaned["total"], cleaned["net"] + cleaned["tip"])


def test_replace_maps_none_to_missing():
    pipeline = build_pipeline(
        column="x", detector="allowed_values", values=["a"], action="replace", mapping={"b": None}
    )
    assert pipeline.run(pl.DataFrame({"x": list("abc")})).cleaned["x"].to_list() == ["a", None, "c"]


def test_whitespace_gets_no_flag_rate_advice():
    result = build_pipeline(column="x", detector="whitespace").run(pl.DataFrame({"x": ["a "] * 50}))
    assert (len(result.audit), result.summary["advice"]) == (50, [])
