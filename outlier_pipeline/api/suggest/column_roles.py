"""Distinguishes measurement columns from identifiers, codes and other nominal numbers."""

import re
from enum import Enum

import numpy as np
import polars as pl

from outlier_pipeline.api.suggest.rule import ColumnsByName, get_finite_values
from outlier_pipeline.core.column import Column, Floats


class ColumnRole(Enum):
    """The role of a column. Each value is the draft's reason for skipping such a column."""

    MEASURE = ""
    TEXT = "not numbers"
    IDENTIFIER = "ids"
    CODE = "codes"
    CALENDAR = "years and other parts of a date or time"
    COORDINATE = "coordinates and directions"
    FLAG = "two-valued flags"
    ORDINAL = "ratings and small counts"
    CONSTANT = "constant"
    TOO_FEW_VALUES = "too few values to judge"
    TARGET = "the target"


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_WORDS = _split_words(
    "id ids pid uid uuid key sku ean upc isbn iban phone unnamed rownames rowid"
)
_ID_SUFFIXES = _split_words(
    "ssn no nr num number nummer ref reference invoice account serial ticket"
)
_COUNTER_WORDS = _split_words("order index idx obs row record case")
_ENTITY_WORDS = _split_words(
    "individual subject patient person participant customer user store shop product"
)
_NON_ID_PATTERN = re.compile("(hum|pa|ac|val|liqu|gr|b|flu|sol|lip|cov|m|rap|hybr|thyro|k|vo)id$")
_CODE_WORDS = _split_words("code zip zipcode postcode postal postalcode plz fips mcc port")
_CODE_SUFFIXES = _split_words("class subclass type category cat label status group flight station")
_COORDINATE_WORDS = _split_words(
    "lat latitude lon lng longitude dir direction bearing heading azimuth"
)
_TIMESTAMP_WORDS = _split_words("timestamp epoch unixtime")
_CALENDAR_MAXIMA = {
    **dict.fromkeys(_split_words("month mo mnth"), 12),
    **dict.fromkeys(_split_words("day doy dow weekday"), 366),
    **dict.fromkeys(_split_words("hour hr week minute quarter"), 60),
}
MIN_VALUES = 5
_MAX_ORDINAL_LEVELS = 16


def split_name_words(name: str) -> list[str]:
    """Split `name` into lowercase words: `CustomerID` and `customer_id` give the same."""
    return re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()) or [""]


def has_identifier_name(name: str) -> bool:
    words = split_name_words(name)
    ends_in_id = words[-1].endswith("id") and not _NON_ID_PATTERN.search(words[-1])
    # Uppercase NO is nitric oxide.
    is_numbered = words[-1] in _ID_SUFFIXES and name != "NO"
    return bool(_ID_WORDS.intersection(words)) or is_numbered or ends_in_id


def infer_column_role(column: Column, head_sample: Column) -> ColumnRole:
    """Infer the role from the name and values. `head_sample` has the column's first rows."""
    if column.column_type.kind != "number":
        return ColumnRole.TEXT
    values, words = get_finite_values(column), split_name_words(column.name)
    if len(values) < MIN_VALUES:
        return ColumnRole.TOO_FEW_VALUES
    distinct = np.unique(values)
    if len(distinct) == 1:
        return ColumnRole.CONSTANT
    if (_COORDINATE_WORDS.intersection(words) or words == ["long"]) and np.quantile(
        np.abs(values), 0.9
    ) <= 360:
        return ColumnRole.COORDINATE
    if _TIMESTAMP_WORDS.intersection(words) or (
        words[-1] in ("time", "date") and np.median(values) > 1e7
    ):
        return ColumnRole.CALENDAR
    # A numeric time of day has evenly spaced values that repeat.
    steps = np.diff(distinct)
    if words == ["time"] and len(distinct) < len(values) / 5 and np.allclose(steps, steps[0]):
        return ColumnRole.CALENDAR
    if (values % 1 == 0).all() and (
        role := _infer_integer_role(column.name, values, get_finite_values(head_sample))
    ):
        return role
    # A rare second value is an outlier, not a flag, unless the values are 0 and 1.
    minority_count = min(np.count_nonzero(values == value) for value in distinct[[0, -1]])
    if len(distinct) == 2 and (minority_count > 0.02 * len(values) + 1 or list(distinct) == [0, 1]):
        return ColumnRole.FLAG
    is_short_scale = (distinct % 0.5 == 0).all() and np.ptp(distinct) <= _MAX_ORDINAL_LEVELS
    if is_short_scale and len(distinct) <= min(_MAX_ORDINAL_LEVELS, len(values) / 3):
        return ColumnRole.ORDINAL
    return ColumnRole.MEASURE


def _infer_integer_role(name: str, values: Floats, head_sample: Floats) -> ColumnRole | None:
    words, (low, high) = split_name_words(name), np.quantile(values, [0.02, 0.98])
    is_unique = len(np.unique(values)) == len(values)
    if (
        has_identifier_name(name)
        or _ENTITY_WORDS.issuperset(words)
        or (is_unique and words[-1] in _COUNTER_WORDS)
    ):
        return ColumnRole.IDENTIFIER
    if _CODE_WORDS.intersection(words) or words[-1] in _CODE_SUFFIXES:
        return ColumnRole.CODE
    if any(word in ("yr", "jahr") or "year" in word for word in words):
        if low >= 1000 and high <= 2200:
            return ColumnRole.CALENDAR
    elif low >= 1900 and high <= 2050 and len(values) > 30:
        return ColumnRole.CALENDAR
    if "per" not in words and any(
        low >= 0 and high <= _CALENDAR_MAXIMA.get(word, -1) for word in words
    ):
        return ColumnRole.CALENDAR
    # A time of day such as 1745 never has more than 59 minutes.
    if words[-1] == "time" and low >= 0 and 1200 < high <= 2400 and (values % 100 < 60).all():
        return ColumnRole.CALENDAR
    is_sequential = (
        len(head_sample) >= MIN_VALUES and np.mean(np.diff(np.sort(head_sample)) == 1) > 0.9
    )
    # Unlike identifiers, amounts of eight or more digits vary in length.
    is_long = (
        low >= 1e7
        and len(str(int(values.min()))) == len(str(int(values.max())))
        and len(values) > 30
    )
    return ColumnRole.IDENTIFIER if (is_unique and is_sequential) or is_long else None


def is_unique_key(names: list[str], *tables: ColumnsByName) -> bool:
    """Return whether the columns `names` are unique and non-null in each of `tables`."""
    frames = (
        pl.DataFrame({str(index): table[name].to_text() for index, name in enumerate(names)})
        for table in tables
    )
    return all(frame.height and frame.drop_nulls().n_unique() == frame.height for frame in frames)


def find_key(
    roles: dict[str, ColumnRole], sample: ColumnsByName, head_sample: ColumnsByName
) -> list[str]:
    """Return a unique identifier column, or else a unique leading text or code column."""
    names = [
        name
        for name, role in roles.items()
        if role is ColumnRole.IDENTIFIER
        or (role in (ColumnRole.TEXT, ColumnRole.CODE) and has_identifier_name(name))
    ]
    names += [name for name in list(roles)[:1] if roles[name] in (ColumnRole.TEXT, ColumnRole.CODE)]
    return next(([name] for name in names if is_unique_key([name], sample, head_sample)), [])
