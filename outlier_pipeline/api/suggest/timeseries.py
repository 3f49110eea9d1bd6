"""Detects a time series: its time column, and the column that separates several series."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from outlier_pipeline.api.suggest.column_roles import ColumnRole, split_name_words
from outlier_pipeline.api.suggest.grouping import (
    GroupingColumn,
    compute_centered_ranks,
    find_grouping_columns,
)
from outlier_pipeline.api.suggest.rule import (
    ColumnsByName,
)
from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, Column, Floats, Indices, Mask

_TIME_WORDS = ("time", "timestamp", "epoch", "date", "year", "t", "step", "seconds", "day")
_CALENDAR_WORDS = frozenset({"wday", "weekday", "dow", "day", "month", "quarter", "season"})
_CALENDAR_LABEL_PATTERN = (
    r"(?i)^\d\d?[:.]\d\d|^(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?$"
)
_MIN_TIME_STEPS = 30
_MIN_CONFORMING_FRACTION = 0.9
_MAX_TIME_COLUMNS = 3
_MAX_SCORED_MEASURES = 10


@dataclass(frozen=True, eq=False)
class TimeSeriesLayout:
    time_column: str
    grouping_column: GroupingColumn | None
    """Identifies each series, if the table has several."""
    row_order: Indices
    """The indices of the rows that have a time, sorted by series and time."""
    same_series_mask: Mask
    """For each row of `row_order` after the first, whether it continues the previous row's series.
    """
    is_regular: bool
    has_tied_times: bool
    """Whether each time spans several rows, as a date does in hourly rows."""
    skips_weekends: bool

    @property
    def series_indices(self) -> Indices:
        """For each row of `row_order`, the index of its series."""
        return np.append(0, np.cumsum(~self.same_series_mask))

    def compute_autocorrelation(self, values: Floats) -> float:
        """Return the lag-1 rank autocorrelation, after subtracting the mean rank of each series."""
        x = compute_centered_ranks(values[self.row_order])
        series = self.series_indices
        nonmissing_mask = ~np.isnan(x)
        sums = np.bincount(series, np.where(nonmissing_mask, x, 0))
        sizes = np.bincount(series, nonmissing_mask)
        x = x - (sums / np.maximum(sizes, 1))[series]
        pair_mask = self.same_series_mask & nonmissing_mask[1:] & nonmissing_mask[:-1]
        before, after = x[:-1][pair_mask], x[1:][pair_mask]
        scale = np.sqrt(np.square(before).sum() * np.square(after).sum())
        return float((before * after).sum() / scale) if scale and len(before) >= 20 else 0.0


def detect_time_series(
    columns: ColumnsByName, sample: ColumnsByName, roles: dict[str, ColumnRole]
) -> TimeSeriesLayout | None:
    """Return the best-scoring layout, if any.

    `columns` contains consecutive rows, and `sample` contains rows from the whole input.
    """
    measures = [name for name, role in roles.items() if role is ColumnRole.MEASURE]
    time_columns = [name for name in roles if columns[name].column_type.kind == "date"]
    time_columns += [
        name
        for name, role in roles.items()
        if role in (ColumnRole.CALENDAR, ColumnRole.IDENTIFIER, ColumnRole.MEASURE)
        and len(words := split_name_words(name)) <= 2
        and words[0] in _TIME_WORDS
        and np.mean(np.diff(columns[name].numbers) >= 0) > _MIN_CONFORMING_FRACTION
    ]
    if not time_columns or not measures:
        return None
    non_calendar_roles = {
        name: role for name, role in roles.items() if role is not ColumnRole.CALENDAR
    }
    grouping_columns = [None] + [
        grouping_column
        for grouping_column in find_grouping_columns(columns, non_calendar_roles)
        if grouping_column.is_low_cardinality
        and not _is_calendar_label(columns[grouping_column.name])
    ]
    layouts = [
        layout
        for time_column in time_columns[:_MAX_TIME_COLUMNS]
        for grouping_column in grouping_columns
        if (layout := _build_layout(columns, time_column, grouping_column))
    ]

    # Splitting one regular series, such as by holiday, only makes it irregular.
    regular_times = {e.time_column for e in layouts if e.is_regular and not e.grouping_column}
    layouts = [e for e in layouts if e.is_regular or e.time_column not in regular_times]

    def score_layout(layout: TimeSeriesLayout) -> float:
        others = [name for name in measures if name != layout.time_column][:_MAX_SCORED_MEASURES]
        autocorrelation = [layout.compute_autocorrelation(columns[name].numbers) for name in others]
        # Concatenated series with different levels are autocorrelated too, so prefer distinct
        # times.
        times = columns[layout.time_column].numbers[layout.row_order]
        distinct_fraction = np.mean((np.diff(times) > 0) | ~layout.same_series_mask)
        bonus = (
            0.15 * distinct_fraction
            + 0.05 * layout.is_regular
            - 0.02 * bool(layout.grouping_column)
        )
        return float(np.mean(autocorrelation or [0]) + bonus)

    best = max(layouts, key=score_layout, default=None)
    if best is None or best.grouping_column:
        return best
    candidates = find_grouping_columns(sample, non_calendar_roles)
    return replace(best, grouping_column=_find_later_series(best, columns, sample, candidates))


def _is_calendar_label(column: Column) -> bool:
    """Whether `column` is a part of the time, such as a weekday, and so identifies no series."""
    matches = column.to_text().alias("label").cast(pl.String).str.contains(_CALENDAR_LABEL_PATTERN)
    return split_name_words(column.name)[-1] in _CALENDAR_WORDS or matches.all()


def _find_later_series(
    layout: TimeSeriesLayout,
    columns: ColumnsByName,
    sample: ColumnsByName,
    candidates: list[GroupingColumn],
) -> GroupingColumn | None:
    """Return a column that is constant in `columns`, and whose later values restart the time."""
    times = sample[layout.time_column].numbers
    for candidate in sorted(candidates, key=lambda item: -item.group_count):
        if columns[candidate.name].to_text().n_unique() == 1:
            first_mask = candidate.codes == candidate.codes[0]
            start, end = np.nanquantile(times[first_mask], [0.05, 0.95])
            if np.mean((times[~first_mask] > start) & (times[~first_mask] < end)) > 0.1:
                return candidate
    return None


def _build_layout(
    columns: ColumnsByName, time_column: str, grouping_column: GroupingColumn | None
) -> TimeSeriesLayout | None:
    times = columns[time_column].numbers
    rows = np.flatnonzero(np.isfinite(times))
    if len(rows) < max(
        _MIN_CONFORMING_FRACTION * len(times),
        _MIN_TIME_STEPS * (grouping_column.group_count if grouping_column else 1),
    ):
        return None
    codes = grouping_column.codes if grouping_column else np.zeros(len(times), np.int32)
    order = rows[np.lexsort((times[rows], codes[rows]))]
    same_series_mask = np.diff(codes[order]) == 0
    steps = np.diff(times[order])
    starts = np.flatnonzero((steps != 0) | ~same_series_mask)
    if len(starts) < _MIN_TIME_STEPS:
        return None
    # Times may repeat uniformly, as a date does in hourly rows. Event data repeats irregularly.
    repeats = np.diff(starts)
    median_repeats = np.median(repeats)
    if np.mean(repeats == median_repeats) < _MIN_CONFORMING_FRACTION or (
        median_repeats > 1 and columns[time_column].column_type.kind != "date"
    ):
        return None
    steps = steps[same_series_mask & (steps > 0)]
    if not len(steps):
        return None
    interval = np.median(steps)
    # Day 0 of the epoch is a Thursday.
    weekdays = (times[rows] // MICROSECONDS_PER_DAY + 3) % 7
    skips_weekends = bool(interval == MICROSECONDS_PER_DAY and (weekdays < 5).all())
    even_mask = (np.abs(steps / interval - 1) < 0.15) | (skips_weekends & (steps == 3 * interval))
    has_tied_times = bool(median_repeats > 1)
    is_regular = bool(even_mask.mean() > _MIN_CONFORMING_FRACTION) and not has_tied_times
    return TimeSeriesLayout(
        time_column,
        grouping_column,
        order,
        same_series_mask,
        is_regular,
        has_tied_times,
        skips_weekends,
    )
