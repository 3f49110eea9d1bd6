"""Parses a batch of text as numbers, under one decimal separator."""

import re
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices, Mask, TextFormat
from outlier_pipeline.io.parsing.number_patterns import (
    ACCOUNTING_ZERO_REGEX,
    NUMBER_REGEX,
    NumberPattern,
    get_other_separator,
    parse_number_pattern,
)
from outlier_pipeline.io.parsing.patterns import ByteArray, PatternIndex, pack_cells, unpack_cells
from outlier_pipeline.io.parsing.plain_numbers import MAX_DECIMALS, profile_plain_numbers
from outlier_pipeline.io.parsing.results import CellExample, ParseResult, record_first_example
from outlier_pipeline.io.parsing.text import select_nonmissing_cells

_PROBE_ROWS = 64
_COMMA_TO_POINT = bytes.maketrans(b",", b".")
_SPACING = b" '" + bytes(range(128, 256))


def parse_numbers(
    cells: pl.Series, decimal: str, markers: tuple[str, ...] = (), *, is_inferred: bool = True
) -> ParseResult:
    """Parse `cells` with `decimal` as the decimal separator.

    Plain numbers are cast, and other cells are parsed by pattern. With `is_inferred`, cells
    with leading zeros are always excluded from the count of numbers.
    """
    marker_values = parse_missing_markers(markers, decimal)
    if not (is_inferred or marker_values) and (integer_result := _parse_integers(cells)):
        return integer_result
    normalized = cells if decimal == "." else cells.str.replace(",", ".", literal=True)
    values = normalized.cast(pl.Float64, strict=False).to_numpy()
    plain_mask = np.isfinite(values)
    if marker_values:
        plain_mask &= ~np.isin(values, marker_values)
    data = _pack_selected(cells, plain_mask)
    if data.max() > ord("9") or (decimal == "," and (data == ord(".")).any()):
        excluded_mask = cells.str.contains("[eE]" if decimal == "." else "[eE.]")
        plain_mask &= ~excluded_mask.fill_null(False).to_numpy()
        data = _pack_selected(cells, plain_mask)
    count = int(np.count_nonzero(plain_mask))
    result = profile_plain_numbers(data, decimal, len(cells), count, is_inferred=is_inferred)
    if result.nonmissing_count + cells.null_count() < len(cells):
        remaining_rows = np.flatnonzero(~plain_mask)
        rows, text = select_nonmissing_cells(cells.gather(remaining_rows), markers)
        values = np.require(values, requirements="W")
        values[remaining_rows] = np.nan
        if len(rows):
            parsed = _parse_by_pattern(result, remaining_rows[rows], text, decimal)
            values[remaining_rows[rows]] = np.where(np.isin(parsed, marker_values), np.nan, parsed)
    result.value_chunks.append(values)
    return result


def _parse_integers(cells: pl.Series) -> ParseResult | None:
    """Parse `cells` if all are integers, which have no precision or convention to infer."""
    for sample in (cells.head(_PROBE_ROWS), cells):
        integers = sample.cast(pl.Int64, strict=False)
        if integers.null_count() > sample.null_count():
            return None
    count = len(cells) - cells.null_count()
    values = integers.to_numpy().astype(np.float64)
    counts = Counter(number=count)
    return ParseResult(len(cells), [values], nonmissing_count=count, kind_counts=counts)


@lru_cache(maxsize=64)
def parse_missing_markers(markers: tuple[str, ...], decimal: str) -> tuple[float, ...]:
    """Return the values of the numeric `markers`, so that -999 also matches -999.0."""
    # The marker `$-` must not match every zero.
    markers = tuple(text for text in markers if not re.match(ACCOUNTING_ZERO_REGEX, text.strip()))
    if not markers:
        return ()
    primary, fallback = (
        parse_numbers(pl.Series(markers), separator).take_values()
        for separator in (decimal, get_other_separator(decimal))
    )
    values = np.where(np.isnan(primary), fallback, primary)
    return tuple(values[~np.isnan(values)].tolist())


def _pack_selected(cells: pl.Series, keep_mask: Mask) -> ByteArray:
    """Pack `cells`, with an empty cell wherever `keep_mask` is false."""
    return pack_cells(cells if keep_mask.all() else cells.set(pl.Series(~keep_mask), ""))


def _parse_by_pattern(result: ParseResult, rows: Indices, text: pl.Series, decimal: str) -> Floats:
    values = np.full(len(text), np.nan)
    result.nonmissing_count += len(text)
    for pattern_text, indices in PatternIndex(text, NUMBER_REGEX, keep_leading_zeros=True):
        if (pattern := parse_number_pattern(pattern_text)) is None:
            continue
        example = CellExample(int(rows[indices[0]]), text[int(indices[0])])
        _record_evidence(result, pattern, example, len(indices))
        if decimal not in pattern.digit_formats:
            continue
        if pattern.unit:
            record_first_example(result.unit_examples, pattern.unit, example)
        digits = text.gather(indices).str.slice(pattern.start, pattern.length)
        parsed = _parse_absolute_values(result, digits, pattern, decimal)
        values[indices] = -parsed if pattern.negative_style else parsed
        digit_format = pattern.digit_formats[decimal]
        style = TextFormat(
            decimal,
            digit_format.thousands_separator,
            pattern.prefix,
            pattern.suffix,
            pattern.negative_style,
            has_indian_grouping=digit_format.has_indian_grouping,
            exponent=pattern.exponent,
            mantissa_decimals=digit_format.decimals if pattern.exponent else 0,
        )
        result.format_counts[style] += len(indices)
    result.add_invalid_cells(rows, text, np.flatnonzero(np.isnan(values)))
    return values


