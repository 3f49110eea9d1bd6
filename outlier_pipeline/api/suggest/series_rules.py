"""Drafts the `gap`, `flatline`, `seasonal` and `level_shift` rules of a time series."""

import math
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.api.suggest.distribution import estimate_mad_sigma
from outlier_pipeline.api.suggest.rule import (
    ColumnsByName,
    DraftRule,
    RuleMapping,
    TrialResult,
    choose_candidate,
    select_rows,
    try_rule,
)
from outlier_pipeline.api.suggest.timeseries import TimeSeriesLayout
from outlier_pipeline.api.suggest.univariate import MeasureDraft
from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.core.formatting import format_number

_MAX_MEASURES = 30
_MAX_TRIAL_SERIES = 20
_MAX_TRIAL_ROWS = 30_000
_MIN_AUTOCORRELATION = 0.6
_MIN_REGULAR_AUTOCORRELATION = 0.3
_MIN_FLATLINE_WINDOW = 5
_MAX_CHANCE_RUNS = 0.01
_MAX_RUNS_AT_LIMIT = 2
_MAX_SHIFTS_PER_SERIES = 3
_MIN_LASTING_ROWS = 30
_MIN_SHIFT_SIGMAS = 1.5
_MAX_WORKING_DAY_GAP = "5d"


@dataclass(frozen=True, eq=False)
class _TrialSeries:
    """The leading rows of the input's leading series, on which the fitted detectors are tried."""

    columns: ColumnsByName
    row_orders: list[Indices]
    """For each series, its rows of `columns` in time order."""
    noun: str


def draft_series_rules(
    measures: list[MeasureDraft],
    layout: TimeSeriesLayout,
    columns: ColumnsByName,
    *,
    is_sampled: bool,
) -> list[DraftRule]:
    """Return the rules in execution order. `columns` must contain consecutive rows."""
    grouping = {"group_by": layout.grouping_column.name} if layout.grouping_column else {}
    scope: RuleMapping = {"order_by": layout.time_column} | grouping
    if layout.has_tied_times:
        # The time does not resolve a row's phase, but its position in a sorted file does.
        if not _is_sorted_by_time(layout, columns):
            return []
        scope = dict(grouping)
    noun = "sampled values" if is_sampled else "values"
    names = [measure.name for measure in measures if not measure.has_frequent_point_mass][
        :_MAX_MEASURES
    ]
    trial_series = _select_trial_series(layout, columns, [*names, *scope.values()], noun)
    flatline_rules, spike_rules, shift_rules = [], [], []
    for name in names:
        values = columns[name].numbers
        autocorrelation = layout.compute_autocorrelation(values)
        # Independent events can have distinct times, but are neither regular nor autocorrelated.
        if autocorrelation < _MIN_AUTOCORRELATION and not layout.is_regular:
            continue
        options = {"column": name, "detector": None} | scope
        flatline_rules.append(_draft_flatline_rule(options, layout, columns, noun))
        spike_rules.append(_draft_spike_rule(options, autocorrelation, trial_series))
        shift_rules.append(_draft_shift_rule(options, trial_series))
    gap_rule = _draft_gap_rule(layout, grouping, columns, noun) if layout.is_regular else None
    return list(filter(None, [gap_rule, *flatline_rules, *spike_rules, *shift_rules]))


def _is_sorted_by_time(layout: TimeSeriesLayout, columns: ColumnsByName) -> bool:
    """Whether the file has each series in ascending or in descending order."""
    file_order = layout.row_order[np.lexsort((layout.row_order, layout.series_indices))]
    steps = np.diff(columns[layout.time_column].numbers[file_order])[layout.same_series_mask]
    return bool((steps >= 0).all() or (steps <= 0).all())


def _select_trial_series(
    layout: TimeSeriesLayout, columns: ColumnsByName, names: list[str], noun: str
) -> _TrialSeries:
    series_indices = layout.series_indices[:_MAX_TRIAL_ROWS]
    rows = layout.row_order[: np.count_nonzero(series_indices < _MAX_TRIAL_SERIES)]
    row_mask = np.isin(np.arange(len(columns[layout.time_column])), rows)
    return _TrialSeries(
        select_rows(columns, names, row_mask),
        np.split(
            np.argsort(np.argsort(rows)), np.flatnonzero(np.diff(series_indices[: len(rows)])) + 1
        ),
        noun if len(rows) == len(layout.row_order) else "sampled values",
    )


def _draft_gap_rule(
    layout: TimeSeriesLayout, grouping: RuleMapping, columns: ColumnsByName, noun: str
) -> DraftRule | None:
    options = {"column": layout.time_column, "detector": "gap"} | grouping
    options |= {"max_gap": _MAX_WORKING_DAY_GAP} if layout.skips_weekends else {}
    if (trial := try_rule(options, columns)) is None or not trial.flagged_count:
        return None
    reason = f"The times are regular, but rows are missing. {trial.format_outcome(noun)}"
    return DraftRule(options, reason + trial.format_examples())


