"""Keys for a binary search within all groups at once."""

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats


def build_group_sort_keys(
    groups: NDArray[np.integer] | int, values: Floats
) -> NDArray[np.complex128]:
    """Keys that order by group and then by value, as NumPy orders complex numbers."""
    keys = np.empty(len(values), np.complex128)
    keys.real, keys.imag = groups, values
    return keys
