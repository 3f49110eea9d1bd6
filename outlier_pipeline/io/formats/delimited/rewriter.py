"""Rewrites a delimited file, copying every byte that the change set does not affect."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.base import Batch, BatchChanges
from outlier_pipeline.io.formats.delimited.reader import DelimitedBatch, DelimitedReader
from outlier_pipeline.io.formats.delimited.records import SPACE, RecordIndex, index_records
from outlier_pipeline.io.formats.delimited.segments import BytesLike, join_spans, replace_spans
from outlier_pipeline.io.formats.delimited.syntax import Syntax
from outlier_pipeline.io.parsing import format_updates, format_values


@dataclass(frozen=True, eq=False)
class _Replacements:
    """Byte spans of a block, and the replacement text of each."""

    starts: Indices
    stops: Indices
    texts: pl.Series


def rewrite_delimited(
    reader: DelimitedReader, batches: BatchChanges, cleaned: Path, dropped: Path, codec: str | None
) -> None:
    """Write the paths `cleaned` and `dropped` in the input's dialect, compressed with `codec`."""
    text, dialect = reader.text, reader.dialect
    header = text.read_bytes(dialect.header_start, dialect.body_start)
    with (
        text.open_writer(cleaned, codec) as write_cleaned,
        text.open_writer(dropped, codec) as write_dropped,
    ):
        write_cleaned(text.read_bytes(0, dialect.header_start))
        write_dropped(text.read_bytes(0, dialect.preamble_start) + header)
        blocks = map_ordered(_splice_block, batches)
        for index, (added_names, cleaned_bytes, dropped_bytes) in enumerate(blocks):
            if index == 0:
                write_cleaned(_extend_header(header, added_names, dialect.syntax))
            write_cleaned(cleaned_bytes)
            write_dropped(dropped_bytes)
        write_cleaned(text.read_bytes(text.size - reader.footer_bytes, text.size))


def _extend_header(header: bytes, names: Sequence[str], syntax: Syntax) -> bytes:
    if not header or not names:
        return header
    content = header.rstrip(b"\r\n")
    cells = _quote_cells(pl.Series(names), pl.Series([False] * len(names)), syntax, is_text=True)
    addition = "".join(syntax.separator + cell for cell in cells)
    return content + addition.encode() + header[len(content) :]


def _quote_cells(
    texts: pl.Series, quote_mask: pl.Series, syntax: Syntax, *, is_text: bool
) -> pl.Series:
    """Quote `texts` where `quote_mask` or `syntax` requires it. Only text can contain a quote."""
    quote = syntax.quote
    quote_mask = quote_mask | texts.str.contains(syntax.separator, literal=True)
    if syntax.is_aligned:
        quote_mask |= texts == ""
    if is_text:
        quote_mask |= texts.str.contains_any(["\r", "\n", *filter(None, [quote, syntax.escape])])
        if quote:
            prefixes = (" ", "#", syntax.comment_prefix or "#")
            for prefix in prefixes:
                quote_mask |= texts.str.starts_with(prefix)
    if not quote_mask.any():
        return texts
    if not quote:
        message = f"the new value {quote_text(texts.filter(quote_mask)[0])} needs quotes"
        raise DataError(message, hint="remove input.quote: none, or write another format")
    sequences = {character: sequence for sequence, character in syntax.escape_sequences.items()}
    escaped = texts.str.replace_many(sequences) if is_text else texts
    return (quote + escaped + quote).zip_with(quote_mask, texts)


def _splice_block(pair: tuple[Batch, ChangeSet]) -> tuple[list[str], BytesLike, BytesLike]:
    """Return the names of the added columns, the cleaned bytes and the dropped bytes."""
    batch, changes = pair
    assert isinstance(batch, DelimitedBatch)
    block, data = batch.block, batch.read_bytes()
    length = int(block.record_offsets[-1]) - block.is_unterminated
    added_names = [column.name for column in changes.added_columns]
    if changes.is_empty:
        return added_names, memoryview(data)[:length], b""
    drop_starts, drop_stops = block.get_row_spans(changes.dropped_rows)
    drop_stops = np.minimum(drop_stops, length)
    empty_texts = pl.Series([""]).new_from_index(0, len(drop_starts))
    replacements = [
        _Replacements(drop_starts, drop_stops, empty_texts),
        *_build_cell_replacements(batch, data, changes),
    ]
    starts = np.concatenate([spans.starts for spans in replacements])
    order = np.argsort(starts, kind="stable")
    stops = np.concatenate([spans.stops for spans in replacements])[order]
    texts = pl.concat([spans.texts for spans in replacements])[order]
    cleaned = replace_spans(data, length, starts[order], stops, texts)
    return added_names, cleaned, join_spans(data, drop_starts, drop_stops)


