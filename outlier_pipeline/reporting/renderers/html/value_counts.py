"""Counts a step's flags by old and new text, or by the row that they duplicate."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from outlier_pipeline.core.column import build_null_texts, format_canonical
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.rules.actions.base import Keep


@dataclass(frozen=True, eq=False)
class ValueCounts:
    frame: pl.DataFrame
    """Distinct combinations of String columns, and their `count`; the most frequent first."""
    limit: int
    is_complete: bool
    is_exact: bool
    """False after merging partitions of which one had omitted combinations."""

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, limit: int, *, is_exact: bool = True) -> Self:
        """Sum the `count` of the equal rows of `frame`, and keep the `limit` most frequent."""
        keys = frame.drop("count").columns
        counts = frame.lazy().group_by(keys).agg(pl.sum("count"))
        counts = counts.sort("count", *keys, descending=[True, *[False] * len(keys)])
        top = counts.head(limit + 1).collect()
        return cls(top.head(limit), limit, is_exact and top.height <= limit, is_exact)

    def __add__(self, other: Self) -> Self:
        frame = pl.concat([self.frame, other.frame])
        return self.from_frame(frame, self.limit, is_exact=self.is_complete and other.is_complete)


def count_values(step_result: StepResult, limit: int) -> ValueCounts | None:
    """Return None unless the step flags text cells, or rows for their equal values."""
    tags, column_type = step_result.step.rule.detector.tags, step_result.column_type
    if tags.row_context == "equal_values":
        notes = step_result.detections.note
        cells = pl.DataFrame({"note": build_null_texts(0) if notes is None else notes})
    elif column_type and (column_type.kind == "text" or tags.invalid_policy == "flag"):
        cells = _list_text_changes(step_result)
    else:
        return None
    cells = cells.cast(pl.String).filter(step_result.applied_mask)
    return ValueCounts.from_frame(cells.with_columns(count=pl.lit(1, pl.Int64)), limit)


def _list_text_changes(step_result: StepResult) -> pl.DataFrame:
    nulls = build_null_texts(len(step_result.flagged_rows))
    new_texts = nulls if step_result.new_texts is None else step_result.new_texts
    new_values, column_type = step_result.new_values, step_result.column_type
    if column_type and new_values is not None and not np.isnan(new_values).all():
        new_texts = new_texts.fill_null(format_canonical(new_values, column_type))
    expected = step_result.detections.expected
    cells = {
        "value": nulls if step_result.texts is None else step_result.texts,
        "new_value": new_texts,
        "expected": expected if isinstance(expected, pl.Series) else nulls,
        "action": nulls if step_result.actions is None else step_result.actions,
    }
    frame = pl.DataFrame(cells).with_columns(pl.col("action").fill_null(step_result.action_name))
    return frame.with_columns(expected=pl.when(action=Keep.name).then("expected"))