def _measure_runs(values: Floats, layout: TimeSeriesLayout) -> tuple[Floats, Indices]:
    """Return the value and the length of each run of equal values, ignoring missing ones."""
    ordered = values[layout.row_order]
    x, series_indices = ordered[np.isfinite(ordered)], layout.series_indices[np.isfinite(ordered)]
    starts = np.flatnonzero(np.diff(x, prepend=np.nan) != 0)
    starts = np.union1d(starts, np.flatnonzero(np.diff(series_indices)) + 1)
    return x[starts], np.diff(starts, append=len(x))


def _draft_flatline_rule(
    options: RuleMapping, layout: TimeSeriesLayout, columns: ColumnsByName, noun: str
) -> DraftRule | None:
    """Draft the rule if a run is much longer than the column's usual runs."""
    run_values, lengths = _measure_runs(columns[options["column"]].numbers, layout)
    repeat_probability = (np.count_nonzero(lengths > 1) + 1) / (len(lengths) + 2)
    chance_length = 1 + math.log(_MAX_CHANCE_RUNS / (len(lengths) + 1), repeat_probability)
    # A rounded, smooth series rests at its turning points for longer than independent values do,
    # so a run must also be twice as long as the next shorter one.
    distinct = np.union1d(lengths, [1])
    min_length = max(_MIN_FLATLINE_WINDOW, math.ceil(chance_length))
    jumps = np.flatnonzero((distinct[1:] >= 2 * distinct[:-1]) & (distinct[1:] >= min_length))
    if not len(jumps):
        return None
    window = max(min_length, 2 * int(distinct[jumps[0]]))
    stuck_values = run_values[lengths >= window]
    # Recurring runs at a limit are normal, such as solar power at night.
    if np.isin(stuck_values, [run_values.min(), run_values.max()]).sum() > _MAX_RUNS_AT_LIMIT:
        return None
    options = options | {"detector": "flatline", "window": window}
    if (trial := choose_candidate([options], columns)) is None:
        return None
    reason = (
        f"It stays at {format_number(run_values[lengths.argmax()])} for {lengths.max():,} rows, "
        f"as a stuck sensor does. {trial.format_outcome(noun)}"
    )
    return DraftRule(options, reason, alternative_actions="set_null, if the sensor was stuck")


def _draft_spike_rule(
    options: RuleMapping, autocorrelation: float, series: _TrialSeries
) -> DraftRule | None:
    """Draft `seasonal`, which also suits a series without a season, unless it is white noise."""
    options = options | {"detector": "seasonal"}
    candidates = [options, *(options | {"threshold": threshold} for threshold in (6, 9))]
    if (trial := choose_candidate(candidates, series.columns)) is None:
        return None
    if description := _describe_periods(trial):
        description = f"A seasonal series. {description}"
    elif autocorrelation >= _MIN_REGULAR_AUTOCORRELATION:
        description = f"A series with an autocorrelation of {autocorrelation:.2f}."
    else:
        return None
    if "order_by" not in options:
        description += " It is in file order; a lock needs a full timestamp in order_by."
    return DraftRule(
        trial.options,
        f"{description} {trial.format_outcome(series.noun)}",
        alternative_actions="impute writes the expected value",
    )


def _describe_periods(trial: TrialResult) -> str | None:
    """Return the most frequent of the detector's notes, if most series have a period."""
    fit = trial.step_result.fit.combined_fit
    periods = trial.step_result.step.rule.detector.list_periods(fit)
    notes = fit.stats["note"].filter([bool(item) for item in periods])
    return notes.mode().sort()[0] if 2 * len(notes) > len(periods) else None


def _draft_shift_rule(options: RuleMapping, series: _TrialSeries) -> DraftRule | None:
    """Draft the rule if shifts are few and at least half of them last."""
    options = options | {"detector": "level_shift"}
    trial = try_rule(options, series.columns)
    if trial is None or trial.flagged_count > _MAX_SHIFTS_PER_SERIES * len(series.row_orders):
        return None
    values = series.columns[options["column"]].numbers
    lasting_count = sum(
        _is_lasting_shift(values[rows], index)
        for rows in series.row_orders
        for index in np.flatnonzero(np.isin(rows, trial.step_result.flagged_rows)).tolist()
    )
    if not lasting_count or 2 * lasting_count < trial.flagged_count:
        return None
    reason = f"It moves to a new, lasting level. {trial.format_outcome(series.noun)}"
    return DraftRule(options, reason + trial.format_examples())


def _is_lasting_shift(values: Floats, index: int) -> bool:
    """Whether the levels differ clearly over long windows before and from `index`."""
    window = max(_MIN_LASTING_ROWS, len(values) // 5)
    sides = [
        side[np.isfinite(side)] for side in (values[:index][-window:], values[index:][:window])
    ]
    if not len(sides[0]):
        return False
    before, after = (float(np.median(side)) for side in sides)
    noise = estimate_mad_sigma(np.concatenate([sides[0] - before, sides[1] - after]), 0)
    # A trend separates long windows too, so the step itself must be as large.
    near = (sides[0][-_MIN_LASTING_ROWS:], sides[1][:_MIN_LASTING_ROWS])
    step = float(np.median(near[1]) - np.median(near[0]))
    size = min(abs(after - before), step if after > before else -step)
    return size > _MIN_SHIFT_SIGMAS * noise
