"""Detects backslash escapes, unpaired quotes and aligned columns, which change the field spans."""

import re
from dataclasses import replace

import numpy as np

from outlier_pipeline.core import bitmask
from outlier_pipeline.io.formats.delimited.records import RecordIndex, index_records
from outlier_pipeline.io.formats.delimited.syntax import Syntax
from outlier_pipeline.spec.read_options import ReadOptions

_QUOTED_TSV_CELL = re.compile(rb'"(?<![^\t\r\n]")[^"\r\n]*(?:""|"[\t\r\n])')


def index_sample(data: bytes, separator: str, options: ReadOptions) -> RecordIndex:
    """Index the first records of a file under the syntax that they and `options` imply."""
    syntax = Syntax(
        separator,
        options.quote_character,
        options.escape_character,
        options.declared_comment_prefix,
        is_aligned=options.separator == "spaces",
    )
    records = index_records(data, syntax)
    if options.escape is None and find_backslash_escape(records) is not None:
        records = index_records(data, replace(syntax, escape="\\"))
    if options.quote is None and (start := find_unpaired_quote(records, is_last=True)) is not None:
        literal = index_records(data, replace(records.syntax, has_multiline_cells=False))
        is_later = ~literal.blank_mask & (literal.record_offsets[:-1] >= start)
        # If the file quotes other cells and is valid as it is, the first scan reports the line.
        is_ambiguous = records.has_valid_quotes and _QUOTED_TSV_CELL.search(data)
        if len(set(literal.field_counts[is_later])) == 1 and not is_ambiguous:
            records = literal
    if separator == " " and not syntax.is_aligned:
        records = index_aligned_columns(records) or records
    return records


def find_backslash_escape(records: RecordIndex) -> int | None:
    """Return the offset of a quoted cell that is valid only with backslash escapes, if any."""
    syntax, data = records.syntax, records.data
    if records.has_valid_quotes or syntax.escape or f"\\{syntax.quote}".encode() not in data:
        return None
    escaped = replace(syntax, escape="\\")
    if not index_records(data, escaped).has_valid_quotes:
        return None
    quote = re.escape(syntax.quote or "")
    cells = re.finditer(rf"\\.|{quote}({escaped.quoted_content_regex}){quote}".encode(), data)
    plain_content = re.compile(syntax.quoted_content_regex.encode())
    return next((c.start() for c in cells if not plain_content.fullmatch(c[1] or b"")), None)


def index_aligned_columns(records: RecordIndex) -> RecordIndex | None:
    """Return the index with runs of spaces as separators, if that gives a constant field count."""
    if b"  " not in records.data and b"\n " not in records.data:
        return None
    aligned = index_records(records.data, replace(records.syntax, separator=" ", is_aligned=True))
    if len(aligned) != len(records):
        return None
    is_record = ~aligned.blank_mask & (aligned.first_bytes != ord("#"))
    counts, single_counts = aligned.field_counts[is_record], records.field_counts[is_record]
    # Title lines may precede the table.
    body = slice(min(len(counts) // 2, max(len(counts) - 3, 0)), None)
    if len(set(counts[body])) != 1 or counts[-1] < 2:
        return None
    # If single spaces give the body a constant field count too, a run may enclose an empty cell.
    is_ambiguous = records.syntax.separator == " " and len(set(single_counts[body])) == 1
    return None if is_ambiguous and len(set(counts)) > 1 else aligned


def find_unpaired_quote(records: RecordIndex, *, is_last: bool) -> int | None:
    """Return the offset of a tab-separated record whose quote would absorb complete records.

    Many programs write TSV without quoting, so a cell may start with a literal quote. `is_last`
    states that no data follows `records`.
    """
    if records.syntax.separator != "\t" or records.quoted_terminators is None:
        return None
    offsets, data = records.record_offsets, records.data
    breaks = bitmask.find_set_bits(records.quoted_terminators)
    separator_count = int(np.median(records.field_counts)) - 1 if len(records) else 0
    for index in np.unique(np.searchsorted(offsets, breaks, side="right") - 1).tolist():
        is_closed = index < len(records)
        stop = offsets[index + 1] if is_closed else len(data)
        lines = [line for line in data[offsets[index] : stop].splitlines() if line]
        # The last line of an unclosed record may be cut off by the end of the block.
        counts = {line.count(b"\t") for line in (lines if is_closed else lines[:2])}
        if separator_count and counts == {separator_count} and (is_last or len(lines) > 1):
            return int(offsets[index])
    return None
