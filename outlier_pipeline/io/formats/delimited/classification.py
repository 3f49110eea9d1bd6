"""Finds the non-data records of a block from its index, and decodes only the candidates."""

import numpy as np

from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.io.formats.delimited.block_parser import split_records
from outlier_pipeline.io.formats.delimited.dialect import Dialect
from outlier_pipeline.io.formats.delimited.records import SPACE, RecordIndex
from outlier_pipeline.io.formats.delimited.text import BOM, TextFile
from outlier_pipeline.io.formats.structure.records import RecordKind, match_total_pattern
from outlier_pipeline.spec.read_options import ReadOptions

_HASH = ord("#")


class BlockClassifier:
    def __init__(self, text: TextFile, dialect: Dialect, options: ReadOptions) -> None:
        self._text, self._dialect, self._options = text, dialect, options
        header = text.read_bytes(dialect.header_start, dialect.body_start).rstrip(b"\r\n")
        # In a single-column file, a cell that equals the column name is data.
        self._header_lines = (header, BOM + header) if header and len(dialect.header) > 1 else ()

    def classify_records(
        self, records: RecordIndex, offset: int
    ) -> tuple[Mask, dict[RecordKind, Indices]]:
        """Return a mask of the records that are not rows, and the nonblank ones' file offsets."""
        dialect, skip_mask = self._dialect, records.blank_mask.copy()
        offsets_by_kind: dict[RecordKind, Indices] = {}
        data_indices = _find_records_at(records, dialect.data_offsets - offset)

        def exclude_records(kind: RecordKind, indices: Indices) -> None:
            if len(indices):
                indices = np.setdiff1d(indices[~skip_mask[indices]], data_indices)
                skip_mask[indices] = True
                offsets_by_kind[kind] = offset + records.record_offsets[indices]

        exclude_records("skipped", _find_records_at(records, dialect.skipped_offsets - offset))
        exclude_records("units", _find_records_at(records, dialect.units_offsets - offset))
        exclude_records("header", self._find_repeated_headers(records))
        exclude_records("comment", self._find_comments(records, offset, skip_mask, data_indices))
        if pattern := self._options.declared_total_pattern:
            self._text.check_utf8(records.data, int(records.record_offsets[-1]), offset)
            field_count = len(dialect.header)
            cells = split_records(records, None, field_count, range(field_count))
            exclude_records(
                "total", np.flatnonzero(match_total_pattern(cells, pattern, len(records)))
            )
        return skip_mask, offsets_by_kind

    def _find_repeated_headers(self, records: RecordIndex) -> Indices:
        """Return the records that equal the header, as concatenated files contain."""
        matches = [records.find_prefix(line, is_exact=True) for line in self._header_lines]
        return np.concatenate([np.empty(0, dtype=np.intp), *matches])

    def _find_comments(
        self, records: RecordIndex, offset: int, skip_mask: Mask, data_indices: Indices
    ) -> Indices:
        if self._options.comment_prefix is not None:
            prefix = self._options.declared_comment_prefix
            return records.find_prefix(prefix.encode()) if prefix else np.empty(0, dtype=np.intp)
        indices = np.flatnonzero(records.first_bytes == _HASH)
        if not len(indices):
            return indices
        # A complete record such as `#123,5` or `#tag,5` is data, and is not decoded.
        second_bytes = records.byte_array[records.record_offsets[indices] + 1]
        is_candidate = (second_bytes <= SPACE) | (second_bytes == _HASH)
        is_candidate |= records.field_counts[indices] != len(self._dialect.header)
        is_candidate |= records.byte_array[records.end_offsets[indices] - 1] == records.separator
        is_candidate |= len(self._dialect.header) == 1
        is_candidate &= ~skip_mask[indices] & (
            (second_bytes < ord("0")) | (second_bytes > ord("9"))
        )

        def locate_record(index: int) -> str:
            line_number = self._text.get_line_number(offset + int(records.record_offsets[index]))
            return f"{self._text.label}, line {line_number}"

        classifier, column_count = self._dialect.classifier, len(self._dialect.header)
        comments = []
        for index in np.setdiff1d(indices[is_candidate], data_indices).tolist():
            cells = records.decode_fields(index)
            if self._dialect.has_trailing_separator and cells[column_count:] == [""]:
                cells.pop()
            if classifier.is_comment(index, cells, locate_record):
                comments.append(index)
        return np.array(comments, dtype=np.intp)


def _find_records_at(records: RecordIndex, offsets: Indices) -> Indices:
    """Return the indices of the records that start at one of the block-relative `offsets`."""
    if not len(offsets):
        return offsets
    indices = np.searchsorted(records.record_offsets, offsets)
    indices = indices[records.record_offsets.take(indices, mode="clip") == offsets]
    return np.compress(indices < len(records), indices)
