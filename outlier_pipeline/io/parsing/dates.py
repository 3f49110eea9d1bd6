"""Parses a batch of text as dates, under one order of day, month and year."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    ColumnType,
    Floats,
    Indices,
    TextFormat,
)
from outlier_pipeline.io.parsing.date_formats import parse_by_format
from outlier_pipeline.io.parsing.date_patterns import (
    DATE_REGEX,
    ByteSpan,
    DatePattern,
    DateStyle,
    parse_date_pattern,
)
from outlier_pipeline.io.parsing.patterns import ASCII_ZERO, ByteArray, PatternIndex
from outlier_pipeline.io.parsing.results import CellExample, ParseResult, record_first_example
from outlier_pipeline.io.parsing.text import select_nonmissing_cells

type Int32Array = NDArray[np.int32]

NON_DOT_SEPARATED = "undotted"
"""Counts the cells that need a field order and, unlike 03.04.2024, have no default order."""

# As in POSIX and Python, 69 is 1969 and 68 is 2068.
_FIRST_YEAR_OF_1900S = 69


def parse_dates(
    cells: pl.Series,
    order: str,
    markers: tuple[str, ...] = (),
    date_format: str | None = None,
    zone_offsets: Mapping[str, str] | None = None,
) -> ParseResult:
    """Parse `cells` into epoch microseconds: by `date_format` first, and otherwise by `order`."""
    rows, text = select_nonmissing_cells(cells, markers)
    values = np.full(len(cells), np.nan)
    result = ParseResult(len(cells), [values], nonmissing_count=len(rows))
    if date_format and len(rows):
        parsed = parse_by_format(result, rows, text, date_format, zone_offsets or {})
        values[rows] = parsed
        remaining_rows = np.flatnonzero(np.isnan(parsed))
        rows, text = rows[remaining_rows], text.gather(remaining_rows)
    if len(rows):
        values[rows] = _parse_by_pattern(result, rows, text, order)
    return result


def _parse_by_pattern(result: ParseResult, rows: Indices, text: pl.Series, order: str) -> Floats:
    values = np.full(len(text), np.nan)
    pattern_index = PatternIndex(text, DATE_REGEX)
    for pattern_text, indices in pattern_index:
        if (pattern := parse_date_pattern(pattern_text)) is None:
            continue
        data = pattern_index.gather_bytes(indices, len(pattern_text.encode()))
        times = _parse_times(result, data, pattern)
        # These dictionaries have one key for each field order that the pattern permits.
        parsed = {key: _parse_days(data, pattern, key) + times for key in pattern.styles}
        masks = {key: ~np.isnan(timestamps) for key, timestamps in parsed.items()}
        valid_counts = {key: int(np.count_nonzero(mask)) for key, mask in masks.items()}
        result.kind_counts["date"] += int(np.count_nonzero(np.any(list(masks.values()), axis=0)))
        if len(parsed) > 1:
            result.convention_counts.update(valid_counts)
            if not pattern.is_dot_separated:
                result.convention_counts[NON_DOT_SEPARATED] += len(indices)
        for first, second in combinations(parsed, 2):
            ambiguous_mask = masks[first] & masks[second] & (parsed[first] != parsed[second])
            if ambiguous_mask.any():
                index = int(indices[ambiguous_mask.argmax()])
                example = CellExample(int(rows[index]), text[index])
                record_first_example(result.ambiguous_cells, f"{first} {second}", example)
        selected_order = next(iter(parsed)) if len(parsed) == 1 else order
        if count := valid_counts.get(selected_order):
            values[indices] = parsed[selected_order]
            result.format_counts[pattern.styles[selected_order]] += count
    result.add_invalid_cells(rows, text, np.flatnonzero(np.isnan(values)))
    return values


def _parse_field(data: ByteArray, span: ByteSpan) -> Int32Array:
    start, end = span
    number = data[:, start].astype(np.int32)
    for offset in range(start + 1, end):
        number *= 10
        number += data[:, offset]
    number -= ASCII_ZERO * int("1" * (end - start))
    return number


@cache
def _get_month_starts() -> Int32Array:
    """Return the epoch day of the first of each month, from year 0 through year 9999."""
    months = np.arange(-1970 * 12, (10_000 - 1970) * 12 + 1).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int32)


def _parse_days(data: ByteArray, pattern: DatePattern, order: str) -> Floats:
    start, end = pattern.get_field_span(order, "y")
    year = _parse_field(data, (start, end))
    day = _parse_field(data, pattern.get_field_span(order, "d"))
    if end - start == 2:
        year += np.where(year < _FIRST_YEAR_OF_1900S, 2000, 1900)
    month = pattern.named_month or _parse_field(data, pattern.get_field_span(order, "m"))
    months = year * 12 + (month - 1)
    days = _get_month_starts().take(months, mode="clip") + (day - 1)
    valid_mask = (days < _get_month_starts().take(months + 1, mode="clip")) & (day >= 1)
    valid_mask &= (month >= 1) & (month <= 12) & (year >= 1)
    return np.where(valid_mask, days * float(MICROSECONDS_PER_DAY), np.nan)


def _parse_times(result: ParseResult, data: ByteArray, pattern: DatePattern) -> Floats | float:
    """Return the microseconds after midnight, in UTC if the pattern has an offset."""
    spans = pattern.field_spans
    if "H" not in spans:
        return 0.0
    hour, minute = _parse_field(data, spans["H"]), _parse_field(data, spans["M"])
    second = _parse_field(data, spans["S"]) if "S" in spans else 0
    microsecond: Int32Array | int = 0
    if "f" in spans:
        start, end = spans["f"]
        digits = min(end - start, 6)
        microsecond = _parse_field(data, (start, start + digits)) * 10 ** (6 - digits)
    valid_mask = (hour < 24) & (minute < 60) & (second < 60)
    if not valid_mask.all():
        end_of_day_mask = (hour == 24) & (minute + second + microsecond == 0)
        result.has_hour_24 |= bool(end_of_day_mask.any())
        valid_mask |= end_of_day_mask
    if pattern.is_pm is not None:
        valid_mask &= hour <= 12
        hour = hour % 12 + 12 * pattern.is_pm
    minutes = hour * 60 + minute
    if "z" in spans:
        start, end = spans["z"]
        offset_hours = _parse_field(data, (start + 1, start + 3))
        offset_minutes = _parse_field(data, (end - 2, end)) if end - start > 3 else 0
        valid_mask &= (offset_hours < 24) & (offset_minutes < 60)
        minutes += (offset_hours * 60 + offset_minutes) * (1 if pattern.has_negative_offset else -1)
    times = (minutes * 60 + second) * float(MICROSECONDS_PER_SECOND)
    if "f" in spans:
        times += microsecond
    return np.where(valid_mask, times, np.nan)


def infer_date_type(styles: Counter[DateStyle]) -> ColumnType:
    """Return a type with the most frequent of the finest-resolution formats in `styles`."""
    styles = styles or Counter([DateStyle(MICROSECONDS_PER_DAY, False, "%Y-%m-%d")])
    counts: Counter[str] = Counter()
    for style, count in styles.items():
        counts[style.date_format] += count
    resolution, _, date_format = min(
        (style.resolution_microseconds, -counts[style.date_format], style.date_format)
        for style in styles
    )
    for letter in {letter for style in styles for letter in style.unpadded_directives}:
        date_format = date_format.replace(f"%{letter}", f"%-{letter}")
    zone = "UTC" if any(style.has_time_zone for style in styles) else None
    text_format = TextFormat(date_format=date_format)
    return ColumnType(
        "date", resolution_microseconds=resolution, time_zone=zone, text_format=text_format
    )