def _build_cell_replacements(
    batch: DelimitedBatch, data: bytes, changes: ChangeSet
) -> list[_Replacements]:
    """Return the cell replacements in field order, which breaks ties between equal offsets."""
    reader, block, syntax = batch.reader, batch.block, batch.reader.dialect.syntax
    separator = syntax.separator
    edits = {
        reader.column_indices[name]: edit
        for name, edit in changes.cell_updates.items()
        if len(edit.row_indices)
    }
    edited_mask = np.zeros(batch.row_count, dtype=bool)
    if changes.added_columns:
        kept_rows = np.delete(np.arange(batch.row_count), changes.dropped_rows)
        for index, column in enumerate(changes.added_columns, len(reader.header)):
            edits[index] = CellUpdates(kept_rows, column.numbers[kept_rows], column.column_type)
    for edit in edits.values():
        edited_mask[edit.row_indices] = True
    rows = np.flatnonzero(edited_mask)
    if not len(rows):
        return []
    starts, stops = block.get_row_spans(rows)
    if block.has_valid_quotes and len(rows) < len(block.record_offsets) - 1:
        # Only the edited records are indexed, which needs a copy.
        records = index_records(bytes(join_spans(data, starts, stops)), syntax)
        record_indices: Indices | None = np.cumsum(edited_mask) - 1
    else:
        content = data if block.has_valid_quotes else data[: block.record_offsets[-1]]
        records = index_records(content, syntax, is_complete=True)
        starts, record_indices = block.record_offsets[:-1].astype(np.intp), block.record_indices
    shift = starts - records.record_offsets[:-1]

    # All columns are processed together, because per-column overhead would dominate.
    by_field = sorted(edits.items())
    cell_counts = [len(edit.row_indices) for _, edit in by_field]
    indices = np.concatenate([edit.row_indices for _, edit in by_field])
    indices = indices if record_indices is None else record_indices[indices]
    fields = np.repeat([index for index, _ in by_field], cell_counts)
    start, stop = records.get_field_spans(indices, fields)
    keeps_space = (records.byte_array[start] == SPACE) & (start < stop) & (not syntax.is_aligned)
    has_text = any(edit.texts is not None for edit in edits.values())
    if keeps_space.any():
        # A space before new text or in an emptied cell is data, unless it pads the separator.
        is_value = np.concatenate(
            [~edit.get_text_mask() & ~np.isnan(edit.values) for _, edit in by_field]
        )
        keeps_space &= is_value | ((fields > 0) & bool(batch.reader.padded_columns))
    start = start + keeps_space
    texts = _format_updates([edit for _, edit in by_field])
    was_quoted = pl.Series(records.byte_array[start] == ord(syntax.quote or "\n")) & (texts != "")
    texts = _quote_cells(texts, was_quoted & bool(syntax.quote), syntax, is_text=has_text)
    if syntax.is_aligned:
        texts = texts.str.pad_start(pl.Series(stop - start))
    replacements = []
    if len(blank_offsets := starts[_find_blank_records(records, indices, start, stop, texts)]):
        # A blank record would not count as a row when the file is read again.
        replacements.append(
            _Replacements(
                blank_offsets,
                blank_offsets,
                _quote_cells(
                    pl.Series([""]), pl.Series([True]), syntax, is_text=False
                ).new_from_index(0, len(blank_offsets)),
            )
        )
    if (fields >= records.field_counts[indices]).any():
        padding = _count_missing_separators(records, indices, fields)
        texts = pl.Series([separator * n for n in range(padding.max() + 1)])[padding] + texts
    return [*replacements, _Replacements(start + shift[indices], stop + shift[indices], texts)]


def _format_updates(edits: Sequence[CellUpdates]) -> pl.Series:
    if any(edit.texts is not None for edit in edits):
        return pl.concat(format_updates(edit).alias("") for edit in edits).fill_null("")
    return pl.concat(
        format_values(np.concatenate([edit.values for edit in group]), column_type)
        for column_type, group in groupby(edits, key=lambda edit: edit.column_type)
    ).fill_null("")


def _count_missing_separators(records: RecordIndex, indices: Indices, fields: Indices) -> Indices:
    """Return how many separators each new cell needs if its record is too short to contain it."""
    field_counts, missing_counts = records.field_counts.copy(), np.zeros_like(fields)
    for field in np.unique(fields):
        cells = slice(*np.searchsorted(fields, [field, field + 1]))
        missing_counts[cells] = np.maximum(field + 1 - field_counts[indices[cells]], 0)
        field_counts[indices[cells]] += missing_counts[cells]
    return missing_counts


def _find_blank_records(
    records: RecordIndex, indices: Indices, start: Indices, stop: Indices, texts: pl.Series
) -> Indices:
    """Return the indices of the records that contain only separators after their edits."""
    lengths = texts.str.len_bytes().to_numpy()
    if lengths.all():
        return indices[:0]
    removed = records.count_content_bytes(stop) - records.count_content_bytes(start)
    content_counts = np.diff(records.count_content_bytes(records.record_offsets))
    np.add.at(content_counts, indices, lengths - removed)
    return np.unique(indices[content_counts[indices] == 0])
