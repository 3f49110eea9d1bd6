"""Mergeable summaries of one column's values, for `max_drift`."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, Floats
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.core.parallel import map_blocks
from outlier_pipeline.engine.baseline import CategoryBaseline, ColumnBaseline, NumberBaseline
from outlier_pipeline.engine.grouping import align_key_format
from outlier_pipeline.reporting.checks.batch.histogram import Counts, Histogram, sort_present_values

BASELINE_BIN_COUNT = 100
_MIN_CATEGORY_COUNT = 5
_MAX_TRACKED_CATEGORIES = 2_000
_SORT_BLOCK_ROWS = 1 << 18


@dataclass(frozen=True, eq=False)
class NumberDistribution:
    histogram: Histogram
    cumulative_counts: Counts
    """Per bin of the baseline: the values below its minimum, and those up to its maximum."""

    def __add__(self, other: NumberDistribution) -> NumberDistribution:
        counts = self.cumulative_counts + other.cumulative_counts
        return NumberDistribution(self.histogram + other.histogram, counts)

    @property
    def value_count(self) -> int:
        return int(self.histogram.counts.sum())

    def build_baseline(self) -> NumberBaseline:
        return NumberBaseline(self.histogram.build_equal_count_bins(BASELINE_BIN_COUNT))


@dataclass(frozen=True, eq=False)
class CategoryDistribution:
    counts: pl.DataFrame
    """`value` and `count`. If `is_truncated`, only of the values that `baseline` lists."""
    value_count: int
    baseline: CategoryBaseline | None
    """None while fitting, which counts every distinct value."""
    is_truncated: bool = False

    def __add__(self, other: CategoryDistribution) -> CategoryDistribution:
        return _group_categories(
            pl.concat([self.counts, other.counts]),
            self.value_count + other.value_count,
            self.baseline,
            is_truncated=self.is_truncated or other.is_truncated,
        )

    @property
    def is_near_unique(self) -> bool:
        return 2 * self.counts.height > self.value_count

    def build_baseline(self) -> CategoryBaseline:
        min_count = compute_min_category_count(self.value_count)
        counts = dict(self.counts.filter(pl.col("count") >= min_count).sort("value").iter_rows())
        return CategoryBaseline(counts, self.value_count - sum(counts.values()))


type Distribution = NumberDistribution | CategoryDistribution


def compute_min_category_count(value_count: int) -> float:
    """Return the count from which a baseline of `value_count` values lists a category."""
    return max(_MIN_CATEGORY_COUNT, value_count / BASELINE_BIN_COUNT)


def summarize_column(column: Column, rows: slice, baseline: ColumnBaseline | None) -> Distribution:
    """Summarize `rows` for a comparison with `baseline` or, if that is None, for a new baseline."""
    is_numeric = column.column_type.kind in ("number", "date")
    if isinstance(baseline, CategoryBaseline):
        return _count_categories(column.to_text()[rows], baseline)
    if baseline is None and not is_numeric:
        return _count_categories(column.to_text()[rows], None)
    values = column.numbers[rows] if is_numeric else np.empty(0)
    bins: Floats = np.array(baseline.bins if baseline else []).reshape(-1, 3)

    def summarize_block(block: slice) -> NumberDistribution:
        ordered = sort_present_values(values[block])
        counts = ordered.searchsorted(bins[:, 0]), ordered.searchsorted(bins[:, 1], "right")
        return NumberDistribution(Histogram.from_sorted(ordered), np.column_stack(counts))

    return reduce(add, map_blocks(summarize_block, max(len(values), 1), _SORT_BLOCK_ROWS))


def _count_categories(text: pl.Series, baseline: CategoryBaseline | None) -> CategoryDistribution:
    distinct, counts = text.alias("value").value_counts()
    frame = pl.DataFrame([normalize_keys(distinct), counts.cast(pl.Int64)]).drop_nulls()
    if baseline is not None:
        listed = pl.DataFrame([pl.Series("value", list(baseline.counts), pl.String)])
        frame = frame.with_columns(align_key_format(frame.select("value"), listed))
    return _group_categories(frame, int(frame["count"].sum()), baseline, is_truncated=False)


def _group_categories(
    counts: pl.DataFrame, value_count: int, baseline: CategoryBaseline | None, *, is_truncated: bool
) -> CategoryDistribution:
    counts = counts.group_by("value").agg(pl.col("count").sum())
    if baseline is None or not (is_truncated or counts.height > _MAX_TRACKED_CATEGORIES):
        return CategoryDistribution(counts, value_count, baseline)
    listed = counts.filter(pl.col("value").is_in(list(baseline.counts)))
    return CategoryDistribution(listed, value_count, baseline, is_truncated=True)
