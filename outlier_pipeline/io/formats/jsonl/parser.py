"""Parses blocks of JSON Lines into frames.

Arrow's parser is fast and strict. Python's parser is the fallback for a block that Arrow rejects or
would round. A key whose values have no common type is read as text.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from outlier_pipeline.core.column import MAX_EXACT_INTEGER
from outlier_pipeline.io.formats import precision
from outlier_pipeline.io.formats.jsonl.lines import index_lines
from outlier_pipeline.io.formats.limits import MAX_COLUMNS

type JsonType = str | pl.Decimal | list[JsonType] | dict[str, JsonType]
"""A name from `_DTYPES`, a measured decimal, a list of the item type, or types by key."""
type JsonTypes = dict[str, JsonType]

DECIMAL = "decimal"
"""The type of a number that float64 would round. `measure_decimals` resolves its scale."""
_MAX_DECIMAL_DIGITS = 38
_LONG_NUMBER = rf"-?[0-9][0-9.]{{{precision.MAX_SAFE_DIGITS + 1},}}(?:[eE][-+]?[0-9]+)?"

_DTYPES: dict[str, pl.DataType] = {
    "null": pl.Null(),
    "boolean": pl.Boolean(),
    "integer": pl.Int64(),
    "long": pl.Int64(),  # An integer that float64 cannot represent exactly.
    "float": pl.Float64(),
    "string": pl.String(),
    "mixed": pl.String(),
}
_PROMOTIONS = {("float", "integer"): "float", ("integer", "long"): "long"} | {
    (DECIMAL, kind): DECIMAL for kind in ("float", "integer", "long")
}
_MAX_STRUCT_FIELDS = 1000
_MAX_DEPTH = 50
_KEY_PATTERN = re.compile(rb'[{,]\s*"([^"]*)"\s*:')


@dataclass
class InvalidLineError(Exception):
    index: int
    """The record index within the block."""
    message: str


def unify_types(left: JsonType, right: JsonType) -> JsonType:
    """Return the narrowest type that represents both arguments, or "mixed" if there is none."""
    if left == right or right == "null":
        return left
    if left == "null":
        return right
    if isinstance(left, dict) and isinstance(right, dict):
        return _simplify_nested(merge_types(left, right))
    if isinstance(left, list) and isinstance(right, list):
        return _simplify_nested([unify_types(left[0], right[0])])
    if isinstance(left, str) and isinstance(right, str):
        return _PROMOTIONS.get((min(left, right), max(left, right)), "mixed")
    return "mixed"


def merge_types(types: JsonTypes, new_types: JsonTypes) -> JsonTypes:
    return types | {
        key: unify_types(types.get(key, "null"), kind) for key, kind in new_types.items()
    }


def _simplify_nested(kind: list[JsonType] | dict[str, JsonType]) -> JsonType:
    children = list(kind.values()) if isinstance(kind, dict) else kind
    # An object with this many keys is a map, not a struct.
    return (
        "mixed"
        if "mixed" in children or DECIMAL in children or len(children) > _MAX_STRUCT_FIELDS
        else kind
    )


def _infer_value_type(value: Any) -> JsonType:
    if isinstance(value, dict):
        return _simplify_nested({key: _infer_value_type(item) for key, item in value.items()})
    if isinstance(value, list):
        return _simplify_nested([reduce(unify_types, map(_infer_value_type, value or [None]))])
    if type(value) is int:
        absolute = abs(value)
        return (
            "integer" if absolute < MAX_EXACT_INTEGER else "long" if absolute < 2**63 else "mixed"
        )
    names = {str: "string", float: "float", bool: "boolean", Decimal: DECIMAL}
    return names.get(type(value), "null")


def _infer_column_type(column: pl.Series) -> JsonType:
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        fields = column.struct.unnest() if dtype.fields else pl.DataFrame()
        return _simplify_nested(
            {field.name: _infer_column_type(field.alias("v")) for field in fields}
        )
    if isinstance(dtype, pl.List):
        return _simplify_nested([_infer_column_type(column.explode())])
    if dtype.is_numeric():
        absolute = column.cast(pl.Float64).abs()
        is_long = absolute.is_between(MAX_EXACT_INTEGER, float("inf"), "left").any()
        if is_long and dtype.is_float():
            raise ValueError("Arrow may have rounded an integer")
        return "float" if dtype.is_float() else "long" if is_long else "integer"
    return "null" if dtype == pl.Null else "boolean" if dtype == pl.Boolean else "string"


def _convert_to_dtype(kind: JsonType) -> pl.DataType:
    if isinstance(kind, pl.Decimal):
        return kind
    if isinstance(kind, dict):
        return pl.Struct({key: _convert_to_dtype(item) for key, item in kind.items()})
    return pl.List(_convert_to_dtype(kind[0])) if isinstance(kind, list) else _DTYPES[kind]


def _replace_empty_objects(kind: JsonType) -> JsonType:
    """Replace empty object types with "mixed", because Parquet has no struct without fields."""
    if isinstance(kind, dict):
        return (
            _simplify_nested({key: _replace_empty_objects(item) for key, item in kind.items()})
            if kind
            else "mixed"
        )
    return _simplify_nested([_replace_empty_objects(kind[0])]) if isinstance(kind, list) else kind


def _parse_with_arrow(data: bytes, row_count: int, schema: Any = None) -> pl.DataFrame:
    from pyarrow import BufferReader
    from pyarrow import json as arrow

    table = arrow.read_json(
        BufferReader(data),
        arrow.ReadOptions(use_threads=False, block_size=len(data) + 1),
        arrow.ParseOptions(schema, unexpected_field_behavior="ignore" if schema else "infer"),
    )
    if table.num_rows != row_count:
        raise ValueError("the lines do not contain one object each")
    names = table.column_names
    frame = pl.DataFrame(table.rename_columns([f"c{index}" for index in range(len(names))]))
    frame.columns = names
    return frame


def _parse_number(literal: str) -> float | Decimal:
    is_exact = len(literal) <= precision.MAX_SAFE_DIGITS + 1 or precision.is_float_exact(literal)
    return float(literal) if is_exact else Decimal(literal)


_DECODER = json.JSONDecoder(parse_float=_parse_number)


def _iter_objects(data: bytes) -> Iterator[dict[str, Any]]:
    """Decode each line with Python's parser, which keeps the last value of a duplicate key."""
    lines = index_lines(data)
    spans = zip(lines.starts.tolist(), lines.stops.tolist(), strict=True)
    for index, (start, stop) in enumerate(spans):
        try:
            record = _DECODER.decode(data[start:stop].decode())
        except (ValueError, RecursionError, ArithmeticError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "it is too large"
            raise InvalidLineError(index, f"this is not JSON ({cause})") from None
        if not isinstance(record, dict):
            raise InvalidLineError(index, "expected an object, in { and }")
        yield record


def _is_safe_for_arrow(data: bytes) -> bool:
    """Limit keys and depth: Arrow allocates every key per row, and recurses without a limit."""
    step = len(data) // 8 + 1
    samples = (data[start : start + 20_000] for start in range(0, len(data), step))
    keys = {key for sample in samples for key in _KEY_PATTERN.findall(sample)}
    byte_array = np.frombuffer(data, np.uint8)
    # [ and { differ in one bit, as do ] and }.
    folded = byte_array | 0x20
    brackets = folded[(folded == ord("{")) | (folded == ord("}"))]
    depth = np.cumsum(ord("|") - brackets.astype(np.int32))
    return (
        len(keys) <= _MAX_STRUCT_FIELDS
        and depth.max(initial=0) - depth.min(initial=0) <= _MAX_DEPTH
    )


def _has_inexact_float(data: bytes) -> bool:
    """A match within a string is harmless: it only selects the slower parser."""
    literals = pl.Series([data]).cast(pl.String).str.extract_all(_LONG_NUMBER).explode()
    return precision.has_inexact_literal(literals.filter(literals.str.contains("[.eE]")))


def _measure_depth(record: dict[str, Any]) -> int:
    level: list[Any] = [record]
    depth = 0
    while level:
        items = (
            container.values() if isinstance(container, dict) else container for container in level
        )
        level = [item for values in items for item in values if isinstance(item, dict | list)]
        depth += 1
    return depth


def infer_types(data: bytes, row_count: int) -> tuple[JsonTypes, pl.DataFrame]:
    """Return the type of each key, and the parsed frame if inference produced one."""
    if row_count and _is_safe_for_arrow(data):
        try:
            frame = _parse_with_arrow(data, row_count)
            if not _has_inexact_float(data):
                return {c.name: _infer_column_type(c.alias("v")) for c in frame}, frame
        except ValueError:
            pass
    types: JsonTypes = {}
    for index, record in enumerate(_iter_objects(data)):
        if _measure_depth(record) > _MAX_DEPTH:
            raise InvalidLineError(index, f"the nesting depth exceeds {_MAX_DEPTH}")
        for key, value in record.items():
            types[key] = unify_types(types.get(key, "null"), _infer_value_type(value))
        if len(types) > MAX_COLUMNS:
            break
    return types, pl.DataFrame()


def measure_decimals(blocks: Iterable[bytes], keys: Sequence[str]) -> JsonTypes:
    """Return the decimal type that holds every value of each key, or text if none does."""
    integer_digits, scales = dict.fromkeys(keys, 0), dict.fromkeys(keys, 0)
    for record in (record for data in blocks for record in _iter_objects(data)):
        for key in keys:
            if (value := _convert_to_decimal(record.get(key))) is None:
                continue
            exponent = value.as_tuple().exponent
            # The exponent of NaN or infinity is a letter.
            scale = -exponent if isinstance(exponent, int) else _MAX_DECIMAL_DIGITS + 1
            scales[key] = max(scales[key], scale)
            integer_digits[key] = max(integer_digits[key], value.adjusted() + 1)
    return {
        key: pl.Decimal(_MAX_DECIMAL_DIGITS, scales[key])
        if integer_digits[key] + scales[key] <= _MAX_DECIMAL_DIGITS
        else "mixed"
        for key in keys
    }


def _convert_to_decimal(value: float | Decimal | None) -> Decimal | None:
    return None if value is None else Decimal(str(value))


def build_schema(types: JsonTypes) -> pl.Schema:
    return pl.Schema(
        {key: _convert_to_dtype(_replace_empty_objects(kind)) for key, kind in types.items()}
    )


def parse_block(data: bytes, row_count: int, types: JsonTypes) -> list[pl.Series]:
    """Return a column for each key of `types`, which must be valid for the whole block."""
    kinds = {key: _replace_empty_objects(kind) for key, kind in types.items()}
    schema = build_schema(types)
    needs_python = any(kind == "mixed" or isinstance(kind, pl.Decimal) for kind in kinds.values())
    if row_count and kinds and not needs_python:
        try:
            oldest = pl.CompatLevel.oldest()
            return _parse_with_arrow(
                data, row_count, schema.to_arrow(compat_level=oldest)
            ).get_columns()
        except ValueError, NotImplementedError:
            pass
    records = list(_iter_objects(data)) if kinds else []
    columns = []
    for key, kind in kinds.items():
        values = [record.get(key) for record in records]
        if kind == "mixed":
            values = [v if isinstance(v, str | None) else _encode_json(v) for v in values]
        elif isinstance(kind, pl.Decimal):
            values = list(map(_convert_to_decimal, values))
        try:
            columns.append(pl.Series(key, values, schema[key], strict=kind in ("mixed", "string")))
        except UnicodeEncodeError:
            index = next(i for i, v in enumerate(values) if re.search("[\ud800-\udfff]", v or ""))
            raise InvalidLineError(index, "a string has an unpaired surrogate") from None
    return columns


def _encode_json(value: Any) -> str:
    """Return compact JSON. `json.dumps` cannot write a `Decimal` as a number."""
    if isinstance(value, dict):
        members = (f"{_encode_json(key)}:{_encode_json(item)}" for key, item in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_encode_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
