"""Parses cells into columns.

The head of the input gives a candidate kind and convention for each column, and one pass parses
all columns under their candidates. A column is parsed again only if its cells contradict its
candidate, so the head affects the run time but never the result.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_SECOND,
    Column,
    ColumnRequirement,
    ColumnType,
    Kind,
)
from outlier_pipeline.io.parsing.candidates import (
    DEFAULT_CONVENTIONS,
    ParseCandidate,
    parse_all_columns,
    parse_sample,
)
from outlier_pipeline.io.parsing.dates import infer_date_type
from outlier_pipeline.io.parsing.format_inference import FormatResolver, find_candidate_conventions
from outlier_pipeline.io.parsing.missing_counts import count_missing
from outlier_pipeline.io.parsing.numbers import infer_number_format
from outlier_pipeline.io.parsing.results import ParseResult
from outlier_pipeline.io.parsing.source import CellProvider, ParseOptions
from outlier_pipeline.io.parsing.text import trim_categories
from outlier_pipeline.io.parsing.typed_columns import get_column_type, is_text_dtype

_MIN_CELLS_WITHOUT_DATES = 10
_YEAR_10000 = 253_402_300_800.0 * MICROSECONDS_PER_SECOND


def parse_columns(
    cells: CellProvider, requirements: Mapping[str, ColumnRequirement], options: ParseOptions
) -> dict[str, Column]:
    """Return the columns in `requirements`, except `if_number` columns that are not numeric.

    Raises:
        DataError: A column's format is ambiguous, or it has more than one currency or unit.
    """
    head = cells.read_head()
    candidates, results = _infer_kinds(cells, head, requirements, options)
    text_names = [name for name in candidates if is_text_dtype(head.get_column(name).dtype)]
    evidence = {name: (candidates[name].kind, results[name]) for name in text_names}
    resolver = FormatResolver(cells.format_row_location, head, options, evidence)
    retries = {}
    for name in text_names:
        initial, result = candidates[name], results[name]
        if not initial.convention:
            continue
        convention = resolver.resolve_convention(name)
        candidates[name] = replace(initial, convention=convention, is_inferred=False)
        if convention != initial.convention and (
            +result.convention_counts or result.ambiguous_cells
        ):
            retries[name] = candidates[name]
            result.value_chunks, result.value_buffer = [], None
    results |= parse_all_columns(cells, retries, options)

    columns = {}
    for name, candidate in candidates.items():
        requirement = candidate.requirement
        if requirement.parse_as != "if_number" or candidate.kind == "number":
            result = results.pop(name)
            resolver.check_single_unit(name, result)
            resolver.check_time_zones(name, result)
            column = _build_column(head.get_column(name), candidate, result, options)
            if _has_mixed_percentages(result):
                resolver.check_percentages(name, _read_text(cells, name, options), column.numbers)
            if requirement.counts_missing:
                column = replace(column, missing_count=count_missing(column, requirement, options))
            columns[name] = column
    return columns


def _has_mixed_percentages(result: ParseResult) -> bool:
    """Whether `result` has cells both with and without `%`."""
    if "%" not in result.unit_examples:
        return False
    percent_count = sum(count for style, count in result.format_counts.items() if style.suffix)
    return percent_count < result.nonmissing_count


def _read_text(cells: CellProvider, name: str, options: ParseOptions) -> pl.Series:
    candidates = {name: ParseCandidate(ColumnRequirement(), "text")}
    return pl.concat(parse_all_columns(cells, candidates, options)[name].text_chunks)


def _list_possible_kinds(
    head: pl.Series, requirement: ColumnRequirement, options: ParseOptions
) -> list[Kind]:
    """Return the possible kinds in order of precedence, or none if the column is not needed."""
    locked_type = options.locked_types.get(head.name)
    declared_kind = options.declared_kinds.get(head.name, locked_type.kind if locked_type else None)
    parse_as = requirement.parse_as
    kinds: list[Kind]
    if parse_as is None or declared_kind == "text":
        kinds = ["text"]
    elif not is_text_dtype(head.dtype):
        kinds = [get_column_type(head.dtype).kind]
    elif declared_kind:
        kinds = [declared_kind]
    elif parse_as == "number" or parse_as == "date":
        kinds = [parse_as]
    elif parse_as == "if_number" and not options.is_text_input and head.dtype != pl.Null:
        kinds = ["text"]
    elif _has_numeric_date_format(options):
        kinds = ["date", "number", "boolean", "text"]
    else:
        kinds = ["number", "date", "boolean", "text"]
    if parse_as == "if_number":
        if "number" not in kinds:
            return []
        if len(kinds) > 1:
            return [*kinds[: kinds.index("number") + 1], "text"]
    return kinds


def _has_numeric_date_format(options: ParseOptions) -> bool:
    return bool(re.fullmatch(r"(%[YymdjHMSs]\.?)+", options.date_format or ""))


def _infer_kinds(
    cells: CellProvider,
    head: pl.DataFrame,
    requirements: Mapping[str, ColumnRequirement],
    options: ParseOptions,
) -> tuple[dict[str, ParseCandidate], dict[str, ParseResult]]:
    """Parse each column as successive kinds until its cells confirm one."""
    candidates: dict[str, ParseCandidate] = {}
    results: dict[str, ParseResult] = {}
    pending = {
        name: kinds
        for name, requirement in requirements.items()
        if (kinds := _list_possible_kinds(head.get_column(name), requirement, options))
    }
    while pending:
        current = {
            name: _select_candidate(head.get_column(name), requirements[name], kinds, options)
            for name, kinds in pending.items()
        }
        candidates |= current
        results |= parse_all_columns(cells, current, options)
        for name, candidate in current.items():
            kinds = _list_remaining_kinds(candidate, results[name], pending.pop(name))
            if not kinds:
                continue
            del results[name]
            if requirements[name].parse_as == "if_number" and "number" not in kinds:
                del candidates[name]
            else:
                pending[name] = kinds
        # The head gave the wrong kind for every pending column, so it is not sampled again.
        head = head.clear()
    return candidates, results


def _select_candidate(
    head: pl.Series, requirement: ColumnRequirement, kinds: list[Kind], options: ParseOptions
) -> ParseCandidate:
    """Return the first of `kinds` that `head` supports, with its most likely convention."""
    if not is_text_dtype(head.dtype):
        return ParseCandidate(requirement, kinds[0])
    is_inferred = len(kinds) > 1
    for kind in kinds:
        if kind == "text":
            break
        convention = DEFAULT_CONVENTIONS[kind]
        candidate = ParseCandidate(ColumnRequirement(), kind, convention, is_inferred)
        sample = candidate.parse_cells(head, options)
        # 20240131 is both a date and a number, so only the whole column can exclude "date".
        has_precedence = kind == "date" and _has_numeric_date_format(options)
        is_supported = sample.is_majority_kind(kind) or not sample.nonmissing_count
        if not is_inferred or has_precedence or is_supported:
            convention = convention and find_candidate_conventions(sample, kind, options)[0]
            return ParseCandidate(requirement, kind, convention, is_inferred)
    return ParseCandidate(requirement, "text", is_inferred=is_inferred)


def _list_remaining_kinds(
    candidate: ParseCandidate, result: ParseResult, kinds: list[Kind]
) -> list[Kind]:
    """Return the kinds that remain to be tried, or none if `result` confirms `candidate`."""
    if not candidate.is_inferred:
        return []
    if not result.nonmissing_count:
        return [] if candidate.kind == "number" else ["number"]
    if candidate.kind == "text":
        majority_kinds = [kind for kind in kinds if result.is_majority_kind(kind)]
        return [*majority_kinds, "text"] if majority_kinds else []
    if result.is_majority_kind(candidate.kind):
        return []
    return [kind for kind in kinds if kind != candidate.kind]


def _build_column(
    head: pl.Series, candidate: ParseCandidate, result: ParseResult, options: ParseOptions
) -> Column:
    text = pl.concat(result.text_chunks, rechunk=False) if result.text_chunks else None
    if text is not None and candidate.requirement.is_low_cardinality and is_text_dtype(head.dtype):
        text = trim_categories(text, options.missing_markers)
    untrimmed_text = None
    if text is not None and result.untrimmed_chunks:
        untrimmed_text = pl.concat(result.untrimmed_chunks, rechunk=False)
        if head.name in options.padded_columns:
            untrimmed_text = untrimmed_text.str.strip_prefix(" ")
        if text.null_count() > untrimmed_text.null_count():
            untrimmed_text = untrimmed_text.set(text.is_null(), None)
    if candidate.kind == "text":
        return Column(head.name, ColumnType("text"), text=text, untrimmed_text=untrimmed_text)
    values = result.take_values()
    if not is_text_dtype(head.dtype):
        column_type = get_column_type(head.dtype)
    elif candidate.kind == "number":
        text_format = infer_number_format(result.format_counts, values, candidate.convention)
        decimals = result.decimals if result.nonmissing_count else None
        column_type = ColumnType("number", decimals, text_format=text_format)
    elif candidate.kind == "date":
        column_type = infer_date_type(result.format_counts)
    else:
        column_type = ColumnType(candidate.kind)
    if column_type.kind == "date" and column_type.resolution_microseconds <= 10:
        # The maximum SQL timestamp, 9999-12-31 23:59:59.999999, would round up to year 10000.
        values = np.where(values == _YEAR_10000, np.nextafter(_YEAR_10000, 0), values)
    locked_type = options.locked_types.get(head.name)
    if locked_type and locked_type.kind == column_type.kind and options.keep_locked_precision:
        # A batch that is empty, or coarser than the lock, has no format for the locked resolution.
        if column_type.text_format and (
            locked_type.resolution_microseconds < column_type.resolution_microseconds
            or not result.nonmissing_count
        ):
            column_type = replace(
                column_type, text_format=locked_type.text_format, time_zone=locked_type.time_zone
            )
        column_type = replace(
            column_type,
            decimals=locked_type.decimals,
            is_float32=locked_type.is_float32,
            resolution_microseconds=locked_type.resolution_microseconds,
        )
    invalid_cells = pl.concat(result.invalid_cells) if result.invalid_cells else None
    is_other_kind = invalid_cells is not None and _is_other_kind(head, candidate.kind, options)
    return Column(
        head.name,
        column_type,
        values,
        text,
        invalid_cells,
        is_other_kind=is_other_kind,
        untrimmed_text=untrimmed_text,
    )


def _is_other_kind(head: pl.Series, kind: Kind, options: ParseOptions) -> bool:
    """Return whether `head` holds dates in place of numbers, or no date in place of dates."""
    if kind == "boolean" or head.name in options.declared_kinds:
        return False
    dates = parse_sample(head.cast(pl.String), "date", options)
    if kind == "number":
        return dates.is_majority_kind("date")
    return dates.nonmissing_count >= _MIN_CELLS_WITHOUT_DATES and not dates.kind_counts["date"]
