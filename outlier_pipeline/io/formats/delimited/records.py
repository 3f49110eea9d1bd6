"""Indexes the records and fields of UTF-8 delimited text.

Polars' CSV reader does not validate quoting: two unescaped quotes, as in `5" pipe`, make it lose
rows. The structure is therefore indexed here, and Polars only parses regular or normalized blocks.
"""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core import bitmask
from outlier_pipeline.core.bitmask import Bitmask
from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.io.formats.delimited.quoting import find_field_quotes, iter_comment_spans
from outlier_pipeline.io.formats.delimited.syntax import Syntax

QUOTE, SPACE, TAB, LF, CR = b'" \t\n\r'


@dataclass(frozen=True, eq=False)
class RecordIndex:
    """The complete records at the start of `data`, blank ones included."""

    data: bytes
    syntax: Syntax
    record_offsets: Indices
    """The start offset of each record, followed by the stop offset of the last one."""
    separator_bitmask: Bitmask
    has_carriage_returns: bool
    is_regular: bool
    """Whether the records conform to RFC 4180, apart from their separator and LF terminators."""
    has_valid_quotes: bool
    """Whether each quote delimits a field or is escaped, so any record can be indexed alone."""
    quoted_terminators: Bitmask | None
    """The line terminators inside quoted cells, if there are any."""
    invalid_quote_offset: int | None
    """The offset of an opening quote without a valid closing quote. The records end before it."""

    def __len__(self) -> int:
        return len(self.record_offsets) - 1

    @property
    def separator(self) -> int:
        return ord(self.syntax.separator)

    @property
    def byte_array(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, dtype=np.uint8)

    @cached_property
    def first_separator_indices(self) -> Indices:
        """For each of `record_offsets`, the index of the next entry in `separator_offsets`."""
        return bitmask.count_set_bits_before(self.separator_bitmask, self.record_offsets)

    @cached_property
    def field_counts(self) -> Indices:
        return np.diff(self.first_separator_indices) + 1

    @cached_property
    def separator_offsets(self) -> Indices:
        return bitmask.find_set_bits(self.separator_bitmask)

    @cached_property
    def end_offsets(self) -> Indices:
        """The offset of each record's line terminator."""
        last, data = self.record_offsets[1:] - 1, self.byte_array
        if self.has_carriage_returns:
            last -= (data[last] == LF) & (data[last - 1] == CR) & (last > self.record_offsets[:-1])
        return last

    @cached_property
    def content_mask(self) -> Bitmask:
        """The bytes that are neither whitespace nor a separator."""
        data, separator = self.byte_array, self.separator
        return bitmask.build_bitmasks(data, lambda chunk: (chunk > SPACE) & (chunk != separator))[0]

    def count_content_bytes(self, offsets: Indices) -> Indices:
        """Return the number of `content_mask` bytes before each of `offsets`."""
        return bitmask.count_set_bits_before(self.content_mask, offsets)

    @cached_property
    def first_bytes(self) -> NDArray[np.uint8]:
        return self.byte_array.take(self.record_offsets[:-1])

    @cached_property
    def blank_mask(self) -> Mask:
        """The records that contain only separators and whitespace."""
        mask: Mask = (self.first_bytes <= SPACE) | (self.first_bytes == self.separator)
        return np.diff(self.count_content_bytes(self.record_offsets)) == 0 if mask.any() else mask

    def find_prefix(self, prefix: bytes, *, is_exact: bool = False) -> Indices:
        """Return the records that start with `prefix`, or that equal it if `is_exact`."""
        indices, starts = np.flatnonzero(self.first_bytes == prefix[0]), self.record_offsets
        if len(indices):
            lengths = self.end_offsets[indices] - starts[indices]
            indices = indices[lengths == len(prefix) if is_exact else lengths >= len(prefix)]
        for position, byte in enumerate(prefix):
            if not len(indices):
                break
            indices = indices[self.byte_array[starts[indices] + position] == byte]
        return indices

    def get_field_spans(self, records: Indices, index: Indices | int) -> tuple[Indices, Indices]:
        """Return the start and stop offsets of field `index` in `records`.

        A field that a record lacks is an empty span at the end of the record.
        """
        stops, field_counts = self.end_offsets[records], self.field_counts[records]
        separators = self.separator_offsets if len(self.separator_offsets) else stops
        separator_indices = self.first_separator_indices[records] + index
        end = np.where(
            index < field_counts - 1, separators.take(separator_indices, mode="clip"), stops
        )
        start = np.where(
            index < field_counts, separators.take(separator_indices - 1, mode="clip") + 1, stops
        )
        return np.where(index == 0, self.record_offsets[records], start), end

    def decode_fields(self, record: int) -> list[str]:
        """Return the cells of `record`, unquoted and trimmed."""
        first, last = self.first_separator_indices[record : record + 2]
        separators = self.separator_offsets[first:last].tolist()
        boundaries = [self.record_offsets[record] - 1, *separators, self.end_offsets[record]]
        cells = (
            self.data[a + 1 : b].decode(errors="replace").strip() for a, b in pairwise(boundaries)
        )
        return [self.syntax.unquote_cell(cell).strip() for cell in cells]


