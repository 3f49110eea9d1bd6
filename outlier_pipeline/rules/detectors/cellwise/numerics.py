"""Array functions whose result for a row does not depend on the other rows."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from outlier_pipeline.core.column import Floats, Mask

_MAD_TO_STD = 1.4826


def sum_in_order(terms: Iterable[Floats]) -> Floats:
    """Add `terms` sequentially. `np.sum` changes its order of addition with the array's shape."""
    return reduce(np.add, terms)


def quantize(values: Floats, limit: float) -> Floats:
    """Clip `values` to `limit` and round them to multiples of 2**-16.

    A product of two such matrices is exact in float64, so BLAS may add in any order.
    """
    return np.rint(np.clip(values, -limit, limit) * 65536) / 65536


def compute_t_density(residuals: Floats, scale: Floats | float, dof: float) -> Floats:
    """Return the density of Student's t distribution with `dof` degrees of freedom."""
    constant = math.exp(math.lgamma((dof + 1) / 2) - math.lgamma(dof / 2)) / (dof * math.pi) ** 0.5
    densities: Floats = (
        constant / scale * np.exp(-(dof + 1) / 2 * np.log1p((residuals / scale) ** 2 / dof))
    )
    return densities


def estimate_scale(residuals: Floats) -> float:
    """Return a robust standard deviation about 0, which is positive even if most values are 0."""
    sizes = np.abs(residuals)
    median, upper_decile = np.quantile(sizes, [0.5, 0.9])
    return float(max(_MAD_TO_STD * median, upper_decile / 2.5) or sizes.mean()) + 1e-9


def round_to_step(values: Floats, step: Floats | float) -> Floats:
    """Round to a multiple of `step`, a power of 10, giving the float nearest to that decimal."""
    inverse = np.maximum(np.rint(1 / step), 1)
    return np.where(step < 1, np.rint(values * inverse) / inverse, np.rint(values / step) * step)


def is_multiple(values: Floats, step: Floats | float) -> Mask:
    """Return where `values` are multiples of `step`, within floating-point error."""
    ratios = values / step
    return np.abs(ratios - np.rint(ratios)) <= 1e-14 * np.abs(ratios)
