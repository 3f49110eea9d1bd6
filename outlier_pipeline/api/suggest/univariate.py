"""Drafts the univariate rule of a measurement column."""

from dataclasses import dataclass

import numpy as np

from outlier_pipeline.api.suggest.column_roles import MIN_VALUES
from outlier_pipeline.api.suggest.distribution import (
    DistributionProfile,
    estimate_mad_sigma,
    profile_bimodal_distribution,
    profile_distribution,
    profile_grouped_distribution,
)
from outlier_pipeline.api.suggest.grouping import Grouping, GroupingColumn, find_best_grouping
from outlier_pipeline.api.suggest.rule import (
    ColumnsByName,
    DraftRule,
    RuleMapping,
    choose_candidate,
    get_finite_values,
    quote_sql_name,
    to_yaml_number,
    try_rule,
)
from outlier_pipeline.core.column import Column, Floats
from outlier_pipeline.core.formatting import format_count, format_number, format_percent, quote_text

_MIN_POINT_MASS_FRACTION = 0.15
_MAX_RARE_FRACTION = 0.05
_MAX_RARE_ZERO_FRACTION = 0.01
_MIN_CLUSTER_SIZE = 5


@dataclass(frozen=True)
class MeasureDraft:
    name: str
    rules: list[DraftRule]
    distribution: DistributionProfile
    has_point_mass: bool
    """Whether one value, such as 0 for "none", is too frequent to be judged with the others."""
    has_frequent_point_mass: bool
    """Whether that value is also too frequent to be an error."""


def draft_measure(
    name: str, columns: ColumnsByName, grouping_columns: list[GroupingColumn]
) -> MeasureDraft | None:
    """Draft the rules of `name`. Return None if every candidate fails its trial."""
    column = columns[name]
    values = np.where(np.isfinite(column.numbers), column.numbers, np.nan)
    point_mass = _find_point_mass(get_finite_values(column))
    if point_mass is not None:
        values[values == point_mass] = np.nan
    if np.count_nonzero(~np.isnan(values)) < MIN_VALUES:
        return None
    overall = profile_distribution(values[~np.isnan(values)])
    if overall.is_skewed and point_mass is None and _has_distant_cluster(name, columns):
        overall = profile_bimodal_distribution(get_finite_values(column))
    plans: list[tuple[DistributionProfile, Grouping | None]] = [(overall, None)]
    if grouping := find_best_grouping(values, grouping_columns):
        plans.insert(0, (profile_grouped_distribution(values, grouping), grouping))
    for distribution, grouping in plans:
        scope, filter_description = _build_filter(column, point_mass, distribution)
        if grouping:
            scope |= {"group_by": grouping.grouping_column.name} | grouping.options
        candidates = ({"column": name} | options | scope for options in distribution.candidates)
        # A light-tailed distribution should have no more flags than chance produces.
        trial = choose_candidate(
            candidates, columns, *([0.01] if distribution.is_light_tailed and not grouping else [])
        )
        if trial is None:
            continue
        description = (
            filter_description,
            _describe_grouping(grouping),
            distribution.description,
            trial.format_outcome(),
        )
        alternatives = "cap clips them to the bounds"
        if (
            distribution.is_skewed
            and "where" not in scope
            and (minimum := get_finite_values(column).min()) >= 0
        ):
            alternatives += f"; {'log' if minimum else 'log1p'} transforms the whole column"
        rule = DraftRule(
            trial.options, " ".join(filter(None, description)), alternative_actions=alternatives
        )
        return MeasureDraft(
            name,
            [*_draft_excluded_value_rules(column, point_mass, distribution), rule],
            distribution,
            point_mass is not None,
            bool(np.mean(get_finite_values(column) == point_mass) >= _MAX_RARE_FRACTION),
        )
    return None


def _has_distant_cluster(name: str, columns: ColumnsByName) -> bool:
    trial = try_rule({"column": name, "detector": "modified_zscore"}, columns)
    return (
        trial is not None and trial.flagged_count >= _MIN_CLUSTER_SIZE and trial.is_well_separated
    )


