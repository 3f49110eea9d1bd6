"""Runs a rule that has a row context on buckets that hold whole groups."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import getitem

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Indices
from outlier_pipeline.engine.detect import detect_rows
from outlier_pipeline.engine.selection import Step, StepSelection
from outlier_pipeline.engine.table import describe_located_rows
from outlier_pipeline.execution.dask.blocks import (
    ShuffleBlock,
    build_shuffle_block,
    get_shuffled_mask,
)
from outlier_pipeline.execution.dask.job import ClusterJob, PrecomputedDetections
from outlier_pipeline.execution.dask.plan import compute_bucket_count
from outlier_pipeline.execution.dask.shuffle import RuleTasks


def detect_by_group(tasks: RuleTasks, file_names: Sequence[str] | None) -> None:
    """Add the rule's detections to each file. `file_names` is None for a single input file."""
    workers, completions = tasks.workers, []
    bucket_count = compute_bucket_count(workers, tasks.rule, tasks.columns, tasks.files)
    for step_index, _, block in tasks.shuffle(
        partial(_split_into_buckets, bucket_count), bucket_count
    ):
        by_file = workers.submit_task(
            _detect_bucket, tasks.job, tasks.steps, step_index, block, file_names
        )
        completions.append(workers.submit_task(len, by_file))
        for index, file in enumerate(tasks.files):
            future = workers.submit_task(getitem, by_file, index)
            file.precomputed_detections = [*file.precomputed_detections, future]
    del block
    workers.gather_results(f"Judging {tasks.rule.label}", completions)


def _split_into_buckets(
    bucket_count: int, file_index: int, selection: StepSelection
) -> list[ShuffleBlock]:
    block = build_shuffle_block(selection, selection.eligible_mask, with_keys=True)
    rows = np.flatnonzero(get_shuffled_mask(selection, selection.eligible_mask))
    rows += selection.scope.table.first_row
    files = pl.Series(np.full(len(rows), file_index, np.int32))
    block = block.with_frame(block.frame.with_columns(file=files, row=pl.Series(rows)))
    by_values = selection.step.rule.row_context == "equal_values"
    return block.split_into_buckets(bucket_count, by_values=by_values)


def _detect_bucket(
    job: ClusterJob,
    steps: list[Step],
    step_index: int,
    block: ShuffleBlock,
    file_names: Sequence[str] | None,
) -> list[PrecomputedDetections]:
    """Return the detections in `block`, split by file."""
    step, (sample, keys) = steps[step_index], block.to_sample()
    files, file_rows = block.frame["file"].to_numpy(), block.frame["row"].to_numpy()

    def describe_rows(rows: Indices) -> pl.Series:
        located = pl.DataFrame({"row": file_rows[rows] + 1})
        if file_names is not None:
            located = located.with_columns(file=pl.Series(file_names).gather(files[rows]))
        return describe_located_rows(located)

    sample = replace(sample, describe_rows=describe_rows, needs_all_bounds=job.needs_all_bounds)
    fit = job.fitted_model.rule_fits[step.rule.label].step_fits[step_index]
    with job.spec.document.attach_spec_location(step.rule.get_spec_path()):
        detections = detect_rows(
            step.rule,
            fit,
            sample,
            keys,
            block.selected_mask,
            None,
            is_locked=job.is_locked,
        )

    def select_file(start: int, stop: int) -> PrecomputedDetections:
        flags = detections.take(np.arange(*np.searchsorted(detections.flagged_rows, [start, stop])))
        unjudged_rows = {
            cause: file_rows[rows[(rows >= start) & (rows < stop)]]
            for cause, rows in detections.unjudged_rows.items()
        }
        file_detections = replace(
            flags.map_row_arrays(lambda array: array[start:stop]),
            flagged_rows=file_rows[flags.flagged_rows],
            unjudged_rows=unjudged_rows,
        )
        scored_rows = file_rows[start : stop if flags.get_row_arrays() else start].copy()
        return PrecomputedDetections(
            step.rule.label, step.column_label, file_detections, scored_rows
        )

    # A bucket's rows are in input order, so each file's are contiguous.
    offsets = np.searchsorted(files, np.arange(len(file_names or [""]) + 1)).tolist()
    return [select_file(start, stop) for start, stop in pairwise(offsets)]
