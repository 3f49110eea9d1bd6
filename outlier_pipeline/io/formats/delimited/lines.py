"""Converts between line numbers and byte offsets, reading only as far as the last one requested."""

from collections.abc import Iterator, Sequence

import numpy as np

from outlier_pipeline.core.column import Indices
from outlier_pipeline.io.formats.delimited.records import CR, LF
from outlier_pipeline.io.formats.delimited.text import BOM, TextFile

_CHUNK_BYTES = 1 << 18


def find_line_offsets(text: TextFile, line_numbers: Sequence[int]) -> Indices:
    """Return the start offset of each of the one-based `line_numbers` that `text` has."""
    remaining, offsets = np.unique(np.array(line_numbers, dtype=np.intp)) - 1, []
    for starts in _iter_line_starts(text) if line_numbers else ():
        offsets += starts[remaining[remaining < len(starts)]].tolist()
        if not len(remaining := remaining[remaining >= len(starts)] - len(starts)):
            break
    return np.array(offsets, dtype=np.intp)


def get_line_numbers(text: TextFile, offsets: Sequence[int]) -> list[int]:
    """Return the one-based line number of each of the ascending `offsets`."""
    line_numbers = np.zeros(len(offsets), dtype=np.intp)
    for starts in _iter_line_starts(text):
        line_numbers += np.searchsorted(starts, offsets, side="right")
        if len(starts) and starts[-1] >= offsets[-1]:
            break
    return [int(number) for number in line_numbers]


def _iter_line_starts(text: TextFile) -> Iterator[Indices]:
    yield np.array([len(BOM) * (text.read_bytes(0, len(BOM)) == BOM)])
    offset = 0
    while data := text.read_bytes(offset, offset + _CHUNK_BYTES + 1):
        chunk = np.frombuffer(data + b"\0", np.uint8)[: _CHUNK_BYTES + 1]
        is_terminator = (chunk[:-1] == LF) | ((chunk[:-1] == CR) & (chunk[1:] != LF))
        yield offset + np.flatnonzero(is_terminator) + 1
        offset += _CHUNK_BYTES
