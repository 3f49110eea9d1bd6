"""Selects the rules for a profile of the data, in execution order."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from outlier_pipeline.api.suggest.cellwise import draft_cellwise_rule
from outlier_pipeline.api.suggest.column_roles import (
    ColumnRole,
    find_key,
    infer_column_role,
    is_unique_key,
)
from outlier_pipeline.api.suggest.grouping import find_grouping_columns
from outlier_pipeline.api.suggest.invalid_values import apply_null_rule, draft_missing_value_rules
from outlier_pipeline.api.suggest.multivariate import draft_multivariate_rule
from outlier_pipeline.api.suggest.profile import InputProfile
from outlier_pipeline.api.suggest.rule import DraftRule
from outlier_pipeline.api.suggest.series_rules import draft_series_rules
from outlier_pipeline.api.suggest.timeseries import detect_time_series
from outlier_pipeline.api.suggest.univariate import MeasureDraft, draft_measure
from outlier_pipeline.reporting.advice.counts import MAX_EXPECTED_FLAG_RATE

MAX_MEASURES = 300
"""Keeps the draft reviewable, and within the size limit of a spec."""
_NO_RULE_REASON = f"no rule tried could judge them and flag under {MAX_EXPECTED_FLAG_RATE:.0%}"
_NEVER_NULLED = (
    ColumnRole.TEXT,
    ColumnRole.IDENTIFIER,
    ColumnRole.CODE,
    ColumnRole.TOO_FEW_VALUES,
    ColumnRole.TARGET,
    ColumnRole.CONSTANT,
)


@dataclass
class DraftPlan:
    key: list[str] = field(default_factory=list)
    text_rules: list[DraftRule] = field(default_factory=list)
    duplicate_rules: list[DraftRule] = field(default_factory=list)
    invalid_cell_rules: list[DraftRule] = field(default_factory=list)
    missing_value_rules: list[DraftRule] = field(default_factory=list)
    date_rules: list[DraftRule] = field(default_factory=list)
    univariate_rules: list[DraftRule] = field(default_factory=list)
    series_rules: list[DraftRule] = field(default_factory=list)
    multivariate_rules: list[DraftRule] = field(default_factory=list)
    skipped_columns: dict[str, list[str]] = field(default_factory=dict)
    """Column names, by the reason for skipping them."""

    def list_parsed_columns(self) -> list[str]:
        """Return the columns whose cells a run must parse."""
        names: list[str] = []
        column_rules = self.missing_value_rules + self.univariate_rules + self.series_rules
        for rule in column_rules + self.multivariate_rules:
            names += rule.columns + rule.options.get("given", [])
            names += [rule.options["order_by"]] if "order_by" in rule.options else []
        return list(dict.fromkeys(names))

    def remove_covered_columns(self) -> None:
        """Remove from `skipped_columns` those that have a text or date rule."""
        rules = self.text_rules + self.invalid_cell_rules + self.date_rules + self.series_rules
        covered = {name for rule in rules for name in rule.columns}
        self.skipped_columns = {
            reason: remaining
            for reason, names in self.skipped_columns.items()
            if (remaining := [name for name in names if name not in covered])
        }


@np.errstate(over="ignore", invalid="ignore")
def build_draft_plan(
    profile: InputProfile, target: str | None, excluded: Collection[str]
) -> DraftPlan:
    """Select the key and the rules. No rule uses `target` or the `excluded` columns."""
    sample = {name: column for name, column in profile.sample.items() if name not in excluded}
    head_sample = {name: profile.head_sample[name] for name in sample}

    def infer_role(name: str) -> ColumnRole:
        if name == target:
            return ColumnRole.TARGET
        return infer_column_role(sample[name], head_sample[name])

    plan, roles = DraftPlan(), {name: infer_role(name) for name in sample}
    nullable = [name for name in sample if roles[name] not in _NEVER_NULLED]
    plan.missing_value_rules = draft_missing_value_rules(
        sample, nullable, is_sampled=profile.is_sampled
    )
    for rule in plan.missing_value_rules:
        for name in rule.columns:
            head_sample[name] = apply_null_rule(rule, head_sample[name])
            # Removing a sentinel such as 99 can reveal that the column is ordinal.
            roles[name] = infer_role(name)

    layout = detect_time_series(
        head_sample, sample, {n: r for n, r in roles.items() if r is not ColumnRole.TARGET}
    )
    if layout and roles[layout.time_column] is ColumnRole.MEASURE:
        roles[layout.time_column] = ColumnRole.CALENDAR
    plan.key = find_key(roles, sample, head_sample)
    grouping_columns = find_grouping_columns(sample, roles)
    if layout and not plan.key:
        others = [layout.grouping_column] if layout.grouping_column else grouping_columns
        keys = [[layout.time_column]]
        keys += [[layout.time_column, other.name] for other in others if other.is_low_cardinality]
        plan.key = next((key for key in keys if is_unique_key(key, sample, head_sample)), [])

    measures: list[MeasureDraft] = []
    for name, column_role in roles.items():
        reason = column_role.value
        if column_role is ColumnRole.MEASURE:
            if len(measures) == MAX_MEASURES:
                reason = f"beyond the first {MAX_MEASURES} that were given rules"
            elif measure := draft_measure(name, sample, grouping_columns):
                measures.append(measure)
            else:
                reason = _NO_RULE_REASON
        if reason:
            plan.skipped_columns.setdefault(reason, []).append(name)
    plan.univariate_rules = [rule for measure in measures for rule in measure.rules]
    if layout:
        plan.series_rules = draft_series_rules(
            measures, layout, head_sample, is_sampled=profile.is_sampled
        )
    joint_rule = draft_cellwise_rule(
        measures, sample, roles, grouping_columns, is_sampled=profile.is_sampled
    ) or draft_multivariate_rule(measures, sample)
    plan.multivariate_rules = [joint_rule] if joint_rule else []
    return plan
