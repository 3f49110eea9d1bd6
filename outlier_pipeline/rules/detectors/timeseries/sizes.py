"""Options that are a row count or a duration, such as `window`, `period` and `max_gap`."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from pydantic import PlainValidator

from outlier_pipeline.core.column import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from outlier_pipeline.core.formatting import format_count
from outlier_pipeline.core.options import SCALAR_SCHEMA, STRING_SERIALIZER, OptionError

MIN_WINDOW_VALUES = 3
_MICROSECONDS_BY_UNIT = {
    "ms": MICROSECONDS_PER_SECOND // 1000,
    "s": MICROSECONDS_PER_SECOND,
    "min": 60 * MICROSECONDS_PER_SECOND,
    "m": 60 * MICROSECONDS_PER_SECOND,
    "h": 3600 * MICROSECONDS_PER_SECOND,
    "d": MICROSECONDS_PER_DAY,
    "w": 7 * MICROSECONDS_PER_DAY,
}
_TERM_PATTERN = rf"(\d{{1,12}}(?:\.\d{{1,12}})?) ?({'|'.join(_MICROSECONDS_BY_UNIT)}) ?"


@dataclass(frozen=True)
class WindowSize:
    """A row count, or a duration in microseconds, with its text in the spec."""

    text: str
    size: int
    is_duration: bool

    def __str__(self) -> str:
        return self.text


def parse_window_size(value: object, min_rows: int = MIN_WINDOW_VALUES) -> WindowSize:
    text = str(value).strip()
    if re.fullmatch(r"\d{1,12}", text) and int(text) >= min_rows:
        return WindowSize(text, int(text), is_duration=False)
    # A capital M commonly means months, so it is not accepted as minutes.
    normalized = text.replace("H", "h").replace("D", "d").replace("W", "w")
    if re.fullmatch(f"({_TERM_PATTERN})+", normalized):
        terms = re.findall(_TERM_PATTERN, normalized)
        if size := round(sum(float(count) * _MICROSECONDS_BY_UNIT[unit] for count, unit in terms)):
            return WindowSize(text, size, is_duration=True)
    raise ValueError(
        f"expected {format_count(min_rows, 'row')} or more, "
        "or a duration such as 90s, 15m, 2h, 7d or 1w"
    )


def format_duration(microseconds: float) -> str:
    """Return text such as `1d 2h 30m`."""
    terms, remainder = [], round(microseconds)
    for unit in ("d", "h", "m"):
        count, remainder = divmod(remainder, _MICROSECONDS_BY_UNIT[unit])
        terms += [f"{count}{unit}"] if count else []
    if remainder or not terms:
        terms.append(f"{remainder / MICROSECONDS_PER_SECOND:f}".rstrip("0").rstrip(".") + "s")
    return " ".join(terms)


def check_duration_has_times(key: str, size: WindowSize | None, order_by: str | None) -> None:
    if size is not None and size.is_duration and order_by is None:
        raise OptionError(key, "a duration needs order_by, a column of dates")


type WindowField = Annotated[
    WindowSize, PlainValidator(parse_window_size), STRING_SERIALIZER, SCALAR_SCHEMA
]
"""At least `MIN_WINDOW_VALUES` rows."""
type LengthField = Annotated[
    WindowSize,
    PlainValidator(partial(parse_window_size, min_rows=2)),
    STRING_SERIALIZER,
    SCALAR_SCHEMA,
]
"""At least 2 rows."""
type DistanceField = Annotated[
    WindowSize,
    PlainValidator(partial(parse_window_size, min_rows=1)),
    STRING_SERIALIZER,
    SCALAR_SCHEMA,
]
"""At least 1 row."""
