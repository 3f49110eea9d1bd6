"""Maps times to ticks: whole sampling intervals, whose remainder by a period is the phase."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ColumnType,
    Floats,
    Indices,
    to_typed_series,
)
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowSize

_MONTH = 365.2425 / 12 * MICROSECONDS_PER_DAY
_CALENDAR_INTERVALS = _MONTH * np.array([1, 2, 3, 4, 6, 12])
_CLOCK_STEPS = np.array([1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30])
_CLOCK_INTERVALS = MICROSECONDS_PER_SECOND * np.concatenate(
    (
        np.outer([0.001, 0.01, 0.1], [1, 2, 5]).ravel(),
        _CLOCK_STEPS,
        60 * _CLOCK_STEPS,
        3600 * np.array([1, 2, 3, 4, 6, 8, 12, 24, 168, 336]),
    )
)
_MIN_REGULAR_FRACTION = 0.7
_MAX_TICK = 2**52


@dataclass(frozen=True)
class Grid:
    origin: float
    interval: float

    def compute_ticks(self, times: Floats) -> Indices:
        ticks = np.rint((times - self.origin) / self.interval)
        # Local time runs backward when daylight saving time ends.
        return np.maximum.accumulate(ticks.clip(-_MAX_TICK, _MAX_TICK).astype(np.intp))

    def convert_period(self, period: WindowSize, ticks: Indices) -> int:
        """Return `period` in ticks. In a series of working days, 5 rows are 7 ticks."""
        if period.is_duration:
            return round(period.size / self.interval)
        distances = ticks[period.size :] - ticks[: -period.size]
        median = int(np.median(distances)) if len(distances) else 0
        is_regular = median > 1 and (distances == median).mean() >= _MIN_REGULAR_FRACTION
        return median if is_regular else period.size


def infer_grid(times: Floats, periods: Sequence[WindowSize], *, is_date: bool) -> Grid:
    """Return a grid whose origin is the last finite value of the ordered `times`."""
    times = times[np.isfinite(times)]
    origin, intervals = float(times[-1]) if len(times) else 0.0, np.diff(times)
    if not len(intervals := intervals[intervals > 0]):
        return Grid(origin, 1.0)
    interval = float(np.quantile(intervals, 0.5, method="lower"))
    if not is_date:
        return Grid(origin, interval)
    regular_fraction = (intervals == interval).mean()
    months = _find_nearest(_CALENDAR_INTERVALS, interval)
    if abs(interval / months - 1) < 0.03 and regular_fraction < 0.9:
        return Grid(origin, months)
    if regular_fraction < 0.5:
        # With jitter or irregular sampling, the median interval would not divide a day.
        interval = _find_nearest(np.append(_CLOCK_INTERVALS, months), interval)
    if durations := [period.size for period in periods if period.is_duration]:
        interval = min(durations) / max(round(min(durations) / interval), 1)
    return Grid(origin, interval)


def convert_to_local_time(times: Floats, time_zone: str | None) -> Floats:
    """Return wall-clock times, so that a daily cycle keeps its phase across a DST change."""
    if time_zone in (None, "UTC"):
        return times
    instants = to_typed_series(times, ColumnType("date", time_zone=time_zone))
    return instants.dt.replace_time_zone(None).to_physical().to_numpy().astype(np.float64)


def _find_nearest(candidates: Floats, interval: float) -> float:
    return float(candidates[np.abs(np.log(candidates / interval)).argmin()])
