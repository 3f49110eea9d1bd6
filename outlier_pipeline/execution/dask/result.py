"""The result of a run on a cluster, whose rows stay on the workers. This imports no Dask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.engine.lock_bounds import apply_lock_bounds
from outlier_pipeline.engine.model import FittedModel
from outlier_pipeline.engine.results import RunCounts, StepResult
from outlier_pipeline.execution.run_result import RunResult
from outlier_pipeline.io.formats.source_info import SourceInfo
from outlier_pipeline.reporting.summary import Summary
from outlier_pipeline.spec.models import Spec

REMOTE_ROWS_MESSAGE = (
    "the rows of a run on a cluster stay with its workers; read the files that `run` writes"
)


@dataclass(frozen=True, eq=False)
class MergedResults:
    """The attributes of a `ResultStore` that contain no rows, merged over all files."""

    fitted_model: FittedModel
    run_counts: RunCounts
    step_metadata: Sequence[StepResult]


@dataclass(frozen=True, eq=False)
class ClusterRunResult:
    """The attributes of a `RunResult` that the client of a cluster has."""

    spec: Spec
    reader: SourceInfo
    result_store: MergedResults
    summary: Summary
    audit_frames: Sequence[pl.DataFrame] | None
    """None unless the run has a report and its audit is small."""

    @property
    def passed(self) -> bool:
        return bool(self.summary["status"] == "passed")

    @property
    def fitted_model(self) -> FittedModel:
        return apply_lock_bounds(self.result_store.fitted_model)

    def iter_audit_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the audit, or raise PipelineError if the workers did not return it."""
        if self.audit_frames is None:
            raise PipelineError(REMOTE_ROWS_MESSAGE)
        yield from self.audit_frames


type AnyRunResult = RunResult | ClusterRunResult
