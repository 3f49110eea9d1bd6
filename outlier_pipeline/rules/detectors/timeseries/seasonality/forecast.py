"""The state at the end of a training series, against which later rows are evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.timeseries.seasonality.decomposition import Decomposition
from outlier_pipeline.rules.detectors.timeseries.seasonality.segments import estimate_tail_factor
from outlier_pipeline.rules.detectors.timeseries.smoothing import (
    LEVEL_WIDTHS,
    compute_adjacent_means,
    estimate_scale,
)


@dataclass(frozen=True, eq=False)
class Forecast:
    """In the units of a `Scaling`. Tick 0 is the time of the last training row."""

    periods: Indices
    profiles: Floats
    """The latest component at each phase, concatenated over the periods."""
    level: float
    noise_scale: float
    """The error of a level that is interpolated from both sides of a row."""
    horizons: Floats
    horizon_scales: Floats
    """The error of `level` as a prediction, at each of `horizons` (in ticks)."""

    def predict_seasonal(self, ticks: Indices) -> Floats:
        offsets = self.periods.cumsum() - self.periods
        seasonal: Floats = self.profiles[offsets + ticks[:, None] % self.periods].sum(axis=1)
        return seasonal

    def predict_scales(self, ticks: Indices) -> Floats:
        """Beyond the last horizon, the error keeps growing by the same power law."""
        horizons, scales = np.log(self.horizons), np.log(self.horizon_scales)
        distances, first = np.log(np.maximum(np.abs(ticks), 1)), max(len(horizons) - 3, 0)
        exponent = min((scales[-1] - scales[first]) / (horizons[-1] - horizons[first]), 1)
        growth = exponent * np.maximum(distances - horizons[-1], 0)
        predicted: Floats = np.exp(np.interp(distances, horizons, scales) + growth)
        return predicted


def build_forecast(
    scaled: Floats, ticks: Indices, periods: Sequence[int], decomposition: Decomposition
) -> Forecast:
    segments, count = decomposition.segments, len(scaled)
    adjusted = np.where(segments.flagged_mask, segments.levels, scaled - decomposition.seasonal)
    levels = {width: compute_adjacent_means(adjusted, width)[0] for width in LEVEL_WIDTHS}
    width = min(levels, key=lambda width: np.abs(adjusted - levels[width]).sum())
    noise_scale = float(np.median(segments.scales[-count // 4 :]))

    def measure_error(horizon: int) -> float:
        errors = adjusted[horizon:] - levels[width][1 : count - horizon + 1]
        scale = max(estimate_scale(errors), noise_scale)
        return scale * estimate_tail_factor(errors / scale)

    horizons = [2**exponent for exponent in range((count // 4).bit_length())]
    profiles = [np.empty(0)]
    for period, profile in zip(periods, decomposition.profiles, strict=True):
        phases, latest = np.unique(ticks[::-1] % period, return_index=True)
        profiles.append(np.interp(np.arange(period), phases, profile[::-1][latest], period=period))
    return Forecast(
        periods=np.array(periods, dtype=np.intp),
        profiles=np.concatenate(profiles),
        level=float(adjusted[-width:].mean()),
        noise_scale=noise_scale,
        horizons=np.array(horizons, dtype=np.float64) * max(float(np.median(np.diff(ticks))), 1),
        horizon_scales=np.maximum.accumulate([measure_error(item) for item in horizons]),
    )
