"""Bitmasks with one bit per byte of a text, so that a scan reads an eighth of the data."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Indices, Mask

type Bitmask = NDArray[np.uint64]

_ONE = np.uint64(1)
_CHUNK_BYTES = 1 << 20


def build_bitmasks(
    byte_array: NDArray[np.uint8], *predicates: Callable[[NDArray[np.uint8]], Mask]
) -> list[Bitmask]:
    """Return one bitmask per predicate, with a padding bit for `count_set_bits_before`."""
    packed = np.zeros((len(predicates), (len(byte_array) // 64 + 1) * 8), dtype=np.uint8)
    for start in range(0, len(byte_array), _CHUNK_BYTES):
        chunk = byte_array[start : start + _CHUNK_BYTES]
        for row, predicate in zip(packed, predicates, strict=True):
            row[start // 8 :][: (len(chunk) + 7) // 8] = np.packbits(
                predicate(chunk), bitorder="little"
            )
    return list(packed.view("<u8"))


def find_set_bits(bits: Bitmask) -> Indices:
    byte_array = bits.view(np.uint8)
    nonzero_bytes = np.flatnonzero(byte_array != 0)
    values = byte_array[nonzero_bytes]
    # Line ends are rarely within eight bytes of each other; one bit per byte needs no unpacking.
    if not (values & (values - 1)).any():
        return nonzero_bytes * 8 + np.bitwise_count(values - 1)
    return np.flatnonzero(np.unpackbits(byte_array, bitorder="little").view(bool))


def shift_forward(bits: Bitmask, *, set_first: bool = False) -> Bitmask:
    """Set the bit after each set bit, and the first bit if `set_first`."""
    shifted = bits << _ONE
    shifted[1:] |= bits[:-1] >> 63
    shifted[0] |= np.uint64(set_first)
    return shifted


def shift_backward(bits: Bitmask) -> Bitmask:
    shifted = bits >> _ONE
    shifted[:-1] |= bits[1:] << 63
    return shifted


def compute_prefix_xor(bits: Bitmask) -> Bitmask:
    """Set the bits from each odd-numbered set bit up to, but excluding, the next one."""
    prefix_xor = bits.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        prefix_xor ^= prefix_xor << shift
    prefix_xor[1:] ^= -np.bitwise_xor.accumulate(prefix_xor[:-1] >> 63)
    return prefix_xor


def count_set_bits(bits: Bitmask) -> int:
    return int(np.bitwise_count(bits).sum())


def find_first_set_bit(bits: Bitmask) -> int:
    """Return the index of the first set bit. At least one bit must be set."""
    word = int((bits != 0).argmax())
    return word * 64 + int(find_set_bits(bits[word : word + 1])[0])


def count_set_bits_before(bits: Bitmask, indices: Indices) -> Indices:
    per_word = np.bitwise_count(bits)
    word = indices >> 6
    remaining_bits = bits[word] >> (indices & 63).astype(np.uint64)
    counts: Indices = np.cumsum(per_word, dtype=np.intp)[word] - np.bitwise_count(remaining_bits)
    return counts
