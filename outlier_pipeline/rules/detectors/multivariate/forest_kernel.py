"""The forest traversal as a Numba kernel. `ForestModel.sum_path_lengths` is its reference."""

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Floats

# Enough independent traversals to hide memory latency, and few enough to fit in the L1 cache.
LANE_COUNT = 64


def accumulate_path_lengths(
    points: Floats,
    offsets: NDArray[np.uint32],
    split_values: Floats,
    lengths: Floats,
    depth: int,
    totals: Floats,
) -> None:
    """Write each point's sum of leaf path `lengths` over all trees to `totals`.

    `offsets` are the split features times `LANE_COUNT`. Unsigned indices avoid Numba's check for
    negative indices.
    """
    feature_count, count = points.shape
    leaf_count, one = np.uint64(split_values.shape[1]), np.uint64(1)
    tile = np.zeros(feature_count * LANE_COUNT)
    nodes = np.empty(LANE_COUNT, np.uint64)
    sums = np.empty(LANE_COUNT)
    for start in range(0, count, LANE_COUNT):
        tile_rows = min(LANE_COUNT, count - start)
        for feature in range(feature_count):
            for row in range(tile_rows):
                tile[feature * LANE_COUNT + row] = points[feature, start + row]
        for row in range(LANE_COUNT):
            sums[row] = 0.0
        for tree in range(len(split_values)):
            offset, splits, length = offsets[tree], split_values[tree], lengths[tree]
            # The top three nodes are the same for every row, so these loops become SIMD.
            root, left, right = np.uint64(offset[1]), np.uint64(offset[2]), np.uint64(offset[3])
            root_split, left_split, right_split = splits[1], splits[2], splits[3]
            for row in range(LANE_COUNT):
                lane = np.uint64(row)
                first = np.uint64(tile[root + lane] > root_split)
                if_left = np.uint64(tile[left + lane] > left_split)
                if_right = np.uint64(tile[right + lane] > right_split)
                second = (first & if_right) | ((first ^ one) & if_left)
                nodes[lane] = np.uint64(4) + first + first + second
            for _ in range(depth - 2):
                for row in range(LANE_COUNT):
                    lane = np.uint64(row)
                    node = nodes[lane]
                    above = tile[np.uint64(offset[node]) + lane] > splits[node]
                    nodes[lane] = node + node + np.uint64(above)
            for row in range(LANE_COUNT):
                sums[row] += length[nodes[row] - leaf_count]
        for row in range(tile_rows):
            totals[start + row] = sums[row]
