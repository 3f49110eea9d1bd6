"""Finds the categorical column that explains most of a measurement's variance."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.api.suggest.column_roles import (
    ColumnRole,
    has_identifier_name,
    split_name_words,
)
from outlier_pipeline.api.suggest.rule import ColumnsByName, RuleMapping
from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine.grouping import build_group_index

type Codes = NDArray[np.int32] | NDArray[np.intp]

_MIN_EXPLAINED_VARIANCE = 0.6
# Rows of one order or customer correlate by chance, so an identifier has a higher threshold.
_MIN_EXPLAINED_VARIANCE_BY_ID = 0.75
_EXPLAINED_VARIANCE_TOLERANCE = 0.03
_MAX_GROUPING_COLUMNS = 60
_DEFAULT_MIN_GROUP_SIZE = 10
_REDUCED_MIN_GROUP_SIZE = 3
_MIN_ROWS_IN_SMALL_GROUPS = 100


@dataclass(frozen=True, eq=False)
class GroupingColumn:
    name: str
    codes: NDArray[np.int32]
    group_count: int

    @property
    def is_low_cardinality(self) -> bool:
        return self.group_count <= len(self.codes) / 2


@dataclass(frozen=True)
class Grouping:
    grouping_column: GroupingColumn
    explained_variance: float
    options: RuleMapping
    """The rule's options for small groups."""


def find_grouping_columns(
    columns: ColumnsByName, roles: Mapping[str, ColumnRole]
) -> list[GroupingColumn]:
    """Return the categorical columns whose values repeat often enough to form groups."""
    grouping_columns = []
    for name, role in roles.items():
        is_seasonal = role is ColumnRole.CALENDAR and split_name_words(name)[-1] in (
            "month",
            "hour",
        )
        is_text = role is ColumnRole.TEXT and columns[name].column_type.kind == "text"
        if is_seasonal or is_text or role in (ColumnRole.CODE, ColumnRole.IDENTIFIER):
            groups = build_group_index([columns[name].to_text()])
            if 1 < groups.keys.height <= 0.8 * len(groups.codes):
                grouping_columns.append(GroupingColumn(name, groups.codes, groups.keys.height))
    return grouping_columns[:_MAX_GROUPING_COLUMNS]


def compute_centered_ranks(x: Floats) -> Floats:
    """Return the ranks of `x` minus their mean, which are robust to outliers. NaN stays NaN."""
    ranks = pl.Series(x, nan_to_null=True).rank().cast(pl.Float64).to_numpy()
    centered: Floats = ranks - (np.count_nonzero(~np.isnan(x)) + 1) / 2
    return centered


def compute_explained_variance(centered: Floats, codes: Codes) -> float:
    """Return the adjusted R² of the group means: many small groups explain variance by chance."""
    if not (total_squares := np.square(centered).sum()):
        return 0.0
    sizes, sums = np.bincount(codes), np.bincount(codes, centered)
    within_squares = total_squares - (sums**2 / np.maximum(sizes, 1)).sum()
    within_variance = within_squares / (len(codes) - np.count_nonzero(sizes))
    return float(1 - within_variance / (total_squares / (len(codes) - 1)))


def find_best_grouping(x: Floats, grouping_columns: list[GroupingColumn]) -> Grouping | None:
    """Return the coarsest of the groupings that best explain the rank variance of `x`."""
    finite_mask = np.isfinite(x)
    ranks = compute_centered_ranks(x[finite_mask]) if grouping_columns else x[:0]
    groupings = []
    for column in grouping_columns:
        codes = column.codes[finite_mask]
        sizes = np.bincount(codes)
        if (options := _choose_small_group_options(sizes[sizes > 0])) is None:
            continue
        explained = compute_explained_variance(ranks, codes)
        if explained >= (
            _MIN_EXPLAINED_VARIANCE_BY_ID
            if has_identifier_name(column.name)
            else _MIN_EXPLAINED_VARIANCE
        ):
            groupings.append(Grouping(column, explained, options))
    if not groupings:
        return None
    groupings = [
        grouping for grouping in groupings if "min_group_size" not in grouping.options
    ] or groupings
    max_explained = max(grouping.explained_variance for grouping in groupings)
    best_groupings = [
        grouping
        for grouping in groupings
        if grouping.explained_variance > max_explained - _EXPLAINED_VARIANCE_TOLERANCE
    ]
    min_group_count = min(grouping.grouping_column.group_count for grouping in best_groupings)
    return next(
        grouping
        for grouping in best_groupings
        if grouping.grouping_column.group_count < 1.5 * min_group_count
    )


def _choose_small_group_options(sizes: NDArray[np.intp]) -> RuleMapping | None:
    """Return the options for groups of these `sizes`, or None if too few can be fitted."""
    row_count = sizes.sum()
    if sizes[sizes >= _DEFAULT_MIN_GROUP_SIZE].sum() >= 0.4 * row_count:
        return {"small_groups": "overall"} if sizes.min() < _DEFAULT_MIN_GROUP_SIZE else {}
    # Very small groups can still be informative, such as products in one day's sales.
    if sizes[sizes >= _REDUCED_MIN_GROUP_SIZE].sum() >= max(
        0.2 * row_count, _MIN_ROWS_IN_SMALL_GROUPS
    ):
        return {"min_group_size": _REDUCED_MIN_GROUP_SIZE, "small_groups": "overall"}
    return None


def compute_group_medians(x: Floats, codes: NDArray[np.int32]) -> Floats:
    """Return, for each row, the median of `x` in its group."""
    frame = pl.DataFrame({"x": x, "group": codes})
    return frame.select(pl.col("x").median().over("group")).to_series().to_numpy()
