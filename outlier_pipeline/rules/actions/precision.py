"""Rounds new values to what their column can hold."""

from typing import Literal

import numpy as np
import polars as pl

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, ColumnType, Floats

# From here up, a float has no digits left for rounding to remove.
_MIN_INTEGRAL_FLOAT = 2.0**52
_MAX_EXACT_POWER_OF_TEN = 22


@np.errstate(over="ignore", invalid="ignore")
def round_to_column_precision(
    values: Floats, column_type: ColumnType, direction: Literal[-1, 0, 1] = 0
) -> Floats:
    """Return the nearest values that the column can hold: round down (-1), up (1) or either (0)."""
    if column_type.is_float32:
        float32_values = values.astype(np.float32)
        adjacent = np.nextafter(float32_values, np.float32(direction * np.inf if direction else 0))
        nearest, neighbor = _widen_float32(float32_values), _widen_float32(adjacent)
    elif column_type.kind == "date":
        resolution = min(column_type.resolution_microseconds, MICROSECONDS_PER_DAY)
        nearest = np.rint(values / resolution) * resolution
        neighbor = nearest + direction * resolution
    elif column_type.decimals is None or column_type.decimals > _MAX_EXACT_POWER_OF_TEN:
        return values
    else:
        scale = 10.0**column_type.decimals
        # Halves go away from zero, as in a spreadsheet.
        steps = np.trunc(values * scale + np.copysign(0.5, values))
        nearest = np.where(np.abs(steps) < _MIN_INTEGRAL_FLOAT, steps / scale, values)
        neighbor = (steps + direction) / scale
    return np.where((nearest - values) * direction < 0, neighbor, nearest) + 0.0


def _widen_float32(float32_values: np.typing.NDArray[np.float32]) -> Floats:
    """Convert through the shortest decimal representation, as the same number in a CSV would be."""
    return pl.Series(float32_values).cast(pl.String).cast(pl.Float64).to_numpy()
