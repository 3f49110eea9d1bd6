"""Applies fitted rules to one table, and accumulates their results."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import Change
from outlier_pipeline.core.column import Floats
from outlier_pipeline.engine import apply
from outlier_pipeline.engine.column_totals import ColumnTotalsTracker
from outlier_pipeline.engine.decisions import build_decisions, needs_text_audit
from outlier_pipeline.engine.detect import detect_step
from outlier_pipeline.engine.exemptions import ExemptionMatcher, read_key_texts
from outlier_pipeline.engine.grouping import join_key_columns
from outlier_pipeline.engine.missing_cells import count_missing_cells
from outlier_pipeline.engine.model import FittedModel, RuleFit, StepFit
from outlier_pipeline.engine.observer import InputObserver, Observer, needs_details
from outlier_pipeline.engine.results import PartitionResult, RunCounts, StepCounts, StepResult
from outlier_pipeline.engine.selection import StepSelection, iter_step_selections
from outlier_pipeline.engine.table import Table
from outlier_pipeline.rules.actions.base import Action, Keep
from outlier_pipeline.rules.detectors.base import Detections
from outlier_pipeline.spec.models import Rule

type DetectFunction = Callable[[StepSelection, StepFit], Detections]


class RuleRunner:
    """Changes `table` by one rule at a time."""

    def __init__(
        self,
        table: Table,
        observers: Sequence[Observer] = (),
        *,
        is_locked: bool = False,
        apply_exemptions: bool = True,
        detect_function: DetectFunction | None = None,
    ) -> None:
        """`detect_function` replaces `detect_step`, for detections computed elsewhere."""
        self.table = table
        self._observers = observers
        self._is_locked = is_locked
        self._detect = detect_function or partial(
            detect_step, is_locked=is_locked, needs_all_bounds=needs_details(observers)
        )
        self._keys = read_key_texts(table)
        self._exemptions = ExemptionMatcher(table, self._keys if apply_exemptions else None)
        self._totals, self._missing_cells = ColumnTotalsTracker(table), count_missing_cells(table)
        self._fits: dict[str, RuleFit] = {}
        self._results: list[StepResult] = []
        self._counts: list[StepCounts] = []
        self._flagged_mask = np.zeros(table.row_count, dtype=bool)
        self._flagged_by_rule: Counter[str] = Counter()
        for observer in observers:
            if isinstance(observer, InputObserver):
                observer.start_partition(table)

    def apply_rule(
        self, rule: Rule, fit: RuleFit, selections: Sequence[StepSelection] | None = None
    ) -> None:
        """Detect by `fit`, then change the table. Pass `selections` if fitting computed them."""
        action = Keep() if self._is_locked and rule.on_apply else rule.action
        pending = []
        with self.table.attach_spec_location(rule.get_spec_path()):
            steps = selections or iter_step_selections(rule, fit.columns, self.table)
            for selection, step_fit in zip(steps, fit.step_fits, strict=True):
                detections = self._detect(selection, step_fit)
                for index, column_selection in enumerate(selection.split()):
                    column_detections = _select_column(detections, index)
                    pending.append(
                        self._run_action(column_selection, step_fit, action, column_detections)
                    )
        # Changes are deferred, so that all columns of a rule are judged on the same table.
        for result, changes in pending:
            apply.apply_step_result(result, changes, self.table)
        rows = [result.applied_rows for result, _ in pending]
        for step_rows in rows:
            self._flagged_mask[step_rows] = True
        distinct = rows[0] if len(rows) == 1 else pl.Series(np.concatenate(rows)).unique()
        self._flagged_by_rule[rule.label] = len(distinct)
        self._results.extend(result for result, _ in pending)
        self._fits[rule.label] = fit

    def collect_result(self) -> PartitionResult:
        """Call this once, after the last rule."""
        table = self.table
        for observer in self._observers:
            observer.finish_partition(table)
        changes = table.build_change_set()
        run_counts = RunCounts(
            table.row_count,
            len(changes.dropped_rows),
            int(np.count_nonzero(self._flagged_mask)),
            self._flagged_by_rule,
            self._counts,
            self._totals.compute_totals(),
            self._exemptions.count_matches(),
            table.plan.column_names,
            self._missing_cells,
        )
        return PartitionResult(
            FittedModel(table.input_types, self._fits), self._results, changes, run_counts
        )

    def _run_action(
        self, selection: StepSelection, fit: StepFit, action: Action, detections: Detections
    ) -> tuple[StepResult, Sequence[Change]]:
        entries, decisions = self._exemptions.select_entries(selection.step), None
        if entries is not None:
            matches = self._exemptions.match_entries(
                selection.step, entries, detections.flagged_rows
            )
            if matches is not None:
                decisions = build_decisions(matches, detections, self.table)
                detections = decisions.detections
        reasons = decisions.reasons if decisions else None
        result, changes = apply.run_action(selection, fit, action, detections, reasons)
        if entries is not None:
            result = replace(result, has_text_decisions=needs_text_audit(entries, self.table))
        if decisions:
            result = replace(result, decisions=decisions.audit_fields)
            changes = [*changes, *decisions.changes]
        if self._keys is not None:
            result = replace(result, row_keys=join_key_columns(self._keys[result.flagged_rows]))
        transformed = apply.get_transformed_values(changes)
        self._counts.append(_count_rows(selection, result, transformed))
        for observer in self._observers:
            observer.observe_step(selection, result, transformed)
        return replace(result, detections=replace(result.detections, all_bounds=None)), changes


def _select_column(detections: Detections, index: int) -> Detections:
    """Return one column's part of the results of a joint detector of cells."""
    if (scores := detections.all_scores) is not None and scores.ndim == 2:
        detections = replace(detections, all_scores=scores[:, index])
    if detections.column_indices is None:
        return detections
    return detections.filter_rows(detections.column_indices == index)


def _count_rows(
    selection: StepSelection, result: StepResult, transformed: Floats | None
) -> StepCounts:
    rule, unjudged_rows = selection.step.rule, result.detections.unjudged_rows
    unjudged_counts = Counter({cause: len(rows) for cause, rows in unjudged_rows.items()})
    missing_count = 0
    if rule.is_joint and selection.step.is_cell_level:
        # The row was judged on its other cells.
        missing_mask = selection.sample.columns[0].get_missing_mask() & selection.eligible_mask
        for rows in unjudged_rows.values():
            missing_mask[rows] = False
        missing_count = int(np.count_nonzero(missing_mask))
    flagged_count, exempted_count, changed_count = len(result.applied_rows), 0, 0
    if result.decisions is not None:
        # A row's flag is repeated for each replaced cell.
        actions = result.decisions.struct["action"].filter(
            pl.Series(result.flagged_rows).is_first_distinct()
        )
        exempted_count, changed_count = actions.count(), int((actions != Keep.name).sum())
    return StepCounts(
        int(np.count_nonzero(selection.eligible_mask)) - unjudged_counts.total() - missing_count,
        selection.missing_count + missing_count,
        selection.skipped_count,
        selection.unjudged_counts + unjudged_counts,
        flagged_count,
        exempted_count=exempted_count,
        changed_count=changed_count,
        transformed_count=0
        if transformed is None
        else int(np.count_nonzero(~np.isnan(transformed))),
    )
