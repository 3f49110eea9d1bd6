"""Groups cells by pattern: the cell's text with each digit replaced by 9.

Millions of cells share a few patterns, so a grammar parses each pattern only once.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import Indices, Mask

type ByteArray = NDArray[np.uint8]

CELL_TERMINATOR = 0
ASCII_ZERO = ord("0")


def pack_cells(text: pl.Series) -> ByteArray:
    """Return the bytes of the non-null cells, each followed by `CELL_TERMINATOR`."""
    joined: bytes = text.str.join("\0").cast(pl.Binary).item()
    return np.frombuffer(joined + b"\0", np.uint8)


def unpack_cells(data: bytes) -> pl.Series:
    return pl.Series([data[:-1].decode()]).str.split("\0").explode()


def is_digit(data: ByteArray) -> Mask:
    return data - np.uint8(ASCII_ZERO) < 10


def find_leading_zeros(data: ByteArray) -> Mask:
    """Return a mask of the zeros that start a number, as in 007 and 0.5."""
    zero_mask: Mask = data == ASCII_ZERO
    previous = data[:-1]
    zero_mask[1:] &= ~(is_digit(previous) | (previous == ord(".")) | (previous == ord(",")))
    return zero_mask


class PatternIndex:
    """The patterns of `text` that match `regex`. `text` must be non-empty and have no nulls."""

    def __init__(self, text: pl.Series, regex: str, *, keep_leading_zeros: bool = False) -> None:
        data = pack_cells(text)
        if len(data) - np.count_nonzero(data) != len(text):
            data = pack_cells(text.str.replace_all("\0", "?", literal=True))
        digit_mask = is_digit(data)
        if keep_leading_zeros:
            digit_mask &= ~find_leading_zeros(data)
        masked = np.maximum(data, digit_mask.view(np.uint8) * np.uint8(ord("9"))).tobytes()
        first_pattern = masked[: masked.index(CELL_TERMINATOR) + 1]
        self._data, self._row_count, self._regex = data, len(text), regex
        self._is_uniform = (
            len(first_pattern) * len(text) == len(masked) and first_pattern * len(text) == masked
        )
        self._patterns = unpack_cells(first_pattern if self._is_uniform else masked)
        self._starts: Indices | None = None

    def __iter__(self) -> Iterator[tuple[str, Indices]]:
        """Yield each pattern with the ascending indices of its cells."""
        distinct = self._patterns.unique()
        distinct = distinct.filter(distinct.str.contains(self._regex))
        if distinct.is_empty():
            return
        if self._is_uniform:
            yield distinct[0], np.arange(self._row_count)
            return
        codes = self._patterns.cast(pl.Enum(distinct), strict=False).to_physical()
        pattern_codes = codes.fill_null(len(distinct)).to_numpy()
        order = np.argsort(pattern_codes, kind="stable")
        ends = np.cumsum(np.bincount(pattern_codes))
        yield from zip(distinct, np.split(order, ends[: len(distinct)]), strict=False)

    def gather_bytes(self, indices: Indices, width: int) -> ByteArray:
        """Return one row of bytes for each of `indices`, whose cells share a pattern."""
        if self._is_uniform:
            return self._data.reshape(self._row_count, -1)
        if self._starts is None:
            self._starts = np.concatenate([[0], np.flatnonzero(self._data == CELL_TERMINATOR) + 1])
        windows = np.lib.stride_tricks.sliding_window_view(self._data, width)
        return windows[self._starts[indices]]
