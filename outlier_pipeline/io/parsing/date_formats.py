"""Parses dates under a declared `date_format`."""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    Floats,
    Indices,
)
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.io.parsing.date_patterns import DateStyle
from outlier_pipeline.io.parsing.results import CellExample, ParseResult, record_first_example
from outlier_pipeline.io.parsing.time_zones import ZONE_REGEX, resolve_zone_offset

_RESOLUTIONS = {
    "%[.369]*f": 1,
    "%[STXrs+]": MICROSECONDS_PER_SECOND,
    "%[MR]": 60 * MICROSECONDS_PER_SECOND,
}
_OFFSET_DIRECTIVE_REGEX = "%[:#]*z"
_TOKEN_REGEX = r"%[-_.:#0-9]*.|\s+|."
_COMPOSITE_DIRECTIVES = {
    "%F": "%Y-%m-%d",
    "%D": "%m/%d/%y",
    "%T": "%H:%M:%S",
    "%X": "%H:%M:%S",
    "%R": "%H:%M",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
}
_TOKEN_TRANSLATIONS = {
    r"%[pP]": "(?i:[ap]m)",
    r"%[aAbBh]": "[A-Za-z]+",
    r"%\.[369]?f": r"(?:\.[0-9]+)?",
    r"%.+": r"\s*[0-9]+",
    r"\s+": r"\s*",
}
"""For each class of format token, the regular expression of the text that it matches."""
_END_OF_DAY_LITERALS = {"H": "24", "k": "24", "M": "00", "S": "00"}


def parse_by_format(
    result: ParseResult,
    rows: Indices,
    text: pl.Series,
    date_format: str,
    zone_offsets: Mapping[str, str],
) -> Floats:
    """Return the epoch microseconds of `text`, with NaN where it does not match `date_format`."""
    # %f is a fraction of a second in Python, but a nanosecond count in Polars.
    directives = date_format.replace(".%f", "%.f").replace("%f", "%6f")
    has_offset = bool(re.search(_OFFSET_DIRECTIVE_REGEX, directives))
    has_abbreviation = "%Z" in directives and not has_offset
    try:
        if has_abbreviation:
            values, has_hour_24 = _parse_with_zones(result, rows, text, directives, zone_offsets)
        else:
            values, has_hour_24 = _parse_timestamps(text, directives)
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise SpecError(f"`date_format` {quote_text(date_format)} is invalid: {cause}") from None
    if count := int(np.count_nonzero(~np.isnan(values))):
        units = (unit for regex, unit in _RESOLUTIONS.items() if re.search(regex, directives))
        resolution = min(units, default=MICROSECONDS_PER_DAY)
        result.kind_counts["date"] += count
        result.format_counts[DateStyle(resolution, has_offset or has_abbreviation, directives)] += (
            count
        )
        result.has_hour_24 |= has_hour_24
    return values


def _parse_timestamps(text: pl.Series, directives: str) -> tuple[Floats, bool]:
    """Return the epoch microseconds of `text`, and whether a cell has the time 24:00."""
    values = _apply_directives(text, directives)
    failed_indices = np.flatnonzero(np.isnan(values))
    if not len(failed_indices):
        return values, False
    expanded = _expand_directives(directives)
    literal_time = re.sub(
        r"%[-_0]?(.)", lambda match: _END_OF_DAY_LITERALS.get(match[1], match[0]), expanded
    )
    if not re.search(r"%[-_0]?[Hk]", expanded):
        return values, False
    # Polars rejects hour 24, so it is matched as literal text after a prepended midnight.
    day_starts = _apply_directives(
        "00:00:00 " + text.gather(failed_indices), f"%H:%M:%S {literal_time}"
    )
    is_midnight = day_starts % MICROSECONDS_PER_SECOND == 0
    values[failed_indices[is_midnight]] = day_starts[is_midnight] + MICROSECONDS_PER_DAY
    return values, bool(is_midnight.any())


def _apply_directives(text: pl.Series, directives: str) -> Floats:
    dates = text.str.to_datetime(directives, time_unit="us", strict=False)
    # Polars accepts 24 for %Y, and 202411 for %Y%m%d.
    is_valid = dates.dt.year().is_between(1000, 9999)
    if re.fullmatch(r"(%(?![bBFDT])[a-zA-Z])+", directives):
        is_valid &= dates.dt.to_string(directives).str.len_bytes() == text.str.len_bytes()
    return np.where(is_valid.fill_null(False).to_numpy(), dates.to_physical().to_numpy(), np.nan)


def _parse_with_zones(
    result: ParseResult,
    rows: Indices,
    text: pl.Series,
    directives: str,
    zone_offsets: Mapping[str, str],
) -> tuple[Floats, bool]:
    """Replace each abbreviation, which Polars would ignore, with its offset, and parse `text`."""
    before, _, after = _expand_directives(directives).partition("%Z")
    regex = f"^({_translate_to_regex(before)})({ZONE_REGEX})({_translate_to_regex(after)})$"
    prefixes, zones, suffixes = text.str.extract_groups(regex).struct.unnest().get_columns()
    offsets = {
        zone: resolve_zone_offset(zone, zone_offsets) for zone in zones.drop_nulls().unique()
    }
    # An unresolved zone is parsed too, to distinguish its cell from text that is not a date.
    replacements = {zone: offset or "+00:00" for zone, offset in offsets.items()}
    values, has_hour_24 = _parse_timestamps(
        prefixes + zones.replace(replacements) + suffixes, f"{before}%:z{after}"
    )
    if unresolved := [zone for zone, offset in offsets.items() if offset is None]:
        unresolved_mask = zones.is_in(unresolved).fill_null(False).to_numpy() & ~np.isnan(values)
        if unresolved_mask.any():
            index = int(unresolved_mask.argmax())
            example = CellExample(int(rows[index]), text[index])
            record_first_example(result.unresolved_zones, zones[index], example)
            result.kind_counts["date"] += int(np.count_nonzero(unresolved_mask))
            values[unresolved_mask] = np.nan
    return values, has_hour_24


def _expand_directives(directives: str) -> str:
    return re.sub("%.", lambda match: _COMPOSITE_DIRECTIVES.get(match[0], match[0]), directives)


def _translate_to_regex(directives: str) -> str:
    def translate_token(match: re.Match[str]) -> str:
        token = match[0]
        regexes = (regex for key, regex in _TOKEN_TRANSLATIONS.items() if re.fullmatch(key, token))
        return "%" if token == "%%" else next(regexes, pl.escape_regex(token))

    return re.sub(_TOKEN_REGEX, translate_token, directives)
