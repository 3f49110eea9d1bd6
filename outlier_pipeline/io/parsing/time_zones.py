"""Resolves the time zone abbreviations that `%Z` matches to UTC offsets."""

import re
from collections.abc import Mapping

_ABBREVIATIONS_BY_OFFSET = {
    "-10:00": "HST",
    "-09:00": "AKST HDT",
    "-08:00": "AKDT",
    "-07:00": "MST PDT",
    "-06:00": "MDT",
    "-05:00": "EST",
    "-04:00": "EDT",
    "-03:30": "NST",
    "-02:30": "NDT",
    "+00:00": "GMT UT UTC WET Z",
    "+01:00": "CET MET MEZ WAT WEST",
    "+02:00": "CAT CEST EET MEST MESZ SAST",
    "+03:00": "EAT EEST IDT",
    "+05:00": "PKT",
    "+07:00": "WIB",
    "+08:00": "AWST HKT SGT WITA",
    "+09:00": "JST KST WIT",
    "+09:30": "ACST",
    "+10:00": "AEST CHST",
    "+10:30": "ACDT",
    "+11:00": "AEDT",
    "+12:00": "NZST",
    "+13:00": "NZDT",
}
ZONE_OFFSETS = {
    abbreviation: offset
    for offset, abbreviations in _ABBREVIATIONS_BY_OFFSET.items()
    for abbreviation in abbreviations.split()
}
AMBIGUOUS_ZONES = {
    "ADT": "Atlantic or Arabia",
    "AST": "Atlantic or Arabia",
    "BST": "Britain or Bangladesh",
    "CDT": "US Central or Cuba",
    "CST": "US Central, China or Cuba",
    "GST": "Gulf or South Georgia",
    "IST": "India, Ireland or Israel",
    "MSK": "+04:00 from 2011 to 2014, otherwise +03:00",
    "PST": "US Pacific or the Philippines",
    "SST": "Samoa or Singapore",
}

ZONE_REGEX = r"(?i:UTC|GMT)?[-+][0-9]{1,2}(?::?[0-9]{2})?|[A-Za-z]+"
"""An abbreviation, or the numeric offset that `%Z` writes for a zone without one."""


def resolve_zone_offset(zone: str, declared_offsets: Mapping[str, str]) -> str | None:
    """Return the offset of a match of `ZONE_REGEX` as `+HH:MM`, or None if it has no single one."""
    if match := re.search(r"([-+])([0-9]{1,2}?):?([0-9]{2})?$", zone):
        return f"{match[1]}{match[2]:0>2}:{match[3] or '00'}"
    declared = {name.upper(): offset for name, offset in declared_offsets.items()}
    return (ZONE_OFFSETS | declared).get(zone.upper())


def describe_unresolved_zone(zone: str) -> str:
    if meanings := AMBIGUOUS_ZONES.get(zone.upper()):
        return f"has the ambiguous time zone abbreviation {zone} ({meanings})"
    return f"has the unknown time zone abbreviation {zone}"
