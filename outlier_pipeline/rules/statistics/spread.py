"""The fallback for a spread of zero.

A zero MAD would flag every value that differs from the median, and skipping the group would miss a
single typo among constant prices.
"""

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.options import NumberOrPercent
from outlier_pipeline.rules.statistics.grouped import GroupedValues

MAD_PER_SIGMA = 0.6745
FALLBACK_SPREAD_NOTE = "The spread is zero, so a fallback spread was used."
ADJUSTABLE_FALLBACK_SPREAD_NOTE = FALLBACK_SPREAD_NOTE.replace(".", "; min_spread overrides it.")
BINARY_NOTE = "Every value is 0 or 1, so neither is flagged."

_RELATIVE_NOISE = 1e-12
MIN_DISTINCT_FROM_CENTER = 3
_MAX_LOG_FALLBACK = 0.35
_FALLBACK_FRACTION = 0.1


def compute_noise_floor(center: Floats, *, log: bool = False) -> Floats:
    """Return the largest spread around `center` that rounding error alone can cause."""
    return _RELATIVE_NOISE * (np.maximum(np.abs(center), 1) if log else np.abs(center))


def compute_fallback_mad(values: GroupedValues, *, log: bool = False) -> Floats:
    """Return each group's MAD of the values that differ from its median, within an upper limit.

    With too few such values, return a fraction of the median. `log` means `values` are logarithms.
    """
    absolute_median = np.abs(values.median)
    deviations = np.abs(values.sorted_values - values.broadcast_to_values(values.median))
    noise_floor = compute_noise_floor(values.median, log=log)
    tie_count = values.count_matches(deviations <= values.broadcast_to_values(noise_floor))
    limit = _MAX_LOG_FALLBACK if log else np.where(absolute_median > 0, absolute_median, np.inf)
    return np.where(
        values.sizes - tie_count >= MIN_DISTINCT_FROM_CENTER,
        np.minimum(values.compute_mad(skip_count=tie_count), limit),
        _FALLBACK_FRACTION if log else _FALLBACK_FRACTION * absolute_median,
    )


def resolve_min_spread(min_spread: NumberOrPercent, center: Floats, *, log: bool = False) -> Floats:
    """Convert `min_spread` to an absolute spread for each element of `center`."""
    floor = float(min_spread)
    if min_spread.is_relative and not log:
        return floor * np.abs(center)
    # On a log scale, a percentage is a constant distance, independent of `center`.
    return np.full_like(center, np.log1p(floor) if min_spread.is_relative else floor)


def find_binary_groups(values: GroupedValues) -> Mask:
    """Return a mask of the groups that contain only 0 and 1. A rare label is not an outlier."""
    binary: Mask = (values.minimum >= 0) & (values.maximum <= 1)
    if binary.any():
        binary &= values.count_matches((values.values == 0) | (values.values == 1)) == values.sizes
    return binary
