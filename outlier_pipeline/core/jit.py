"""Compiles kernels with Numba, which is imported only for inputs large enough to benefit."""

from collections.abc import Callable
from functools import cache
from typing import Any


@cache
def compile_kernel(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Return `kernel` as machine code that releases the GIL and does no bounds checking."""
    import numba

    try:
        machine_code: Callable[..., Any] = numba.njit(nogil=True, cache=True)(kernel)
    except RuntimeError:
        # Neither the installation nor the user's cache directory is writable.
        machine_code = numba.njit(nogil=True)(kernel)
    return machine_code
