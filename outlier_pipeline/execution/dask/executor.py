"""The executor for files that the workers of a Dask cluster read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from outlier_pipeline.engine.model import RuleFit, StepFit
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.execution.dask.connection import WorkerPool
from outlier_pipeline.execution.dask.final_pass import FileResult, StagedOutputs, process_file
from outlier_pipeline.execution.dask.fit import find_numeric_columns, fit_samples
from outlier_pipeline.execution.dask.job import ClusterJob
from outlier_pipeline.execution.dask.plan import FilePartition
from outlier_pipeline.execution.dask.shuffle import RuleTasks
from outlier_pipeline.execution.dask.window_detection import detect_by_group
from outlier_pipeline.spec.models import Rule


@dataclass(eq=False)
class DaskExecutor:
    """Records each fit in `job`. A task replays the recorded rules when it reads its file."""

    workers: WorkerPool
    job: ClusterJob
    partitions: Sequence[FilePartition]
    file_names: Sequence[str] | None
    """As the audit shows them. None for an input of one file."""
    observers: Sequence[Observer]
    staged_outputs: Sequence[StagedOutputs]
    """Per partition; empty if nothing is written."""
    max_audit_entries: int
    """A file with at most this many audit entries returns them to the client."""

    def resolve_columns(self, rule: Rule) -> tuple[str, ...]:
        names = find_numeric_columns(RuleTasks(self.workers, self.job, self.partitions, rule))
        return tuple(name for name in self.job.fitted_model.column_types if name in names)

    def fit_samples(self, rule: Rule, columns: tuple[str, ...]) -> list[list[StepFit]]:
        job = self.job.with_fit(rule, RuleFit(columns, ()))
        return fit_samples(RuleTasks(self.workers, job, self.partitions, rule, columns))

    def apply_rule(self, rule: Rule, fit: RuleFit) -> None:
        self.job = self.job.with_fit(rule, fit)
        if rule.row_context != "none":
            tasks = RuleTasks(self.workers, self.job, self.partitions, rule, fit.columns)
            detect_by_group(tasks, self.file_names)

    def fork_without_exemptions(self) -> DaskExecutor:
        partitions = [
            replace(partition, precomputed_detections=[]) for partition in self.partitions
        ]
        return replace(self, job=replace(self.job, apply_exemptions=False), partitions=partitions)

    def collect_results(self) -> list[FileResult]:
        workers = self.workers
        job, observers = workers.broadcast_value(self.job), workers.broadcast_value(self.observers)
        tasks = [
            workers.submit_task(
                process_file,
                job,
                p.open_reader,
                p.precomputed_detections,
                observers,
                staged,
                self.max_audit_entries,
            )
            for p, staged in zip_longest(self.partitions, self.staged_outputs)
        ]
        return workers.gather_results("Judging", tasks)
