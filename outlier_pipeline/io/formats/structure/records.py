"""Classifies the records below the header as units, comments or data, and lists the non-data."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal

import polars as pl

from outlier_pipeline.core.column import Mask
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.structure.cells import (
    Cells,
    CellType,
    contains_value,
    infer_value_columns,
    is_present,
)
from outlier_pipeline.io.formats.structure.header import IndexedRecord
from outlier_pipeline.spec.read_options import ReadOptions

type RecordKind = Literal["preamble", "header", "units", "comment", "total", "footer", "skipped"]
"""The kind of a record that is not data. "header" is a repeat of the header."""

MAX_LISTED_LINES = 100
_MAX_UNITS_RECORDS = 3
_TYPE_SAMPLE_RECORDS = 30
_SYMBOL = (
    r"(?:[numµμcdhkKMG]?(?:m|g|s|[lL]|V|A|W|Wh|VA|J|N|Pa|Hz|bar|mol|S|Ohm|Ω|B)"
    r"|deg(?:rees?)?[ _]?[CFK]?|Deg ?[CF]"
    r"|°\s?[CFK]?|[CFKhdt]|%(?: ?RH)?|‰|min|sec|hr|rpm|pp[mbt]|psi|psu|PSU|NTU|dBm?|lu?x|ft"
    r"|in|lbs?|mph|kph|kt|rad|pcs|mmHg|[$€£¥]|USD|EUR|GBP|CHF|UTC|Volts|seconds|meters|percent"
    r"|TS|RN|Avg|Smp)(?:\^?-?[1-3]|[²³])?"
)
_UNIT_PATTERN = re.compile(
    rf"\[[^][]*\]|\((?:{_SYMBOL}|-)(?:[/ ]{_SYMBOL})*\)|(?:1/)?{_SYMBOL}(?:[/*· ]{_SYMBOL})*"
    rf"|(?:[A-Za-zµμ]{{3,}}|I?U)/(?:100 ?)?{_SYMBOL}|[nuµμm]M"
    r"|(?i:units?:?|(?:yy|yyyy|mm|dd|hh)(?:[-/.: ](?:yy|yyyy|mm|dd|hh|ss))+)"
)
# A result below or above the detection limit of a laboratory.
_CENSORED_PATTERN = re.compile(r"[<>≤≥]=?\s*[\d.]|(?i:n\.?d\.?|bdl|<\s*lo[dq])$")
_COMMENT_PATTERN = re.compile(r"##+(?:\s|$)|#(?:\s|$)(?!\s*\d+$)")
# An order number (#123) or a spreadsheet error (#N/A, #DIV/0!) is a cell.
_HASH_CELL_PATTERN = re.compile(r"#\s*\d\S*|#[A-Z/0]+[!?]|#N/A.*|#{3,}")


class RecordClassifier:
    """Classifies the records of one table. Readers pass it only records that may not be data."""

    def __init__(
        self,
        options: ReadOptions,
        column_count: int,
        iter_records: Callable[[], Iterable[IndexedRecord]],
        locate_record: Callable[[int], tuple[str, int]],
    ) -> None:
        """`iter_records` yields the records below the header, except those in `skip_rows`.

        `locate_record` maps a record's index to its location in a message and its line number.
        """
        self._options, self._column_count = options, column_count
        self._iter_records, self._locate_record = iter_records, locate_record

    def _iter_uncommented_records(self) -> Iterable[IndexedRecord]:
        prefix = self._options.declared_comment_prefix
        pattern = re.compile(re.escape(prefix)) if prefix else _COMMENT_PATTERN
        return (record for record in self._iter_records() if not pattern.match(record[1][0]))

    @cached_property
    def _data_sample(self) -> list[Cells]:
        records = islice(self._iter_uncommented_records(), _TYPE_SAMPLE_RECORDS)
        return [cells for _, cells in records if contains_value(cells)]

    @cached_property
    def _value_columns(self) -> dict[int, CellType]:
        return infer_value_columns(self._data_sample)

    def find_units_records(self) -> list[int]:
        """Return the indices of the records of units that directly follow the header."""
        indices: list[int] = []
        if self._options.columns:
            return indices
        for index, cells in islice(self._iter_uncommented_records(), _MAX_UNITS_RECORDS):
            if contains_value([cell for cell in cells if not _UNIT_PATTERN.fullmatch(cell)]):
                break
            filled = {column: cell for column, cell in enumerate(cells) if is_present(cell)}
            labels = {filled[column] for column in self._value_columns if column in filled}
            if not labels or self._locate_record(index)[1] in self._options.data_rows:
                break
            # A single letter in a text column, such as the grade A, is not a unit.
            has_code = any(
                len(cell) == 1 and cell.isalpha() and column not in self._value_columns
                for column, cell in filled.items()
            )
            if has_code or not all(map(_UNIT_PATTERN.fullmatch, filled.values())):
                # A label that data records also have is a missing-value marker.
                markers = {cell for record in self._data_sample for cell in record}
                if len(labels - markers) < 2 or any(map(_CENSORED_PATTERN.match, labels)):
                    break
                location, line = self._locate_record(index)
                message = f"{location}: this record has no values, so it may be units or data"
                hint = (
                    f"exclude it with input.skip_rows: {sorted({*self._options.skip_rows, line})}; "
                    f"if it is data, set input.data_rows: [{line}]"
                )
                raise DataError(message, hint=hint)
            indices.append(index)
        return indices

    def is_comment(self, index: int, cells: Cells, locate: Callable[[int], str]) -> bool:
        """Return whether `cells` is a comment. If it may be data, raise at `locate(index)`."""
        first, options = cells[0], self._options
        if options.comment_prefix is not None:
            prefix = options.declared_comment_prefix
            return prefix is not None and first.startswith(prefix.strip())
        if not first.startswith("#"):
            return False
        is_complete, is_first_typed = len(cells) == self._column_count, 0 in self._value_columns
        if _HASH_CELL_PATTERN.fullmatch(first) and (is_complete or not first.endswith("#")):
            return False
        if first == "#" and len(cells) <= self._column_count and any(cells[1:]):
            return False
        is_marked, has_values = bool(_COMMENT_PATTERN.match(first)), contains_value(cells[1:])
        if not is_marked:
            is_text = is_first_typed or (" " in first and not is_complete)
            return is_text and not has_values and not any(cells[1:] if is_complete else ())
        if len(cells) > self._column_count or (
            not has_values and (is_first_typed or not is_complete)
        ):
            return True
        if is_complete and not is_first_typed and (has_values or not self._value_columns):
            return False
        message = f'{locate(index)}: this record starts with "#", so it may be a comment or data'
        hint = 'set input.comment_prefix: "#"; if it is data, set input.comment_prefix: none'
        raise DataError(message, hint=hint)


def match_total_pattern(columns: Iterable[pl.Series], pattern: str, row_count: int) -> Mask:
    """Return a mask of the rows in which a text cell contains a match of `pattern`."""
    mask = pl.repeat(False, row_count, eager=True)
    for column in columns:
        if column.dtype == pl.String:
            mask |= column.alias("text").str.strip_chars().str.contains(pattern).fill_null(False)
    return mask.to_numpy()


def describe_non_data_records(
    positions: Mapping[RecordKind, Sequence[int]],
    get_line_numbers: Callable[[Sequence[int]], list[int]],
) -> dict[str, Any]:
    """Return the summary's `non_data_records` entry, or no entry if `positions` has no records."""
    records = {
        kind: {"count": len(values), "lines": get_line_numbers(values[:MAX_LISTED_LINES])}
        for kind, values in sorted(positions.items())
        if len(values)
    }
    return {"non_data_records": records} if records else {}
