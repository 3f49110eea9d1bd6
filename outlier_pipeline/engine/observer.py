"""The interface through which advice and reports collect data that the engine does not keep."""

from collections.abc import Callable, Sequence
from typing import Protocol, Self, runtime_checkable

import polars as pl

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.engine.results import StepResult
from outlier_pipeline.engine.selection import StepSelection
from outlier_pipeline.engine.table import Table

type RowReader = Callable[[Indices, Sequence[str]], pl.DataFrame]
"""Returns the input's cells as text, for one or more ascending row indices and column names."""


class Observer(Protocol):
    """It keeps a bounded summary, and must be picklable, since cluster workers return theirs."""

    def observe_step(
        self, selection: StepSelection, result: StepResult, transformed: Floats | None
    ) -> None:
        """Called once per step and partition, before `result` is applied.

        The arrays belong to the table and will change, so copy what must be retained.
        """

    def finish_partition(self, table: Table) -> None:
        """Called once per partition, after its last rule."""

    def merge(self, later: Self) -> None:
        """Add the data that `later` collected from later partitions."""


@runtime_checkable
class DetailObserver(Observer, Protocol):
    """An observer that also gets the data that has a cost: `all_bounds`, and the input's rows."""

    def observe_input(self, column_names: Sequence[str], read_rows: RowReader) -> None:
        """Called after the last partition of the input or, on a cluster, of each file."""


def needs_details(observers: Sequence[Observer]) -> bool:
    return any(isinstance(observer, DetailObserver) for observer in observers)


@runtime_checkable
class InputObserver(Protocol):
    """An optional method of an `Observer`."""

    def start_partition(self, table: Table) -> None:
        """Called once per partition, before its first rule."""
