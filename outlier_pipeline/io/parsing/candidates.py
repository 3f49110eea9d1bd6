"""Parses columns under candidate kinds and conventions, in one pass over the input."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import length_hint

import polars as pl

from outlier_pipeline.core.column import ColumnRequirement, Kind
from outlier_pipeline.io.parsing.date_patterns import DATE_ORDERS, DATE_REGEX
from outlier_pipeline.io.parsing.dates import parse_dates
from outlier_pipeline.io.parsing.dictionary_encoding import factorize_packed_cells
from outlier_pipeline.io.parsing.number_patterns import ACCOUNTING_ZERO_REGEX, NUMBER_REGEX
from outlier_pipeline.io.parsing.numbers import parse_missing_markers, parse_numbers
from outlier_pipeline.io.parsing.patterns import ByteArray, unpack_cells
from outlier_pipeline.io.parsing.plain_numbers import parse_packed_numbers
from outlier_pipeline.io.parsing.results import ParseResult
from outlier_pipeline.io.parsing.source import CellProvider, ParseOptions, RawCells
from outlier_pipeline.io.parsing.text import normalize_text, parse_booleans, select_nonmissing_cells
from outlier_pipeline.io.parsing.typed_columns import (
    cast_to_floats,
    cast_to_text,
    get_column_type,
    is_text_dtype,
)

_LEADING_ZEROS_REGEX = "^[^0-9.,]*0[0-9]"
_BOOLEAN_REGEX = "^(?i:true|false)$"

DEFAULT_CONVENTIONS: dict[Kind, str] = {"number": ".", "date": DATE_ORDERS[0], "boolean": ""}
"""The convention that is tried first for each kind."""


@dataclass(frozen=True)
class ParseCandidate:
    """A kind and a convention under which to parse one column."""

    requirement: ColumnRequirement
    kind: Kind
    convention: str = ""
    """The decimal separator of a number column, or the field order of a date column."""
    is_inferred: bool = False
    """Whether `kind` is a hypothesis that the cells must confirm."""

    def parse_cells(self, cells: RawCells, options: ParseOptions) -> ParseResult:
        """Parse one batch into values, and into text if `requirement` needs it."""
        if not isinstance(cells, pl.Series):
            return self._parse_packed(cells, options)
        requirement, markers = self.requirement, options.missing_markers
        # Series methods select by name, and Polars interprets some names as patterns.
        cells = cells.alias("text")
        if is_text_dtype(cells.dtype):
            cells = cells if cells.dtype == pl.String else cells.cast(pl.String)
            result = self._parse_text(cells, options)
        else:
            chunks = [] if self.kind == "text" else [cast_to_floats(cells, markers)]
            result = ParseResult(len(cells), chunks)
        if requirement.parse_as != "if_number" if self.kind == "text" else requirement.keep_text:
            if cells.dtype == pl.String:
                text = cells if requirement.is_low_cardinality else normalize_text(cells, markers)
            elif markers and get_column_type(cells.dtype).kind != "text":
                text = normalize_text(cast_to_text(cells), markers)
            else:
                text = cast_to_text(cells)
            text = text.cast(pl.Categorical) if requirement.is_low_cardinality else text
            result.text_chunks.append(text)
            if requirement.keep_untrimmed_text and cells.dtype == pl.String:
                result.untrimmed_chunks.append(cells)
        return result

    def _parse_packed(self, data: ByteArray, options: ParseOptions) -> ParseResult:
        is_key_only = self.requirement.parse_as is None and not self.requirement.keep_untrimmed_text
        if self.requirement.is_low_cardinality and is_key_only:
            distinct, indices = factorize_packed_cells(data)
            text = distinct.cast(pl.Categorical).gather(indices)
            return ParseResult(len(text), text_chunks=[text])
        is_numeric_only = self.kind == "number" and not self.requirement.keep_text
        if is_numeric_only and not parse_missing_markers(options.missing_markers, self.convention):
            plain_result = parse_packed_numbers(data, self.convention, is_inferred=self.is_inferred)
            if plain_result is not None:
                return plain_result
        return self.parse_cells(unpack_cells(data.tobytes()), options)

    def _parse_text(self, cells: pl.Series, options: ParseOptions) -> ParseResult:
        markers = options.missing_markers
        if self.kind == "number":
            return parse_numbers(cells, self.convention, markers, is_inferred=self.is_inferred)
        if self.kind == "date":
            return parse_dates(
                cells, self.convention, markers, options.date_format, options.zone_offsets
            )
        if self.kind == "boolean":
            return parse_booleans(cells, markers)
        return count_kinds(cells, options) if self.is_inferred else ParseResult(len(cells))


def parse_sample(cells: pl.Series, kind: Kind, options: ParseOptions) -> ParseResult:
    """Parse `cells` as `kind` under the default convention, to collect format evidence."""
    candidate = ParseCandidate(ColumnRequirement(), kind, DEFAULT_CONVENTIONS[kind], True)
    return candidate.parse_cells(cells, options)


def count_kinds(cells: pl.Series, options: ParseOptions) -> ParseResult:
    """Return an upper bound on each kind's cell count, to exclude kinds without parsing."""
    _, text = select_nonmissing_cells(cells, options.missing_markers)
    result = ParseResult(len(cells), nonmissing_count=len(text))
    text = text.filter(
        text.str.contains(f"[0-9]|(?i:inf)|{_BOOLEAN_REGEX}|{ACCOUNTING_ZERO_REGEX}")
    )
    numbers = text.filter(text.str.contains(NUMBER_REGEX))
    result.kind_counts["number"] = int((~numbers.str.contains(_LEADING_ZEROS_REGEX)).sum())
    date_count = len(text) if options.date_format else text.str.contains(DATE_REGEX).sum()
    result.kind_counts["date"] = int(date_count)
    result.kind_counts["boolean"] = int(text.str.contains(_BOOLEAN_REGEX).sum())
    return result


def parse_all_columns(
    cells: CellProvider, candidates: Mapping[str, ParseCandidate], options: ParseOptions
) -> dict[str, ParseResult]:
    """Parse each column under its entry of `candidates`, in one pass over `cells`."""
    if not candidates:
        return {}

    def parse_batch(batch: Iterable[RawCells]) -> list[ParseResult]:
        pairs = zip(candidates.values(), batch, strict=True)
        return [candidate.parse_cells(column, options) for candidate, column in pairs]

    results = {name: ParseResult() for name in candidates}
    for batch in cells.map_batches(list(candidates), parse_batch):
        for total, batch_result in zip(results.values(), batch, strict=True):
            total.extend(batch_result, length_hint(cells))
    return results
