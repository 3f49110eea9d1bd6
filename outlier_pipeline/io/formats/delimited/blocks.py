"""Splits the body of a file into blocks of complete records, and validates each record."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.io.formats.base import AmbiguousRecordError
from outlier_pipeline.io.formats.delimited.classification import BlockClassifier
from outlier_pipeline.io.formats.delimited.dialect import Dialect
from outlier_pipeline.io.formats.delimited.records import RecordIndex, index_records
from outlier_pipeline.io.formats.delimited.syntax_detection import (
    find_backslash_escape,
    find_unpaired_quote,
)
from outlier_pipeline.io.formats.delimited.text import TextFile
from outlier_pipeline.io.formats.limits import MAX_RECORD_BYTES
from outlier_pipeline.io.formats.structure.records import RecordKind
from outlier_pipeline.io.formats.structure.validation import FOOTNOTE_PATTERN
from outlier_pipeline.spec.read_options import ReadOptions

BLOCK_BYTES = 8 << 20


@dataclass(frozen=True, eq=False)
class RecordBlock:
    """The record positions of one block, which starts at byte `offset` of the file."""

    offset: int
    record_offsets: NDArray[np.uint32]
    """See `RecordIndex.record_offsets`."""
    record_indices: Indices | None
    """The record index of each row, or None if every record is a row."""
    is_regular: bool
    """Whether Polars can parse the block without preprocessing."""
    is_unterminated: bool
    """Whether the last line lacks a terminator. One is added in memory, but never written."""
    has_valid_quotes: bool
    """See `RecordIndex.has_valid_quotes`."""
    non_data_offsets: dict[RecordKind, Indices]
    """The file offsets of the nonblank records that are not rows."""

    @property
    def row_count(self) -> int:
        indices = self.record_indices
        return len(self.record_offsets) - 1 if indices is None else len(indices)

    def get_row_spans(self, rows: Indices) -> tuple[Indices, Indices]:
        """Return the start and stop offsets of `rows` within the block."""
        records = rows if self.record_indices is None else self.record_indices[rows]
        starts, stops = self.record_offsets[records], self.record_offsets[records + 1]
        return starts.astype(np.intp), stops.astype(np.intp)


def iter_record_blocks(
    text: TextFile, dialect: Dialect, options: ReadOptions, footer_bytes: int, block_bytes: int
) -> Iterator[tuple[RecordBlock, RecordIndex]]:
    """Yield at least one block with its index, whose `data` may extend past the last record."""
    offset, size, validator = dialect.body_start, block_bytes, _RecordValidator(text, dialect)
    classifier = BlockClassifier(text, dialect, options)
    while True:
        data, remaining = text.read_bytes(offset, offset + size), text.size - footer_bytes - offset
        data, is_last = data[:remaining], len(data) < size or size >= remaining
        is_unterminated = is_last and len(data) > 0 and not data.endswith((b"\n", b"\r"))
        # A CR at the end of a block may be the first byte of a CRLF.
        data = data + b"\n" * is_unterminated if is_last else data.removesuffix(b"\r")
        records = index_records(data, dialect.syntax)
        length = int(records.record_offsets[-1])
        _check_quoting(text, options, records, offset, is_last=is_last)
        skip_mask, non_data_offsets = classifier.classify_records(records, offset)
        validator.check_records(records, offset, skip_mask)
        if records.invalid_quote_offset is not None or (is_last and length < len(data)):
            raise text.build_unterminated_record_error(offset + length, at_eof=True)
        if is_last:
            validator.check_last_record(options.footer_rows)
        elif not len(records):
            if size > MAX_RECORD_BYTES:
                raise text.build_unterminated_record_error(offset, at_eof=False)
            size *= 2
            continue
        row_records = np.flatnonzero(~skip_mask) if skip_mask.any() else None
        is_rectangular = bool((records.field_counts == len(dialect.header)).all())
        is_regular = records.is_regular and row_records is None and is_rectangular
        offsets = records.record_offsets.astype(np.uint32)
        yield (
            RecordBlock(
                offset,
                offsets,
                row_records,
                is_regular,
                is_unterminated,
                records.has_valid_quotes,
                non_data_offsets,
            ),
            records,
        )
        if is_last:
            return
        offset, size = offset + length, block_bytes


def _check_quoting(
    text: TextFile, options: ReadOptions, records: RecordIndex, offset: int, *, is_last: bool
) -> None:
    """Reject quotes that may follow another convention than the detected syntax."""
    if (
        options.quote is None
        and (start := find_unpaired_quote(records, is_last=is_last)) is not None
    ):
        message = "a quote in this record may be literal text, or may enclose the following lines"
        hint = "set input.quote: none; if cells are quoted, set input.quote: '\"'"
        raise text.build_error(offset + start, message, hint)
    if options.escape is None and (start := find_backslash_escape(records)) is not None:
        message = "a backslash in this record may escape the quote that follows it"
        hint = "set input.escape: '\\'; if it is literal text, set input.escape: none"
        raise text.build_error(offset + start, message, hint)


class _RecordValidator:
    """Checks the encoding, length and field count of the records in consecutive blocks."""

    def __init__(self, text: TextFile, dialect: Dialect) -> None:
        self._text, self._dialect, self._column_count = text, dialect, len(dialect.header)
        self._short_record_count = 0
        self._last_offset, self._last_field_count = 0, self._column_count

    def check_records(self, records: RecordIndex, offset: int, skip_mask: Mask) -> None:
        text, starts, column_count = self._text, records.record_offsets, self._column_count
        text.check_utf8(records.data, int(starts[-1]), offset)
        if starts[-1] > MAX_RECORD_BYTES and (too_long := np.diff(starts) > MAX_RECORD_BYTES).any():
            record_offset = offset + int(starts[too_long.argmax()])
            raise text.build_unterminated_record_error(record_offset, at_eof=False)
        rows = np.flatnonzero(~skip_mask)
        field_counts = records.field_counts[rows]
        invalid = rows[field_counts > column_count]
        if self._dialect.has_trailing_separator and len(invalid):
            start, stop = records.get_field_spans(invalid, column_count)
            invalid = invalid[(records.field_counts[invalid] > column_count + 1) | (start < stop)]
        if self._dialect.syntax.is_aligned:
            # In aligned columns, the position of a missing cell is unknown.
            invalid = rows[field_counts != column_count]
        if len(invalid):
            raise text.build_error(
                offset + int(starts[invalid[0]]),
                f"this record has {records.field_counts[invalid[0]]} fields, "
                f"but the header has {column_count}",
                f"quote any cell that contains {chr(records.separator)!r}; "
                "input.header_row, input.footer_rows, input.skip_rows and input.comment_prefix "
                "exclude lines that are not data",
            )
        if len(rows):
            self._short_record_count += int(np.count_nonzero(field_counts < column_count))
            self._last_offset = offset + int(starts[rows[-1]])
            self._last_field_count = int(field_counts[-1])

    def check_last_record(self, footer_rows: int) -> None:
        """Reject a file in which only the last record lacks fields, which indicates truncation."""
        if self._short_record_count == 1 and self._last_field_count < self._column_count:
            counts = f"{format_count(self._last_field_count, 'field')} of {self._column_count}"
            message = f"only the last record is short ({counts}); the file may have been cut off"
            hint = f"if that line is a footer, set input.footer_rows: {footer_rows + 1}"
            prefix = self._text.read_bytes(self._last_offset, self._last_offset + 80)
            if FOOTNOTE_PATTERN.match(prefix.decode(errors="replace").lstrip('"')):
                line = self._text.get_line_number(self._last_offset)
                message = f"{self._text.label}, line {line}: this record looks like a footnote"
                raise AmbiguousRecordError(message, {"footer_rows": footer_rows + 1}, hint=hint)
            raise self._text.build_error(self._last_offset, message, hint)
