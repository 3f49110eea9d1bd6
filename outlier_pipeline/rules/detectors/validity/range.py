from typing import Self

import numpy as np
from pydantic import Field, model_validator

from outlier_pipeline.core.column import ColumnType, Kind, find_matching_rows
from outlier_pipeline.core.options import Bound, DateLiteral, OptionError
from outlier_pipeline.rules.context import RunContext
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags


class Range(Detector):
    """Flags values below `min` or above `max`.

    It is the detector for what is impossible, and belongs before the rules that fit.
    """

    names = ("range",)
    tags = DetectorTags(
        outputs=frozenset({"bounds", "constraint"}),
        category="constraint",
        requires_fit=False,
        accepts_unfiltered_rows=True,
    )

    min: Bound | None = Field(None, description="The least valid number or date, or today.")
    max: Bound | None = Field(None, description="The greatest valid number or date, or today.")

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is None and self.max is None:
            raise OptionError("detector", "range needs min, max or both")
        if self.min is not None and self.max is not None:
            if isinstance(self.min, DateLiteral) != isinstance(self.max, DateLiteral):
                raise OptionError("max", "expected min and max to be both numbers or both dates")
            lower, upper = self.get_fixed_bounds(ColumnType("date"))
            is_fixed = not any(
                isinstance(b, DateLiteral) and b.is_today for b in (self.min, self.max)
            )
            if is_fixed and lower > upper:
                raise OptionError("max", f"expected a value that is not below min ({self.min})")
        return self

    def get_accepted_kinds(self) -> tuple[Kind, ...]:
        has_dates = isinstance(self.min, DateLiteral) or isinstance(self.max, DateLiteral)
        return ("date",) if has_dates else ("number",)

    def bind(self, context: RunContext) -> Self:
        bounds = {"min": self.min, "max": self.max}
        dates = {
            key: b.resolve_today(context.as_of)
            for key, b in bounds.items()
            if isinstance(b, DateLiteral)
        }
        return self.model_copy(update=dates) if dates else self

    def get_fixed_bounds(self, column_type: ColumnType) -> tuple[float, float]:
        """A `max` without a time includes all of its day."""
        lower, upper = (np.nan if bound is None else bound for bound in (self.min, self.max))
        if isinstance(lower, DateLiteral):
            lower = lower.to_microseconds(column_type.time_zone)
        if isinstance(upper, DateLiteral):
            is_date_only = upper.is_date_only
            upper = (
                upper.to_microseconds(column_type.time_zone, day_offset=is_date_only)
                - is_date_only * column_type.resolution_microseconds
            )
        return float(lower), float(upper)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        lower, upper = self.get_fixed_bounds(sample.columns[0].column_type)
        values = sample.values
        flagged = find_matching_rows(
            lambda block: (values[block] < lower) | (values[block] > upper), sample.row_count
        )
        count = len(flagged)
        return Detections(flagged, np.broadcast_to(lower, count), np.broadcast_to(upper, count))
