"""The contract of an action, which knows its detector only through `DetectorTags`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from outlier_pipeline.core.changes import Change, DropRows
from outlier_pipeline.core.column import ALL_KINDS, Column, Floats, Indices, Kind, Mask
from outlier_pipeline.core.options import Options
from outlier_pipeline.rules.detectors.base import Detections, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorOutput, DetectorTags, RowContext
from outlier_pipeline.rules.sql import Expression

type TransformParameters = Mapping[str, float]
"""What an action fits on a whole column."""


@dataclass(frozen=True, kw_only=True)
class ActionTags:
    effect: Literal["none", "drop_rows", "set_cells", "replace_column"]
    """With `replace_column`, the rule needs no detector and ignores exceptions."""
    kinds: tuple[Kind, ...] = ALL_KINDS
    required_outputs: frozenset[DetectorOutput] = frozenset()


@dataclass(frozen=True, eq=False)
class ActionInput:
    """One column's flags, or a row-level detector's, without those that are exempted."""

    detections: Detections
    """With row indices in the table."""
    columns: Sequence[Column]
    """Every row of the table. Exactly one column, unless the flags concern whole rows."""
    scope_mask: Mask
    """The rows that reached the rule."""
    parameters: TransformParameters | None

    @property
    def column(self) -> Column:
        return self.columns[0]


class Action(Options, ABC):
    """An action's fields are its options in the spec. Its docstring's first line is its help."""

    name: ClassVar[str]
    tags: ClassVar[ActionTags]

    def get_accepted_kinds(self) -> tuple[Kind, ...]:
        """Override this where the kinds depend on the options."""
        return self.tags.kinds

    def check_order_by(self, order_by: str | None) -> None:
        """Raise OptionError if an option does not suit the rule's `order_by`."""

    def describe_kind_requirement(self) -> str:
        """Name the action, with the option that restricts its kinds, for an error message."""
        return self.name

    def get_auxiliary_columns(self) -> Mapping[str, str | Expression]:
        """Return the other columns that `compute_fill_values` reads, by option name."""
        return {}

    def get_row_context(self) -> RowContext:
        """Return which other rows `compute_fill_values` needs in its sample."""
        return "none"

    def get_fit_scope(self) -> Literal["group", "column"] | None:
        """Return whether it needs `fit_groups` or `fit_column`, whatever its detector fits."""
        return None

    def get_fit_settings(self) -> Mapping[str, str | None]:
        """Return the options that its fit depends on. A change makes a lock stale."""
        return {}

    def get_output_template(self) -> str | None:
        """Return the name of the column that it adds, which may contain `{column}`."""
        return None

    def needs_exact_digits(self) -> bool:
        """Whether it writes an integer that is too long for a float."""
        return False

    def find_conflict(self, detector_name: str, detector_tags: DetectorTags) -> str | None:
        """Return why it cannot follow this detector, if it cannot."""
        if missing := sorted(self.tags.required_outputs - detector_tags.outputs):
            needed = {"repair": "a corrected value"}.get(missing[0], missing[0])
            return (
                f"{self.name} needs {needed}, and {detector_name} has none; use set_null or impute"
            )
        return None

    def fit_groups(
        self, sample: Sample, fit: Fit, tags: DetectorTags, detect: Callable[[Sample], Detections]
    ) -> Fit:
        """Extend the detector's `fit` of `sample`. `detect` applies that fit to some rows."""
        return fit

    def check_domain(self, values: Floats) -> None:
        """Raise ActionValueError unless `fit_column` accepts all of `values`."""

    def fit_column(self, values: Floats) -> TransformParameters:
        """Fit on the present values of a whole column."""
        return {}

    def compute_fill_values(
        self, sample: Sample, detections: Detections, fit: Fit, tags: DetectorTags
    ) -> Detections:
        """Set `fill_values` (and `note`) from the detector's own sample, with its row context."""
        return detections

    @abstractmethod
    def apply(self, flags: ActionInput) -> Sequence[Change]:
        """Return the changes. A flagged cell that none of them covers is audited as `keep`."""


class Drop(Action):
    """Moves the row from the cleaned data to the dropped file."""

    name = "drop"
    tags = ActionTags(effect="drop_rows")

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        return [DropRows(flags.detections.flagged_rows)]


class Keep(Action):
    """Changes nothing, and records the flag."""

    name = "keep"
    tags = ActionTags(effect="none")

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        return []


class ActionValueError(Exception):
    """An action cannot handle `value_count` values, the first in row `first_index`."""

    def __init__(self, first_index: int, value_count: int, problem: str, hint: str) -> None:
        super().__init__(problem)
        self.first_index = first_index
        self.value_count = value_count
        self.hint = hint


def check_action_values(
    invalid_mask: Mask, problem: str, hint: str, rows: Indices | None = None
) -> None:
    """Raise ActionValueError if any of `invalid_mask` is true. `rows` gives their table rows."""
    if invalid_mask.any():
        index = int(invalid_mask.argmax())
        first_index = index if rows is None else int(rows[index])
        raise ActionValueError(first_index, int(invalid_mask.sum()), problem, hint)


@contextmanager
def map_error_rows(mask: Mask) -> Iterator[None]:
    """Convert an ActionValueError's index among the rows of `mask` to a table row."""
    try:
        yield
    except ActionValueError as error:
        error.first_index = int(np.flatnonzero(mask)[error.first_index])
        raise
