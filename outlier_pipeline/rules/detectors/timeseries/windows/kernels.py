"""Loops over windows for Numba. `RollingMedians` is their reference.

Indices are unsigned, which spares a test for negatives and lets the loops become SIMD.
"""

import numpy as np

from outlier_pipeline.core.column import Floats, Indices, Mask

_STRIDE = 16


def compute_rolling_medians(
    values: Floats,
    first_window: Floats,
    starts: Indices,
    ends: Indices,
    medians: Floats,
    mads: Floats,
) -> None:
    """Keeps one window sorted as it moves. `first_window` is the first row's, already sorted."""
    one, max_size = np.uint64(1), 0
    for row in range(len(starts)):
        max_size = max(max_size, ends[row] - starts[row])
    # Two buffers alternate. Each is padded with -inf before and inf after, to avoid branches.
    buffer_size = max_size + 2 * _STRIDE
    buffers = np.full(2 * buffer_size, np.inf)
    buffers[0] = buffers[buffer_size] = -np.inf
    current, scratch = one, np.uint64(buffer_size + 1)
    for offset in range(len(first_window)):
        buffers[offset + 1] = first_window[offset]
    start, end, count, nearest_start = starts[0], ends[0], len(first_window), 0

    for row in range(len(starts)):
        if row and starts[row] == start and ends[row] == end:
            medians[row], mads[row] = medians[row - 1], mads[row - 1]
            continue
        if starts[row] >= end:
            for offset in range(count + 1):
                buffers[current + np.uint64(offset)] = buffers[scratch + np.uint64(offset)] = np.inf
            start, end, count = starts[row], starts[row], 0
        while start < starts[row] or end < ends[row]:
            leaving = entering = np.inf
            if start < starts[row]:
                leaving, start = values[np.uint64(start)], start + 1
            if end < ends[row]:
                entering, end = values[np.uint64(end)], end + 1
            count = end - start
            # One pass without a branch drops one value and merges the other in.
            for offset in range((count + _STRIDE) // _STRIDE * _STRIDE):
                index = current + np.uint64(offset)
                before, value, after = buffers[index - one], buffers[index], buffers[index + one]
                low = before if before < leaving else value
                high = value if value < leaving else after
                high = high if high < entering else entering
                buffers[scratch + np.uint64(offset)] = low if low > high else high
            buffers[scratch + np.uint64(count + 1)] = np.inf
            current, scratch = scratch, current
        if count == 0:
            medians[row] = mads[row] = np.nan
            continue

        low_middle, high_middle = np.uint64((count - 1) >> 1), np.uint64(count >> 1)
        median = buffers[current + low_middle] * 0.5 + buffers[current + high_middle] * 0.5
        # The half of the values nearest the median is contiguous, from `nearest_start`.
        run_length, nearest_start = low_middle + one, 0
        for offset in range(count >> 1):
            index = current + np.uint64(offset)
            nearest_start += median - buffers[index] > buffers[index + run_length] - median
        index = current + np.uint64(nearest_start)
        mad = following = max(median - buffers[index], buffers[index + low_middle] - median)
        if low_middle != high_middle:
            following = min(median - buffers[index - one], buffers[index + run_length] - median)
        medians[row], mads[row] = median, mad * 0.5 + following * 0.5


def screen_candidates(
    values: Floats,
    lows: Floats,
    highs: Floats,
    starts: Indices,
    ends: Indices,
    candidate_mask: Mask,
) -> None:
    """A median can lie beyond a limit only if half of its window does. Counting needs no sort."""
    for row in range(len(starts)):
        start, count = np.uint64(starts[row]), ends[row] - starts[row]
        low, high, below, above = lows[row], highs[row], 0, 0
        for offset in range(count):
            value = values[start + np.uint64(offset)]
            below += value <= low
            above += value >= high
        candidate_mask[row] = 2 * max(below, above) >= count
