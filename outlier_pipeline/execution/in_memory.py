"""The executor for a table whose ruled columns are all in memory."""

from collections.abc import Sequence
from dataclasses import replace

from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.engine.fit import fit_sample, list_fit_scopes, select_training_rows
from outlier_pipeline.engine.model import FittedModel, RuleFit, StepFit
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.engine.results import PartitionResult
from outlier_pipeline.engine.runner import RuleRunner
from outlier_pipeline.engine.selection import (
    StepSelection,
    iter_step_selections,
    resolve_rule_columns,
)
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.driver import apply_fits, fit_and_apply
from outlier_pipeline.spec.models import Rule


class InMemoryExecutor:
    """Applies each rule immediately."""

    def __init__(self, runner: RuleRunner, progress: ProgressCallback = ignore_progress) -> None:
        self._runner, self._table, self._progress = runner, runner.table, progress
        self._selections: list[StepSelection] | None = None
        """Computed by `fit_samples`, and reused by the `apply_rule` that follows."""

    def resolve_columns(self, rule: Rule) -> tuple[str, ...]:
        with self._table.attach_spec_location(rule.get_spec_path()):
            return resolve_rule_columns(rule, self._table)

    def fit_samples(self, rule: Rule, columns: tuple[str, ...]) -> list[list[StepFit]]:
        def fit_step(selection: StepSelection) -> list[StepFit]:
            return [
                fit_sample(
                    rule,
                    scope,
                    selection.sample.filter_rows(select_training_rows(selection, scope)),
                    selection.group_keys,
                )
                for scope in list_fit_scopes(rule)
            ]

        with self._table.attach_spec_location(rule.get_spec_path()):
            self._selections = list(iter_step_selections(rule, columns, self._table))
            return list(map(fit_step, self._selections))

    def apply_rule(self, rule: Rule, fit: RuleFit) -> None:
        selections, self._selections = self._selections, None
        self._runner.apply_rule(rule, fit, selections)
        self._progress("Judging", (rule.index + 1) / len(self._table.spec.rules))

    def fork_without_exemptions(self) -> InMemoryExecutor:
        return InMemoryExecutor(RuleRunner(self._table.fork(), apply_exemptions=False))

    def collect_results(self) -> PartitionResult:
        return self._runner.collect_result()


def run_in_memory(
    table: Table,
    lock: FittedModel | None = None,
    observers: Sequence[Observer] = (),
    progress: ProgressCallback = ignore_progress,
) -> PartitionResult:
    """Run the table's spec on it, by `lock` or else by a new fit. This changes `table`."""
    executor = InMemoryExecutor(RuleRunner(table, observers, is_locked=lock is not None), progress)
    if lock is None:
        return fit_and_apply(table.spec, executor)
    return replace(apply_fits(table.spec, executor, lock.rule_fits), fitted_model=lock)
