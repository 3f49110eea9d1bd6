"""The schema of a lock file, and its checksum."""

import hashlib
import re
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from outlier_pipeline.core.column import ColumnType, Kind, TextFormat
from outlier_pipeline.core.options import Options

LOCK_DESCRIPTION = (
    "A lock of outlier_pipeline. Do not edit it; write it again with run-pipeline fit."
)
LOCK_FORMAT_VERSION = 1
CHECKSUM_PLACEHOLDER = "0" * 64
SIGNATURE_BYTES = 1000
"""The length of the prefix in which `is_lock` searches for the description."""
SECTION_SEPARATOR = b"\0"
"""Separates the JSON, which cannot contain it, from the arrays in a serialized lock."""
INTEGER_SETTING_LIMIT = 10**15
"""Settings of this magnitude are not JSON integers, which a formatter could round or create."""

_CHECKSUM_PATTERN = re.compile(rb'\n  "checksum": "([0-9a-f]{64})"')


# Every key of the file is a literal, so renaming an attribute cannot change the format.
class StoredTextFormat(Options):
    decimal: str = Field(".", alias="decimal")
    thousands: str = Field("", alias="thousands")
    prefix: str = Field("", alias="prefix")
    suffix: str = Field("", alias="suffix")
    negative: str = Field("minus", alias="negative")
    date_format: str | None = Field(None, alias="date_format")
    has_indian_grouping: bool = Field(False, alias="indian_grouping")
    exponent: str = Field("", alias="exponent", pattern=r"^(?:[eE]\+?0+)?$")
    mantissa_decimals: int = Field(0, alias="mantissa_decimals", ge=0)


class StoredColumnType(Options):
    kind: Kind = Field(alias="kind")
    decimals: int | None = Field(None, alias="decimals")
    is_float32: bool = Field(False, alias="single")
    resolution_microseconds: int = Field(1, alias="tick")
    time_zone: str | None = Field(None, alias="time_zone")
    text_format: StoredTextFormat | None = Field(None, alias="spelling")


class StoredStep(Options):
    column: str = Field(alias="column")
    fields: dict[str, Literal["Float64", "Int64", "Boolean", "String"]] = Field({}, alias="fields")
    groups: Any = Field(None, alias="groups")
    """Validated by `lock.statistics`, one column at a time."""
    overall: dict[str, Any] | None = Field(None, alias="overall")
    transform: dict[str, float] | None = Field(None, alias="transform")


class StoredRule(Options):
    columns: tuple[str, ...] = Field(alias="columns")
    effect: dict[str, Any] = Field(alias="effect")
    settings: dict[str, Any] = Field(alias="settings")
    steps: tuple[StoredStep, ...] = Field(alias="steps")


class StoredArrays(Options):
    sha256: str = Field(alias="sha256", pattern=r"^[0-9a-f]{64}$")
    size: int = Field(alias="size")


class StoredNumberBaseline(Options):
    bins: tuple[tuple[float, float, PositiveInt], ...] = Field(alias="bins")


class StoredCategoryBaseline(Options):
    counts: dict[str, PositiveInt] = Field(alias="counts")
    other_count: NonNegativeInt = Field(alias="other")


class StoredBaseline(Options):
    kinds: dict[str, Kind | None] | None = Field(None, alias="schema")
    distributions: dict[str, StoredNumberBaseline | StoredCategoryBaseline | None] | None = Field(
        None, alias="drift"
    )


class StoredLock(Options):
    about: str = Field(alias="about")
    arrays: StoredArrays | None = Field(alias="arrays")
    baseline: StoredBaseline | None = Field(None, alias="baseline")
    checksum: str = Field(alias="checksum")
    columns: dict[str, StoredColumnType] = Field(alias="columns")
    format: int = Field(alias="format")
    order: tuple[str, ...] = Field(alias="order")
    rules: dict[str, StoredRule] = Field(alias="rules")


def serialize_column_type(column_type: ColumnType) -> dict[str, Any]:
    return {
        "kind": column_type.kind,
        "decimals": column_type.decimals,
        "single": column_type.is_float32,
        "tick": column_type.resolution_microseconds,
        "time_zone": column_type.time_zone,
        "spelling": column_type.text_format and _serialize_text_format(column_type.text_format),
    }


def _serialize_text_format(text_format: TextFormat) -> dict[str, Any]:
    optional_keys = {
        "indian_grouping": text_format.has_indian_grouping,
        "exponent": text_format.exponent,
        "mantissa_decimals": text_format.mantissa_decimals,
    }
    return {key: value for key, value in optional_keys.items() if value} | {
        "decimal": text_format.decimal_separator,
        "thousands": text_format.thousands_separator,
        "prefix": text_format.prefix,
        "suffix": text_format.suffix,
        "negative": text_format.negative_style,
        "date_format": text_format.date_format,
    }


def deserialize_column_type(stored: StoredColumnType) -> ColumnType:
    return ColumnType(
        kind=stored.kind,
        decimals=stored.decimals,
        is_float32=stored.is_float32,
        resolution_microseconds=stored.resolution_microseconds,
        time_zone=stored.time_zone,
        text_format=_deserialize_text_format(stored.text_format) if stored.text_format else None,
    )


def _deserialize_text_format(stored: StoredTextFormat) -> TextFormat:
    return TextFormat(
        decimal_separator=stored.decimal,
        thousands_separator=stored.thousands,
        prefix=stored.prefix,
        suffix=stored.suffix,
        negative_style=stored.negative,
        date_format=stored.date_format,
        has_indian_grouping=stored.has_indian_grouping,
        exponent=stored.exponent,
        mantissa_decimals=stored.mantissa_decimals,
    )


def is_lock(content: bytes) -> bool:
    return LOCK_DESCRIPTION.partition(".")[0].encode() in content[:SIGNATURE_BYTES]


def has_valid_checksum(content: bytes) -> bool:
    return bool(_CHECKSUM_PATTERN.search(content)) and insert_checksum(content) == content


def insert_checksum(content: bytes) -> bytes:
    """Replace the checksum in `content` with the SHA-256 of all its other bytes."""
    match = _CHECKSUM_PATTERN.search(content)
    if match is None:
        raise ValueError("it has no checksum")
    before, after = memoryview(content)[: match.start(1)], memoryview(content)[match.end(1) :]
    digest = hashlib.sha256(before)
    digest.update(after)
    return b"".join([before, digest.hexdigest().encode(), after])
