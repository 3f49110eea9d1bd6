"""The JSON Lines and JSON array handlers: frame writers and a byte-preserving rewriter."""

import json
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import ColumnType, Floats, format_canonical
from outlier_pipeline.core.json_text import encode_json
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.base import Batch, BatchChanges
from outlier_pipeline.io.formats.delimited.segments import BytesLike, replace_spans
from outlier_pipeline.io.formats.jsonl.arrays import JsonArrayReader
from outlier_pipeline.io.formats.jsonl.lines import index_lines
from outlier_pipeline.io.formats.jsonl.reader import JsonLinesBatch, JsonLinesReader
from outlier_pipeline.io.formats.nested_types import cast_for_json
from outlier_pipeline.io.formats.registry import FileFormat, FormatHandler
from outlier_pipeline.io.parsing import format_updates, format_values
from outlier_pipeline.io.storage.compression import open_compressed_writer

# JSON has no infinity, and Polars would write null. This sentinel is written instead, and then
# replaced with "inf".
_INFINITY_SENTINEL = 1.2345678912345677e307
_SENTINEL_PATTERN = re.compile(rb"(?<=\":)(-?)1\.2345678912345677e\+?307")
_SCALAR = r'"(?:[^"\\]|\\.)*"|[^\s,\[{}"]+'
_JSON_NUMBER = r"\A-?(0|[1-9][0-9]*)(\.[0-9]+)?\z"
_NEXT_KEY = re.compile(r"\s*[{,]\s*(?=\")")
_COLON = re.compile(r"\s*:\s*")


def write_json_lines(frames: Iterator[pl.DataFrame], path: Path, file_format: FileFormat) -> None:
    with open_compressed_writer(path, file_format.compression) as file:
        for content in map_ordered(_encode_frame, frames):
            file.write(content)


def write_json_array(frames: Iterator[pl.DataFrame], path: Path, file_format: FileFormat) -> None:
    with open_compressed_writer(path, file_format.compression) as file:
        file.write(b"[")
        separator = b"\n"
        for content in filter(None, map_ordered(_encode_frame, frames)):
            file.write(separator + content[:-1].replace(b"\n", b",\n"))
            separator = b",\n"
        file.write(b"\n]\n")


def _encode_frame(frame: pl.DataFrame) -> bytes:
    columns, has_infinity = [], False
    for column in map(cast_for_json, frame):
        if column.dtype.is_float() and (cells := column.alias("v")).is_infinite().any():
            cells = cells.cast(pl.String).cast(pl.Float64)
            cells = cells.replace([np.inf, -np.inf], [_INFINITY_SENTINEL, -_INFINITY_SENTINEL])
            column, has_infinity = cells.alias(column.name), True
        columns.append(column)
    buffer = BytesIO()
    pl.DataFrame(columns).write_ndjson(buffer)
    content = buffer.getvalue()
    return _SENTINEL_PATTERN.sub(rb'"\1inf"', content) if has_infinity else content


def rewrite_json(
    reader: JsonLinesReader, batches: BatchChanges, cleaned: Path, dropped: Path, codec: str | None
) -> None:
    """Write the paths `cleaned` and `dropped`, compressed with `codec`, copying unedited bytes."""
    with (
        reader.open_record_writer(cleaned, codec) as write_cleaned,
        reader.open_record_writer(dropped, codec) as write_dropped,
    ):
        for cleaned_bytes, dropped_bytes in map_ordered(_splice_block, batches):
            write_cleaned(cleaned_bytes)
            write_dropped(dropped_bytes)


