"""Writes the cleaned rows, the dropped rows and the audit, in any format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from outlier_pipeline.core.changes import CellUpdates, ChangeSet
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.base import Batch, BatchChanges, FileReader, Reader
from outlier_pipeline.io.formats.polars_changes import build_cleaned_frame
from outlier_pipeline.io.formats.registry import FileFormat
from outlier_pipeline.io.storage.spool import FrameSpool


@dataclass(frozen=True, eq=False)
class OutputTarget:
    path: Path
    format: FileFormat


def apply_changes(
    reader: Reader,
    batches: BatchChanges,
    names: Sequence[str] | None = None,
    *,
    infer_types: bool = False,
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield the cleaned and the dropped rows of each batch, limited to `names` if given.

    With `infer_types`, each column of a text input gets the type that can represent all of its
    cells. The cleaned and the dropped rows may then differ in schema, because the dropped rows can
    contain invalid cells.
    """
    cell_updates: dict[str, CellUpdates] = {}
    parsed_columns: set[str] = set()

    def apply_to_batch(pair: tuple[Batch, ChangeSet]) -> tuple[pl.DataFrame, pl.DataFrame]:
        batch, changes = pair
        frame = batch.read_frame(reader.column_names if names is None else names)
        cell_updates.update(changes.cell_updates)
        parsed_columns.update(changes.parsed_columns)
        return build_cleaned_frame(frame, changes), frame[changes.dropped_rows]

    rows = map_ordered(apply_to_batch, batches)
    if not (infer_types and reader.is_text_input):
        return rows
    from outlier_pipeline.io.formats.type_inference import convert_text_batches

    return convert_text_batches(reader, rows, cell_updates, parsed_columns)


def can_pass_through(reader: Reader, target: OutputTarget) -> bool:
    """Return whether the Arrow data of `reader` can be written to `target` unconverted."""
    if not (target.format.is_columnar and target.format.is_format_of(reader)):
        return False
    from outlier_pipeline.io.formats.passthrough.inputs import get_arrow_tables

    return bool(get_arrow_tables(reader))


def write_rows(
    reader: Reader,
    batches: BatchChanges,
    cleaned: OutputTarget,
    dropped: OutputTarget,
    *,
    is_member: bool = False,
) -> None:
    """Apply each batch's changes, and write the rows to `cleaned` and `dropped`.

    `is_member` is true if `reader` is one file of a directory or glob.
    """
    if can_pass_through(reader, cleaned) and can_pass_through(reader, dropped):
        from outlier_pipeline.io.formats.passthrough.arrow_changes import rewrite_rows

        rewrite_rows(reader, batches, cleaned.path, dropped.path, is_member=is_member)
        return
    file_format, handler = cleaned.format, cleaned.format.load_handler()
    is_same_format = isinstance(reader, FileReader) and file_format.is_format_of(reader)
    if handler.rewrite_input and is_same_format and file_format.is_writable:
        handler.rewrite_input(reader, batches, cleaned.path, dropped.path, file_format.compression)
    else:
        spool, batches = FrameSpool(), handler.check_batches(batches)
        rows = apply_changes(reader, batches, infer_types=not file_format.is_text)
        file_format.write_frames(spool.spool_second_items(rows), cleaned.path)
        dropped.format.write_frames(iter(spool), dropped.path)


def write_audit(entries: Iterator[pl.DataFrame], target: OutputTarget) -> None:
    """Write `entries` to `target`. In delimited text, spreadsheet formulas are escaped."""
    frames = map(_escape_formulas, entries) if target.format.is_text else entries
    target.format.write_frames(frames, target.path)


def _escape_formulas(entries: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    text = pl.col(pl.String)
    is_number = text.str.contains(r"\A[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\z|\A-inf\z")
    is_formula = text.str.contains(r"\A\s*[-=+@]") & ~is_number
    return entries.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())
