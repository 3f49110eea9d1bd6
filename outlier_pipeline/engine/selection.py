"""Selects the columns of a rule, and the rows that it may fit on and judge."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from outlier_pipeline.core.column import (
    KIND_PLURALS,
    Column,
    ColumnType,
    Indices,
    Mask,
    has_finite_sum,
)
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list, quote_text
from outlier_pipeline.engine.table import Table
from outlier_pipeline.rules.detectors.base import Sample
from outlier_pipeline.rules.detectors.timeseries.ordering import compute_row_positions
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.spec.models import Rule


@dataclass(frozen=True)
class Step:
    """One rule on one column, or on all its columns together."""

    rule: Rule
    columns: tuple[str, ...]

    @property
    def column_label(self) -> str:
        return ", ".join(self.columns)

    @property
    def is_cell_level(self) -> bool:
        return bool(self.columns) and not self.rule.flags_rows

    def split(self) -> list[Step]:
        """Return the steps that have results: one per column for a joint detector of cells."""
        if self.rule.is_joint and self.is_cell_level:
            return [Step(self.rule, (column,)) for column in self.columns]
        return [self]


def build_steps(rule: Rule, columns: Sequence[str]) -> list[Step]:
    if rule.is_joint or not columns:
        return [Step(rule, tuple(columns))]
    return [Step(rule, (column,)) for column in columns]


def resolve_rule_columns(rule: Rule, table: Table) -> tuple[str, ...]:
    if rule.named_columns is not None:
        return rule.named_columns
    if rule.selects_all_columns:
        skipped = {*map(table.resolve_column_name, [*rule.group_by, *rule.excluded])}
        return tuple(name for name in table.input_types if name not in skipped)
    label_columns = [*table.spec.settings.key, *rule.group_by, *rule.excluded]
    excluded = {
        table.resolve_column_name(name)
        for name in [*label_columns, *rule.auxiliary_columns.values()]
        if isinstance(name, str)
    }
    columns = tuple(
        name
        for name, column_type in table.input_types.items()
        if column_type.kind == "number" and name not in excluded and _is_measurement(table, name)
    )
    if table.row_count and not columns:
        message = "columns: numeric finds no numeric column other than keys, groups and 0/1 columns"
        raise DataError(message, hint="name the columns, or set input.types")
    return columns


def _is_measurement(table: Table, name: str) -> bool:
    column = table.get_column(name)
    is_typed_text = column.column_type.text_format is not None and not table.plan.is_text_input
    if is_typed_text and table.plan.requirements[name].parse_as != "number":
        return False
    # Nearly every column shows a third value in its first rows, which saves a pass over the rest.
    blocks = (column.numbers[:1000], column.numbers)
    return any(
        ((values < 0) | (values > 1) | ((values > 0) & (values < 1))).any() for values in blocks
    )


@dataclass(frozen=True, eq=False)
class RuleScope:
    """The masks and columns that all steps of one rule share, computed on first use."""

    rule: Rule
    table: Table

    def _evaluate_filter(self, condition: Expression | None, key: str, row_mask: Mask) -> Mask:
        if condition is None:
            return row_mask
        path = self.rule.get_spec_path(key)
        match_mask: Mask = self.table.evaluate_condition(condition, path, row_mask).numbers == 1
        return match_mask & row_mask

    @cached_property
    def where_mask(self) -> Mask:
        return self._evaluate_filter(self.rule.where, "where", self.table.active_mask)

    @cached_property
    def training_mask(self) -> Mask:
        return self._evaluate_filter(self.rule.fit_where, "fit_where", self.where_mask)

    @cached_property
    def auxiliary_columns(self) -> dict[str, Column]:
        table, columns = self.table, {}
        for key, source in self.rule.auxiliary_columns.items():
            if not isinstance(source, Expression):
                table.check_invalid_cells(source, self.where_mask)
                columns[key] = table.get_column(source)
            elif key in self.rule.action.get_auxiliary_columns():
                columns[key] = table.evaluate_valid(
                    source, self.rule.get_spec_path(key), self.where_mask
                )
            else:
                columns[key] = table.evaluate_condition(
                    source, self.rule.get_spec_path(key), self.where_mask
                )
        return columns


@dataclass(frozen=True, eq=False)
class StepSelection:
    step: Step
    scope: RuleScope
    sample: Sample
    """Every row of the table, with the table's own group indices."""
    group_keys: pl.DataFrame | None
    eligible_mask: Mask
    """The rows to judge, as far as that is known without a fit."""
    skipped_count: int
    missing_count: int
    unjudged_rows: Sequence[tuple[str, Indices]]
    """Each cause, with the rows that it excludes. A cause may repeat."""
    nonfinite_columns: Sequence[Column]
    """The columns that may have a missing or infinite value."""

    @property
    def unjudged_counts(self) -> Counter[str]:
        counts = Counter[str]()
        for cause, rows in self.unjudged_rows:
            counts[cause] += len(rows)
        return +counts

    def split(self) -> list[StepSelection]:
        """Return one selection for each of `step.split()`."""
        if (steps := self.step.split()) == [self.step]:
            return [self]
        return [
            replace(self, step=step, sample=replace(self.sample, columns=[column]))
            for step, column in zip(steps, self.sample.columns, strict=True)
        ]

    @cached_property
    def training_mask(self) -> Mask:
        training_mask = self.eligible_mask
        if self.step.rule.fit_where is not None:
            training_mask = training_mask & self.scope.training_mask
        rule = self.step.rule
        accepts_missing = rule.is_joint and rule.detector.tags.missing_policy == "include"
        for column in self.nonfinite_columns:
            if column.values is not None and accepts_missing:
                training_mask = training_mask & ~np.isinf(column.values)
            elif column.values is not None:
                training_mask = training_mask & np.isfinite(column.values)
        return training_mask


