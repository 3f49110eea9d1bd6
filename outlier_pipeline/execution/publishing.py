"""Stages and publishes the outputs of a run, whether it ran locally or on a cluster."""

import logging
from collections.abc import Callable
from typing import cast

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.execution.dask.result import AnyRunResult
from outlier_pipeline.execution.run_result import RunResult
from outlier_pipeline.io.formats.conversions import summarize_conversions
from outlier_pipeline.io.writers.base import Writer
from outlier_pipeline.reporting.summary import Summary, to_json

_logger = logging.getLogger(__name__)


def stage_outputs(
    passed: bool, stage_rows: Callable[[], None], stage_audit: Callable[[], None]
) -> None:
    """Stage the rows and the audit if the checks `passed`, and otherwise only the audit."""
    if passed:
        _logger.info("staging the cleaned rows and the dropped rows")
        stage_rows()
    _logger.info("staging the audit" if passed else "a check failed: staging only the audit")
    stage_audit()


def stage_local_outputs(writer: Writer, result: RunResult, progress: ProgressCallback) -> None:
    """Call `stage_outputs` for a `result` whose rows this process can read."""

    def stage_rows() -> None:
        with summarize_conversions(result.reader, result.summary):
            writer.write_rows(result.reader, result.iter_batch_changes(progress=progress))

    def stage_audit() -> None:
        writer.write_audit(result.iter_audit_frames, passed=result.passed)

    stage_outputs(result.passed, stage_rows, stage_audit)


def publish_outputs(
    writer: Writer, result: AnyRunResult, render_report: Callable[[AnyRunResult], str] | None
) -> None:
    """Complete and stage the summary of `result`, then commit everything that was staged.

    Raises:
        InputChangedError: The input was modified during the run. Nothing is published.
    """
    summary, passed, reader = result.summary, result.passed, result.reader
    summary.update(cast(Summary, writer.describe_outputs(passed=passed)))
    _logger.info("staging the summary")
    with translate_io_errors("write the report"):
        report_html = render_report(result) if render_report else None
    writer.write_summary(to_json(summary), report_html, passed=passed)
    _logger.info("checking that the input %s is unchanged", reader.label)
    with translate_io_errors(f"read {reader.label}"):
        if isinstance(result, RunResult):
            result.reader.check_unchanged()
        if reader.input_location is not None:
            reader.input_location.check_unchanged()
    # The label of a database contains no credentials.
    _logger.info("publishing %s", ", ".join(summary["outputs"].values()))
    writer.commit(passed=passed)
