import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field, PlainValidator

from outlier_pipeline.core.changes import Change, SetCells
from outlier_pipeline.core.column import ALL_KINDS, ColumnType, Kind, build_null_texts
from outlier_pipeline.core.errors import InvalidValueError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.options import SCALAR_SCHEMA, OptionError
from outlier_pipeline.rules.actions.base import Action, ActionInput, ActionTags, check_action_values
from outlier_pipeline.rules.actions.constants import (
    check_copied_digits,
    convert_constants,
    has_exact_digits,
    parse_constant,
)
from outlier_pipeline.rules.actions.interpolation import SeriesMethod, fill_from_series
from outlier_pipeline.rules.actions.precision import round_to_column_precision
from outlier_pipeline.rules.detectors.base import Detections, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags, RowContext
from outlier_pipeline.rules.detectors.timeseries.sizes import (
    DistanceField,
    check_duration_has_times,
)
from outlier_pipeline.rules.detectors.univariate.fences import build_masked_text
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.mode import compute_modes

_STATISTICS = ("median", "mean", "mode")
_SERIES_METHODS: tuple[SeriesMethod, ...] = ("interpolate", "forward_fill")
_COPYING_METHODS = ("mode", "forward_fill")
"""These write the value of another cell, so they work on every kind."""
_CHOICES = "median, mean, mode, interpolate, forward_fill, a number, a date or a text"
_FILL_STATISTIC = "typical"
"""The column of `Fit.stats`, and the key in a lock, that holds each group's statistic."""


def _parse_strategy(value: object) -> str:
    if not isinstance(value, str) or (word := value.strip().lower()) in ("", "null", "~"):
        raise InvalidValueError(f"expected {_CHOICES}", hint="to empty the cell, use set_null")
    if word != value and word in (*_STATISTICS, *_SERIES_METHODS):
        raise InvalidValueError(f"expected {_CHOICES}", hint=f"did you mean {word}?")
    if math.isinf(parse_constant(value, ColumnType("number"))) or word == "nan":
        raise ValueError("expected a finite number")
    return str(value)


