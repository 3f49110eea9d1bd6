"""An entry of a summary's `advice`."""

from collections.abc import Sequence
from dataclasses import dataclass

from outlier_pipeline.spec.models import Rule

MAX_LISTED_NAMES = 3
"""The maximum number of columns, groups or rules that a message names."""


@dataclass(frozen=True, eq=False)
class Advice:
    rule: str
    column: str | None
    """None if the advice concerns several columns, or no column."""
    kind: str
    message: str


def get_single_column(columns: Sequence[str | None]) -> str | None:
    return columns[0] if len(columns) == 1 else None


def is_missing_value_rule(rule: Rule) -> bool:
    """Whether `rule` flags missing values, whose count and sum do not indicate a wrong rule."""
    return rule.detector.tags.category == "missing_value"
