from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlier_pipeline.reporting.checks.batch import histogram
from outlier_pipeline.reporting.checks.batch.histogram import Histogram, sort_present_values


def build_histogram(values):
    return Histogram.from_sorted(sort_present_values(np.array(values, dtype=float)))


def list_buckets(summary):
    return [item.tolist() for item in (summary.minima, summary.maxima, summary.counts)]


@given(st.lists(st.lists(st.floats() | st.integers(-3, 3), max_size=30), min_size=1, max_size=4))
def test_histogram_is_bounded_exact_and_independent_of_partitions(partitions):
    values = [value for partition in partitions for value in partition]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(histogram, "MAX_BUCKETS", 8)
        whole, merged = build_histogram(values), reduce(add, map(build_histogram, partitions))
    assert list_buckets(merged) == list_buckets(whole)
    assert len(whole.counts) <= 8
    finite = np.nan_to_num([value for value in values if not np.isnan(value)])
    bins = whole.build_equal_count_bins(4)
    assert sum(count for *_, count in bins) == len(finite)
    for minimum, maximum, count in bins:
        assert np.count_nonzero((finite >= minimum) & (finite <= maximum)) == count


def test_histogram_estimates_median_of_many_distinct_values():
    values = np.random.default_rng(0).lognormal(3, 2, 100_001)
    assert build_histogram(values).estimate_quantile(0.5) == pytest.approx(np.median(values), 1e-3)
