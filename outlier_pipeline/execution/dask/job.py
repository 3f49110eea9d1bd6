"""The state from which a worker rebuilds one file as a given rule receives it.

Workers keep no table between tasks. Each task reads its file again and replays the fitted rules,
so any task can run on any worker, and can be retried after a failure.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.engine.detect import detect_step
from outlier_pipeline.engine.model import FittedModel, RuleFit, StepFit
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.engine.runner import RuleRunner
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.streaming import map_partitions
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.rules.detectors.base import Detections, concatenate_flags
from outlier_pipeline.spec.models import Rule, Spec

ReaderFactory = Callable[[Spec], Reader]


@dataclass(frozen=True, eq=False)
class PrecomputedDetections:
    """Results for some of one file's rows, from the worker that had their row context."""

    rule_label: str
    column_label: str
    detections: Detections
    """With row indices in the file. Its row arrays are those of `scored_rows`."""
    scored_rows: Indices

    def __sizeof__(self) -> int:
        by_name = self.detections.get_flag_arrays() | self.detections.get_row_arrays()
        return sum(
            int(array.estimated_size()) if isinstance(array, pl.Series) else array.nbytes
            for array in [*by_name.values(), self.scored_rows]
        )


@dataclass(frozen=True)
class ClusterJob:
    spec: Spec
    fitted_model: FittedModel
    """Every column's type, and the fits of the rules so far."""
    is_locked: bool
    apply_exemptions: bool
    """False while fitting, when `exceptions` are ignored."""
    needs_all_bounds: bool = False

    def with_fit(self, rule: Rule, fit: RuleFit) -> ClusterJob:
        rule_fits = {**self.fitted_model.rule_fits, rule.label: fit}
        return replace(self, fitted_model=replace(self.fitted_model, rule_fits=rule_fits))

    def create_runner(
        self,
        precomputed: Sequence[PrecomputedDetections],
        table: Table,
        observers: Sequence[Observer] = (),
    ) -> RuleRunner:
        def detect(selection: StepSelection, fit: StepFit) -> Detections:
            if selection.step.rule.row_context != "none":
                return _select_precomputed(selection, precomputed)
            return detect_step(selection, fit, is_locked=self.is_locked)

        return RuleRunner(
            table,
            observers,
            is_locked=self.is_locked,
            apply_exemptions=self.apply_exemptions,
            detect_function=detect,
        )

    def map_partitions_before_rule[Result](
        self,
        rule: Rule,
        open_reader: ReaderFactory,
        precomputed: Sequence[PrecomputedDetections],
        function: Callable[[Table], Result],
    ) -> list[Result]:
        """Return `function` of each partition of a file, after the rules before `rule`."""

        def process_partition(table: Table) -> Result:
            runner = self.create_runner(precomputed, table)
            for earlier in self.spec.rules[: rule.index]:
                runner.apply_rule(earlier, self.fitted_model.rule_fits[earlier.label])
            with table.attach_spec_location(rule.get_spec_path()):
                return function(table)

        reader = open_reader(self.spec)
        with translate_io_errors(f"read {reader.label}"):
            return list(map_partitions(self.spec, reader, self.fitted_model, process_partition))


def _select_precomputed(
    selection: StepSelection, precomputed: Sequence[PrecomputedDetections]
) -> Detections:
    """Return the precomputed results for the partition of `selection`."""
    step, table = selection.step, selection.scope.table
    entries = [
        entry
        for entry in precomputed
        if (entry.rule_label, entry.column_label) == (step.rule.label, step.column_label)
    ]

    def is_inside(rows: Indices) -> Mask:
        return (rows >= table.first_row) & (rows < table.first_row + table.row_count)

    flags = concatenate_flags(
        [
            entry.detections.filter_rows(is_inside(entry.detections.flagged_rows))
            for entry in entries
        ]
    )
    row_arrays, unjudged_rows = dict[str, Any](), defaultdict[str, list[Indices]](list)
    for entry in entries:
        for cause, rows in entry.detections.unjudged_rows.items():
            unjudged_rows[cause].append(rows[is_inside(rows)] - table.first_row)
        for name, array in entry.detections.get_row_arrays().items():
            if name not in row_arrays:
                row_arrays[name] = np.full((table.row_count, *array.shape[1:]), np.nan)
            inside_mask = is_inside(entry.scored_rows)
            row_arrays[name][entry.scored_rows[inside_mask] - table.first_row] = array[inside_mask]
    return replace(
        flags,
        flagged_rows=flags.flagged_rows - table.first_row,
        **row_arrays,
        unjudged_rows={cause: np.concatenate(parts) for cause, parts in unjudged_rows.items()},
    )
