"""Compiled column extraction from a regular block, several times faster than Polars' parser.

Importing this module loads Numba, which is worthwhile only for a large file. Indices are unsigned
so that Numba omits its negative-index check.
"""

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from outlier_pipeline.core.bitmask import Bitmask
from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.jit import compile_kernel
from outlier_pipeline.io.formats.delimited.records import QUOTE, RecordIndex
from outlier_pipeline.io.parsing.patterns import CELL_TERMINATOR, ByteArray

_ONE, _WORD_BYTES = np.uint64(1), np.uint64(8)


def pack_columns(records: RecordIndex, field_count: int, columns: Sequence[int]) -> list[ByteArray]:
    """Return the terminated cells of each of `columns`, unquoted but not trimmed.

    Each record must have `field_count` fields, and `columns` must not contain duplicates.
    """
    offsets = np.empty((len(records), field_count + 1), dtype=np.uint32)
    locate_fields, copy_column = compile_kernel(_locate_fields), compile_kernel(_copy_column)
    locate_fields(records.separator_bitmask, records.record_offsets, records.end_offsets, offsets)
    data, words, packed = records.byte_array, _view_words(records.byte_array), []
    buffer = np.empty(len(data) + 8, dtype=np.uint8)
    for column in map(np.uint64, columns):
        length = copy_column(data, words, offsets, column, buffer, _view_words(buffer))
        packed.append(buffer[:length])
        buffer = buffer[length:]
    return packed


def _view_words(data: ByteArray) -> NDArray[np.uint64]:
    """Return an overlapping view with the 64-bit word that starts at each byte."""
    return np.ndarray(max(len(data) - 7, 0), np.uint64, data, strides=(1,))


def _locate_fields(
    separators: Bitmask, starts: Indices, stops: Indices, offsets: NDArray[np.uint32]
) -> None:
    """Fill `offsets` with the start of each field, and of one field past the last."""
    word_index, word, field_count = np.uint64(0), separators[0], np.uint64(offsets.shape[1] - 1)
    for row in range(len(offsets)):
        offsets[row, 0], offsets[row, field_count] = starts[row], stops[row] + 1
        for field in range(_ONE, field_count):
            while not word:
                word_index += _ONE
                word = separators[word_index]
            bit: np.uint64 = trailing_zeros(word)  # type: ignore[call-arg]
            offsets[row, field] = np.uint64(64) * word_index + bit + _ONE
            word &= word - _ONE


def _copy_column(
    data: ByteArray,
    words: NDArray[np.uint64],
    offsets: NDArray[np.uint32],
    column: np.uint64,
    cells: ByteArray,
    cell_words: NDArray[np.uint64],
) -> np.uint64:
    """Copy `column` into `cells`, and return the number of bytes written."""
    length = np.uint64(0)
    for row in range(len(offsets)):
        position, stop = np.uint64(offsets[row, column]), offsets[row, column + _ONE] - _ONE
        quote_length = np.uint64(data[position] == QUOTE)
        if quote_length or stop >= np.uint64(len(words)):
            position += quote_length
            while position < stop - quote_length:
                cells[length] = data[position]
                length += _ONE
                # A doubled quote is copied once.
                position += _ONE + np.uint64(data[position] == QUOTE)
        else:
            # Bytes that are copied past the end of the cell are overwritten by the next cell.
            cell_words[length], offset = words[position], _WORD_BYTES
            while position + offset < stop:
                cell_words[length + offset] = words[position + offset]
                offset += _WORD_BYTES
            length += stop - position
        cells[length] = CELL_TERMINATOR
        length += _ONE
    return length
