"""The units in which a series is modeled: standardized, or logarithmic."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats
from outlier_pipeline.rules.detectors.timeseries.smoothing import estimate_resolution, winsorize

_MIN_LOG_RANGE = 1.5
_MIN_LOG_GAIN = 0.05
_MAX_SPREADS = 1e6


@dataclass(frozen=True)
class Scaling:
    """Maps values to the units in which seasonality is additive, near 1 in magnitude."""

    center: float
    unit: float
    is_logarithmic: bool
    """Uses arcsinh, which is the logarithm well above `unit` and is also defined at 0."""
    resolution: float

    def transform(self, values: Floats) -> Floats:
        scaled = (values - self.center) / self.unit
        return np.arcsinh(scaled) if self.is_logarithmic else scaled

    def transform_clipped(self, values: Floats) -> Floats:
        """Also limit the magnitude, since a value such as 1e30 would corrupt cumulative sums."""
        return self.transform(values).clip(-_MAX_SPREADS, _MAX_SPREADS)

    def invert(self, scaled: Floats) -> Floats:
        return (np.sinh(scaled) if self.is_logarithmic else scaled) * self.unit + self.center

    def get_min_scale(self, scaled: Floats) -> Floats | float:
        """Return half the resolution, so that a change in the last digit is never an outlier."""
        min_scale = max(self.resolution / self.unit / 2, 1e-9)
        return min_scale / np.cosh(scaled) + 1e-9 if self.is_logarithmic else min_scale


def list_scalings(values: Floats) -> list[Scaling]:
    """Return the linear scaling and, for positive values of a wide range, the logarithmic one."""
    low, center, high = np.quantile(values, [0.05, 0.5, 0.95], method="nearest").tolist()
    resolution = estimate_resolution(values)
    scalings = [Scaling(center, max(high / 2 - low / 2, resolution), False, resolution)]
    if high > _MIN_LOG_RANGE * low > 0:
        scalings.append(Scaling(0.0, low / 4, True, resolution))
    return scalings


def select_scaling(scalings: Sequence[Scaling], values: Floats, lag: int) -> Scaling:
    """Return the scaling with the greater likelihood of the differences, seasonal at `lag`."""

    def measure_cost(scaling: Scaling) -> float:
        scaled = scaling.transform_clipped(values)
        steps = np.diff(scaled[lag:] - scaled[:-lag] if 0 < lag < len(values) - 1 else scaled)
        error = np.abs(winsorize(steps, 4)).mean() + np.median(scaling.get_min_scale(scaled))
        cost = np.log(error * scaling.unit)
        if scaling.is_logarithmic:
            cost += np.log(np.cosh(scaled)).mean() + _MIN_LOG_GAIN
        return float(cost)

    return min(scalings, key=measure_cost) if len(scalings) > 1 else scalings[0]
