"""Splits one ordered series into a seasonal component, a level and outliers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.timeseries.scaling import Scaling
from outlier_pipeline.rules.detectors.timeseries.seasonality.profiles import (
    Cycle,
    estimate_profiles,
    estimate_robust_profiles,
    estimate_trend,
)
from outlier_pipeline.rules.detectors.timeseries.seasonality.segments import Segments, find_segments

_REFINEMENT_PASSES = 2
_FIRST_PASS_FACTOR = 0.75
"""Outliers inflate the first pass's scales. Later passes test its flags again."""


@dataclass(frozen=True, eq=False)
class Decomposition:
    """In the units of a `Scaling`."""

    segments: Segments
    profiles: Sequence[Floats]
    """Per period, its component in each row."""
    seasonal: Floats


def decompose_series(
    scaled: Floats, ticks: Indices, periods: Sequence[int], scaling: Scaling, threshold: float
) -> Decomposition:
    """Alternate between flagging outliers and estimating the seasonality without them."""
    cycles = [Cycle(ticks, period) for period in periods]
    seasonal = estimate_robust_profiles(scaled, cycles)[1] if cycles else np.zeros(len(scaled))
    first_threshold = _FIRST_PASS_FACTOR * threshold
    segments = find_segments(scaled - seasonal, first_threshold, scaling.get_min_scale(scaled))
    profiles: list[Floats] = []
    for _ in range(_REFINEMENT_PASSES):
        cleaned = np.where(segments.flagged_mask, segments.levels + seasonal, scaled)
        if cycles:
            trend = estimate_trend(cleaned - seasonal, cycles[-1])
            profiles = estimate_profiles(cleaned - trend, cycles)
            seasonal = np.sum(profiles, axis=0)
        segments = find_segments(
            scaled - seasonal,
            threshold,
            scaling.get_min_scale(cleaned),
            replace(segments, levels=cleaned - seasonal),
            cycles[0] if cycles else None,
        )
    return Decomposition(segments, profiles, seasonal)
