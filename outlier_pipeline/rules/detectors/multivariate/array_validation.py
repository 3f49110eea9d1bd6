"""Validated access to a fit's arrays, which may come from a corrupt lock."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.errors import SpecError

type Arrays = Mapping[str, NDArray[Any]]


def check_lock_array(condition: object, name: str) -> None:
    """Raise SpecError for the array `name` unless `condition` is true."""
    if not condition:
        message = f'the lock is corrupt: its array "{name}" is missing or does not fit the rule'
        raise SpecError(message, hint="write the lock again with `run-pipeline fit`")


def get_validated_array(
    arrays: Arrays, name: str, *shape: int | None, dtype: type[np.generic] = np.float64
) -> NDArray[Any]:
    """Return the array `name` if it is finite, non-empty and has `dtype` and `shape`.

    None in `shape` matches any length.
    """
    check_lock_array(name in arrays, name)
    array = arrays[name]
    check_lock_array(array.dtype == dtype and array.ndim == len(shape) and array.size, name)
    lengths = zip(shape, array.shape, strict=True)
    check_lock_array(all(expected in (None, actual) for expected, actual in lengths), name)
    check_lock_array(np.isfinite(array).all(), name)
    return np.ascontiguousarray(array)
