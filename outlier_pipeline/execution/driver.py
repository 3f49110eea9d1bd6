"""The loop over the rules. An executor determines where rows are processed, never the result."""

import logging
from collections.abc import Callable, Mapping
from typing import Protocol

from outlier_pipeline.engine.fit import merge_fits
from outlier_pipeline.engine.model import RuleFit, StepFit
from outlier_pipeline.spec.models import Rule, Spec

_logger = logging.getLogger(__name__)


class Executor[Results](Protocol):
    """Applies rules whose fit is known."""

    def apply_rule(self, rule: Rule, fit: RuleFit) -> None:
        """Apply `rule` to every row: now, or to each partition when it is next read."""

    def collect_results(self) -> Results:
        """Return the results of all the rules that were applied."""


class FittingExecutor[Results](Executor[Results], Protocol):
    """Can also gather the samples to fit on, from the data as the applied rules left it."""

    def resolve_columns(self, rule: Rule) -> tuple[str, ...]:
        """Return the columns that `columns: numeric` selects."""

    def fit_samples(self, rule: Rule, columns: tuple[str, ...]) -> list[list[StepFit]]:
        """Per step, return `fit_sample` of the samples for each of `list_fit_scopes(rule)`."""

    def fork_without_exemptions(self) -> FittingExecutor[Results]:
        """Return an executor on the unchanged data that ignores `exceptions`."""


def apply_fits[Results](
    spec: Spec, executor: Executor[Results], fits: Mapping[str, RuleFit]
) -> Results:
    """Apply the rules by `fits`, without fitting."""
    _run_rules(spec, executor, lambda rule: fits[rule.label])
    return executor.collect_results()


def fit_and_apply[Results](spec: Spec, executor: FittingExecutor[Results]) -> Results:
    """Fit each rule on the data as the earlier rules left it, and apply it."""
    if spec.get_exemptions().has_active_entries:
        # Exceptions change no fit, not even a later rule's through a row that they keep.
        _logger.info("fitting without the exceptions")
        return apply_fits(spec, executor, _fit_rules(spec, executor.fork_without_exemptions()))
    _fit_rules(spec, executor)
    return executor.collect_results()


def _fit_rules(spec: Spec, executor: FittingExecutor[object]) -> dict[str, RuleFit]:
    def fit_rule(rule: Rule) -> RuleFit:
        columns = (
            executor.resolve_columns(rule) if rule.named_columns is None else rule.named_columns
        )
        _logger.info("fitting rule %r on columns %r", rule.label, columns)
        parts_by_step = executor.fit_samples(rule, columns)
        return RuleFit(columns, tuple(merge_fits(rule, parts) for parts in parts_by_step))

    return _run_rules(spec, executor, fit_rule)


def _run_rules(
    spec: Spec, executor: Executor[object], get_fit: Callable[[Rule], RuleFit]
) -> dict[str, RuleFit]:
    fits = {}
    for rule in spec.rules:
        fits[rule.label] = get_fit(rule)
        _logger.info("applying rule %r", rule.label)
        executor.apply_rule(rule, fits[rule.label])
    return fits
