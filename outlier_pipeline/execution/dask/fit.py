"""Gathers the samples of one rule on a cluster, and fits them with the engine's own code."""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.engine.fit import FitScope, fit_sample, list_fit_scopes, select_training_rows
from outlier_pipeline.engine.model import StepFit
from outlier_pipeline.engine.selection import (
    Step,
    StepSelection,
    iter_step_selections,
    resolve_rule_columns,
)
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.dask.blocks import (
    ShuffleBlock,
    build_shuffle_block,
    concat_shuffle_blocks,
)
from outlier_pipeline.execution.dask.connection import Future
from outlier_pipeline.execution.dask.job import ClusterJob
from outlier_pipeline.execution.dask.plan import (
    compute_bucket_count,
    list_gathered_scopes,
)
from outlier_pipeline.execution.dask.shuffle import RuleTasks
from outlier_pipeline.spec.models import Rule


def fit_samples(tasks: RuleTasks) -> list[list[StepFit]]:
    """Per step, return the fit of each bucket of groups and of each pooled sample."""
    workers, rule = tasks.workers, tasks.rule
    required, gathered = list_fit_scopes(rule), list_gathered_scopes(rule)
    bucket_count = 0
    if "groups" in required:
        bucket_count = compute_bucket_count(workers, rule, tasks.columns, tasks.files)
    scopes = [*required[:1] * bucket_count, *gathered]
    submit_fit = partial(workers.submit_task, _fit_blocks, tasks.job, rule)
    futures = [
        (step_index, submit_fit(scopes[slot], [block], None))
        for step_index, slot, block in tasks.shuffle(
            partial(_split_training_rows, bucket_count), len(scopes)
        )
    ]
    if "overall" in required and "overall" not in gathered:
        for step_index, step in enumerate(tasks.steps):
            futures.append((step_index, submit_fit("overall", *_sample_training_rows(tasks, step))))
    fits: list[list[StepFit]] = [[] for _ in tasks.steps]
    results = workers.gather_results(f"Fitting {rule.label}", [future for _, future in futures])
    for (step_index, _), fit in zip(futures, results, strict=True):
        fits[step_index].append(fit)
    return fits


def find_numeric_columns(tasks: RuleTasks) -> set[str]:
    """Return the columns that `columns: numeric` selects in any partition."""

    def scan_files(*, is_strict: bool) -> set[str]:
        function = partial(_resolve_columns, tasks.rule, is_strict)
        futures = [tasks.map_file(file, function) for file in tasks.files]
        return {
            name
            for partitions in tasks.workers.gather_results("Scanning", futures)
            for names in partitions
            for name in names
        }

    # If there is none, the strict scan raises the same error as a run in one process.
    return scan_files(is_strict=False) or scan_files(is_strict=True)


def _resolve_columns(rule: Rule, is_strict: bool, table: Table) -> tuple[str, ...]:
    try:
        return resolve_rule_columns(rule, table)
    except DataError:
        if is_strict:
            raise
        return ()


def _split_training_rows(
    bucket_count: int, _file_index: int, selection: StepSelection
) -> list[ShuffleBlock]:
    blocks = []
    if bucket_count:
        block = build_shuffle_block(selection, selection.training_mask, with_keys=True)
        blocks += block.split_into_buckets(bucket_count)
    for scope in list_gathered_scopes(selection.step.rule):
        training_mask = select_training_rows(selection, scope)
        blocks.append(build_shuffle_block(selection, training_mask, with_keys=False))
    return blocks


def _fit_blocks(
    job: ClusterJob,
    rule: Rule,
    scope: FitScope,
    blocks: list[ShuffleBlock],
    population_size: int | None,
) -> StepFit:
    block = concat_shuffle_blocks(blocks)
    sample, keys = block.to_sample()
    sample = sample.filter_rows(block.selected_mask)
    with job.spec.document.attach_spec_location(rule.get_spec_path()):
        return fit_sample(rule, scope, replace(sample, population_size=population_size), keys)


def _sample_training_rows(tasks: RuleTasks, step: Step) -> tuple[list[Future], int]:
    """Return each file's part of the sample that one process would use, and the population size."""
    counts = [tasks.map_file(file, partial(_count_training_rows, step)) for file in tasks.files]
    offsets = [0, *accumulate(map(sum, tasks.workers.gather_results("Sampling", counts)))]
    rows = step.rule.detector.select_fit_rows(offsets[-1])
    futures = []
    for file, (start, stop) in zip(tasks.files, pairwise(offsets), strict=True):
        blocks = tasks.map_file(file, partial(_build_training_block, step))
        file_rows = rows[(rows >= start) & (rows < stop)] - start
        futures.append(tasks.workers.submit_task(_take_rows, blocks, file_rows))
    return futures, offsets[-1]


def _count_training_rows(step: Step, table: Table) -> int:
    [selection] = iter_step_selections(step.rule, step.columns, table)
    return int(np.count_nonzero(selection.training_mask))


def _build_training_block(step: Step, table: Table) -> ShuffleBlock:
    [selection] = iter_step_selections(step.rule, step.columns, table)
    return build_shuffle_block(selection, selection.training_mask, with_keys=False)


def _take_rows(blocks: list[ShuffleBlock], rows: Indices) -> ShuffleBlock:
    block = concat_shuffle_blocks(blocks)
    return block.with_frame(block.frame[rows])
