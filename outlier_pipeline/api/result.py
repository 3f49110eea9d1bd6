"""The result that `Pipeline.run` and `Pipeline.check` return."""

from functools import cached_property
from typing import TYPE_CHECKING, cast

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.execution.dask.result import REMOTE_ROWS_MESSAGE, AnyRunResult
from outlier_pipeline.execution.run_result import RunResult
from outlier_pipeline.io.formats.polars_reader import InMemoryReader
from outlier_pipeline.io.formats.writer import apply_changes
from outlier_pipeline.reporting.renderers import terminal
from outlier_pipeline.reporting.summary import Summary

if TYPE_CHECKING:
    from outlier_pipeline.io.formats.pandas_reader import PandasReader


class Result[Frame = pl.DataFrame]:
    """The cleaned rows, dropped rows, audit and summary of a run.

    Each frame is built on first access and then cached. The frames are pandas DataFrames for a
    pandas input, and Polars DataFrames for any other input.
    """

    def __init__(self, run_result: AnyRunResult) -> None:
        self._run_result = run_result

    @property
    def passed(self) -> bool:
        """Whether every check passed. If not, `cleaned` holds what would have been written."""
        return self._run_result.passed

    @property
    def summary(self) -> Summary:
        """The counts, bounds, checks and advice of the run: the dict that `--json` prints."""
        return self._run_result.summary

    @cached_property
    def audit(self) -> Frame:
        """One entry per flagged row, rule and column.

        The `row` column is the 1-based position in the input, independent of a pandas index.

        Raises:
            PipelineError: The run was on a cluster, whose workers hold the entries.
        """
        entries = pl.concat(self._run_result.iter_audit_frames())
        if self._is_pandas:
            return cast(Frame, entries.to_pandas().astype({"row": "Int64"}))
        return cast(Frame, entries)

    @cached_property
    def cleaned(self) -> Frame:
        """The rows that no rule dropped, with every edit applied, in input order.

        Raises:
            DataError: The input, which is read again, is unreadable or has changed.
            PipelineError: The run was on a cluster, whose workers hold the rows.
        """
        if not self._is_pandas:
            return cast(Frame, self._polars_frames[0])
        from outlier_pipeline.io.formats.pandas_changes import build_cleaned_pandas_frame

        return cast(Frame, build_cleaned_pandas_frame(*self._get_pandas_changes()))

    @cached_property
    def dropped(self) -> Frame:
        """The rows that a rule dropped, with their original values, in input order.

        Raises:
            DataError: The input, which is read again, is unreadable or has changed.
            PipelineError: The run was on a cluster, whose workers hold the rows.
        """
        if not self._is_pandas:
            return cast(Frame, self._polars_frames[1])
        from outlier_pipeline.io.formats.pandas_changes import take_pandas_rows

        reader, changes = self._get_pandas_changes()
        return cast(Frame, take_pandas_rows(reader.frame, changes.dropped_rows))

    @property
    def _is_pandas(self) -> bool:
        reader = self._run_result.reader
        return isinstance(reader, InMemoryReader) and reader.is_pandas

    def _get_local_result(self) -> RunResult:
        if not isinstance(self._run_result, RunResult):
            raise PipelineError(REMOTE_ROWS_MESSAGE)
        return self._run_result

    def _get_pandas_changes(self) -> tuple[PandasReader, ChangeSet]:
        [(_, changes)] = self._get_local_result().iter_batch_changes([])
        return cast("PandasReader", self._run_result.reader), changes

    @cached_property
    def _polars_frames(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        result = self._get_local_result()
        with translate_io_errors(f"read {result.reader.label}"):
            result.reader.check_unchanged()
            pairs = apply_changes(result.reader, result.iter_batch_changes(), infer_types=True)
            cleaned_frames, dropped_frames = zip(*pairs, strict=True)
        return pl.concat(cleaned_frames), pl.concat(dropped_frames)

    def __repr__(self) -> str:
        return terminal.render_summary(self.summary).rstrip()

    def _repr_html_(self) -> str:
        from outlier_pipeline.reporting.renderers.html import render_notebook

        return render_notebook(self.summary, self._run_result.iter_audit_frames())