class Impute(Action):
    """Replaces the value with a statistic of the unflagged values, its neighbors or a constant."""

    name = "impute"
    tags = ActionTags(effect="set_cells", kinds=("number",))

    strategy: Annotated[str, PlainValidator(_parse_strategy), SCALAR_SCHEMA] = Field(
        "median", alias="with", description=f"{_CHOICES}."
    )
    max_gap: DistanceField | None = Field(
        None, description="The longest distance to fill across: rows, or a duration such as 2h."
    )

    @property
    def _statistic(self) -> str | None:
        return self.strategy if self.strategy in _STATISTICS else None

    @property
    def _series_method(self) -> SeriesMethod | None:
        return next((method for method in _SERIES_METHODS if method == self.strategy), None)

    @property
    def _constant(self) -> str | None:
        return None if self._statistic or self._series_method else self.strategy

    def get_accepted_kinds(self) -> tuple[Kind, ...]:
        if self._constant is None:
            return ALL_KINDS if self.strategy in _COPYING_METHODS else self.tags.kinds
        return tuple(
            kind
            for kind in ALL_KINDS
            if kind == "text" or not math.isnan(parse_constant(self._constant, ColumnType(kind)))
        )

    def check_order_by(self, order_by: str | None) -> None:
        if self.max_gap is not None and self._series_method is None:
            raise OptionError("max_gap", "max_gap needs with: interpolate or with: forward_fill")
        check_duration_has_times("max_gap", self.max_gap, order_by)

    def get_row_context(self) -> RowContext:
        return "ordered_group" if self._series_method else "none"

    def _uses_expected_values(self, tags: DetectorTags) -> bool:
        return self.strategy == "median" and bool(tags.outputs & {"local_median", "expected"})

    def get_fit_scope(self) -> Literal["group"] | None:
        return "group" if self._statistic else None

    def get_fit_settings(self) -> Mapping[str, str | None]:
        return {"with": self._statistic}

    def describe_kind_requirement(self) -> str:
        return f"impute with {quote_text(self._constant) if self._constant else self.strategy}"

    def needs_exact_digits(self) -> bool:
        return has_exact_digits(self.strategy)

    def find_conflict(self, detector_name: str, detector_tags: DetectorTags) -> str | None:
        if detector_tags.kinds == ("text",) and "text" not in self.get_accepted_kinds():
            return (
                f"{detector_name} reads text, which has no {self._statistic or 'interpolation'}; "
                "use with: mode, with: forward_fill or a constant"
            )
        is_joint = detector_tags.column_mode == "joint"
        if is_joint and self._statistic and not self._uses_expected_values(detector_tags):
            return (
                f"{detector_name} fits no {self._statistic} per column; "
                "remove with, or give a number"
            )
        return None

    def fit_groups(
        self, sample: Sample, fit: Fit, tags: DetectorTags, detect: Callable[[Sample], Detections]
    ) -> Fit:
        """Add each group's statistic of the values that the detector does not flag."""
        if self._statistic is None or self._uses_expected_values(tags):
            return fit
        causes = fit.stats.get_column("cause", default=build_null_texts(sample.group_count))
        has_fit = causes.is_null().to_numpy()[
            0 if sample.group_indices is None else sample.group_indices
        ]
        sample = sample.filter_rows(np.broadcast_to(has_fit, sample.row_count))
        inlier_mask = np.ones(sample.row_count, dtype=bool)
        if sample.row_count:
            inlier_mask[detect(sample).flagged_rows] = False
        sample = sample.filter_rows(inlier_mask)
        has_inliers = sample.group_sizes > 0
        statistics = self._compute_statistics(sample)
        cause = f"no unflagged value to take the {self._statistic} of; impute a constant"
        stats = fit.stats.with_columns(
            statistics.alias(_FILL_STATISTIC),
            cause=causes.fill_null(build_masked_text(~has_inliers, cause)),
        )
        return replace(fit, stats=stats)

    def _compute_statistics(self, sample: Sample) -> pl.Series:
        """Return the statistic of each group, with null for an empty one."""
        column, sizes = sample.columns[0], sample.group_sizes
        if self._statistic == "mode":
            cells = (
                column.to_text().cast(pl.String)
                if column.values is None
                else pl.Series(column.values)
            )
            return compute_modes(cells, sample.group_indices, sample.group_count)
        statistics = np.full(sample.group_count, np.nan)
        if sample.row_count:
            # Empty groups have no values, so omitting their sizes keeps the other groups' offsets.
            values = GroupedValues.from_group_indices(
                sample.values, sample.group_indices, sizes
            ).values
            groups = GroupedValues(values, sizes[sizes > 0])
            statistics[sizes > 0] = groups.mean if self._statistic == "mean" else groups.median
        return pl.Series(statistics, nan_to_null=True)

    def compute_fill_values(
        self, sample: Sample, detections: Detections, fit: Fit, tags: DetectorTags
    ) -> Detections:
        if self._series_method:
            return fill_from_series(sample, detections, self._series_method, self.max_gap)
        rows = detections.flagged_rows
        if self._constant:
            return detections
        if self._uses_expected_values(tags):
            return replace(detections, fill_values=detections.expected)
        groups = np.zeros_like(rows) if sample.group_indices is None else sample.group_indices[rows]
        values = fit.stats[_FILL_STATISTIC].gather(groups)
        return replace(
            detections, fill_values=values if values.dtype == pl.String else values.to_numpy()
        )

    def apply(self, flags: ActionInput) -> Sequence[Change]:
        column, rows = flags.column, flags.detections.flagged_rows
        if not len(rows):
            return []
        values = flags.detections.fill_values
        if self._constant:
            values = convert_constants([self._constant], column, "with")[np.zeros_like(rows)]
        if isinstance(values, pl.Series):
            return [SetCells(column.name, rows, values, self.name)]
        values = round_to_column_precision(np.asarray(values), column.column_type)
        if self.strategy in _COPYING_METHODS:
            check_copied_digits(values, column.column_type, rows)
        problem = "cannot be imputed: the column cannot hold the new value"
        is_invalid = np.isinf(values) if self._series_method else ~np.isfinite(values)
        check_action_values(is_invalid, problem, "impute a smaller number, or use set_null", rows)
        return [SetCells(column.name, rows, values, self.name)]
