"""Applies a fitted model one partition at a time, so that memory is independent of row count."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial

from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.engine.model import FittedModel, RuleFit
from outlier_pipeline.engine.observer import Observer
from outlier_pipeline.engine.plan import build_plan
from outlier_pipeline.engine.results import PartitionResult
from outlier_pipeline.engine.runner import RuleRunner
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.result_store import ResultStore
from outlier_pipeline.io.formats.base import Batch, Reader
from outlier_pipeline.io.formats.column_loader import ReaderCellProvider, build_parse_options
from outlier_pipeline.io.parsing import parse_columns
from outlier_pipeline.io.parsing.format_evidence import CONVENTION_ASPECTS, FormatEvidence
from outlier_pipeline.io.parsing.format_inference import get_convention
from outlier_pipeline.spec.models import Rule, Spec

PARTITION_ROWS = 150_000
_MAX_PARTITION_BATCHES = 4


class MixedFormatError(DataError):
    """Two partitions of a column have different formats, so it must be parsed as a whole."""


def map_partitions[Result](
    spec: Spec,
    reader: Reader,
    model: FittedModel,
    function: Callable[[Table], Result],
    progress: ProgressCallback = ignore_progress,
    *,
    keep_locked_precision: bool = True,
) -> Iterator[Result]:
    """Yield `function` of each partition's table, in order. `model` may lack later rules' fits."""
    plan = build_plan(
        spec, reader.header, model.columns_by_rule, is_text_input=reader.is_text_input
    )
    options = build_parse_options(reader, spec.settings.input, model.column_types)
    options = replace(options, keep_locked_precision=keep_locked_precision)
    head = reader.read_head()

    def process_partition(batches: list[Batch]) -> tuple[Result, Mapping[str, ColumnType], float]:
        cells = ReaderCellProvider(reader, batches=batches, head=head)
        table = Table(
            spec,
            plan,
            parse_columns(cells, plan.requirements, options),
            sum(batch.row_count for batch in batches),
            cells.format_row_location,
            batches[0].first_row,
            locate=reader.localize_audit_rows,
        )
        return function(table), table.input_types, batches[-1].progress_fraction

    # Matching a partition's groups to the model's costs as much as one row per group.
    row_count = max(PARTITION_ROWS, model.max_group_count)
    partitions = _iter_partitions(reader.iter_batches(list(plan.requirements)), row_count)
    result, first_types, _ = process_partition(next(partitions))
    yield result
    # For an ambiguous partition, the first partition is better evidence than the lock.
    updated_types = {
        name: replace(locked_type, text_format=first_types[name].text_format)
        for name, locked_type in options.locked_types.items()
        if name in first_types and first_types[name].kind == locked_type.kind
    }
    options = replace(options, locked_types={**options.locked_types, **updated_types})
    checker = FormatConsistencyChecker()
    checker.check_formats(first_types, f"partition 1 of {reader.label}")
    results = map_ordered(process_partition, partitions)
    for number, (result, column_types, progress_fraction) in enumerate(results, 2):
        checker.check_formats(column_types, f"partition {number} of {reader.label}")
        progress("Judging", progress_fraction)
        yield result


def _iter_partitions(batches: Iterator[Batch], row_count: int) -> Iterator[list[Batch]]:
    partition: list[Batch] = []
    # The batch count is limited too, because a batch of wide text has few rows but many bytes.
    max_batches = _MAX_PARTITION_BATCHES * row_count // PARTITION_ROWS
    for batch in batches:
        partition.append(batch)
        end_row = batch.first_row + batch.row_count
        if len(partition) >= max_batches or end_row - partition[0].first_row >= row_count:
            yield partition
            partition = []
    if partition:
        yield partition


class FormatConsistencyChecker(FormatEvidence):
    """Compares the decimal separator, date order and currency of separately parsed partitions."""

    error_type = MixedFormatError

    def check_formats(self, column_types: Mapping[str, ColumnType], location: str) -> None:
        """Raise MixedFormatError if `column_types` conflicts with those of another `location`."""
        for name, column_type in column_types.items():
            if (text_format := column_type.text_format) is None:
                continue
            # A year-first date is unambiguous, so it is compatible with either other order.
            if (convention := get_convention(column_type)) and convention != "ymd":
                self.record_format(name, CONVENTION_ASPECTS[column_type.kind], convention, location)
            if currency := re.sub(r"\s", "", text_format.prefix + text_format.suffix):
                self.record_format(name, "currency", currency, location)
            # Numbers without `%` may be fractions. A partition without numbers has no decimals.
            if column_type.decimals is not None:
                unit = "percent" if currency == "%" else "number"
                self.record_format(name, "unit", unit, location)


class StreamingExecutor:
    """Records the rules, then applies them all to one partition at a time."""

    def __init__(
        self,
        spec: Spec,
        reader: Reader,
        model: FittedModel,
        observers: Sequence[Observer],
        create_runner: Callable[[Table, Sequence[Observer]], RuleRunner],
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        """`model` gives the column types. `observers` must be empty, and stay empty on error."""
        self._map_partitions = partial(map_partitions, spec, reader, model, progress=progress)
        self._observers, self._create_runner = observers, create_runner
        self._rules: list[tuple[Rule, RuleFit]] = []

    def apply_rule(self, rule: Rule, fit: RuleFit) -> None:
        self._rules.append((rule, fit))

    def collect_results(self) -> ResultStore:
        results = self._map_partitions(self._run_partition)
        partition_result, merged_observers = next(results)
        result_store = ResultStore(partition_result)
        for partition_result, observers in results:
            result_store.add_partition(partition_result)
            merge_observers(merged_observers, observers)
        merge_observers(self._observers, merged_observers)
        return result_store

    def _run_partition(self, table: Table) -> tuple[PartitionResult, Sequence[Observer]]:
        observers = deepcopy(self._observers)
        runner = self._create_runner(table, observers)
        for rule, fit in self._rules:
            runner.apply_rule(rule, fit)
        return runner.collect_result(), observers


def merge_observers(observers: Sequence[Observer], other_observers: Sequence[Observer]) -> None:
    for observer, other in zip(observers, other_observers, strict=True):
        observer.merge(other)
