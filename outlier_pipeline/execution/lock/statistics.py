"""Converts the statistics of a fit to and from JSON, with one line per group."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from outlier_pipeline.core.json_text import encode_json
from outlier_pipeline.engine.grouping import KEY_SEPARATOR

# Escapes the separator within each value of a multi-column key.
_ESCAPES = {"%": "%25", "|": "%7C"}
SPECIAL_FLOATS = {text: float(text) for text in ("inf", "-inf", "NaN", "-0.0")}
"""The floats that JSON cannot represent, and one whose sign a formatter would drop."""


def _encode_record(stats: pl.DataFrame) -> pl.Expr:
    """Encode each row as a JSON object without nulls. Floats use the shortest exact digits."""
    members = []
    for name in sorted(stats.columns):
        column = pl.col(name)
        value = column.cast(pl.String)
        if stats.schema[name] == pl.String:
            value = pl.when(column.is_not_null()).then(encode_json(column))
        elif stats.schema[name] == pl.Float64:
            value = (
                pl.when(value.is_in(list(SPECIAL_FLOATS))).then('"' + value + '"').otherwise(value)
            )
        members.append(f'"{name}": ' + value)
    return "{" + pl.concat_str(members or [pl.lit("")], separator=", ", ignore_nulls=True) + "}"


def serialize_overall_statistics(stats: pl.DataFrame) -> str:
    """Return the single row of `stats` as a JSON object."""
    return str(stats.select(_encode_record(stats)).item())


def serialize_group_statistics(keys: pl.DataFrame, stats: pl.DataFrame) -> pl.Series:
    """Return one `"key": {...}` object member per group."""
    parts = pl.col(keys.columns).fill_null("")
    if keys.width > 1:
        parts = parts.str.replace_many(_ESCAPES)
    key = encode_json(pl.concat_str(parts, separator=KEY_SEPARATOR))
    return keys.hstack(stats).select(key + ": " + _encode_record(stats)).to_series()


def parse_group_keys(names: Sequence[str], key_count: int) -> pl.DataFrame:
    """Split the serialized keys `names` into `key_count` columns."""
    text = pl.Series("0", names, dtype=pl.String)
    if key_count == 1:
        return text.replace("", None).to_frame()
    parts = text.str.split(KEY_SEPARATOR)
    if (parts.list.len() != key_count).any():
        raise ValueError("a group's key does not match the rule's group_by")
    unescapes = {escape: character for character, escape in _ESCAPES.items()}
    columns = {
        str(index): parts.list.get(index).str.replace_many(unescapes) for index in range(key_count)
    }
    return pl.DataFrame({name: part.replace("", None) for name, part in columns.items()})


def parse_statistics(
    records: Sequence[Mapping[str, Any]], fields: Mapping[str, str]
) -> pl.DataFrame:
    """Build a frame from `records`. `fields` maps each column to its Polars type name."""
    if not set().union(*records) <= fields.keys():
        raise ValueError("a group has a statistic that its fields do not list")
    columns = []
    for name, dtype in fields.items():
        values = [record.get(name) for record in records]
        if dtype == "Float64" and str in set(map(type, values)):
            values = [SPECIAL_FLOATS.get(value, value) for value in values]  # type: ignore[arg-type]
        columns.append(pl.Series(name, values, dtype=getattr(pl, dtype)))
    return pl.DataFrame(columns, height=len(records))
