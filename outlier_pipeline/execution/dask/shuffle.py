"""Runs one rule's tasks on every file, and shuffles the rows that must be on one worker."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import getitem

from outlier_pipeline.engine.selection import StepSelection, build_steps, iter_step_selections
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.dask.blocks import ShuffleBlock, concat_shuffle_blocks
from outlier_pipeline.execution.dask.connection import Future, WorkerPool
from outlier_pipeline.execution.dask.job import ClusterJob
from outlier_pipeline.execution.dask.plan import FilePartition
from outlier_pipeline.spec.models import Rule

type SplitFunction = Callable[[int, StepSelection], list[ShuffleBlock]]
"""From a file's index and a step's rows in one of its partitions, one block per slot."""


class RuleTasks:
    """Submits tasks on the files as the rules before `rule` leave them."""

    def __init__(
        self,
        workers: WorkerPool,
        job: ClusterJob,
        files: Sequence[FilePartition],
        rule: Rule,
        columns: tuple[str, ...] = (),
    ) -> None:
        self.workers, self.files, self.rule, self.columns = workers, files, rule, columns
        self.job = workers.broadcast_value(job)
        self.steps = build_steps(rule, columns)

    def map_file(self, file: FilePartition, function: Callable[[Table], object]) -> Future:
        """Return a future of the list of `function`'s results for the partitions of `file`."""
        arguments = self.rule, file.open_reader, file.precomputed_detections, function
        return self.workers.submit_task(ClusterJob.map_partitions_before_rule, self.job, *arguments)

    def shuffle(self, split: SplitFunction, slot_count: int) -> Iterator[tuple[int, int, Future]]:
        """Yield each step index and slot with a future of its rows from all files, in order."""
        submit = self.workers.submit_task
        blocks_by_file = [
            submit(
                _concat_by_slot,
                self.map_file(
                    file, partial(_split_table, self.rule, self.columns, partial(split, index))
                ),
            )
            for index, file in enumerate(self.files if slot_count else ())
        ]
        for index in range(len(self.steps) * slot_count):
            blocks = [submit(getitem, file_blocks, index) for file_blocks in blocks_by_file]
            # A separate task, so that the blocks are freed before the next task copies them.
            yield *divmod(index, slot_count), submit(concat_shuffle_blocks, blocks)


def _split_table(
    rule: Rule,
    columns: Sequence[str],
    split: Callable[[StepSelection], list[ShuffleBlock]],
    table: Table,
) -> list[ShuffleBlock]:
    return [
        block
        for selection in iter_step_selections(rule, columns, table)
        for block in split(selection)
    ]


def _concat_by_slot(blocks_by_partition: list[list[ShuffleBlock]]) -> list[ShuffleBlock]:
    return [concat_shuffle_blocks(blocks) for blocks in zip(*blocks_by_partition, strict=True)]
