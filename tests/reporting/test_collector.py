import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from outlier_pipeline import Pipeline
from outlier_pipeline.execution.in_memory import run_in_memory
from outlier_pipeline.execution.run_result import load_table
from outlier_pipeline.reporting.renderers.html import ReportCollector
from outlier_pipeline.reporting.renderers.html.sampling import (
    find_smallest_indices,
    sample_masked_rows,
)

RULES = [
    {"column": "x", "detector": "iqr", "group_by": "g", "action": "cap", "reason": "r"},
    {"column": "y", "detector": "zscore", "where": "g = 'a'", "action": "drop", "reason": "r"},
]


def generate_sales(row_count):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(row_count) < 0.1, np.nan, rng.standard_t(3, row_count))
    return pl.DataFrame(
        {"g": rng.choice(list("abc"), row_count), "x": rng.lognormal(size=row_count), "y": y}
    )


def observe_run(pipeline, frame, collector, first_row=0):
    table = load_table(pipeline.spec, pipeline.open_reader(frame), pipeline.fitted_model)
    table.first_row = first_row
    run_in_memory(table, pipeline.fitted_model, [collector])
    return collector


@pytest.mark.parametrize("is_merged", [False, True], ids=["one collector", "pickled and merged"])
def test_collector_is_partition_invariant(is_merged):
    frame = generate_sales(90_000)
    pipeline = Pipeline.from_dict({"rules": RULES}).fit(frame)
    whole, partitioned = observe_run(pipeline, frame, ReportCollector()), ReportCollector()
    for start, row_count in [(0, 7), (7, 50_000), (50_007, 39_993)]:
        partial = observe_run(
            pipeline,
            frame.slice(start, row_count),
            ReportCollector() if is_merged else partitioned,
            start,
        )
        if is_merged:
            partitioned.merge(pickle.loads(pickle.dumps(partial)))

    assert len(whole.step_digests) == 2
    for key, expected in whole.step_digests.items():
        actual = partitioned.step_digests[key]
        for name in ("passed_sample", "flagged_sample", "top_flagged_sample", "top_audit_entries"):
            assert getattr(actual, name).total_count == getattr(expected, name).total_count > 0
            assert_frame_equal(
                getattr(actual, name).frame, getattr(expected, name).frame, check_column_order=False
            )
        assert (actual.range_before, actual.range_after) == (
            expected.range_before,
            expected.range_after,
        )
    assert_frame_equal(
        *(e.step_digests["x-iqr", "x"].group_counts.frame for e in (partitioned, whole))
    )
    assert partitioned.overlap.counts["y", "missing"] == frame["y"].is_nan().sum()
    assert partitioned.overlap.pair_counts == whole.overlap.pair_counts != {}


def test_collector_size_is_bounded():
    pipeline = Pipeline.from_dict({"rules": RULES})
    small, large = (
        len(pickle.dumps(observe_run(pipeline, generate_sales(row_count), ReportCollector())))
        for row_count in (600_000, 1_200_000)
    )
    assert large < 1.02 * small < 3_000_000


@pytest.mark.parametrize("period", [2, 7, 24, 100])
def test_sample_masked_rows_is_aperiodic(period):
    rows = sample_masked_rows(np.ones(1_000_000, dtype=bool), 0, 10_000)
    assert np.bincount(rows % period) == pytest.approx(10_000 / period, rel=0.35)


def test_find_smallest_indices_matches_stable_argsort():
    keys = np.random.default_rng(0).integers(0, 9, 200)
    for limit in (1, 30, 200, 300):
        assert (
            find_smallest_indices(keys, limit).tolist()
            == np.argsort(keys, kind="stable")[:limit].tolist()
        )
