"""Splits a block of records into string columns with Polars."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.delimited.records import RecordIndex

_CONTROL_BYTES = [byte for byte in range(31, 0, -1) if byte not in b"\t\n\r"]


def split_regular_records(
    content: memoryview, separator: str, field_count: int, columns: Sequence[int]
) -> list[pl.Series]:
    """Return one string Series per index in `columns`, unquoted but not trimmed."""
    frame = _parse_csv(content, separator + "\n", field_count, columns, '"')
    return [frame.get_column(f"c{index}") for index in columns]


def _parse_csv(
    content: memoryview,
    delimiters: str,
    field_count: int,
    columns: Sequence[int],
    quote: str | None,
) -> pl.DataFrame:
    """Parse `content`. `delimiters` is the field separator followed by the line terminator."""
    separator, terminator = delimiters[0], delimiters[1]
    # Without a header line, Polars would treat a block that starts with "x^" as zlib data.
    names = [f"c{index}" for index in range(field_count)]
    return pl.read_csv(
        b"".join([(separator.join(names) + terminator).encode(), content]),
        separator=separator,
        eol_char=terminator,
        schema=dict.fromkeys(names, pl.String),
        columns=sorted(columns),
        quote_char=quote,
        truncate_ragged_lines=quote is None,
    )


def split_records(
    records: RecordIndex, indices: Indices | None, field_count: int, columns: Sequence[int]
) -> list[pl.Series]:
    """Like `split_regular_records`, for any syntax. If `indices` is None, split every record.

    Separators and terminators are replaced with unused control bytes, so Polars needs no quoting.
    """
    data, syntax = records.data, records.syntax
    unused = (byte for byte in _CONTROL_BYTES if byte not in data)
    new_separator, new_terminator = next(unused, None), next(unused, None)
    if new_separator is None or new_terminator is None:
        raise DataError("the input contains almost every control character, so it is not text")
    length = int(records.record_offsets[-1])
    byte_array = records.byte_array[:length].copy()
    byte_array[records.separator_offsets[: records.first_separator_indices[-1]]] = new_separator
    row_mask = np.zeros(len(records), dtype=bool)
    row_mask[slice(None) if indices is None else indices] = True
    keep_mask = np.repeat(row_mask, np.diff(records.record_offsets))
    line_ends = records.record_offsets[1:] - 1
    keep_mask[records.end_offsets[records.end_offsets < line_ends]] = False
    byte_array[line_ends] = new_terminator
    frame = _parse_csv(
        byte_array[keep_mask].data,
        chr(new_separator) + chr(new_terminator),
        field_count,
        columns,
        None,
    )
    if syntax.is_aligned:
        frame = frame.select(pl.all().str.strip_chars(" "))
    if syntax.quote and syntax.quote.encode() in data:
        cell, quote = pl.all(), syntax.quote
        content = cell.str.strip_chars(" ").str.strip_prefix(quote).str.strip_suffix(quote)
        is_quoted = cell.str.contains(
            rf"\A *{re.escape(quote)}{syntax.quoted_content_regex}{re.escape(quote)} *\z"
        )
        unescaped = content.str.replace_many(syntax.escape_sequences)
        frame = frame.select(pl.when(is_quoted).then(unescaped).otherwise(cell))
    return [frame.get_column(f"c{index}") for index in columns]
