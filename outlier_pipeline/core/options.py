"""The base class and field types of everything that a spec configures."""

import math
import re
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    WithJsonSchema,
)

from outlier_pipeline.core.errors import InvalidValueError


class Options(BaseModel):
    """Every scalar of a YAML spec arrives as text, and is converted by its field's type."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        # A run builds the validators of the detectors that it uses and no others.
        defer_build=True,
    )


class OptionError(InvalidValueError):
    """Raised by a model's validator to locate the error at the option `key`."""

    def __init__(self, key: str, message: str, *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.key = key


@dataclass(frozen=True)
class NumberOrPercent:
    """A number as the user wrote it: `5` or `5%`. Exact, so that 29% of 100 rows is 29."""

    text: str
    number: Fraction
    is_relative: bool

    def to_absolute(self, whole: float) -> Fraction:
        return self.number * Fraction(whole) if self.is_relative else self.number

    def __float__(self) -> float:
        return float(self.number)

    def __str__(self) -> str:
        return self.text


def _parse_amount(value: object, expected: str) -> NumberOrPercent:
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"expected {expected}")
    exact, is_percent = Fraction(repr(number)), text.endswith("%")
    return NumberOrPercent(text, exact / 100 if is_percent else exact, is_percent)


def _parse_proportion(value: object) -> NumberOrPercent:
    expected = "a fraction, such as 1% or 0.01"
    amount = _parse_amount(value, expected)
    if amount.number > 1 or (amount.number == 1 and not amount.is_relative):
        raise ValueError(f"expected {expected}")
    return NumberOrPercent(amount.text, amount.number, is_relative=True)


def _parse_row_limit(value: object) -> NumberOrPercent:
    expected = "a fraction of the rows, such as 1% or 0.01, or a whole count"
    amount = _parse_amount(value, expected)
    if amount.number > 1 and (amount.is_relative or amount.number.denominator > 1):
        raise ValueError(f"expected {expected}")
    return NumberOrPercent(amount.text, amount.number, amount.is_relative or 0 < amount.number < 1)


def _parse_nonnegative_amount(value: object) -> NumberOrPercent:
    return _parse_amount(value, "a number of 0 or more, or a percentage")


@dataclass(frozen=True)
class DateLiteral:
    """An ISO date, with or without a time."""

    text: str
    timestamp: datetime

    @property
    def is_today(self) -> bool:
        return self.text == "today"

    def resolve_today(self, as_of: date) -> DateLiteral:
        return replace(self, timestamp=datetime.combine(as_of, time())) if self.is_today else self

    @property
    def is_date_only(self) -> bool:
        return self.is_today or len(self.text) == len("2024-01-31")

    def to_microseconds(self, time_zone: str | None, *, day_offset: int = 0) -> int:
        """Return microseconds since 1970. Without a UTC offset, the date is in `time_zone`."""
        zone = self.timestamp.tzinfo or (ZoneInfo(time_zone) if time_zone else UTC)
        # Add days in wall-clock time (a day can have 23 hours), and stay below year 10000.
        microsecond, margin = timedelta(microseconds=1), int(day_offset > 0)
        timestamp = self.timestamp + (timedelta(days=day_offset) - margin * microsecond)
        return (
            timestamp.replace(tzinfo=zone) - datetime(1970, 1, 1, tzinfo=UTC)
        ) // microsecond + margin

    def __str__(self) -> str:
        return self.text


def parse_date_literal(text: str) -> DateLiteral:
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        raise ValueError("expected an ISO date, such as 2024-01-31")
    return DateLiteral(text, datetime.fromisoformat(text))


def _parse_iso_date(value: object) -> date:
    # Pydantic would parse a plain number as seconds since 1970.
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError("expected a date, such as 2027-06-30") from None


class LongInteger(float):
    """An integer of 2**53 or more: the nearest float, with the digits that a float loses."""

    digits: str


def parse_number(text: str) -> float:
    """Raise ValueError unless `text` is a number. A long integer keeps its digits."""
    number = float(text)
    if abs(number) < 2**53 or not re.fullmatch(r"[-+]?[0-9]{1,38}", text):
        return number
    long_integer = LongInteger(number)
    long_integer.digits = str(int(text))
    return long_integer


def parse_number_or_date(value: object) -> float | DateLiteral:
    text = str(value).strip()
    try:
        is_date = "-" in text[4:5] and text[:4].isdigit()
        parsed = parse_date_literal(text) if is_date else parse_number(text)
    except ValueError:
        parsed = math.nan
    if isinstance(parsed, float) and not math.isfinite(parsed):
        raise ValueError("expected a number or an ISO date, such as 2024-01-31")
    return parsed


def _parse_bound(value: object) -> float | DateLiteral:
    if str(value).strip() == "today":
        return DateLiteral("today", datetime.combine(date.today(), time()))
    return parse_number_or_date(value)


def _coerce_to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple | dict) else [value]


def _check_not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("expected some text")
    return text


def _check_distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or len(set(names)) < len(names):
        raise ValueError("expected one or more names, each once")
    return names


STRING_SERIALIZER = PlainSerializer(str, return_type=str)
SCALAR_SCHEMA = WithJsonSchema({"type": ["string", "number"]})
LIST_COERCION = BeforeValidator(_coerce_to_list)
SCALAR_LIST_SCHEMA = WithJsonSchema(
    {"type": ["string", "number", "array"], "items": {"type": ["string", "number"]}}
)

type Proportion = Annotated[
    NumberOrPercent, PlainValidator(_parse_proportion), STRING_SERIALIZER, SCALAR_SCHEMA
]
type RowLimit = Annotated[
    NumberOrPercent, PlainValidator(_parse_row_limit), STRING_SERIALIZER, SCALAR_SCHEMA
]
type NonNegativeAmount = Annotated[
    NumberOrPercent, PlainValidator(_parse_nonnegative_amount), STRING_SERIALIZER, SCALAR_SCHEMA
]
type Bound = Annotated[
    float | DateLiteral, PlainValidator(_parse_bound), STRING_SERIALIZER, SCALAR_SCHEMA
]
type IsoDate = Annotated[date, BeforeValidator(_parse_iso_date)]
type PositiveNumber = Annotated[float, Field(gt=0)]
type NonBlankText = Annotated[str, AfterValidator(_check_not_blank), SCALAR_SCHEMA]
type TextList = Annotated[tuple[str, ...], LIST_COERCION, SCALAR_LIST_SCHEMA]
type NameList = Annotated[
    tuple[NonBlankText, ...], LIST_COERCION, AfterValidator(_check_distinct), SCALAR_LIST_SCHEMA
]
