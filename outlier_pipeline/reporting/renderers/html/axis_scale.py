"""An axis scale that keeps a column's central range readable next to extreme values.

The central range maps to coordinates 0 to 1. Values outside it are compressed logarithmically into
an overflow margin on their side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator

from outlier_pipeline.core.column import ColumnType, Floats, format_canonical

OVERFLOW_MARGIN = 0.2
_MAX_MAGNITUDE = 1e150
"""Larger values are drawn as this, so that no difference or ratio overflows."""
_TIME_STEPS = {
    "Y": (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000),
    "M": (1, 2, 3, 6),
    "D": (1, 2, 4, 7, 14),
    "m": (1, 2, 5, 15, 30, 60, 120, 180, 360, 720),
    "s": (1, 2, 5, 15, 30),
}


@dataclass(frozen=True)
class AxisScale:
    low: float
    high: float
    minimum: float
    maximum: float
    """The most extreme values. Where they lie beyond `low` or `high`, there is a margin."""
    finite_range: tuple[float, float]
    """The finite extremes. An infinity would compress all other values to one point."""
    is_logarithmic: bool
    column_type: ColumnType

    @property
    def limits(self) -> tuple[float, float]:
        has_lower, has_upper = self.minimum < self.low, self.maximum > self.high
        return -OVERFLOW_MARGIN * has_lower, 1 + OVERFLOW_MARGIN * has_upper

    @property
    def has_overflow_margin(self) -> bool:
        return self.limits != (0, 1)

    @np.errstate(all="ignore")
    def to_axis_coordinates(self, values: Floats | Sequence[float]) -> Floats:
        x = np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        inside, width = np.clip(x, self.low, self.high), self.high - self.low
        if self.is_logarithmic:
            coordinates = np.log(inside / self.low) / np.log(self.high / self.low)
        else:
            coordinates = (inside - self.low) / width
        sides = (self.low, self.high), self.finite_range, (self.minimum, self.maximum), (-1, 1)
        for edge, finite, end, sign in zip(*sides, strict=True):
            if (extent := sign * (finite - edge)) > 0:
                excess, unit = np.clip(sign * (x - edge), 0, extent), min(width, extent) / 8
                margin = OVERFLOW_MARGIN if end == finite else 0.7 * OVERFLOW_MARGIN
                coordinates += sign * margin * np.log1p(excess / unit) / np.log1p(extent / unit)
            coordinates[sign * x >= _MAX_MAGNITUDE] = (sign > 0) + sign * OVERFLOW_MARGIN
        return np.asarray(coordinates, dtype=np.float64)

    def compute_ticks(self, limit: int) -> tuple[list[float], list[str]]:
        """Return the coordinates and labels of about `limit` round values and each margin's end."""
        if self.column_type.kind == "date":
            values, labels = _compute_time_ticks(self.low, self.high, min(limit, 4))
        else:
            values = self._compute_number_ticks(limit)
            labels = [format_axis_number(value, digits=12) for value in values]
        ticks = dict(zip(self.to_axis_coordinates(values).tolist(), labels, strict=True))
        for end, value in zip(self.limits, (self.minimum, self.maximum), strict=True):
            if end not in (0, 1):
                gap, length = (0.3, 10) if self.column_type.kind == "date" else (0, None)
                ticks = {tick: label for tick, label in ticks.items() if abs(tick - end) > gap}
                ticks[end] = self.format_label(value)[:length]
        return list(ticks), list(ticks.values())

    def format_label(self, value: float) -> str:
        if self.column_type.kind == "date":
            timestamp = str(format_canonical(np.array([value]), self.column_type)[0])
            return timestamp[:16].replace("T", " ").removesuffix(" 00:00")
        # Bounds that are close together and far from zero need more digits to differ.
        offset = max(abs(self.low) / (self.high - self.low), 1)
        return format_axis_number(value, min(4 + int(np.log10(offset)), 15))

    def _compute_number_ticks(self, limit: int) -> Floats:
        def filter_range(values: Floats) -> Floats:
            return values[(values >= self.low) & (values <= self.high)]

        if not self.is_logarithmic:
            is_integer = self.column_type.decimals == 0
            locator = MaxNLocator(limit, steps=[1, 2, 5, 10], integer=is_integer)
            values = filter_range(np.asarray(locator.tick_values(self.low, self.high)))
            is_long = any(len(format_axis_number(value, digits=12)) > 8 for value in values)
            return values[:: 2 if is_long and len(values) > 3 else 1]
        decades = 10.0 ** np.arange(np.floor(np.log10(self.low)), np.log10(self.high) + 1)
        for steps in ([1, 2, 5], [1, 3], [1]):
            if len(values := filter_range(np.outer(decades, steps).ravel())) <= limit + 1:
                break
        return values[:: len(values) // (limit + 2) + 1]


def fit_robust_scale(
    inliers: Floats,
    others: Floats | Sequence[float],
    column_type: ColumnType,
    bounds: Sequence[float] = (),
) -> AxisScale:
    """Fit a linear or log scale to `inliers` and nearby `bounds`, with margins for `others`."""
    all_values = np.concatenate([inliers, others, bounds])
    all_values = all_values[~np.isnan(all_values)]
    usable = [x[np.abs(x) < _MAX_MAGNITUDE] for x in (inliers, all_values)]
    inliers = next((x for x in usable if len(x)), np.zeros(1))
    minimum, maximum = _get_range(all_values)

    # Up to 2% of non-positive values go in the margin of a logarithmic scale.
    is_positive = column_type.kind == "number" and np.mean(inliers > 0) > 0.98
    is_log = is_positive and _is_skewed(inliers[inliers > 0])
    first, lower, _, upper, last = _compute_quantiles(inliers[inliers > 0] if is_log else inliers)
    forward, inverse = (np.log, np.exp) if is_log else (np.positive, np.positive)
    low, lower, upper, high = forward([first, lower, upper, last])
    if upper > lower:
        low, high = max(low, lower - 6 * (upper - lower)), min(high, upper + 6 * (upper - lower))
    width = high - low or abs(low) / 2 or 1.0
    for values, tolerance in ((bounds, 2), ((minimum, maximum), 0.25 if is_log else 0.8)):
        for value in (forward(v) for v in values if v > 0 or not is_log):
            if low - tolerance * width <= value <= high + tolerance * width:
                low, high = min(low, value), max(high, value)
    pad = max((high - low or width) * 0.03, abs(low) * 1e-15)
    low, high = inverse(low - pad), inverse(high + pad)
    return AxisScale(low, high, minimum, maximum, _get_range(usable[1]), bool(is_log), column_type)


def _get_range(values: Floats) -> tuple[float, float]:
    return (values.min(), values.max()) if len(values) else (0.0, 0.0)


def _compute_quantiles(values: Floats) -> Floats:
    return np.quantile(values, [0.005, 0.25, 0.5, 0.75, 0.995], method="nearest")


def _is_skewed(positive: Floats) -> bool:
    _, lower, median, upper, last = _compute_quantiles(positive)
    return bool(last > min(10 * median, 25 * lower) and upper > 1.8 * lower)


def fit_linear_scale(values: Floats, column_type: ColumnType) -> AxisScale:
    """Fit a linear scale to all finite `values`, for a time axis."""
    low, high = _get_range(values[np.abs(values) < _MAX_MAGNITUDE])
    pad = (high - low) * 0.01 or max(abs(low) * 1e-6, 1)
    return AxisScale(low - pad, high + pad, low, high, (low, high), False, column_type)


def format_axis_number(value: float, digits: int = 4) -> str:
    """Format `value` compactly, such as 1,048, 2.5M or 1e+15."""
    if np.isinf(value):
        return "∞" if value > 0 else "−∞"
    for size, suffix in ((1e15, None), (1e12, "T"), (1e9, "B"), (1e6, "M")):
        if abs(value) >= size and (
            suffix is None or (abs(value) < 1000 * size and len(f"{value / size:.{digits}g}") <= 6)
        ):
            text = f"{value / size:.{digits}g}{suffix}" if suffix else f"{value:.{digits}g}"
            break
    else:
        text = f"{value + 0.0:,.{max(digits, len(f'{abs(value):.0f}'))}g}"
    return "−" + text[1:] if value < 0 else text


def _compute_time_ticks(low: float, high: float, limit: int) -> tuple[Floats, list[str]]:
    """Return the finest round timestamps and their labels that give at most `limit` ticks."""
    ends = np.array([low, high]).astype(np.int64).astype("M8[us]")
    for unit, steps in reversed(_TIME_STEPS.items()):
        first, last = ends.astype(f"M8[{unit}]").astype(np.int64).tolist()
        for step in steps:
            if last // step - first // step <= limit:
                counts = np.arange(first // step + 1, last // step + 1) * step
                timestamps = counts.astype(f"M8[{unit}]")
                labels = [str(timestamp).replace("T", "\n") for timestamp in timestamps]
                return timestamps.astype("M8[us]").astype(np.float64), labels
    return np.empty(0), []
