"""The median and MAD of each window: by sorting them all, or by a compiled sliding window."""

from itertools import pairwise

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask
from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.rules.detectors.timeseries.windows import kernels

MIN_CELLS_TO_COMPILE = 20_000_000
_BLOCK_CELLS = 100_000
_LONG_WINDOW_ROWS = 200


class RollingMedians:
    """Windows are given by their starts and ends among finite values. An empty one gives NaN."""

    def __init__(self, values: Floats) -> None:
        self.values = values

    @np.errstate(over="ignore", invalid="ignore")
    def compute_medians_and_mads(self, starts: Indices, ends: Indices) -> tuple[Floats, Floats]:
        medians, mads = np.full((2, len(starts)), np.nan)
        nonempty = np.flatnonzero(ends > starts)
        counts = (ends - starts)[nonempty]
        # Windows are batched by size, so that one long window does not pad all the others.
        exponents = np.frexp(counts)[1]
        for exponent in np.unique(exponents):
            batch = nonempty[exponents == exponent]
            for rows in np.array_split(
                batch, min(len(batch), (len(batch) << int(exponent)) // _BLOCK_CELLS + 1)
            ):
                sizes = ends[rows] - starts[rows]
                offsets = np.arange(sizes.max())
                windows = self.values.take(starts[rows, None] + offsets, mode="clip")
                windows[offsets >= sizes[:, None]] = np.inf
                medians[rows] = _compute_row_medians(windows, sizes)
                mads[rows] = _compute_row_medians(np.abs(windows - medians[rows, None]), sizes)
        return medians, mads

    def find_candidates(
        self, centers: Floats, radii: Floats, starts: Indices, ends: Indices
    ) -> Mask:
        """Return False only where a value is certainly within `radii` of its window's median."""
        return np.ones(len(centers), dtype=bool)


class CompiledRollingMedians(RollingMedians):
    def __init__(self, values: Floats) -> None:
        super().__init__(_make_read_only(values))
        self._compute_medians, self._screen_candidates = (
            compile_kernel(kernels.compute_rolling_medians),
            compile_kernel(kernels.screen_candidates),
        )

    def compute_medians_and_mads(self, starts: Indices, ends: Indices) -> tuple[Floats, Floats]:
        medians, mads = np.empty((2, len(starts)))
        sizes, restarts = ends - starts, {0, len(starts)}
        if sizes.max(initial=0) > _LONG_WINDOW_ROWS:
            # Where a long window changes much, sorting it again is faster than updating it.
            changes = np.minimum(np.diff(starts) + np.diff(ends), sizes[:-1] + sizes[1:])
            restarts.update((np.flatnonzero(changes > _LONG_WINDOW_ROWS) + 1).tolist())
        for first, last in pairwise(sorted(restarts)):
            window = np.sort(self.values[starts[first] : ends[first]])
            rows = slice(first, last)
            self._compute_medians(
                self.values, window, starts[rows], ends[rows], medians[rows], mads[rows]
            )
        return medians, mads

    def find_candidates(
        self, centers: Floats, radii: Floats, starts: Indices, ends: Indices
    ) -> Mask:
        if (ends - starts).max() > _LONG_WINDOW_ROWS:
            return super().find_candidates(centers, radii, starts, ends)
        candidate_mask = np.empty(len(centers), dtype=bool)
        self._screen_candidates(
            self.values, centers - radii, centers + radii, starts, ends, candidate_mask
        )
        return candidate_mask


def _make_read_only(values: Floats) -> Floats:
    """Numba would compile separately for writable and for read-only arrays."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


def _compute_row_medians(windows: Floats, sizes: Indices) -> Floats:
    windows.sort(axis=1)
    rows = np.arange(len(sizes))
    row_medians: Floats = windows[rows, (sizes - 1) // 2] * 0.5 + windows[rows, sizes // 2] * 0.5
    return row_medians