def index_records(data: bytes, syntax: Syntax, *, is_complete: bool = False) -> RecordIndex:
    """Index the complete records in `data`, which must start at a record boundary.

    `is_complete` states that an earlier index found a record boundary at the end of `data`.
    """
    byte_array, separator = np.frombuffer(data, dtype=np.uint8), ord(syntax.separator)
    quote = ord(syntax.quote) if syntax.quote else None
    tokens = [separator, LF, *(byte for byte in (CR, quote) if byte and byte in data)]
    masks = bitmask.build_bitmasks(byte_array, *(partial(np.equal, byte) for byte in tokens))
    mask_by_token = dict(zip(tokens, masks, strict=True))
    separators, terminators = mask_by_token[separator], mask_by_token[LF]
    delimiters, lone_returns = separators | terminators, None
    if (returns := mask_by_token.get(CR)) is not None:
        delimiters |= returns
        lone_returns = returns & ~bitmask.shift_backward(terminators)
        terminators |= lone_returns
    if syntax.is_aligned:
        separators = _build_bitmask(data, _find_alignment_separators(byte_array))

    is_regular = not syntax.is_aligned and (quote == QUOTE or QUOTE not in data)
    has_valid_quotes, invalid_quote, quoted_terminators = True, None, None
    if quote and (quotes := mask_by_token.get(quote)) is not None:
        is_regular &= quote == QUOTE
        if syntax.escape and syntax.escape.encode() in data:
            escapes = re.finditer(re.escape(syntax.escape.encode()) + b".", data, re.DOTALL)
            quotes &= ~_build_bitmask(data, [match.end() - 1 for match in escapes])
            is_regular = False
        quoted_mask = bitmask.compute_prefix_xor(quotes)
        delimiters |= quotes
        # A quote at the end of the block may be followed by a delimiter in the next block.
        delimiters[len(data) >> 6] |= np.uint64(1 << (len(data) & 63))
        invalid_opening = quoted_mask & ~bitmask.shift_forward(delimiters, set_first=True)
        if (
            (quotes & (invalid_opening | ~quoted_mask & ~bitmask.shift_backward(delimiters))).any()
            or (not syntax.has_multiline_cells and (terminators & quoted_mask).any())
            or any(quote in data[start:stop] for start, stop in iter_comment_spans(data, syntax))
        ):
            has_valid_quotes = is_regular = False
            quote_offsets, invalid_quote = find_field_quotes(data, syntax, is_complete=is_complete)
            quoted_mask = bitmask.compute_prefix_xor(_build_bitmask(data, quote_offsets))
        separators &= ~quoted_mask
        if (quoted := terminators & quoted_mask).any():
            terminators, quoted_terminators = terminators ^ quoted, quoted
    if lone_returns is not None and (lone_returns & terminators).any():
        is_regular = False
    offsets = np.concatenate([[0], bitmask.find_set_bits(terminators) + 1])
    return RecordIndex(
        data,
        syntax,
        offsets,
        separators,
        returns is not None,
        is_regular,
        has_valid_quotes,
        quoted_terminators,
        invalid_quote,
    )


def _build_bitmask(data: bytes, offsets: Indices | list[int]) -> Bitmask:
    flags = np.zeros(len(data), dtype=np.uint8)
    flags[offsets] = 1
    return bitmask.build_bitmasks(flags, partial(np.equal, 1))[0]


def _find_alignment_separators(byte_array: NDArray[np.uint8]) -> Indices:
    """Return the offset of the first space of each run that is between two cells of a line."""
    padded = np.pad(byte_array, 1, constant_values=LF)
    starts, stops = np.flatnonzero(np.diff(padded == SPACE)).reshape(-1, 2).T
    is_at_edge = np.isin(padded[starts], (CR, LF)) | np.isin(padded[stops + 1], (CR, LF))
    offsets: Indices = starts[~is_at_edge]
    return offsets


def count_lines(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
