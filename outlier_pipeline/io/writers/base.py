"""The interface between a run and the storage of its outputs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.io.formats.base import Batch, Reader

type BatchChanges = Iterable[tuple[Batch, ChangeSet]]
type FrameIteratorFactory = Callable[[], Iterator[pl.DataFrame]]


class Writer(Protocol):
    """Stages a run's outputs, which replace the previous ones only in `commit`.

    If `passed` is false, the audit and the summary get separate names, so that the outputs of
    the last run that passed stay intact.
    """

    def write_rows(self, reader: Reader, batch_changes: BatchChanges) -> None:
        """Stage the cleaned rows and the dropped rows of every batch of `reader`."""

    def write_audit(self, iter_frames: FrameIteratorFactory, *, passed: bool) -> None:
        """Stage the audit. Each call of `iter_frames` yields all of it, in one or more frames."""

    def describe_outputs(self, *, passed: bool) -> dict[str, Any]:
        """Return the summary keys that describe the staged outputs."""

    def write_summary(self, summary_json: str, report_html: str | None, *, passed: bool) -> None:
        """Stage the summary, and the report if the writer has a path for it."""

    def commit(self, *, passed: bool) -> None:
        """Publish the staged outputs. If `passed`, remove the artifacts of a failed run."""
