"""Selects rules on the sample, then completes them from a scan of all rows."""

from collections.abc import Collection, Mapping
from datetime import date

import numpy as np

from outlier_pipeline.api.suggest.dates import draft_future_date_rule
from outlier_pipeline.api.suggest.duplicates import draft_duplicate_rules
from outlier_pipeline.api.suggest.full_scan import ColumnSummary, scan_all_cells
from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.api.suggest.invalid_values import draft_rare_missing_value_rules
from outlier_pipeline.api.suggest.profile import InputProfile
from outlier_pipeline.api.suggest.rule import DraftRule
from outlier_pipeline.api.suggest.rule_selection import DraftPlan, build_draft_plan
from outlier_pipeline.api.suggest.text import draft_text_rules
from outlier_pipeline.core.column import Kind
from outlier_pipeline.core.formatting import format_count, format_list, quote_text


def plan_draft(
    opened_input: OpenedInput,
    profile: InputProfile,
    target: str | None,
    column_errors: Mapping[str, str],
    ignored: Collection[str],
) -> tuple[DraftPlan, dict[str, str]]:
    """Return the plan, and `column_errors` extended by the errors that the scan finds."""
    unusable = dict(column_errors)
    while True:
        excluded = {*unusable, *ignored}
        plan = build_draft_plan(profile, target, excluded)
        parsed_names = plan.list_parsed_columns()
        column_types = {
            name: column.column_type
            for name, column in profile.sample.items()
            if name in parsed_names
            or (column.column_type.kind in ("text", "date") and name not in {*excluded, target})
        }
        scan_result = scan_all_cells(opened_input, profile, column_types, target)
        unusable |= scan_result.parse_errors
        if scan_result.parse_errors.keys().isdisjoint(parsed_names):
            break
    summaries = {name: item for name, item in scan_result.columns.items() if name not in unusable}
    rules_with_sentinels = plan.missing_value_rules + plan.univariate_rules
    for name in dict.fromkeys(name for rule in rules_with_sentinels for name in rule.columns):
        if tail_values := summaries[name].tail_values:
            plan.missing_value_rules += list(
                draft_rare_missing_value_rules(
                    profile.sample[name],
                    np.concatenate(tail_values),
                    profile.row_count,
                    plan.missing_value_rules,
                )
            )
    plan.text_rules = draft_text_rules(
        {name: item.text for name, item in summaries.items() if item.text}
    )
    plan.duplicate_rules = draft_duplicate_rules(
        scan_result.row_hashes, profile, target, opened_input.reader.format_row_location
    )
    plan.invalid_cell_rules = [
        _draft_invalid_cell_rule(name, column_types[name].kind, summary)
        for name, summary in summaries.items()
        if summary.invalid_count
    ]
    plan.date_rules = [
        rule
        for name, summary in summaries.items()
        if (rule := draft_future_date_rule(name, summary.day_counts, date.today()))
    ]
    plan.remove_covered_columns()
    return plan, unusable


def _draft_invalid_cell_rule(name: str, kind: Kind, summary: ColumnSummary) -> DraftRule:
    cells = format_count(summary.invalid_count, f"cell is not a {kind}", f"cells are not {kind}s")
    return DraftRule(
        {"column": name, "detector": "not_date" if kind == "date" else "not_numeric"},
        f"{cells}, such as {format_list(map(quote_text, summary.invalid_examples))}.",
        alternative_actions="set_null sets them to null",
    )