def iter_step_selections(
    rule: Rule, columns: Sequence[str], table: Table
) -> Iterator[StepSelection]:
    scope = RuleScope(rule, table)
    return (_select_rows(step, scope) for step in build_steps(rule, columns))


def _select_rows(step: Step, scope: RuleScope) -> StepSelection:
    rule, table, detector = step.rule, scope.table, step.rule.detector
    columns = [_get_checked_column(name, scope) for name in step.columns]
    sample = Sample(
        columns,
        table.row_count,
        auxiliary_columns=scope.auxiliary_columns,
        describe_rows=table.describe_rows,
    )
    keys = None
    if rule.group_by:
        groups = table.get_group_index(rule.group_by)
        keys = groups.keys
        sample = replace(sample, group_indices=groups.codes, group_count=keys.height)
    eligible_mask = scope.where_mask
    where_count = eligible_count = int(np.count_nonzero(eligible_mask))

    def exclude_rows(rows: Mask) -> int:
        nonlocal eligible_mask, eligible_count
        previous_count = eligible_count
        eligible_mask = eligible_mask & ~rows
        eligible_count = int(np.count_nonzero(eligible_mask))
        return previous_count - eligible_count

    def mark_unjudged(cause: str, rows: Mask) -> None:
        unjudged_rows.append((cause, np.flatnonzero(eligible_mask & rows)))
        exclude_rows(rows)

    missing_count, unjudged_rows = 0, list[tuple[str, Indices]]()
    nonfinite_columns = [
        column for column in columns if column.values is None or not has_finite_sum(column.values)
    ]
    for column in [] if detector.tags.missing_policy == "include" else nonfinite_columns:
        as_missing = column.values is None or detector.tags.invalid_policy == "flag"
        rows = column.get_missing_mask() if as_missing else np.isnan(column.numbers)
        if rule.is_joint:
            mark_unjudged("a value is missing; an earlier missing rule can impute it", rows)
        else:
            missing_count += exclude_rows(rows)
    for key, column in scope.auxiliary_columns.items():
        if key in rule.action.get_auxiliary_columns():
            continue
        if detector.tags.accepts_missing_auxiliary and key in detector.get_auxiliary_columns():
            continue
        rows = column.get_missing_mask()
        if column.column_type.kind == "boolean":
            missing_count += exclude_rows(rows)
        else:
            mark_unjudged(f"{key} is missing; fill it in, or exclude these rows with where", rows)
    for cause, rows in detector.find_unsupported_rows(sample).items():
        mark_unjudged(cause, rows)
    excludes_rows = eligible_count < where_count or rule.fit_where or nonfinite_columns
    if rule.row_context == "ordered_group" and excludes_rows:
        compute_positions = partial(compute_row_positions, sample, scope.where_mask)
        sample = replace(sample, compute_positions=compute_positions)
    skipped_count = int(np.count_nonzero(table.active_mask)) - where_count if rule.where else 0
    return StepSelection(
        step,
        scope,
        sample,
        keys,
        eligible_mask,
        skipped_count,
        missing_count,
        unjudged_rows,
        nonfinite_columns,
    )


def _get_checked_column(name: str, scope: RuleScope) -> Column:
    rule, column = scope.rule, scope.table.get_column(name)
    kinds = rule.accepted_kinds
    if rule.reads_text:
        is_untrimmed = rule.detector.tags.text_view == "untrimmed"
        text = column.untrimmed_text if is_untrimmed else None
        return Column(name, ColumnType("text"), text=column.to_text() if text is None else text)
    if column.column_type.kind not in kinds:
        if "text" in kinds and column.get_missing_mask().all():
            # A column without values is inferred to be numeric.
            return Column(name, ColumnType("text"), text=column.to_text())
        expected = format_list((KIND_PLURALS[kind] for kind in kinds), "or")
        is_action = column.column_type.kind in rule.detector.get_accepted_kinds()
        subject = rule.action.describe_kind_requirement() if is_action else "this rule"
        actual = KIND_PLURALS[column.column_type.kind]
        raise DataError(
            f"{subject} needs {expected}, but the column {quote_text(name)} holds {actual}"
        )
    policy = rule.detector.tags.invalid_policy
    edits_flagged = rule.action.tags.effect == "set_cells"
    if policy == "error" or (edits_flagged if policy == "include" else column.is_other_kind):
        scope.table.check_invalid_cells(name, scope.where_mask)
    return column
