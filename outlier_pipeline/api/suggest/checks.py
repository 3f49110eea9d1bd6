"""Drafts the `checks` block: limits that the profiled data satisfies."""

import math
from dataclasses import dataclass
from typing import Any

from outlier_pipeline.api.suggest.column_roles import is_unique_key
from outlier_pipeline.api.suggest.profile import InputProfile
from outlier_pipeline.api.suggest.rule_selection import DraftPlan

_MAX_MISSING_COLUMNS = 12
_MISSING_MARGIN_PERCENT = 5


@dataclass(frozen=True)
class DraftChecks:
    enabled: dict[str, Any]
    disabled: dict[str, Any]
    """The checks that need a lock or a schedule, for the draft to offer as comments."""


def draft_checks(profile: InputProfile, plan: DraftPlan) -> DraftChecks:
    """Return the checks. One that `profile` cannot confirm for later batches is a warning."""
    if not profile.row_count:
        return DraftChecks({}, {})
    enabled: dict[str, Any] = {"min_rows": math.ceil(profile.row_count / 2)}
    warnings = ["min_rows"]
    if plan.key and is_unique_key(plan.key, profile.sample):
        enabled["unique"] = [plan.key if len(plan.key) > 1 else plan.key[0]]
        if profile.full_frame is None:
            warnings.append("unique")
    names = plan.list_parsed_columns()
    limits = {name: _choose_missing_limit(profile, name) for name in names[:_MAX_MISSING_COLUMNS]}
    if max_missing := {name: f"{limit}%" for name, limit in limits.items() if limit < 100}:
        enabled["max_missing"] = max_missing
    disabled: dict[str, Any] = {"schema": "locked"} | ({"max_drift": "10%"} if names else {})
    date_names = [name for name, item in profile.sample.items() if item.column_type.kind == "date"]
    if date_names:
        disabled["max_age"] = {date_names[0]: "2d"}
    return DraftChecks(enabled | {"warn": warnings}, disabled)


def _choose_missing_limit(profile: InputProfile, name: str) -> int:
    """Return twice the percentage of missing cells in the sample, plus a margin."""
    return math.ceil(200 * profile.sample[name].get_missing_mask().mean()) + _MISSING_MARGIN_PERCENT
