"""Stores a run's results by partition, spilling all but the first to disk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Protocol

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.engine.audit import (
    build_audit_schema,
    build_transform_entry,
    iter_row_entries,
)
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.results import PartitionResult, RunCounts, StepResult, StepRowData
from outlier_pipeline.io.formats.base import Batch
from outlier_pipeline.io.storage.spool import spill_to_disk


@dataclass(frozen=True, eq=False)
class _StoredPartition:
    first_row: int
    row_count: int
    row_data_loaders: Sequence[Callable[[], StepRowData]]
    load_changes: Callable[[], ChangeSet]


class ReadableResultStore(Protocol):
    @property
    def fitted_model(self) -> FittedModel: ...

    @property
    def run_counts(self) -> RunCounts: ...

    @property
    def step_metadata(self) -> Sequence[StepResult]:
        """The results without their row data: each step with its fit, action and column type."""

    def iter_audit_frames(self) -> Iterator[pl.DataFrame]:
        """One or more batches, sorted by rule, then row, then the rule's column order."""

    def iter_batch_changes(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, ChangeSet]]:
        """Yield each batch of the input with its changes."""


class ResultStore:
    def __init__(self, first: PartitionResult) -> None:
        self.fitted_model = first.fitted_model
        self.run_counts = first.run_counts
        self.step_metadata = [result.strip_row_data() for result in first.step_results]
        self.audit_schema = build_audit_schema(self.step_metadata)
        row_data_loaders = [_wrap_in_loader(result.row_data) for result in first.step_results]
        self._partitions = [
            _StoredPartition(
                0, first.run_counts.row_count, row_data_loaders, _wrap_in_loader(first.changes)
            )
        ]

    def add_partition(self, later: PartitionResult) -> None:
        """Append the results for the next rows of the input."""
        row_data_loaders = [spill_to_disk(result.row_data) for result in later.step_results]
        self._partitions.append(
            _StoredPartition(
                self.run_counts.row_count,
                later.run_counts.row_count,
                row_data_loaders,
                spill_to_disk(later.changes),
            )
        )
        self.run_counts += later.run_counts

    def iter_audit_frames(self) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame(schema=self.audit_schema)
        for steps in group_steps_by_rule(self.step_metadata):
            yield from build_transform_entries(
                self.step_metadata, self.run_counts, steps, self.audit_schema
            )
            yield from self.iter_row_entries(steps)

    def iter_row_entries(self, steps: Sequence[int]) -> Iterator[pl.DataFrame]:
        for partition in self._partitions:
            results = [
                replace(self.step_metadata[step], **partition.row_data_loaders[step]())
                for step in steps
            ]
            yield from iter_row_entries(results, self.audit_schema, partition.first_row)

    def iter_batch_changes(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, ChangeSet]]:
        # The batches of a second pass need not end where the partitions did.
        partitions = iter(self._partitions)
        first = next(partitions)
        buffered, start, stop = first.load_changes(), 0, first.row_count
        parsed = frozenset(
            name
            for name, column_type in self.fitted_model.column_types.items()
            if column_type.kind != "text"
        )
        for batch in batches:
            end = batch.first_row + batch.row_count
            while stop < end and (partition := next(partitions, None)):
                remaining = buffered.slice_rows(batch.first_row - start, stop - start)
                buffered = remaining.concat_changes(
                    partition.load_changes(), stop - batch.first_row
                )
                start, stop = batch.first_row, stop + partition.row_count
            changes = buffered.slice_rows(batch.first_row - start, end - start)
            yield batch, replace(changes, parsed_columns=parsed)


def _wrap_in_loader[Item](item: Item) -> Callable[[], Item]:
    """Unlike a lambda, the returned function can be pickled."""
    return partial(return_unchanged, item)


def return_unchanged[Item](item: Item) -> Item:
    return item


def group_steps_by_rule(results: Sequence[StepResult]) -> list[list[int]]:
    steps = range(len(results))
    return [
        list(rule_steps) for _, rule_steps in groupby(steps, lambda i: results[i].step.rule.index)
    ]


def build_transform_entries(
    results: Sequence[StepResult], run_counts: RunCounts, steps: Sequence[int], schema: pl.Schema
) -> list[pl.DataFrame]:
    return [
        build_transform_entry(results[step], run_counts.step_counts[step], schema)
        for step in steps
        if results[step].step.rule.is_transform
    ]
