"""Compares the difference of two values with a limit, as their decimal text would compare."""

import numpy as np

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.parallel import scan_blocks

RELATIVE_TOLERANCE = 1e-15
"""A few units in the last place: in floats, 20.3 - 20.2 exceeds 0.1."""


def is_within_limit(first: Floats, second: Floats, limits: Floats | float) -> Mask:
    """Return whether each absolute difference is at most its limit. Infinities only equal."""
    if np.isscalar(limits) and not limits:
        return np.equal(first, second)
    result, all_limits = np.empty(len(first), dtype=bool), np.broadcast_to(limits, len(first))

    @np.errstate(over="ignore", invalid="ignore")
    def compare_block(block: slice) -> None:
        excess = np.abs(first[block] - second[block]) - all_limits[block]
        tolerance = RELATIVE_TOLERANCE * (np.abs(first[block]) + all_limits[block])
        np.less_equal(excess - tolerance, 0, out=result[block])

    scan_blocks(compare_block, len(first))
    return result
