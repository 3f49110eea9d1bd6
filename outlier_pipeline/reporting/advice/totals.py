"""Advice on drops and caps that change a column's total."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.formatting import (
    format_count,
    format_list,
    format_number,
    format_percent,
    quote_text,
)
from outlier_pipeline.core.parallel import scan_blocks
from outlier_pipeline.engine.column_totals import sum_finite_values
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table
from outlier_pipeline.reporting.advice.drops import DroppedRowTracker
from outlier_pipeline.reporting.advice.entry import MAX_LISTED_NAMES, Advice, get_single_column
from outlier_pipeline.reporting.advice.samples import ColumnSample, merge_samples
from outlier_pipeline.reporting.step_effects import compute_values_after, get_action_tags
from outlier_pipeline.reporting.summary import Summary
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.spec.models import Rule, Spec

_MAX_RELATIVE_CHANGE = 0.05
_MIN_RELATIVE_CONTRIBUTION = 0.2
_ROUNDING_TOLERANCE = 1e-12
_REVENUE_FACTOR_PATTERNS = (r"quantity|qty|units", r"price|unit.?cost")


@dataclass(frozen=True, eq=False)
class _TotalChange:
    name: str
    before: float
    after: float

    def __str__(self) -> str:
        change = self.after - self.before
        verb = "rises" if change > 0 else "falls"
        percent = "by " * bool(self.before) + format_percent(change, self.before)
        totals = f"{format_number(self.before)} to {format_number(self.after)}"
        return f"{quote_text(self.name)} {verb} {percent} ({totals})"


class TotalChangeAdvisor:
    """Attributes the change of each total in the summary to the rules that caused it."""

    def __init__(self) -> None:
        self._rule_deltas: defaultdict[str, defaultdict[str, float]] = defaultdict(_create_sums)
        """The change that drops and caps caused, by total and rule."""
        self._correction_deltas = _create_sums()
        """The change from nulling, imputing and removing invalid values, by total."""
        self._corrected_columns: set[str] = set()
        """The columns in which such values were replaced."""
        self._capped_steps: dict[tuple[str, str], None] = {}
        self._dropped_counts: Counter[str] = Counter()
        self._revenue = _create_sums()
        """The total of quantity times price, if there is one, before any drop."""
        self._samples: dict[str, ColumnSample] = {}
        self._sources: dict[str, set[str]] = {}
        """The columns that each total depends on."""
        self._is_sampled = False
        self._drops: DroppedRowTracker | None = None
        """`_is_sampled` and `_drops` describe the current partition."""

    def observe_step(self, selection: StepSelection, step_result: StepResult) -> None:
        table, rule = selection.scope.table, step_result.step.rule
        tags = get_action_tags(step_result)
        is_drop, clips_to_bounds = tags.effect == "drop_rows", "bounds" in tags.required_outputs
        if (is_drop or clips_to_bounds) and not self._is_sampled:
            self._is_sampled = True
            self._sample_columns(table)
        name = table.resolve_column_name(step_result.step.column_label)
        if is_drop:
            self._observe_drop(table, step_result, name if _flags_invalid_values(rule) else None)
            return
        if step_result.new_values is None or name in table.untransformed_columns:
            return
        before, after = step_result.values, compute_values_after(step_result)
        if before is None or after is None or not len(step_result.applied_rows):
            return
        applied = step_result.applied_selector
        change = sum_finite_values(after[applied]) - sum_finite_values(before[applied])
        if clips_to_bounds and not _flags_invalid_values(rule):
            self._capped_steps[rule.label, name] = None
            self._rule_deltas[name][rule.label] += change
        else:
            self._corrected_columns.add(name)
            self._correction_deltas[name] += change

    def _observe_drop(
        self, table: Table, step_result: StepResult, invalid_column: str | None
    ) -> None:
        rule, rows = step_result.step.rule, step_result.applied_rows
        if self._drops is None:
            self._drops = DroppedRowTracker()
            for name, factors in _find_revenue_factors(table).items():
                self._sources[name] = set(factors)
                self._revenue[name] += _sum_products(table, factors)
        if len(rows):
            self._drops.add_rows(rule.label, rows, invalid_column)

    @np.errstate(over="ignore", invalid="ignore")
    def finish_partition(self, table: Table) -> None:
        drops, self._drops, self._is_sampled = self._drops, None, False
        if drops is None or not drops.rule_labels:
            return
        self._dropped_counts.update(drops.count_by_rule())
        for name, factors in (
            {n: [n] for n in self._samples} | _find_revenue_factors(table)
        ).items():
            get_values = partial(_multiply_columns, table, factors)
            invalid_sums = drops.sum_invalid_by_rule(get_values, self._sources[name])
            changes = invalid_sums - drops.sum_by_rule(get_values)
            deltas = dict(zip(drops.rule_labels, changes.tolist(), strict=True))
            _add_sums(self._rule_deltas[name], deltas)
            self._correction_deltas[name] -= float(invalid_sums.sum())

    def _sample_columns(self, table: Table) -> None:
        derive = table.spec.settings.derive
        for name in [*table.input_types, *derive]:
            self._sources[name] = {name}
            for source, _ in derive[name].get_column_requirements() if name in derive else ():
                self._sources[name].update(self._sources.get(table.resolve_column_name(source), ()))
            column = table.get_untransformed_column(name)
            if column.column_type.kind == "number":
                sample = ColumnSample.from_table(table, column.numbers.take)
                merge_samples(self._samples, {name: sample})

    def merge(self, other: Self) -> None:
        for name, by_rule in other._rule_deltas.items():
            _add_sums(self._rule_deltas[name], by_rule)
        _add_sums(self._correction_deltas, other._correction_deltas)
        _add_sums(self._revenue, other._revenue)
        merge_samples(self._samples, other._samples)
        self._dropped_counts += other._dropped_counts
        self._sources |= other._sources
        self._corrected_columns |= other._corrected_columns
        self._capped_steps |= other._capped_steps

    def iter_advice(self, spec: Spec, summary: Summary) -> Iterator[Advice]:
        """Yield one `moves_total` entry per set of contributing rules, the largest change first."""
        total_changes = [*self._iter_revenue_changes(), *self._iter_column_changes(spec, summary)]
        total_changes.sort(
            key=lambda total: -abs(total.after / total.before - 1) if total.before else 0
        )
        changes_by_rules: dict[tuple[str, ...], list[_TotalChange]] = {}
        for total in total_changes:
            if contributors := self._find_contributing_rules(total):
                changes_by_rules.setdefault(contributors, []).append(total)
        grouped = {rule.label for rule in spec.rules if rule.group_by}
        for (first, *others), changes in changes_by_rules.items():
            drops = [self._dropped_counts[rule] for rule in (first, *others)]
            effects = [f"dropping {format_count(sum(drops), 'row')}"] * any(drops)
            effects += ["capping"] * (not all(drops))
            other_rules = f" (with {format_list(others, limit=MAX_LISTED_NAMES)})" if others else ""
            hint = "" if first in grouped else ", or fit each population separately with group_by"
            totals = format_list(map(str, changes), limit=MAX_LISTED_NAMES)
            message = (
                f"Through {format_list(effects)}{other_rules}, the total of {totals}. "
                f"If those values are real, use action: keep{hint}."
            )
            column = get_single_column([total.name for total in changes])
            yield Advice(first, column, "moves_total", message)

    def _find_contributing_rules(self, total: _TotalChange) -> tuple[str, ...]:
        """Return the rules that contribute substantially to `total`, in descending order."""
        change = total.after - total.before
        deltas = dict(self._rule_deltas[total.name])
        # A cap's effect on a derived column is known only as the residual after the drops.
        sources, residual = self._sources[total.name] - {total.name}, change - sum(deltas.values())
        if sources:
            deltas |= {rule: residual for rule, column in self._capped_steps if column in sources}
        fractions = {rule: amount / change for rule, amount in deltas.items()}
        min_fraction = _MIN_RELATIVE_CONTRIBUTION * max(fractions.values(), default=0)
        contributors = (rule for rule in fractions if fractions[rule] >= min_fraction > 0)
        return tuple(sorted(contributors, key=lambda rule: (-fractions[rule], rule)))

    def _iter_revenue_changes(self) -> Iterator[_TotalChange]:
        for name, total in self._revenue.items():
            before = total + self._correction_deltas.get(name, 0)
            change = sum(self._rule_deltas[name].values())
            if abs(change) > _MAX_RELATIVE_CHANGE * abs(before):
                yield _TotalChange(name, before, before + change)

    def _iter_column_changes(self, spec: Spec, summary: Summary) -> Iterator[_TotalChange]:
        for name, totals in summary["columns"].items():
            before, after = totals["total_before"], totals["total_after"]
            if name not in self._samples or before is None or after is None or before == after:
                continue
            # The effect of nulling on a derived column is unknown, so attribution is impossible.
            if name in spec.settings.derive and self._sources[name] & self._corrected_columns:
                continue
            tolerance = _ROUNDING_TOLERANCE * abs(before)
            before += self._correction_deltas.get(name, 0)
            # Values that cancel out give a total near zero, which is no usable reference.
            reference = max(abs(before), _estimate_scale(self._samples[name]))
            if abs(after - before) > max(_MAX_RELATIVE_CHANGE * reference, tolerance):
                yield _TotalChange(name, before, after)


def _estimate_scale(sample: ColumnSample) -> float:
    """Return the median absolute value times the value count, or 0 unless signs are mixed."""
    values = sample.finite_values
    if not ((values < 0).any() and (values > 0).any()):
        return 0.0
    median = 2 * float(GroupedValues.from_single_group(np.abs(values) / 2).median[0])
    return median * sample.end_row * len(values) / len(sample.row_indices)


def _flags_invalid_values(rule: Rule) -> bool:
    """Whether `rule` flags sentinels or impossible values, which do not belong in a total."""
    return rule.detector.tags.category != "statistical"


def _find_revenue_factors(table: Table) -> dict[str, list[str]]:
    """Return the quantity and price columns by the name of their product, if unambiguous.

    Neither column's own total shows the revenue of dropped rows.
    """
    numbers = [name for name in table.input_types if table.input_types[name].kind == "number"]
    quantities, prices = (
        [name for name in numbers if re.search(pattern, name, re.I)]
        for pattern in _REVENUE_FACTOR_PATTERNS
    )
    names = quantities + prices
    derived = (
        {table.resolve_column_name(name) for name, _ in expression.get_column_requirements()}
        for expression in table.spec.settings.derive.values()
    )
    is_unambiguous = len(quantities) == len(prices) == 1 and quantities != prices
    if not is_unambiguous or any(sources.issuperset(names) for sources in derived):
        return {}
    return {" × ".join(names): names}


def _create_sums() -> defaultdict[str, float]:
    return defaultdict(float)


def _add_sums(sums: defaultdict[str, float], addends: Mapping[str, float]) -> None:
    for key, amount in addends.items():
        sums[key] += amount


@np.errstate(over="ignore", invalid="ignore")
def _multiply_columns(table: Table, factors: list[str], rows: Indices | slice) -> Floats:
    columns = (table.get_untransformed_column(name).numbers[rows] for name in factors)
    return reduce(np.multiply, columns)


def _sum_products(table: Table, factors: list[str]) -> float:
    multiply = partial(_multiply_columns, table, factors)
    return sum(scan_blocks(lambda rows: sum_finite_values(multiply(rows)), table.row_count))
