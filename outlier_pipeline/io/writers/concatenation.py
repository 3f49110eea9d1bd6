"""Writes outputs whose rows come from several files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from outlier_pipeline.io.dataset.multi_file import MultiFileReader
from outlier_pipeline.io.formats.arrow import ArrowReader
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.columnar import ColumnarReader
from outlier_pipeline.io.formats.parquet import ParquetReader
from outlier_pipeline.io.formats.source_info import SourceInfo
from outlier_pipeline.io.formats.writer import OutputTarget, can_pass_through, write_rows
from outlier_pipeline.io.storage.spool import FrameSpool
from outlier_pipeline.io.storage.temporary_files import create_temporary_path, remove_temporary_path
from outlier_pipeline.io.writers.base import BatchChanges
from outlier_pipeline.io.writers.staged_file import StagedFile


def _open_partition(partition: StagedFile) -> ColumnarReader:
    path = partition.temporary_path.fetch_local_copy(partition.get_version())
    return ArrowReader(path) if partition.format.name == "arrow" else ParquetReader(path)


def iter_staged_frames(partitions: Sequence[StagedFile]) -> Iterator[pl.DataFrame]:
    """Yield the rows of Parquet or Arrow IPC `partitions`, in the first one's column order."""
    names: list[str] = []
    for partition in partitions:
        reader = _open_partition(partition)
        names = names or reader.column_names
        yield from (batch.read_frame(names) for batch in reader.iter_batches(names))
        partition.temporary_path.release_local_copy(reader.file.path)


def concat_dropped_files(
    dropped: StagedFile, partitions: Sequence[StagedFile], source: SourceInfo
) -> None:
    """Write `partitions` to `dropped`. In the input's format, Arrow types and metadata are kept."""
    with dropped.open_target() as target:
        if source.format == target.format.name and target.format.is_columnar:
            from outlier_pipeline.io.formats.passthrough.concatenation import concatenate_tables

            readers = list(map(_open_partition, partitions))
            if len(tables := [reader.table for reader in readers if reader.table]) == len(readers):
                concatenate_tables(tables, target.path, source.format)
                for partition, reader in zip(partitions, readers, strict=True):
                    partition.temporary_path.release_local_copy(reader.file.path)
                return
        target = _apply_input_dialect(source, target)
        target.format.write_frames(iter_staged_frames(partitions), target.path)


def write_multi_file_rows(
    reader: Reader, batch_changes: BatchChanges, cleaned: Sequence[StagedFile], dropped: StagedFile
) -> None:
    """Implement `stage_rows` for a directory or a glob."""
    assert isinstance(reader, MultiFileReader)
    with dropped.open_target() as dropped_target:
        dropped_target = _apply_input_dialect(reader, dropped_target)
        if cleaned[0].member_name is None:
            with cleaned[0].open_target() as target:
                target = _apply_input_dialect(reader, target)
                write_rows(reader, batch_changes, target, dropped_target)
            return
        if is_passthrough := can_pass_through(reader, dropped_target):
            from outlier_pipeline.io.formats.passthrough.arrow_changes import tee_dropped_rows

            batch_changes = tee_dropped_rows(reader, batch_changes, dropped_target.path)
        spool, discard_path = FrameSpool(), create_temporary_path("dropped")
        for index, (file_reader, file_changes) in enumerate(reader.group_by_file(batch_changes)):
            with cleaned[index].open_target() as target:
                spooled = _spool_dropped_rows(reader, index, file_changes, spool)
                changes = file_changes if is_passthrough else spooled
                discard_target = replace(target, path=discard_path)
                write_rows(file_reader, changes, target, discard_target, is_member=True)
        remove_temporary_path(discard_path)
        if not is_passthrough:
            dropped_target.format.write_frames(iter(spool), dropped_target.path)


def _spool_dropped_rows(
    reader: MultiFileReader, file_index: int, batch_changes: BatchChanges, spool: FrameSpool
) -> BatchChanges:
    for batch, changes in batch_changes:
        # The first batch provides the header in case no row is dropped.
        if len(changes.dropped_rows) or file_index == batch.first_row == 0:
            spool.append(reader.read_rows(file_index, batch, changes.dropped_rows))
        yield batch, changes


def _apply_input_dialect(source: Reader | SourceInfo, target: OutputTarget) -> OutputTarget:
    """Cells keep their decimal commas, so `target` must keep the input's field separator."""
    if source.separator is None or target.format.name != source.format:
        return target
    return replace(target, format=target.format.with_separator(source.separator))