def _record_evidence(
    result: ParseResult, pattern: NumberPattern, example: CellExample, count: int
) -> None:
    if not pattern.has_leading_zeros:
        result.kind_counts["number"] += count
    if len(pattern.digit_formats) == 1:
        result.convention_counts[next(iter(pattern.digit_formats))] += count
    elif pattern.separators:
        result.record_ambiguous_separator(pattern.separators, example, count)


def _parse_absolute_values(
    result: ParseResult, digits: pl.Series, pattern: NumberPattern, decimal: str
) -> Floats:
    if pattern.constant is not None:
        return np.full(len(digits), pattern.constant)
    thousands, decimals, _ = pattern.digit_formats[decimal]
    if thousands or decimal in pattern.separators == ",":
        grouping = _SPACING + get_other_separator(decimal).encode()
        digits = unpack_cells(pack_cells(digits).tobytes().translate(_COMMA_TO_POINT, grouping))
    values = digits.cast(pl.Float64).to_numpy()
    finite_mask = np.isfinite(values)
    if finite_mask.any():
        if pattern.exponent:
            start = max(digits[0].find("e"), digits[0].find("E")) + 1
            exponents = digits.str.slice(start).cast(pl.Float64).to_numpy()
            decimals = int(np.clip(decimals - exponents[finite_mask].min(), 0, MAX_DECIMALS))
        result.decimals = max(result.decimals, min(decimals, MAX_DECIMALS))
    return np.where(finite_mask, values, np.nan)


def infer_number_format(styles: Counter[TextFormat], values: Floats, decimal: str) -> TextFormat:
    """Return the most frequent affixes, digit grouping, negative style and notation.

    `styles` does not count plain cells, so their number is derived from `values`.
    """
    affixes: Counter[tuple[str, str]] = Counter()
    groupings: Counter[str] = Counter()
    negatives: Counter[str] = Counter()
    for style, count in sorted(styles.items(), key=repr):
        if style.prefix or style.suffix:
            affixes[style.prefix, style.suffix] += count
        if style.thousands_separator:
            groupings[style.thousands_separator] += count
        if style.negative_style not in ("", "minus"):
            negatives[style.negative_style] += count
    if affixes:
        counted_mask = np.isfinite(values)
        if any("%" in suffix for _, suffix in affixes):
            # A plain 0 is common among percentages, and a new 0.5 without `%` would be a fraction.
            counted_mask &= values != 0
        affixes["", ""] = int(np.count_nonzero(counted_mask)) - affixes.total()
    if groupings:
        large_count = np.count_nonzero(values >= 1000) + np.count_nonzero(values <= -1000)
        groupings[""] = int(large_count) - groupings.total()
    if negatives:
        negatives["minus"] = int(np.count_nonzero(values < 0)) - negatives.total()
    prefix, suffix = max(affixes, key=affixes.__getitem__, default=("", ""))
    thousands = max(groupings, key=groupings.__getitem__, default="")
    negative = max(negatives, key=negatives.__getitem__, default="minus")
    text_format = TextFormat(decimal, thousands, prefix, suffix, negative)
    indian_count = sum(count for style, count in styles.items() if style.has_indian_grouping)
    # Indian grouping differs from groups of three only from 1,00,000 up.
    if indian_count and thousands and 2 * indian_count > np.count_nonzero(np.abs(values) >= 1e5):
        text_format = replace(text_format, has_indian_grouping=True)
    return _add_scientific_notation(text_format, styles, values)


def _add_scientific_notation(
    text_format: TextFormat, styles: Counter[TextFormat], values: Floats
) -> TextFormat:
    """Return `text_format` with an exponent, if most of the nonzero `values` have one."""
    scientific = {style: count for style, count in styles.items() if style.exponent}
    if not scientific or 2 * sum(scientific.values()) <= np.count_nonzero(np.abs(values) > 0):
        return text_format
    letters: Counter[str] = Counter()
    for style, count in scientific.items():
        letters[style.exponent[0]] += count
    letter = max("Ee", key=letters.__getitem__)
    sign = "" if any(style.exponent[1] == "0" for style in scientific) else "+"
    width = min(style.exponent.count("0") for style in scientific)
    return replace(
        text_format,
        exponent=letter + sign + "0" * width,
        mantissa_decimals=min(style.mantissa_decimals for style in scientific),
    )