def _splice_block(pair: tuple[Batch, ChangeSet]) -> tuple[BytesLike, BytesLike]:
    """Return the cleaned bytes and the dropped bytes of one batch."""
    batch, changes = pair
    assert isinstance(batch, JsonLinesBatch)
    data = batch.read_bytes()
    if changes.is_empty:
        return data, b""
    lines = index_lines(data)
    changed_mask = np.full(len(lines), bool(changes.added_columns))
    changed_mask[changes.dropped_rows] = True
    for updates in changes.cell_updates.values():
        changed_mask[updates.row_indices] = True
    records, indices = np.flatnonzero(changed_mask), np.cumsum(changed_mask) - 1
    texts = lines.decode_lines(records)
    for name, updates in changes.cell_updates.items():
        if len(rows := indices[updates.row_indices]):
            key = batch.reader.keys_by_column[name]
            texts.scatter(rows, _replace_values(texts.gather(rows), key, updates))
    for column in changes.added_columns:
        texts = _append_member(
            texts, column.name, _encode_values(column.numbers, column.column_type)
        )
    texts.scatter(indices[changes.dropped_rows], "")
    cleaned = replace_spans(data, len(data), lines.starts[records], lines.stops[records], texts)
    return cleaned, lines.join_lines(changes.dropped_rows)


def _encode_values(values: Floats, column_type: ColumnType) -> pl.Series:
    if column_type.kind == "date":
        return ('"' + format_values(values, column_type) + '"').fill_null("null")
    text = format_canonical(values, column_type).str.replace("^(-?inf)$", '"${1}"')
    return text.fill_null("null")


def _append_member(lines: pl.Series, key: str, values: pl.Series) -> pl.Series:
    content = lines.str.strip_chars_end()
    start = content.str.strip_suffix("}")
    comma = pl.Series(["", ","]).gather(start.str.contains('"', literal=True).cast(pl.UInt8))
    end = lines.str.slice(content.str.len_chars())
    return start + comma + (json.dumps(key) + ":") + values + "}" + end


def _replace_values(lines: pl.Series, key: str, updates: CellUpdates) -> pl.Series:
    # A key that precedes every nested brace is a top-level key.
    name = pl.escape_regex(json.dumps(key, ensure_ascii=False))
    pattern = rf"(?s)\A(\s*\{{(?:[^{{]*,)?\s*{name}\s*:\s*)({_SCALAR})(.*)\z"
    prefix, old_values, suffix = lines.str.extract_groups(pattern).struct.unnest().get_columns()
    # The last value of a duplicate key was read, and a duplicate may use escape sequences.
    may_repeat = suffix.str.contains(rf'(?:{name}|\\.[^"]*")\s*:').fill_null(True)
    if len(fallback_rows := may_repeat.arg_true()):
        splits = zip(
            *(_split_at_value(line, key) for line in lines.gather(fallback_rows)), strict=True
        )
        for part, texts in zip((prefix, old_values, suffix), splits, strict=True):
            part.scatter(fallback_rows, texts)
    new_values = _encode_values(updates.values, updates.column_type)
    if updates.texts is not None:
        is_number = updates.texts.str.contains(_JSON_NUMBER) & (
            updates.column_type.kind == "number"
        )
        literals = updates.texts.zip_with(is_number, encode_json(updates.texts))
        new_values = literals.zip_with(updates.texts.is_not_null(), new_values)
    if updates.column_type.kind == "number" and updates.column_type.text_format:
        # A number that the input stores as a JSON string remains a string.
        new_values = encode_json(format_updates(updates)).zip_with(
            old_values.str.contains(r'\A".*[0-9]'), new_values
        )
    return prefix + new_values + suffix


def _split_at_value(line: str, key: str) -> tuple[str, str, str]:
    """Return the prefix, the last value of `key` and the suffix. A missing `key` is appended."""
    decode, stop, parts = json.JSONDecoder().raw_decode, 0, None
    while key_match := _NEXT_KEY.match(line, stop):
        name, stop = decode(line, key_match.end())
        colon = _COLON.match(line, stop)
        assert colon is not None
        _, stop = decode(line, colon.end())
        if name == key:
            parts = line[: colon.end()], line[colon.end() : stop], line[stop:]
    end = line.rindex("}")
    return parts or (f"{line[:end]}{',' * bool(stop)}{json.dumps(key)}:", "", line[end:])


JSON_LINES = FormatHandler(JsonLinesReader, write_json_lines, rewrite_json)
JSON_ARRAY = FormatHandler(JsonArrayReader, write_json_array, rewrite_json)
