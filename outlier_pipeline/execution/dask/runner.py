"""The client's side of a run on a cluster."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import polars as pl

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.engine.audit import build_audit_schema
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.observer import Observer, needs_details
from outlier_pipeline.engine.plan import build_plan
from outlier_pipeline.engine.selection import build_steps
from outlier_pipeline.execution.binding import bind_spec
from outlier_pipeline.execution.dask.connection import WorkerPool, connect_cluster
from outlier_pipeline.execution.dask.executor import DaskExecutor
from outlier_pipeline.execution.dask.files import inspect_files
from outlier_pipeline.execution.dask.final_pass import FileResult, StagedOutputs, concat_audit_files
from outlier_pipeline.execution.dask.job import ClusterJob
from outlier_pipeline.execution.dask.plan import check_cluster_support, check_worker_memory
from outlier_pipeline.execution.dask.result import ClusterRunResult, MergedResults
from outlier_pipeline.execution.dask.schema_inference import resolve_column_types
from outlier_pipeline.execution.driver import apply_fits, fit_and_apply
from outlier_pipeline.execution.publishing import stage_outputs
from outlier_pipeline.execution.result_store import build_transform_entries, group_steps_by_rule
from outlier_pipeline.execution.run_result import build_summary
from outlier_pipeline.execution.streaming import FormatConsistencyChecker, merge_observers
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.dataset.multi_file import describe_files
from outlier_pipeline.io.writers.concatenation import concat_dropped_files
from outlier_pipeline.io.writers.file_writer import FileWriter
from outlier_pipeline.reporting.advice import AdviceCollector
from outlier_pipeline.reporting.checks.batch.evaluation import CheckEvaluator
from outlier_pipeline.spec.models import Spec

_MAX_REPORT_AUDIT_ENTRIES = 5_000


def evaluate_on_cluster(
    address: str,
    spec: Spec,
    listing: FileListing,
    lock: FittedModel | None,
    observers: Sequence[Observer],
    writer: FileWriter | None,
    progress: ProgressCallback,
) -> ClusterRunResult:
    """Run `spec` on the files of `listing`, with `lock` or else with a new fit.

    If `writer` is given, the workers stage its outputs, and the caller publishes them.
    """
    check_cluster_support(spec)
    evaluator, spec = CheckEvaluator(spec, lock), bind_spec(spec)
    staged_outputs = _plan_staged_outputs(spec, listing, writer) if writer else []
    with connect_cluster(address, progress) as workers:
        count_rows = lock is None or any(rule.row_context != "none" for rule in spec.rules)
        source, partitions = inspect_files(workers, spec, listing, count_rows=count_rows)
        locked_columns = lock.columns_by_rule if lock else {}
        build_plan(spec, source.header, locked_columns, is_text_input=source.is_text_input)
        if (model := lock) is None:
            check_worker_memory(spec, sum(partition.row_count for partition in partitions), workers)
            column_types = resolve_column_types(
                workers, spec, partitions, has_common_dialect=source.has_common_dialect
            )
            model = FittedModel(column_types, {})
        advisor = AdviceCollector(is_locked=lock is not None)
        executor = DaskExecutor(
            workers,
            ClusterJob(
                spec,
                model,
                is_locked=lock is not None,
                apply_exemptions=True,
                needs_all_bounds=needs_details(observers),
            ),
            partitions,
            [file.name for file in listing.files] if listing.is_multi_file else None,
            [advisor, *evaluator.observers, *observers],
            staged_outputs,
            _MAX_REPORT_AUDIT_ENTRIES if observers else 0,
        )
        files = (
            apply_fits(spec, executor, lock.rule_fits) if lock else fit_and_apply(spec, executor)
        )
        format_checker = FormatConsistencyChecker()
        for file, partition in zip(files, partitions, strict=True):
            if file.run_counts.row_count:
                format_checker.check_formats(file.column_types, partition.label)
            merge_observers(executor.observers, file.observers)
        merged = _merge_results(executor.job, files)
        description = files[0].description
        if listing.is_multi_file:
            description = describe_files(listing.label, [file.description for file in files])
        listing.check_unchanged()
        steps, run_counts = merged.step_metadata, merged.run_counts
        kinds = {
            name: file_kinds for file in files for name, file_kinds in file.kinds_by_file.items()
        }
        model = evaluator.add_baseline(merged.fitted_model, run_counts, kinds)
        merged = replace(merged, fitted_model=model)
        checks = list(evaluator.iter_results(steps, run_counts, kinds, executor.file_names or []))
        summary = build_summary(spec, steps, run_counts, model, advisor, description, checks)
        conversions = {tuple(entry.items()): entry for file in files for entry in file.conversions}
        if conversions:
            summary["conversions"] = list(conversions.values())
        result = ClusterRunResult(spec, source, merged, summary, _merge_audits(merged, files))
        if writer:
            _concat_partitions(workers, writer, staged_outputs, result, files[0].empty_audit)
        return result


def _plan_staged_outputs(
    spec: Spec, listing: FileListing, writer: FileWriter
) -> list[StagedOutputs]:
    cleaned_files, rule_count = writer.get_staged_cleaned_files(), len(spec.rules)
    if listing.is_multi_file and cleaned_files[0].member_name is None:
        message = "on a cluster each worker writes its own files, so the output must be a directory"
        raise SpecError(message, hint="end the output's path in /")
    staged_outputs = []
    for index, cleaned in enumerate(cleaned_files):
        dropped = writer.get_staged_file("dropped")
        if listing.is_multi_file:
            dropped = writer.get_staged_partition("dropped", index)
        audit_indices = range(index * rule_count, (index + 1) * rule_count)
        audit = [writer.get_staged_partition("audit", audit_index) for audit_index in audit_indices]
        staged_outputs.append(StagedOutputs(cleaned, dropped, audit))
    return staged_outputs


def _merge_results(job: ClusterJob, files: Sequence[FileResult]) -> MergedResults:
    model, fits = job.fitted_model, []
    for rule in job.spec.rules:
        rule_fit = model.rule_fits[rule.label]
        for step, fit in zip(build_steps(rule, rule_fit.columns), rule_fit.step_fits, strict=True):
            fits += [fit] * len(step.split())
    steps = [replace(step, fit=fit) for step, fit in zip(files[0].step_metadata, fits, strict=True)]
    # The job also lists the text columns that `columns: numeric` skips, but a lock omits them.
    column_types = {
        name: column_type
        for name, column_type in model.column_types.items()
        if column_type.kind != "text" or name in files[0].column_types
    }
    run_counts = reduce(add, (file.run_counts for file in files))
    return MergedResults(replace(model, column_types=column_types), run_counts, steps)


def _merge_audits(merged: MergedResults, files: Sequence[FileResult]) -> list[pl.DataFrame] | None:
    """Return the frames of the whole audit, or None unless every file returned its entries."""
    frames_by_file = [file.audit_frames for file in files if file.audit_frames is not None]
    if len(frames_by_file) < len(files):
        return None
    empty_audit = files[0].empty_audit
    by_rule = zip(_build_transform_frames(merged, empty_audit), *frames_by_file, strict=True)
    return [empty_audit, *(frame for frames in by_rule for frame in frames)]


def _build_transform_frames(merged: MergedResults, empty_audit: pl.DataFrame) -> list[pl.DataFrame]:
    """Return one frame per rule, with the audit entries of its transform, if it has one."""
    steps, schema = merged.step_metadata, build_audit_schema(merged.step_metadata)
    entries_by_rule = (
        build_transform_entries(steps, merged.run_counts, step_indices, schema)
        for step_indices in group_steps_by_rule(steps)
    )
    return [pl.concat([empty_audit, *entries], how="diagonal") for entries in entries_by_rule]


def _concat_partitions(
    workers: WorkerPool,
    writer: FileWriter,
    staged_outputs: Sequence[StagedOutputs],
    result: ClusterRunResult,
    empty_audit: pl.DataFrame,
) -> None:
    """Stage one dropped file and one audit on the workers. The cleaned files are already staged."""
    tasks = []

    def submit_rows() -> None:
        dropped, partitions = writer.get_staged_file("dropped"), [s.dropped for s in staged_outputs]
        if partitions != [dropped]:
            source = result.reader
            tasks.append(workers.submit_task(concat_dropped_files, dropped, partitions, source))

    def submit_audit() -> None:
        audit = writer.get_staged_file("audit", passed=result.passed)
        entries = _build_transform_frames(result.result_store, empty_audit)
        tasks.append(
            workers.submit_task(concat_audit_files, audit, empty_audit, entries, staged_outputs)
        )

    stage_outputs(result.passed, submit_rows, submit_audit)
    workers.gather_results("Writing", tasks)
