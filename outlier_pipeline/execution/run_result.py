"""Runs a spec on an input in this process, and builds the summary. Nothing is written."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Thread
from typing import Any

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.engine.lock_bounds import apply_lock_bounds
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.engine.plan import build_plan
from outlier_pipeline.engine.results import RunCounts, StepResult
from outlier_pipeline.engine.runner import RuleRunner
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.binding import bind_spec
from outlier_pipeline.execution.driver import apply_fits
from outlier_pipeline.execution.in_memory import run_in_memory
from outlier_pipeline.execution.input_rows import provide_input_rows
from outlier_pipeline.execution.result_store import ReadableResultStore, ResultStore
from outlier_pipeline.io.dataset.multi_file import MultiFileReader
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.column_loader import ReaderCellProvider, build_parse_options
from outlier_pipeline.io.parsing import parse_columns
from outlier_pipeline.reporting.advice import AdviceCollector
from outlier_pipeline.reporting.checks.batch.columns import infer_kinds_by_file
from outlier_pipeline.reporting.checks.batch.evaluation import CheckEvaluator
from outlier_pipeline.reporting.checks.result import CheckResult
from outlier_pipeline.reporting.summary import Summary, summarize_run
from outlier_pipeline.spec.models import Spec

_logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class RunResult:
    spec: Spec
    reader: Reader
    result_store: ReadableResultStore
    summary: Summary

    @property
    def passed(self) -> bool:
        return bool(self.summary["status"] == "passed")

    @property
    def fitted_model(self) -> FittedModel:
        """The fit as a lock holds it, for new data."""
        return apply_lock_bounds(self.result_store.fitted_model)

    def iter_audit_frames(self) -> Iterator[pl.DataFrame]:
        """Yield one or more batches of audit entries."""
        return map(self.reader.localize_audit_rows, self.result_store.iter_audit_frames())

    def iter_batch_changes(
        self, names: Sequence[str] | None = None, progress: ProgressCallback = ignore_progress
    ) -> Iterator[tuple[Batch, ChangeSet]]:
        """Read the input again, and yield each batch of the columns `names` with its changes."""
        batches = self.reader.iter_batches(self.reader.column_names if names is None else names)
        for batch, changes in self.result_store.iter_batch_changes(batches):
            yield batch, changes
            progress("Writing", batch.progress_fraction)


def load_table(
    spec: Spec,
    reader: Reader,
    lock: FittedModel | None,
    progress: ProgressCallback = ignore_progress,
) -> Table:
    plan = build_plan(
        spec,
        reader.header,
        lock.columns_by_rule if lock else {},
        is_text_input=reader.is_text_input,
    )
    cells = ReaderCellProvider(reader, progress)
    parse_options = build_parse_options(
        reader, spec.settings.input, lock.column_types if lock else {}
    )
    with translate_io_errors(f"read {reader.label}"):
        columns = parse_columns(cells, plan.requirements, parse_options)
        return Table(
            spec,
            plan,
            columns,
            cells.row_count,
            reader.format_row_location,
            owns_columns=True,
            locate=reader.localize_audit_rows,
        )


def evaluate_spec(
    spec: Spec,
    reader: Reader,
    lock: FittedModel | None = None,
    observers: Sequence[Observer] = (),
    progress: ProgressCallback = ignore_progress,
) -> RunResult:
    evaluator, spec = CheckEvaluator(spec, lock), bind_spec(spec)
    advice_collector, checks = AdviceCollector(is_locked=lock is not None), []
    observers = [advice_collector, *evaluator.observers, *observers]
    result_store = _run_rules(spec, reader, lock, observers, progress)
    run_result = RunResult(spec, reader, result_store, {})
    with translate_io_errors(f"read {reader.label}"):
        if spec.settings.checks is not None and spec.settings.checks.has_expectations:
            from outlier_pipeline.reporting.checks.expectations import run_expectation_checks

            checks = run_expectation_checks(spec, reader, run_result.iter_batch_changes)
        provide_input_rows(observers, reader)
        description = reader.describe_input()
        kinds_by_file = infer_kinds_by_file(spec, reader, is_training=lock is None)
        reader.check_unchanged()
    run_counts, steps = result_store.run_counts, result_store.step_metadata
    result_store.fitted_model = evaluator.add_baseline(
        result_store.fitted_model, run_counts, kinds_by_file
    )
    file_names = [file.name for file in reader.files] if isinstance(reader, MultiFileReader) else []
    checks[:0] = evaluator.iter_results(steps, run_counts, kinds_by_file, file_names)
    summary = build_summary(
        spec,
        steps,
        run_counts,
        result_store.fitted_model,
        advice_collector,
        description,
        checks,
    )
    return replace(run_result, summary=summary)


def _run_rules(
    spec: Spec,
    reader: Reader,
    lock: FittedModel | None,
    observers: Sequence[Observer],
    progress: ProgressCallback,
) -> ResultStore:
    is_streamable = all(rule.row_context == "none" for rule in spec.rules)
    _start_hashing(reader)
    if lock and is_streamable:
        from outlier_pipeline.execution.streaming import MixedFormatError, StreamingExecutor

        executor = StreamingExecutor(
            spec, reader, lock, observers, partial(RuleRunner, is_locked=True), progress
        )
        try:
            with translate_io_errors(f"read {reader.label}"):
                result_store = apply_fits(spec, executor, lock.rule_fits)
        except MixedFormatError as error:
            _logger.info("loading whole columns to resolve their format, because %s", error)
        else:
            result_store.fitted_model = lock
            return result_store
    table = load_table(spec, reader, lock, progress)
    return ResultStore(run_in_memory(table, lock, observers, progress))


def _start_hashing(reader: Reader) -> None:
    def compute_hash() -> None:
        # `describe_input` raises the same error later.
        with suppress(OSError):
            reader.precompute_hash()

    if reader.input_location is not None:
        Thread(target=compute_hash, daemon=True).start()


def build_summary(
    spec: Spec,
    step_metadata: Sequence[StepResult],
    run_counts: RunCounts,
    fitted_model: FittedModel,
    advice_collector: AdviceCollector,
    description: Mapping[str, Any],
    checks: Sequence[CheckResult],
) -> Summary:
    summary = summarize_run(spec, step_metadata, run_counts, fitted_model, checks, description)
    summary["advice"] = advice_collector.build_advice(spec, summary)
    return summary
