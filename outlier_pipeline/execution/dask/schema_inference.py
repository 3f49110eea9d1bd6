"""Infers each column's kind and precision from all files, as a single process would."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from outlier_pipeline.core.column import Column, ColumnType, to_typed_series
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.table import Table
from outlier_pipeline.execution.dask.connection import WorkerPool
from outlier_pipeline.execution.dask.job import ReaderFactory
from outlier_pipeline.execution.dask.plan import FilePartition
from outlier_pipeline.execution.streaming import FormatConsistencyChecker, map_partitions
from outlier_pipeline.io.parsing.format_inference import get_convention
from outlier_pipeline.spec.models import Spec


class ObservedType(NamedTuple):
    column_type: ColumnType
    is_unambiguous: bool
    """Whether the cells determine the convention, which 7 and 01/01/2024 do not."""


ObservedTypeCounts = dict[str, Counter[ObservedType]]
"""For each column, the number of nonmissing cells in the partitions of each type."""

_SKIPPED = ObservedType(ColumnType("text"), is_unambiguous=False)


def resolve_column_types(
    workers: WorkerPool, spec: Spec, files: Sequence[FilePartition], *, has_common_dialect: bool
) -> dict[str, ColumnType]:
    """Profile `files` on `workers`, and return the merged type of each column."""
    shared_spec = workers.broadcast_value(spec)

    def map_files[Result](
        function: Callable[..., Result], subset: Sequence[FilePartition], *args: object
    ) -> list[Result]:
        tasks = [
            workers.submit_task(function, shared_spec, file.open_reader, *args) for file in subset
        ]
        return workers.gather_results("Inferring types", tasks)

    file_counts = map_files(_try_count_types, files)
    checker, known_types = FormatConsistencyChecker(), dict[str, ColumnType]()
    ambiguous_files = []
    for file, counts in zip(files, file_counts, strict=True):
        if counts is None:
            ambiguous_files.append(file)
            continue
        types = {
            name: observed.column_type
            for name in counts
            for observed in counts[name]
            if observed.is_unambiguous
        }
        checker.check_formats(types, file.label)
        known_types = types | known_types
    # A file with only dates such as 03/04 is resolved by the other files of the same dialect.
    retried = map_files(_count_types, ambiguous_files, known_types if has_common_dialect else {})
    total = _sum_counts([*filter(None, file_counts), *retried])

    types = {name: _merge_types(counts) for name, counts in total.items()}
    # `columns: numeric` counts no cells in a column that it skips, so these are counted again.
    mixed_names = [
        name for name in types if types[name].kind == "number" and _SKIPPED in total[name]
    ]
    if mixed_names:
        recount = _sum_counts(map_files(_count_types, files, types))
        for name in mixed_names:
            is_numeric = 2 * total[name].total() > recount[name].total()
            types[name] = _merge_types(recount[name]) if is_numeric else _SKIPPED.column_type
    return types


def _try_count_types(spec: Spec, open_reader: ReaderFactory) -> ObservedTypeCounts | None:
    try:
        return _count_types(spec, open_reader, {})
    except DataError:
        return None


def _count_types(
    spec: Spec, open_reader: ReaderFactory, known_types: Mapping[str, ColumnType]
) -> ObservedTypeCounts:
    def count_partition(table: Table) -> ObservedTypeCounts:
        counts = {name: Counter({_SKIPPED: 0}) for name in table.plan.requirements}
        for name, column_type in table.input_types.items():
            column = table.get_column(name)
            nonmissing_count = int(np.count_nonzero(~column.get_missing_mask()))
            counts[name] = Counter(
                {ObservedType(column_type, _is_unambiguous(column)): nonmissing_count}
            )
        return counts

    reader = open_reader(spec)
    with translate_io_errors(f"read {reader.label}"):
        model = FittedModel(known_types, {})
        return _sum_counts(
            map_partitions(spec, reader, model, count_partition, keep_locked_precision=False)
        )


def _is_unambiguous(column: Column) -> bool:
    column_type = column.column_type
    if column_type.text_format is None:
        return False
    if column_type.kind == "number":
        return bool(
            column_type.decimals or column_type.text_format.thousands_separator in (".", ",")
        )
    if get_convention(column_type) not in ("dmy", "mdy"):
        return False
    dates = to_typed_series(column.numbers, column_type).dt
    return bool((dates.day() != dates.month()).any())


def _sum_counts(partition_counts: Iterable[ObservedTypeCounts]) -> ObservedTypeCounts:
    total: ObservedTypeCounts = {}
    for counts in partition_counts:
        for name, type_counts in counts.items():
            total.setdefault(name, Counter()).update(type_counts)
    return total


def _merge_types(counts: Counter[ObservedType]) -> ColumnType:
    """Return the finest observed type of the most frequent kind."""
    kinds = Counter[str]()
    for observed, cell_count in counts.items():
        kinds[observed.column_type.kind] += cell_count
    kind = kinds.most_common(1)[0][0]
    same_kind = [
        observed
        for observed, _ in (+counts or counts).most_common()
        if observed.column_type.kind == kind
    ]
    finest = min(
        same_kind,
        key=lambda observed: (
            observed.column_type.resolution_microseconds,
            not observed.is_unambiguous,
            -(observed.column_type.decimals or 0),
        ),
    ).column_type
    is_unrounded = any(observed.column_type.decimals is None for observed in same_kind)
    return replace(finest, decimals=None) if is_unrounded else finest
