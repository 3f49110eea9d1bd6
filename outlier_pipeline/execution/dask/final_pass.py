"""The final pass: each worker applies the complete fit to its files and stages their outputs."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.engine.model import StepFit
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.engine.results import RunCounts, StepResult
from outlier_pipeline.execution.dask.job import ClusterJob, PrecomputedDetections, ReaderFactory
from outlier_pipeline.execution.driver import apply_fits
from outlier_pipeline.execution.input_rows import provide_input_rows
from outlier_pipeline.execution.result_store import group_steps_by_rule
from outlier_pipeline.execution.streaming import StreamingExecutor
from outlier_pipeline.io.dataset.multi_file import MultiFileReader
from outlier_pipeline.io.formats.conversions import ConversionSummary, summarize_conversions
from outlier_pipeline.io.writers.concatenation import iter_staged_frames
from outlier_pipeline.io.writers.file_writer import stage_rows
from outlier_pipeline.io.writers.staged_file import StagedFile
from outlier_pipeline.reporting.checks.batch.columns import KindsByFile, infer_kinds_by_file


@dataclass(frozen=True)
class StagedOutputs:
    """The staging files for the outputs of one input file."""

    cleaned: StagedFile
    dropped: StagedFile
    audit: Sequence[StagedFile]
    """One partition per rule, since the audit is sorted by rule first."""


@dataclass(frozen=True, eq=False)
class FileResult:
    """What a worker returns to the client for one file."""

    run_counts: RunCounts
    step_metadata: Sequence[StepResult]
    """The steps without their fits, which the client already has."""
    column_types: dict[str, ColumnType]
    description: dict[str, Any]
    observers: Sequence[Observer]
    empty_audit: pl.DataFrame
    audit_frames: Sequence[pl.DataFrame] | None
    """One frame per rule, or None unless the file has at most `max_audit_entries` entries."""
    conversions: Sequence[dict[str, str]]
    kinds_by_file: KindsByFile


def process_file(
    job: ClusterJob,
    open_reader: ReaderFactory,
    detections: list[PrecomputedDetections],
    observers: Sequence[Observer],
    staged: StagedOutputs | None,
    max_audit_entries: int,
) -> FileResult:
    """Apply `job` to one file, and write `staged` if it is given. This task runs on a worker."""
    reader, observers = open_reader(job.spec), deepcopy(observers)
    with translate_io_errors(f"read {reader.label}"):
        create_runner = partial(job.create_runner, detections)
        executor = StreamingExecutor(job.spec, reader, job.fitted_model, observers, create_runner)
        store = apply_fits(job.spec, executor, job.fitted_model.rule_fits)
        provide_input_rows(observers, reader)
        file_reader = reader.file_readers[0] if isinstance(reader, MultiFileReader) else reader
        description = file_reader.describe_input()
        kinds_by_file = infer_kinds_by_file(job.spec, reader, is_training=not job.is_locked)
    empty_audit = reader.localize_audit_rows(pl.DataFrame(schema=store.audit_schema))

    def iter_audit_frames(step_indices: Sequence[int]) -> Iterator[pl.DataFrame]:
        yield empty_audit
        yield from map(reader.localize_audit_rows, store.iter_row_entries(step_indices))

    steps_by_rule = group_steps_by_rule(store.step_metadata)
    file_summary: ConversionSummary = {}
    if staged is not None:
        batch_changes = store.iter_batch_changes(reader.iter_batches(reader.column_names))
        with summarize_conversions(reader, file_summary):
            stage_rows(reader, batch_changes, [staged.cleaned], staged.dropped)
        for step_indices, partition in zip(steps_by_rule, staged.audit, strict=True):
            partition.write_frames(iter_audit_frames(step_indices))
    reader.check_unchanged()
    entry_count = sum(c.flagged_count + c.exempted_count for c in store.run_counts.step_counts)
    returns_audit = max_audit_entries > 0 and entry_count <= max_audit_entries
    return FileResult(
        store.run_counts,
        [replace(step, fit=StepFit()) for step in store.step_metadata],
        dict(store.fitted_model.column_types),
        description,
        observers,
        empty_audit,
        [pl.concat(iter_audit_frames(steps)) for steps in steps_by_rule] if returns_audit else None,
        file_summary.get("conversions", []),
        kinds_by_file,
    )


def concat_audit_files(
    audit: StagedFile,
    empty_audit: pl.DataFrame,
    transform_entries: Sequence[pl.DataFrame],
    staged_outputs: Sequence[StagedOutputs],
) -> None:
    """Write `audit`: for each rule, its `transform_entries` and then each file's partition."""

    def iter_frames() -> Iterator[pl.DataFrame]:
        yield empty_audit
        for rule_index, entries in enumerate(transform_entries):
            yield entries
            yield from iter_staged_frames([staged.audit[rule_index] for staged in staged_outputs])

    audit.write_frames(iter_frames())
