"""The results of a run, from which the checks, the reports and the audit are built."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.column import ColumnType, Floats, Indices, Mask
from outlier_pipeline.engine.missing_cells import MissingCells
from outlier_pipeline.engine.model import FittedModel, StepFit
from outlier_pipeline.engine.selection import Step
from outlier_pipeline.rules.detectors.base import Detections

type StepRowData = dict[str, Any]


@dataclass(frozen=True)
class Additive:
    """Field-wise addition: the values for a table are the sum of those for its partitions."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            *(getattr(self, field.name) + getattr(other, field.name) for field in fields(self))
        )


@dataclass(frozen=True)
class StepCounts(Additive):
    """Every row that reaches a step is judged, missing, skipped or unjudged."""

    judged_count: int
    missing_count: int
    skipped_count: int
    unjudged_counts: Counter[str]
    """By cause and hint."""
    flagged_count: int
    exempted_count: int
    transformed_count: int
    changed_count: int = 0
    """The exempted rows whose exception drops them or replaces a cell."""


@dataclass(frozen=True)
class ColumnTotal(Additive):
    """Sums of a column's finite values, before any transform."""

    before: float
    after: float
    absolute_sum: float
    """The sum of the absolute values before the rules."""


@dataclass(frozen=True, eq=False)
class RunCounts:
    row_count: int
    dropped_count: int
    flagged_count: int
    """Rows that any rule flagged."""
    flagged_counts_by_rule: Counter[str]
    step_counts: Sequence[StepCounts]
    """In the order of `PartitionResult.step_results`."""
    column_totals: Mapping[str, ColumnTotal]
    exempted_counts: Indices
    """The rows that each entry of `exceptions` matched, by its `entry_index`."""
    column_names: Mapping[str, str]
    """The name in `column_totals` of each column that the spec names."""
    missing: MissingCells

    def __add__(self, other: RunCounts) -> RunCounts:
        return RunCounts(
            self.row_count + other.row_count,
            self.dropped_count + other.dropped_count,
            self.flagged_count + other.flagged_count,
            self.flagged_counts_by_rule + other.flagged_counts_by_rule,
            [
                first + second
                for first, second in zip(self.step_counts, other.step_counts, strict=True)
            ],
            {name: total + other.column_totals[name] for name, total in self.column_totals.items()},
            self.exempted_counts + other.exempted_counts,
            self.column_names,
            self.missing + other.missing,
        )


@dataclass(frozen=True, eq=False)
class StepResult:
    """One step's flags, including exempted ones. Each array has one element per flag."""

    step: Step
    fit: StepFit
    action_name: str
    """The action that was taken, which under a lock may be `on_apply`."""
    column_type: ColumnType | None
    """The column's type before the rule; None if the flags concern whole rows."""
    detections: Detections
    values: Floats | None = None
    texts: pl.Series | None = None
    """Overrides `values` where it is not null."""
    new_values: Floats | None = None
    new_texts: pl.Series | None = None
    """Overrides `new_values` where it is not null."""
    actions: pl.Series | None = None
    """The action applied to each flagged cell, unless that is `action_name` for all."""
    group_labels: pl.Series | None = None
    exemption_reasons: pl.Series | None = None
    """The reason of the exception that matches the row, or null."""
    row_keys: pl.Series | None = None
    decisions: pl.Series | None = None
    """`StepDecisions.audit_fields`, which override the other fields in the audit."""
    has_text_decisions: bool = False
    """Whether an exception could write a value that is not a float, in any partition."""

    @property
    def row_data(self) -> StepRowData:
        """The fields that differ between partitions."""
        shared_fields = ("step", "fit", "action_name")
        row_fields = {
            field.name: getattr(self, field.name)
            for field in fields(self)
            if field.name not in shared_fields
        }
        return row_fields | {
            "detections": replace(self.detections, all_scores=None, unjudged_rows={})
        }

    def take(self, indices: Indices) -> StepResult:
        """Return the flags at `indices`."""
        arrays: dict[str, Any] = {
            name: array[indices]
            for name, array in self.row_data.items()
            if isinstance(array, np.ndarray | pl.Series)
        }
        return replace(self, detections=self.detections.take(indices), **arrays)

    def strip_row_data(self) -> StepResult:
        no_flags = Detections(np.empty(0, dtype=np.intp))
        return StepResult(
            self.step,
            self.fit,
            self.action_name,
            self.column_type,
            no_flags,
            has_text_decisions=self.has_text_decisions,
        )

    @property
    def flagged_rows(self) -> Indices:
        return self.detections.flagged_rows

    @property
    def applied_mask(self) -> Mask:
        if self.exemption_reasons is None:
            return np.ones(len(self.flagged_rows), dtype=bool)
        return self.exemption_reasons.is_null().to_numpy()

    @property
    def applied_selector(self) -> Mask | slice:
        """`applied_mask` as an index, which copies nothing if no row is exempted."""
        return slice(None) if self.exemption_reasons is None else self.applied_mask

    @property
    def applied_rows(self) -> Indices:
        return self.flagged_rows[self.applied_selector]


@dataclass(frozen=True, eq=False)
class PartitionResult:
    fitted_model: FittedModel
    step_results: Sequence[StepResult]
    """One per step, in the order of the rules and their columns."""
    changes: ChangeSet
    run_counts: RunCounts
