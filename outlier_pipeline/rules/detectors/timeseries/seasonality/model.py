"""The fitted model of one series, and the evaluation of rows against it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.rules.detectors.timeseries.scaling import (
    Scaling,
    list_scalings,
    select_scaling,
)
from outlier_pipeline.rules.detectors.timeseries.seasonality.decomposition import decompose_series
from outlier_pipeline.rules.detectors.timeseries.seasonality.forecast import (
    Forecast,
    build_forecast,
)
from outlier_pipeline.rules.detectors.timeseries.seasonality.periods import infer_periods
from outlier_pipeline.rules.detectors.timeseries.seasonality.segments import Segments, find_segments

MIN_SERIES_ROWS = 10
_MIN_LOCAL_ROWS = 20
_MIN_LOCAL_CYCLES = 4
_FORECAST_ROWS = 4000
_FORECAST_CYCLES = 12


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each array has one element per row. `expected` and `scales` are in scaled units."""

    flagged_mask: Mask
    expected: Floats
    scales: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class SeasonalModel:
    scaling: Scaling
    forecast: Forecast
    min_history_rows: int
    """The rows from the training period with which a batch is decomposed by itself."""

    def evaluate(
        self, values: Floats, ticks: Indices, threshold: float, *, has_history: bool
    ) -> Evaluation:
        """With `has_history`, the profile and level come from `values`, not from `forecast`."""
        scaling, forecast = self.scaling, self.forecast
        is_finite = np.isfinite(values)
        finite = slice(None) if is_finite.all() else np.flatnonzero(is_finite)
        scaled = scaling.transform_clipped(values[finite])
        if has_history:
            periods = forecast.periods.tolist()
            parts = decompose_series(scaled, ticks[finite], periods, scaling, threshold)
            segments, scales = parts.segments, parts.segments.scales
            expected, flagged_mask = segments.levels + parts.seasonal, ~is_finite
            if not is_finite.all():
                rows = np.arange(len(values))
                levels, scales = (
                    np.interp(rows, rows[finite], item) for item in (segments.levels, scales)
                )
                expected = levels + forecast.predict_seasonal(ticks)
                expected[finite] = segments.levels + parts.seasonal
            flagged_mask[finite] = segments.flagged_mask
        else:
            seasonal, scales = forecast.predict_seasonal(ticks), forecast.predict_scales(ticks)
            expected = forecast.level + seasonal
            flagged_mask = np.abs(scaling.transform(values) - expected) > threshold * scales
            if len(scaled) >= _MIN_LOCAL_ROWS:
                segments = self._find_local_segments(scaled - seasonal[finite], threshold)
                rows = np.flatnonzero(is_finite)[segments.flagged_mask]
                expected[rows] = segments.levels[segments.flagged_mask] + seasonal[rows]
                scales[rows], flagged_mask[rows] = segments.scales[segments.flagged_mask], True
        scores = (scaling.transform(values) - expected) / scales
        return Evaluation(flagged_mask, expected, scales, scores)

    def _find_local_segments(self, adjusted: Floats, threshold: float) -> Segments:
        """Find the spikes that the forecast's band, which widens with the horizon, would miss."""
        min_scale = self.forecast.noise_scale
        first_pass = find_segments(adjusted, threshold, min_scale)
        return find_segments(adjusted, threshold, min_scale, first_pass)


def fit_model(
    values: Floats, ticks: Indices, periods: Sequence[int] | None, threshold: float
) -> SeasonalModel:
    """Fit finite `values`, whose last tick is 0. If `periods` is None, they are inferred."""
    scalings = list_scalings(values)
    if periods is None:
        periods = infer_periods(scalings[-1].transform_clipped(values), ticks)
    longest = max(periods, default=0)
    distances = np.searchsorted(ticks, ticks + longest) - np.arange(len(ticks))
    cycle_rows = max(int(np.median(distances)), 0)
    scaling = select_scaling(scalings, values, cycle_rows)
    recent = slice(-max(_FORECAST_ROWS, _FORECAST_CYCLES * cycle_rows), None)
    scaled = scaling.transform_clipped(values[recent])
    decomposition = decompose_series(scaled, ticks[recent], periods, scaling, threshold)
    return SeasonalModel(
        scaling,
        build_forecast(scaled, ticks[recent], periods, decomposition),
        min(len(values), max(_MIN_LOCAL_ROWS, _MIN_LOCAL_CYCLES * cycle_rows)),
    )
