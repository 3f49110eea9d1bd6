import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.sizes import (
    DistanceField,
    check_duration_has_times,
    parse_window_size,
)
from outlier_pipeline.rules.detectors.timeseries.steps import RELATIVE_TOLERANCE, is_within_limit
from outlier_pipeline.rules.detectors.univariate.fences import round_within_tolerance

MIN_STEPS_TO_COMPILE = 50_000


class RateOfChange(Detector):
    """Flags a value that is too far from the last unflagged one for the time between them.

    Three consecutive rows within the limit establish a new level, whose first row is flagged.
    """

    names = ("rate_of_change",)
    tags = DetectorTags(
        row_context="ordered_group", outputs=frozenset({"bounds"}), requires_fit=False
    )

    max_change: PositiveNumber = Field(description="The largest change, up or down.")
    per: DistanceField = Field(
        parse_window_size(1, min_rows=1), description="Rows, or a duration such as 1h."
    )

    def check_order_by(self, order_by: str | None) -> None:
        check_duration_has_times("per", self.per, order_by)

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a higher max_change"]

    @np.errstate(over="ignore", invalid="ignore")
    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        series = OrderedSeries(sample)
        series.check_duration("per", self.per)
        values, rate = series.values, self.max_change / self.per.size
        step_limits = rate * series.intervals[1:] if self.per.is_duration else rate
        is_candidate = np.append(False, ~is_within_limit(values[1:], values[:-1], step_limits))
        is_candidate[series.first_indices] = False
        candidates = np.flatnonzero(is_candidate)

        # Rows with equal times may differ as much as rows one median interval apart.
        tie_intervals = np.full(len(series.sizes), float(self.per.size))
        if self.per.is_duration and not series.intervals[candidates].all():
            medians = series.median_intervals
            tie_intervals = np.where(medians > 0, medians, tie_intervals)
        groups, times = series.find_groups(candidates), series.get_coordinates(self.per)
        lags = np.zeros(len(values), dtype=np.int32)
        is_large = len(candidates) >= MIN_STEPS_TO_COMPILE
        scan = compile_kernel(scan_excursions) if is_large else scan_excursions
        scan(values, times, rate, candidates, series.ends[groups], tie_intervals[groups], lags)

        flagged = np.flatnonzero(lags != 0)
        anchors = flagged - lags[flagged]
        elapsed = times[flagged] - times[anchors]
        limits = rate * np.where(elapsed > 0, elapsed, tie_intervals[series.find_groups(flagged)])
        tolerances = RELATIVE_TOLERANCE * (np.abs(values[anchors]) + limits)
        lower, upper = (
            round_within_tolerance(values[anchors] + offsets, tolerances)
            for offsets in (-limits, limits)
        )
        return series.restore_detections(Detections(flagged, lower=lower, upper=upper))


def scan_excursions(
    values: Floats,
    times: Floats,
    rate: float,
    candidates: Indices,
    group_ends: Indices,
    tie_intervals: Floats,
    lags: NDArray[np.int32],
) -> None:
    """Set each flagged row's `lags` to its distance from the row that it was compared with.

    An excursion can start only at one of `candidates`, the rows after an excessive step.
    `group_ends` and `tie_intervals` have one element per candidate. Numba can compile this.
    """

    def is_allowed(earlier: int, later: int, tie_interval: float) -> bool:
        elapsed = times[later] - times[earlier]
        limit = rate * (elapsed if elapsed > 0 else tie_interval)
        excess = abs(values[later] - values[earlier]) - limit
        return bool(excess - RELATIVE_TOLERANCE * (abs(values[later]) + limit) <= 0)

    index = 0
    for number in range(len(candidates)):
        anchor, end, tie_interval = (
            candidates[number] - 1,
            group_ends[number],
            tie_intervals[number],
        )
        if anchor < index or not np.isfinite(values[anchor]):
            continue
        index = anchor + 1
        while index < end and not is_allowed(anchor, index, tie_interval):
            lags[index] = index - anchor
            if (
                index + 2 < end
                and is_allowed(index, index + 1, tie_interval)
                and is_allowed(index + 1, index + 2, tie_interval)
            ):
                break
            index += 1
