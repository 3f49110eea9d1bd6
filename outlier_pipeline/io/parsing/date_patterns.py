"""The date grammar: locates the fields of a pattern such as `99/99/9999 9:99 PM`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND

type ByteSpan = tuple[int, int]

DATE_ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4 if name == "september" else 3, len(name))
}
_FIELD_REGEX = rf"[0-9]{{1,4}}|(?i:{'|'.join(_MONTHS)})"
_SEPARATOR_REGEX = r"(?:st|nd|rd|th)?(?:[-/]|[.,]? |\.)"

# This expression must be valid in both Python and Polars.
DATE_REGEX = (
    r"^(?:(?P<weekday>(?i:(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?)),? )?"
    rf"(?P<first>{_FIELD_REGEX})(?P<separator>{_SEPARATOR_REGEX})"
    rf"(?P<second>{_FIELD_REGEX})(?P<next_separator>{_SEPARATOR_REGEX})"
    r"(?P<third>[0-9]{1,4})"
    r"(?:(?:T|,? {1,2}| at )(?P<H>[0-9]{1,2})[:.](?P<M>[0-9]{2})"
    r"(?:[:.](?P<S>[0-9]{2})(?:[.,](?P<f>[0-9]{1,9}))?)?"
    r"(?:[ \u00a0\u202f]?(?P<p>[AaPp][Mm]))?"
    r"(?: ?(?:Z|UTC|GMT|(?:UTC|GMT)?(?P<z>[-+][0-9]{2}(?::?[0-9]{2})?))(?P<zoned>))?)?$"
)


class DateStyle(NamedTuple):
    """The format of a date cell under one field order."""

    resolution_microseconds: int
    has_time_zone: bool
    date_format: str
    unpadded_directives: str = ""
    """The directives whose field has one digit."""


@dataclass(frozen=True)
class DatePattern:
    """The fields of a date pattern, and its format under each valid field order."""

    field_spans: dict[str, ByteSpan]
    """The byte range of each field, by its group name in `DATE_REGEX`."""
    styles: dict[str, DateStyle]
    """The style for each order of day, month and year that the pattern permits."""
    named_month: int | None
    """The month number, if the pattern contains a month name."""
    is_pm: bool | None
    has_negative_offset: bool
    is_dot_separated: bool

    def get_field_span(self, order: str, letter: str) -> ByteSpan:
        return self.field_spans[_FIELD_GROUPS[order.index(letter)]]


_FIELD_GROUPS = ("first", "second", "third")


def get_date_order(date_format: str | None) -> str | None:
    """Return the entry of `DATE_ORDERS` that `date_format` uses, or None."""
    expanded_format = (date_format or "").replace("%F", "%Y%m%d").replace("%D", "%m%d%y")
    letters = "".join(re.findall(r"%[-_0]?([demyYbB])", expanded_format))
    order = letters.translate(str.maketrans("eYbB", "dymm"))
    return order if order in DATE_ORDERS else None


def _list_valid_orders(match: re.Match[str]) -> list[str]:
    fields, separator = [match[group] for group in _FIELD_GROUPS], match["separator"]
    is_numeric = "".join(fields).isdigit()
    if is_numeric and (separator != match["next_separator"] or separator[0] not in "-/."):
        return []
    orders = []
    for order in DATE_ORDERS:
        day, month, year = (fields[order.index(letter)] for letter in "dmy")
        if not (day + year).isdigit() or len(day) > 2 or len(year) not in (2, 4):
            continue
        if month.isdigit() and len(month) > 2:
            continue
        # A two-digit year is first only in a pattern that may be an abbreviated ISO date.
        if order == "ymd" and len(year) == 2 and not match.string.startswith("99-99-99"):
            continue
        # 1.2.10 is a version number.
        if not (is_numeric and separator == "." and len(year) == 2 and len(day) == 1):
            orders.append(order)
    return orders


def _build_style(match: re.Match[str], order: str) -> DateStyle:
    day, month, year = (_FIELD_GROUPS[order.index(letter)] for letter in "dmy")
    fraction_digits = len(match["f"] or "")
    directives = {
        "weekday": "%a" if len(match["weekday"] or "") < 6 else "%A",
        day: "%d",
        month: "%m" if match[month].isdigit() else "%b" if len(match[month]) < 4 else "%B",
        year: "%Y" if len(match[year]) == 4 else "%y",
        "H": "%I" if match["p"] else "%H",
        "M": "%M",
        "S": "%S",
        "f": f"%{-(-fraction_digits // 3) * 3}f",
        "p": "%p" if (match["p"] or "").isupper() else "%P",
        "z": "%:z" if ":" in (match["z"] or "") else "%z",
        **{group: match[group].lstrip("stndrh") for group in ("separator", "next_separator")},
    }
    matched_groups = sorted(
        (name for name in directives if match[name]), key=match.start, reverse=True
    )
    date_format = match.string
    for name in matched_groups:
        start, end = match.span(name)
        date_format = date_format[:start] + directives[name] + date_format[end:]
    resolution = 60 * MICROSECONDS_PER_SECOND if match["M"] else MICROSECONDS_PER_DAY
    if match["S"]:
        resolution = 10 ** max(6 - fraction_digits, 0)
    unpadded = "".join(directives[name][1] for name in (day, month, "H") if match[name] == "9")
    return DateStyle(resolution, match["zoned"] is not None, date_format, unpadded)


@lru_cache(maxsize=4096)
def parse_date_pattern(pattern: str) -> DatePattern | None:
    """Return the fields of `pattern`, or None if it is not a date in any field order."""
    match = re.fullmatch(DATE_REGEX, pattern, re.ASCII)
    if match is None or not (orders := _list_valid_orders(match)):
        return None
    spans = {
        name: (len(pattern[: match.start(name)].encode()), len(pattern[: match.end(name)].encode()))
        for name, text in match.groupdict().items()
        if text
    }
    return DatePattern(
        field_spans=spans,
        styles={order: _build_style(match, order) for order in orders},
        named_month=_MONTHS.get(match["first"].lower()) or _MONTHS.get(match["second"].lower()),
        is_pm=match["p"].lower() == "pm" if match["p"] else None,
        has_negative_offset=(match["z"] or "").startswith("-"),
        is_dot_separated=match["separator"].startswith("."),
    )
