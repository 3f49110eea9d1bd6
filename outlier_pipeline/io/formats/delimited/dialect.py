"""Detects the syntax and the header of a file, primarily from the spec's column names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.column_names import normalize_column_name
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.delimited.lines import find_line_offsets
from outlier_pipeline.io.formats.delimited.records import RecordIndex, count_lines, index_records
from outlier_pipeline.io.formats.delimited.syntax import Syntax
from outlier_pipeline.io.formats.delimited.syntax_detection import (
    index_aligned_columns,
    index_sample,
)
from outlier_pipeline.io.formats.delimited.text import BOM, TextFile
from outlier_pipeline.io.formats.limits import MAX_COLUMNS, MAX_RECORD_BYTES, check_column_count
from outlier_pipeline.io.formats.structure.cells import contains_value
from outlier_pipeline.io.formats.structure.header import (
    SAMPLE_RECORDS,
    HeaderLocation,
    IndexedRecord,
    check_header,
    infer_header,
    match_header,
)
from outlier_pipeline.io.formats.structure.records import RecordClassifier
from outlier_pipeline.spec.read_options import ReadOptions

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(rb'"?sep=([^\r\n"])"?[,;\t|]*(?:\r\n?|\n)', re.IGNORECASE)
_MAX_PREAMBLE_BYTES = 1 << 16


@dataclass(frozen=True, eq=False)
class Dialect:
    syntax: Syntax
    header: list[str]
    preamble_start: int
    """The offset after the byte-order mark and any `sep=` line, where title lines start."""
    header_start: int
    body_start: int
    has_trailing_separator: bool
    """Whether the records end in a separator that the header lacks."""
    classifier: RecordClassifier
    units_offsets: Indices
    skipped_offsets: Indices
    """The offsets of the lines in `skip_rows`."""
    data_offsets: Indices
    """The offsets of the lines in `data_rows`."""


def detect_dialect(
    text: TextFile, options: ReadOptions, expected_columns: Sequence[str], default_separator: str
) -> Dialect:
    """Return the dialect that best matches `expected_columns`. `options` takes precedence."""
    data = _read_first_lines(text, SAMPLE_RECORDS + (options.header_row or 0), options)
    preamble_start = len(BOM) if data.startswith(BOM) else 0
    separators = default_separator + _SEPARATORS.replace(default_separator, "")
    if declaration := _SEPARATOR_LINE.match(data, preamble_start):
        preamble_start = declaration.end()
        separators = declaration[1].decode("ascii", "ignore") or separators
    title_lines = (
        data.splitlines(keepends=True)[: options.header_row - 1] if options.header_row else []
    )
    start = max(preamble_start, sum(map(len, title_lines)))
    body, expected_names = data[start:], set(map(normalize_column_name, expected_columns))
    if not body.strip() and not options.columns:
        suffix = f" from line {options.header_row} on" if options.header_row else ""
        raise DataError(f"{text.label} is empty{suffix}")

    skipped_offsets = find_line_offsets(text, options.skip_rows)
    indexes = [index_sample(body, c, options) for c in options.separator_character or separators]
    best = _select_candidate(indexes, options, expected_names, skipped_offsets - start)
    # If a header was found, an overlong record is more likely one cell split by a wrong separator.
    if not best.match_count and best.field_count <= 1:
        check_column_count(text.label, max(int(i.field_counts.max(initial=0)) for i in indexes))
    records, offsets = best.records, start + best.records.record_offsets

    def locate_record(index: int) -> tuple[str, int]:
        line_number = text.get_line_number(int(offsets[index]))
        return f"{text.label}, line {line_number}", line_number

    if options.columns:
        header, header_start, body_start = list(options.columns), start, start
    elif (location := best.location) is None:
        if offsets[-1] == len(data):
            raise DataError(f"{text.label}, line 1: no record can be the header")
        raise text.build_unterminated_record_error(int(offsets[-1]), at_eof=len(data) >= text.size)
    else:
        header = records.decode_fields(location.record_index)
        header_start, body_start = offsets[location.record_index :][:2].tolist()
        if not best.match_count and not options.header_row:
            is_numeric = all(_is_numeric(cell) for cell in header if cell)
            check_header(location, header, locate_record, is_numeric=is_numeric)
    rows = best.get_body_records()
    offsets = offsets[: int(best.sample.max(initial=-1)) + 2].copy()
    # The classifier rereads the sample, so that an input of many files does not retain each one's.
    iter_records = partial(_iter_records, text, records.syntax, offsets, rows)
    classifier = RecordClassifier(options, len(header), iter_records, locate_record)
    units = classifier.find_units_records()
    uncommented = np.setdiff1d(rows, [*units, *records.find_prefix(b"#")])
    rows = uncommented if len(uncommented) else rows
    return Dialect(
        records.syntax,
        header,
        preamble_start,
        header_start,
        min(body_start, text.size),
        _is_last_field_empty(records, rows, len(header) + 1) and len(rows) > 0,
        classifier,
        offsets[units],
        skipped_offsets,
        find_line_offsets(text, options.data_rows),
    )


def _iter_records(
    text: TextFile, syntax: Syntax, offsets: Indices, indices: Indices
) -> Iterator[IndexedRecord]:
    """Yield the records `indices`. `offsets` holds the file offset of each record boundary."""
    data = text.read_bytes(int(offsets[0]), int(offsets[-1])) + b"\n"
    records = index_records(data, syntax, is_complete=True)
    return ((index, records.decode_fields(index)) for index in indices.tolist())


def _select_candidate(
    indexes: list[RecordIndex], options: ReadOptions, expected_names: set[str], skipped: Indices
) -> _Candidate:
    candidates = [_Candidate(records, options, expected_names, skipped) for records in indexes]
    candidates = [item for item in candidates if item.match_count] or [
        item.infer_location() for item in candidates
    ]
    best = max(candidates, key=_Candidate.compute_match_score)
    is_unsplit = not best.match_count and best.field_count <= 1 and not options.separator
    if is_unsplit and (records := index_aligned_columns(best.records)):
        aligned = _Candidate(records, options, expected_names, skipped).infer_location()
        last_cells = records.decode_fields(int(aligned.sample[-1])) if len(aligned.sample) else []
        if aligned.match_count or (aligned.field_count > 1 and contains_value(last_cells)):
            return aligned
    return best


def _is_last_field_empty(records: RecordIndex, rows: Indices, field_count: int) -> bool:
    """Return whether all of `rows` have `field_count` fields, of which the last is empty."""
    starts, stops = records.get_field_spans(rows, field_count - 1)
    return bool(((records.field_counts[rows] == field_count) & (starts == stops)).all())


def _is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.,]+", cell) is not None


def _read_first_lines(text: TextFile, line_count: int, options: ReadOptions) -> bytes:
    """Return the start of `text`, with at least `line_count` lines that are not comments."""
    size, comment_start = 1 << 15, f"\n{options.declared_comment_prefix or '# '}".encode()
    data = text.read_bytes(0, size)
    while (
        count_lines(data) - data.count(comment_start) < line_count
        and len(data) == size <= MAX_RECORD_BYTES
    ):
        size *= 8
        data = text.read_bytes(0, size)
    if len(data) < size:
        return data if data.endswith((b"\n", b"\r")) else data + b"\n"
    return data.removesuffix(b"\r")


class _Candidate:
    """The first records of a file under one candidate separator, and the best header among them."""

    def __init__(
        self, records: RecordIndex, options: ReadOptions, expected: set[str], skipped: Indices
    ) -> None:
        self.records, self._options = records, options
        # Overlong records are excluded, because the header search decodes every field.
        usable_mask = ~records.blank_mask & (records.field_counts <= MAX_COLUMNS + 1)
        usable_mask &= ~np.isin(records.record_offsets[:-1], skipped)
        if options.declared_comment_prefix:
            comments = records.find_prefix(options.declared_comment_prefix.encode())
            usable_mask[comments[comments >= bool(options.header_row)]] = False
        sample = np.flatnonzero(usable_mask)
        # Comments do not count toward the size of the sample.
        is_counted = ~np.isin(sample, records.find_prefix(b"# "))
        self.sample = sample[np.cumsum(is_counted) <= SAMPLE_RECORDS]
        self.location: HeaderLocation | None = None
        if options.columns:
            return
        eligible = self.sample[:1] if options.header_row else self.sample
        sizes = np.diff(records.record_offsets)[eligible] * is_counted[: len(eligible)]
        eligible = eligible[np.cumsum(sizes) - sizes <= _MAX_PREAMBLE_BYTES]
        self.location = match_header(self.iter_records(eligible), expected)

    def infer_location(self) -> _Candidate:
        """Set `location` from the cell types, unless column names have determined it."""
        if self.location is None and not self._options.columns:
            records = self.iter_records(self.sample)
            self.location = infer_header(islice(records, 1 if self._options.header_row else None))
        return self

    @property
    def match_count(self) -> int:
        return self.location.match_count if self.location else 0

    @property
    def field_count(self) -> int:
        if self.location is None:
            return len(self._options.columns or ())
        return int(self.records.field_counts[self.location.record_index])

    def iter_records(self, indices: Indices) -> Iterator[IndexedRecord]:
        return ((index, self.records.decode_fields(index)) for index in indices.tolist())

    def get_body_records(self) -> Indices:
        sample, location = self.sample, self.location
        return sample if location is None else sample[sample > location.record_index]

    def compute_match_score(self) -> tuple[int, bool, bool, bool, int, int]:
        """Return a sort key that is higher for a more plausible separator."""
        field_counts = self.records.field_counts[self.get_body_records()]
        header = self.records.decode_fields(self.location.record_index) if self.location else []
        is_numeric = bool(header) and re.fullmatch(r"[-+\d.,;|\s]+", "".join(header)) is not None
        has_names = not is_numeric and self.field_count > 0
        is_split = self.field_count > 1 and (bool(header) or bool((field_counts > 1).any()))
        has_only_numbers = is_numeric and all(map(_is_numeric, header))
        consistent_count = int(np.count_nonzero(field_counts == self.field_count))
        return (
            self.match_count,
            has_names,
            is_split,
            has_only_numbers,
            consistent_count,
            self.field_count,
        )
