"""Inspects the input files on the workers, and builds the function that opens each one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.execution.dask.connection import WorkerPool
from outlier_pipeline.execution.dask.job import ReaderFactory
from outlier_pipeline.execution.dask.plan import FilePartition
from outlier_pipeline.io.dataset import schema_unification
from outlier_pipeline.io.dataset.discovery import FileListing, ListedFile
from outlier_pipeline.io.dataset.hive import add_partition_columns
from outlier_pipeline.io.dataset.inputs import open_file
from outlier_pipeline.io.dataset.multi_file import MultiFileReader
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.source_info import SourceInfo
from outlier_pipeline.spec.dependencies import get_expected_columns
from outlier_pipeline.spec.models import Spec


def inspect_files(
    workers: WorkerPool, spec: Spec, listing: FileListing, *, count_rows: bool
) -> tuple[SourceInfo, list[FilePartition]]:
    """Return the input's schema and one partition per file. `count_rows` sets `row_count`."""
    spec_future = workers.broadcast_value(spec)
    resolved = add_partition_columns(listing).resolve_paths()
    files = resolved.files
    tasks = [workers.submit_task(_inspect_file, spec_future, file, count_rows) for file in files]
    sources, row_counts = zip(*workers.gather_results("Opening", tasks), strict=True)
    first, header = sources[0], schema_unification.resolve_common_header(sources)
    factories: list[ReaderFactory] = [partial(open_file, file=files[0])]
    if listing.is_multi_file:
        casts_by_file = schema_unification.compute_column_casts(sources)
        factories = [
            partial(_open_member, replace(resolved, files=(file,)), header, casts)
            for file, casts in zip(files, casts_by_file, strict=True)
        ]
    labels = [file.label for file in files]
    has_common_dialect = schema_unification.has_common_dialect(sources)
    source = replace(
        first,
        label=listing.label,
        header=header,
        column_names=first.column_names[: len(header)],
        empty_frame=first.empty_frame[:, : len(header)],
        separator=first.separator if has_common_dialect else None,
        has_common_dialect=has_common_dialect,
        input_location=listing,
    )
    return source, list(map(FilePartition, labels, factories, row_counts, strict=True))


def _open_member(
    listing: FileListing, header: Sequence[str], casts: Mapping[str, pl.DataType], spec: Spec
) -> Reader:
    """Open the one file of `listing`, with the column order and the types of the whole input."""
    options, expected_columns = spec.settings.input, get_expected_columns(spec)
    reader = MultiFileReader(listing, options, expected_columns, header=header, casts=[casts])
    reader.input_location = listing
    return reader


def _inspect_file(spec: Spec, file: ListedFile, count_rows: bool) -> tuple[SourceInfo, int]:
    reader = open_file(spec, file)
    with translate_io_errors(f"read {reader.label}"):
        row_count = sum(batch.row_count for batch in reader.iter_batches([])) if count_rows else 0
        empty_frame = reader.read_head().clear()
    names = ("label", "format", "header", "column_names", "is_text_input", "separator")
    attributes = {name: getattr(reader, name) for name in names}
    return SourceInfo(**attributes, empty_frame=empty_frame), row_count