def _find_point_mass(x: Floats) -> float | None:
    """Return a dominant minimum, maximum or zero that is separate from the distribution."""
    values, counts = np.unique(x, return_counts=True)
    if len(values) < 4:
        return None
    mode_index = int(counts.argmax())
    is_edge = mode_index in (0, len(values) - 1)
    is_dominant = counts[mode_index] > 5 * np.sort(counts)[-2]
    fraction = counts[mode_index] / len(x)
    if (
        values[mode_index] == 0
        and counts[mode_index] >= 3
        and fraction > (_MIN_POINT_MASS_FRACTION if is_dominant else 0.5)
    ):
        return 0.0
    if is_edge and is_dominant and fraction > _MIN_POINT_MASS_FRACTION and len(values) > 10:
        return float(values[mode_index])
    return 0.0 if _is_zero_separated(x) else None


def _is_zero_separated(x: Floats) -> bool:
    nonzero = x[x != 0]
    if len(x) - len(nonzero) < 3 or nonzero.min() < 0:
        return False
    median = float(np.median(nonzero))
    sigma = estimate_mad_sigma(nonzero, median)
    return bool(median > 3.5 * sigma and nonzero.min() > sigma > 0)


def _build_filter(
    column: Column, point_mass: float | None, distribution: DistributionProfile
) -> tuple[RuleMapping, str]:
    """Return the rule's `where` option, and a sentence that explains it."""
    x, name = get_finite_values(column), quote_sql_name(column.name)
    conditions, filter_description = [], ""
    if distribution.is_log and (x <= 0).any():
        conditions.append(f"{name} > 0")
    if point_mass is not None:
        conditions += (
            [] if conditions and point_mass <= 0 else [f"{name} <> {to_yaml_number(point_mass)}"]
        )
        percentage = format_percent(int(np.count_nonzero(x == point_mass)), len(x))
        filter_description = (
            f"{percentage} of the values are {format_number(point_mass)}; this judges the others."
        )
    return ({"where": " AND ".join(conditions)} if conditions else {}), filter_description


def _draft_excluded_value_rules(
    column: Column, point_mass: float | None, distribution: DistributionProfile
) -> list[DraftRule]:
    """Draft a rule for the rare values that `where` excludes from the univariate rule."""
    x = get_finite_values(column)
    if point_mass == 0 and (count := np.count_nonzero(x == 0)) < _MAX_RARE_FRACTION * len(x):
        options = {"column": column.name, "detector": "sentinel", "values": [0]}
        reason = (
            f"0 occurs {count:,} times among {len(x):,} values, and the next value is "
            f"{format_number(x[x != 0].min())}. It may mean none, or not measured."
        )
        return [DraftRule(options, reason, alternative_actions="set_null, if 0 means not measured")]
    zero_count = 0 if point_mass == 0 else np.count_nonzero(x == 0)
    negative_count = np.count_nonzero(x < 0)
    # Frequent zeros are valid values.
    zero_count = zero_count if zero_count < _MAX_RARE_ZERO_FRACTION * len(x) else 0
    if not distribution.is_log or not 0 < zero_count + negative_count < _MAX_RARE_FRACTION * len(x):
        return []
    phrases = [format_count(int(negative_count), "negative value")] * bool(negative_count)
    phrases += [format_count(int(zero_count), "zero")] * bool(zero_count)
    options = {
        "name": f"{column.name}-{'not-positive' if zero_count else 'negative'}",
        "column": column.name,
        "detector": "condition",
        "when": f"{quote_sql_name(column.name)} {'<=' if zero_count else '<'} 0",
    }
    reason = (
        f"{' and '.join(phrases)} among {len(x):,} values, which have no logarithm. "
        "They may be valid, such as refunds."
    )
    return [DraftRule(options, reason, alternative_actions="set_null, if they are errors")]


def _describe_grouping(grouping: Grouping | None) -> str:
    if grouping is None:
        return ""
    return (
        f"{min(grouping.explained_variance, 0.99):.0%} of its variance is explained by the "
        f"{grouping.grouping_column.group_count:,} values of "
        f"{quote_text(grouping.grouping_column.name)}."
    )
