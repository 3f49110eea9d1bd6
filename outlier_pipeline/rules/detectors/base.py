"""The contract of a detector: its input, its fit and its output.

A detector only fits and detects. The engine handles `where`, small groups, sides, missing values,
exceptions and the action.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import (
    CellValues,
    Column,
    ColumnType,
    Floats,
    Indices,
    Kind,
    Mask,
    build_null_texts,
    select_by_mask,
)
from outlier_pipeline.core.options import Options
from outlier_pipeline.rules.context import ReferenceColumn, RunContext
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.sql import Expression
from outlier_pipeline.rules.statistics.grouped import count_group_sizes

MIN_FIT_ROWS = 3


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows that a detector is given, for all groups at once, in input order.

    A sample is never empty. It has no missing value unless `DetectorTags` allows that, and no
    infinite value when fitting.
    """

    columns: Sequence[Column]
    """One column or, for a joint detector, all of the rule's columns in order."""
    row_count: int
    group_indices: NDArray[np.int32] | None = None
    """Each row's index in `Fit.stats`, or None if all rows belong to its first row."""
    group_count: int = 1
    """When fitting, every group below this number has at least `MIN_FIT_ROWS` rows."""
    auxiliary_columns: Mapping[str, Column] = field(default_factory=dict)
    """The rule's `auxiliary_columns`, by option name, such as `order_by`."""
    population_size: int | None = None
    """Set if these rows are already the `Detector.select_fit_rows` of one group of this size."""
    describe_rows: Callable[[Indices], pl.Series] | None = None
    """Names rows of the sample for a note, as the audit numbers them: "row 12"."""
    compute_positions: Callable[[], Floats] | None = None
    """Returns each row's index in its ordered series, in which rows that were filtered out, such
    as those with a missing value, still count. None if there are no such rows."""
    needs_all_bounds: bool = False
    """Asks a detector of series for `Detections.all_bounds`."""

    @property
    def values(self) -> Floats:
        return self.columns[0].numbers

    @cached_property
    def group_sizes(self) -> Indices:
        if self.group_indices is None:
            return np.array([self.row_count])
        return count_group_sizes(self.group_indices, self.group_count)

    def broadcast_to_rows(self, per_group: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """Return for each of `rows` its group's element of `per_group`."""
        if self.group_indices is None:
            count = len(range(self.row_count)[rows] if isinstance(rows, slice) else rows)
            return np.broadcast_to(per_group[0], count)
        return per_group.take(self.group_indices[rows])

    def filter_rows(self, keep_mask: Mask) -> Sample:
        row_count = int(np.count_nonzero(keep_mask))
        if row_count == self.row_count:
            return self
        describe_rows, compute_positions = self.describe_rows, self.compute_positions
        return replace(
            self,
            columns=[column.filter_rows(keep_mask) for column in self.columns],
            row_count=row_count,
            group_indices=None
            if self.group_indices is None
            else select_by_mask(self.group_indices, keep_mask),
            auxiliary_columns={
                option: column.filter_rows(keep_mask)
                for option, column in self.auxiliary_columns.items()
            },
            describe_rows=describe_rows
            and (lambda rows: describe_rows(np.flatnonzero(keep_mask)[rows])),
            compute_positions=compute_positions and (lambda: compute_positions()[keep_mask]),
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """The fitted parameters, as plain data that a lock can hold without pickle."""

    stats: pl.DataFrame
    """One row per group, of Float64, Int64, Boolean and String columns. These names are reserved:

    - `lower`, `upper`: the bounds or the threshold, which the summary shows (null: none);
    - `inner_low`, `inner_high`: the span of the unflagged values, which a cap must not collapse;
    - `cause`: why this group cannot be judged, with a hint (null: it can);
    - `note`: a note on this group's fit, for the summary (null: none).
    """
    arrays: Sequence[Mapping[str, NDArray[np.generic]]] = ()
    """Empty, or one mapping per group of arrays of numbers or fixed-width text."""

    def __getitem__(self, name: str) -> Floats:
        """A numeric statistic of every group, NaN where it is null."""
        return self.stats[name].to_numpy()


EMPTY_FIT = Fit(pl.DataFrame())


@dataclass(frozen=True, eq=False)
class Detections:
    """The flags of a sample. Each array but those named `all_` has one element per flag."""

    flagged_rows: Indices
    """Row indices in the sample, ascending. A row repeats only with `column_indices`."""
    lower: Floats | None = None
    upper: Floats | None = None
    """NaN where there is no bound on that side."""
    score: Floats | None = None
    note: pl.Series | None = None
    column_indices: Indices | None = None
    """From a joint detector of cells: each flagged cell's index in `Sample.columns`."""
    expected: CellValues | None = None
    repairable_mask: Mask | None = None
    fill_values: CellValues | None = None
    """Set by `Action.compute_fill_values`, not by the detector."""
    contributing_columns: Indices | None = None
    """Per flag, the indices in `Sample.columns` of the columns that its note names, then -1."""
    gap_start: Floats | None = None
    """The last time before the gap that ends at the flagged row."""
    all_bounds: Floats | None = None
    """On request, the lower and the upper bound of every row of a series, in two columns."""
    all_scores: Floats | None = None
    """On request, a score for every row of the sample; for every cell, with `column_indices`."""
    unjudged_rows: Mapping[str, Indices] = field(default_factory=dict)
    """The rows that could not be judged, by cause and hint."""

    def get_flag_arrays(self) -> dict[str, Any]:
        """Return the fields that are set and have one element per flag."""
        arrays = {item.name: getattr(self, item.name) for item in fields(self)}
        del arrays["all_scores"], arrays["all_bounds"], arrays["unjudged_rows"]
        return {name: array for name, array in arrays.items() if array is not None}

    def get_row_arrays(self) -> dict[str, Any]:
        """Return the fields that are set and have one element per row of the sample."""
        arrays = {"all_scores": self.all_scores, "all_bounds": self.all_bounds}
        return {name: array for name, array in arrays.items() if array is not None}

    def map_row_arrays(self, function: Callable[[Floats], Floats]) -> Detections:
        arrays: dict[str, Any] = {name: function(x) for name, x in self.get_row_arrays().items()}
        return replace(self, **arrays)

    def take(self, indices: Indices) -> Detections:
        """Return the flags at `indices`."""
        return replace(
            self, **{name: array[indices] for name, array in self.get_flag_arrays().items()}
        )

    def filter_rows(self, keep_mask: Mask) -> Detections:
        """Return the flags where `keep_mask` is true."""
        return self if keep_mask.all() else self.take(np.flatnonzero(keep_mask))


def concatenate_flags(parts: Sequence[Detections]) -> Detections:
    """Merge the flags of one detector on disjoint rows, sorted by row. Row arrays are omitted."""
    arrays = [part.get_flag_arrays() for part in parts if len(part.flagged_rows)]
    merged: dict[str, Any] = {"flagged_rows": np.empty(0, dtype=np.intp)}
    for name, example in {name: array for part in arrays for name, array in part.items()}.items():
        if isinstance(example, pl.Series):
            series = (
                part.get(name, build_null_texts(len(part["flagged_rows"]))) for part in arrays
            )
            merged[name] = pl.concat(item.cast(pl.String).alias("") for item in series)
        else:
            merged[name] = np.concatenate([part[name] for part in arrays])
    return Detections(**merged).take(np.argsort(merged["flagged_rows"], kind="stable"))


@dataclass(frozen=True)
class Constraint:
    """What one group's values must satisfy, in terms that another tool can check."""

    kind: Literal["bounds", "excluded_values", "not_missing"]
    lower: float = np.nan
    upper: float = np.nan
    values: tuple[float, ...] = ()


class Detector(Options, ABC):
    """A detector's fields are its options in the spec. Its docstring's first line is its help."""

    names: ClassVar[tuple[str, ...]]
    """Its name in a spec, then any aliases."""
    tags: ClassVar[DetectorTags] = DetectorTags()

    @property
    def name(self) -> str | None:
        return self.names[0] if self.names else None

    @property
    def is_logarithmic(self) -> bool:
        """Whether it works on logarithms, and so leaves values of 0 or less unjudged."""
        return False

    def get_accepted_kinds(self) -> tuple[Kind, ...]:
        """Override this where the kinds depend on the options."""
        return self.tags.kinds

    def needs_exact_digits(self) -> bool:
        """Whether it reads the text of a numeric column, since floats would lose digits."""
        return False

    def check_columns(self, names: tuple[str, ...] | None) -> None:
        """Raise OptionError if an option does not suit the rule's columns (None: numeric)."""

    def check_order_by(self, order_by: str | None) -> None:
        """Raise OptionError if an option does not suit the rule's `order_by`."""

    def get_auxiliary_columns(self) -> Mapping[str, str | Expression]:
        """Return the other columns that it reads, by option name. Their kind is inferred."""
        return {}

    def get_references(self) -> Mapping[str, ReferenceColumn]:
        """Return the columns of other files that `bind` needs, by option name."""
        return {}

    def bind(self, context: RunContext) -> Self:
        """Return the detector for one run, with what its options refer to resolved."""
        return self

    def get_fixed_bounds(self, column_type: ColumnType) -> tuple[float, float]:
        """Return the bounds that need no fit, with NaN for none."""
        return np.nan, np.nan

    def get_constraint(self, group_fit: Fit, column_type: ColumnType) -> Constraint:
        """State the rule for the one group of `group_fit`. Needs the output `constraint`."""
        return Constraint("bounds", *self.get_fixed_bounds(column_type))

    def describe_quota(self) -> tuple[str, str] | None:
        """If it flags a fixed fraction of any data, return the option's name and an alternative."""
        return None

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        """Return the options that make it flag fewer rows, for advice."""
        options = dict(self)
        has_many_spreads = is_grouped or self.tags.row_context != "none"
        candidates = {
            "scale: log (for skewed amounts)": options.get("scale") == "linear",
            "a higher threshold": "threshold" in options,
            "min_spread": "min_spread" in options and has_many_spreads,
        }
        return [option for option, applies in candidates.items() if applies]

    def find_unsupported_rows(self, sample: Sample) -> Mapping[str, Mask]:
        """Return the rows that can be neither fitted on nor judged, by cause and hint."""
        return {}

    def select_fit_rows(self, count: int) -> Indices:
        """Return the rows of a group of `count` rows on which its fit depends, ascending."""
        return np.arange(count)

    def fit(self, sample: Sample) -> Fit:
        """Fit every group of `sample`. Without `tags.requires_fit`, there are no statistics."""
        return Fit(pl.DataFrame(height=sample.group_count))

    def find_undersized_groups(self, fit: Fit) -> pl.Series | None:
        """Per group, return why `fit` can flag none of its own training rows, or null."""
        return None

    def find_lock_conflict(self, fit: Fit, order_by: str | None) -> str | None:
        """Return why `fit` cannot be applied to other rows without `order_by`, if it cannot."""
        return None

    def list_periods(self, fit: Fit | None) -> list[list[int] | None]:
        """Return each group's periods for the summary, or an empty list if it models none."""
        return []

    @abstractmethod
    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        """A pure function. `sample` has no row of a group whose fit has a `cause`."""


class NoDetector(Detector):
    """Flags nothing. It is the detector of a rule that only transforms a column."""

    names = ()
    tags = DetectorTags(requires_fit=False, accepts_unfiltered_rows=True)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        return Detections(np.empty(0, dtype=np.intp))
