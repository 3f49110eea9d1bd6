"""Dictionary-encodes packed text of low cardinality, such as a group key."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.io.parsing.patterns import CELL_TERMINATOR, ByteArray, unpack_cells

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def factorize_packed_cells(data: ByteArray) -> tuple[pl.Series, NDArray[np.uint32]]:
    """Return the distinct cells of `data`, and each cell's index into them."""
    indices = np.empty(np.count_nonzero(data == CELL_TERMINATOR), dtype=np.uint32)
    slots = np.zeros((2 << len(indices).bit_length(), 2), dtype=np.uint32)
    distinct = np.empty_like(data)
    length = compile_kernel(_factorize_kernel)(data, slots, distinct, indices)
    return unpack_cells(distinct[:length].tobytes()), indices


def _factorize_kernel(
    data: ByteArray, slots: NDArray[np.uint32], distinct: ByteArray, indices: NDArray[np.uint32]
) -> np.uint64:
    """Fill `distinct` and `indices`, and return the byte length of `distinct`.

    `slots` is a hash table. Each entry is a cell's 1-based offset in `distinct`, and its index.
    """
    one, slot_mask = np.uint64(1), np.uint64(len(slots) - 1)
    offset, length, distinct_count = np.uint64(0), np.uint64(0), 0
    for row in range(len(indices)):
        start, cell_hash = offset, np.uint64(0)
        while data[offset] != CELL_TERMINATOR:
            cell_hash = (cell_hash + data[offset]) * _HASH_MULTIPLIER
            offset += one
        offset += one
        size, slot = offset - start, (cell_hash >> np.uint64(32)) & slot_mask
        while slots[slot, 0]:
            stored_offset, match_length = np.uint64(slots[slot, 0]) - one, np.uint64(0)
            while (
                match_length < size
                and distinct[stored_offset + match_length] == data[start + match_length]
            ):
                match_length += one
            if match_length == size:
                break
            slot = (slot + one) & slot_mask
        if not slots[slot, 0]:
            slots[slot, 0], slots[slot, 1] = length + one, distinct_count
            for byte_index in range(size):
                distinct[length + byte_index] = data[start + byte_index]
            length, distinct_count = length + size, distinct_count + 1
        indices[row] = slots[slot, 1]
    return length
