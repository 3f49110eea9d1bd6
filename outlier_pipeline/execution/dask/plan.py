"""Estimates the data that a rule moves between workers, and rejects what a cluster cannot run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from outlier_pipeline.core.formatting import quote_text
from outlier_pipeline.engine.fit import FitScope, list_fit_scopes
from outlier_pipeline.execution.dask.connection import Future, WorkerPool
from outlier_pipeline.execution.dask.job import ReaderFactory
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Rule, Spec

_VALUE_BYTES = 8
_SHUFFLED_CELL_BYTES = 16
# A fit holds the gathered values, a sorted copy and their distances from the median.
_COPIES_IN_A_FIT = 3
# Dask pauses a worker at 80% of its limit, and the libraries take some of that.
_USABLE_MEMORY_FRACTION = 0.6
_BUCKET_MEMORY_FRACTION = 1 / 32


@dataclass
class FilePartition:
    label: str
    open_reader: ReaderFactory
    row_count: int = 0
    precomputed_detections: list[Future] = field(default_factory=list)


def list_gathered_scopes(rule: Rule) -> list[FitScope]:
    """Return the fits for which a whole column must be on one worker."""
    is_sampled = rule.detector.tags.fits_on_sample
    return [
        scope
        for scope in list_fit_scopes(rule)
        if scope == "column" or (scope == "overall" and not is_sampled)
    ]


def compute_bucket_count(
    workers: WorkerPool, rule: Rule, columns: Sequence[str], partitions: Sequence[FilePartition]
) -> int:
    column_count = len(rule.group_by) + (len(columns) if rule.is_joint else 1)
    shuffled_bytes = (
        sum(partition.row_count for partition in partitions) * column_count * _SHUFFLED_CELL_BYTES
    )
    return max(
        workers.worker_count,
        math.ceil(
            shuffled_bytes
            * workers.max_thread_count
            / (workers.min_memory_bytes * _BUCKET_MEMORY_FRACTION)
        ),
    )


def check_cluster_support(spec: Spec) -> None:
    problems = [
        SpecProblem(
            rule.get_spec_path(),
            "without group_by, this rule treats the whole table as one series, "
            "which a cluster cannot split",
            "add group_by, or run it without a cluster",
        )
        for rule in spec.rules
        if rule.row_context in ("group", "ordered_group") and not rule.group_by
    ]
    if spec.settings.checks is not None and spec.settings.checks.has_expectations:
        message = (
            "Great Expectations needs all the data in one process, so it cannot run on a cluster"
        )
        hint = "move the expectations to a separate spec, and check the output with that"
        problems.append(SpecProblem(("checks",), message, hint, at_key=True))
    if problems:
        raise spec.document.build_error(*problems)


def check_worker_memory(spec: Spec, row_count: int, workers: WorkerPool) -> None:
    required_bytes = row_count * _VALUE_BYTES * _COPIES_IN_A_FIT / _USABLE_MEMORY_FRACTION
    problems = [
        SpecProblem(
            rule.get_spec_path(),
            f"{quote_text(rule.label)} fits on {row_count:,} values at once, which needs "
            f"a worker with {_format_bytes(required_bytes)}; "
            f"the smallest has {_format_bytes(workers.min_memory_bytes)}",
            "fit a lock on part of the data (fit SPEC --input PART), then run with --lock",
        )
        for rule in spec.rules
        if list_gathered_scopes(rule) and required_bytes > workers.min_memory_bytes
    ]
    if problems:
        raise spec.document.build_error(*problems)


def _format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:,.0f} MB"
