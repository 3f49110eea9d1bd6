import math
from dataclasses import replace
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, PlainValidator

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import format_number, quote_text
from outlier_pipeline.core.options import SCALAR_SCHEMA, STRING_SERIALIZER
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries, find_infinite_rows
from outlier_pipeline.rules.detectors.timeseries.sizes import (
    WindowSize,
    format_duration,
    parse_window_size,
)
from outlier_pipeline.rules.detectors.timeseries.steps import is_within_limit

_DEFAULT_MAX_INTERVALS = 1.5


def _parse_max_gap(value: object) -> WindowSize | float:
    """Return a duration or a positive number."""
    try:
        number = float(str(value))
    except ValueError:
        return parse_window_size(value, min_rows=1)
    if not 0 < number < math.inf:
        raise ValueError("expected a positive number, or a duration such as 2h")
    return number


class Gap(Detector):
    """Flags the first row after a gap in a column of times."""

    names = ("gap",)
    tags = DetectorTags(
        kinds=("date", "number"),
        row_context="ordered_group",
        outputs=frozenset({"gap_start"}),
        requires_fit=False,
        is_report_only=True,
    )

    max_gap: (
        Annotated[
            WindowSize | float, PlainValidator(_parse_max_gap), STRING_SERIALIZER, SCALAR_SCHEMA
        ]
        | None
    ) = Field(
        None,
        description="A duration, or a number of median intervals (1.5). "
        "For a numeric column, a number is in its units.",
    )

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a longer max_gap"]

    def find_unsupported_rows(self, sample: Sample) -> dict[str, Mask]:
        return find_infinite_rows(sample)

    @np.errstate(over="ignore", invalid="ignore")
    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        column, max_gap = sample.columns[0], self.max_gap
        is_date = column.column_type.kind == "date"
        if isinstance(max_gap, WindowSize) and not is_date:
            raise SpecError(
                f"max_gap: {max_gap} needs dates, but {quote_text(column.name)} holds numbers",
                hint="give max_gap as a number in the column's units",
            )
        # Gaps are a property of the set of times, so the column orders itself.
        series = OrderedSeries(replace(sample, auxiliary_columns={}), column)
        limits: Floats | float
        if isinstance(max_gap, WindowSize):
            limits = float(max_gap.size)
        elif max_gap is not None and not is_date:
            limits = max_gap
        else:
            factor = max_gap or _DEFAULT_MAX_INTERVALS
            limits = (factor * series.median_intervals).repeat(series.sizes)
        candidates = np.flatnonzero(series.intervals > limits)
        is_rounding_error = is_within_limit(
            series.times[candidates],
            series.times[candidates - 1],
            np.broadcast_to(limits, sample.row_count)[candidates],
        )
        flagged = candidates[~is_rounding_error]
        lengths, inverse = np.unique_inverse(series.intervals[flagged])
        format_length = format_duration if is_date else format_number
        notes = pl.Series([f"gap of {format_length(item)}" for item in lengths], dtype=pl.String)
        return series.restore_detections(
            Detections(flagged, note=notes.gather(inverse), gap_start=series.times[flagged - 1])
        )
