"""Counts a column's missing cells without parsing it, which could raise on an ambiguous date."""

from collections import Counter

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, ColumnRequirement, MissingCount
from outlier_pipeline.io.parsing.candidates import count_kinds
from outlier_pipeline.io.parsing.source import ParseOptions


def count_missing(
    column: Column, requirement: ColumnRequirement, options: ParseOptions
) -> MissingCount:
    """Count the null cells and the missing markers of `column`."""
    null_count = int(np.count_nonzero(column.get_missing_mask()))
    declared_kind = options.declared_kinds.get(column.name)
    if requirement.parse_as is not None or declared_kind == "text":
        return MissingCount(null_count, 0, 0, Counter())
    result = count_kinds(column.to_text().cast(pl.String), options)
    marker_count = len(column) - null_count - result.nonmissing_count
    if declared_kind is not None:
        return MissingCount(null_count + marker_count, 0, 0, Counter())
    return MissingCount(null_count, marker_count, result.nonmissing_count, result.kind_counts)
