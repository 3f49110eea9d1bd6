"""Runs a spec for `run` and `check`, and writes the CI reports."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name

from outlier_pipeline.api.pipeline import Pipeline
from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.cli.main import EXIT_CHECK_FAILED, EXIT_ERROR, EXIT_SUCCESS
from outlier_pipeline.cli.output import print_summary, show_progress_bar
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.io.storage.permissions import InputAccess
from outlier_pipeline.io.storage.staging import write_atomically
from outlier_pipeline.reporting.renderers.annotations import render_annotations
from outlier_pipeline.reporting.renderers.markdown import truncate_markdown
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult
from outlier_pipeline.reporting.renderers.workflow_commands import (
    WorkflowCommands,
    is_github_actions,
)
from outlier_pipeline.reporting.summary import Summary

CI_REPORT_NAMES = ("junit", "markdown")
"""Each is the name of an option and of a module in `reporting.renderers`."""
_EXIT_STATUSES = {"passed": EXIT_SUCCESS, "failed": EXIT_CHECK_FAILED, "error": EXIT_ERROR}


def get_requested_paths(options: Namespace, *names: str) -> dict[str, Path]:
    """Return the values of the options `names` that are set, by their role in an error message."""
    return {f"--{name} file": Path(path) for name in names if (path := getattr(options, name))}


def try_run_spec(
    spec_file: SpecFile, options: Namespace, run: Callable[[Pipeline, ProgressCallback], Summary]
) -> SpecRunResult:
    """Call `run`, and print its summary or error. The caller prints JSON."""
    try:
        pipeline = spec_file.get_pipeline()
        with show_progress_bar(options) as progress:
            summary = run(pipeline, progress)
    except PipelineError as error:
        sys.stdout.flush()
        print(f"error: {error}", file=sys.stderr)
        result = SpecRunResult.from_error(spec_file.path, error)
    else:
        print_summary(summary, options)
        rule_lines = {
            rule.label: position[0]
            for rule in pipeline.spec.rules
            if (position := pipeline.spec.document.find_position(rule.get_spec_path()))
        }
        result = SpecRunResult(spec_file.path, summary, rule_lines)
    return result


def write_text_file(path: Path, text: str, access: InputAccess) -> None:
    """Replace `path`, or append to it if it is the job summary, which other commands share."""
    content = text.encode(errors="backslashreplace")
    with translate_io_errors(f"write {path}"):
        if _is_step_summary(path):
            with path.open("ab") as file:
                used_bytes = file.tell()
                file.write(truncate_markdown(b"\n\n" * bool(used_bytes) + content, used_bytes))
        else:
            write_atomically(path, content, access)


def _is_step_summary(path: Path) -> bool:
    with suppress(KeyError, OSError):
        return path.samefile(os.environ["GITHUB_STEP_SUMMARY"])
    return False


def write_ci_reports(
    results: Sequence[SpecRunResult], options: Namespace, access: InputAccess
) -> int:
    """Write the annotations and the requested reports, and return the highest exit status."""
    if is_github_actions():
        # GitHub's runner parses both streams.
        stream = sys.stderr if options.json else sys.stdout
        workspace = os.environ.get("GITHUB_WORKSPACE") or "."
        stream.write(WorkflowCommands(render_annotations(results, workspace)))
    for name in CI_REPORT_NAMES:
        if path := getattr(options, name):
            render = resolve_name(f"outlier_pipeline.reporting.renderers.{name}:render_ci_report")
            write_text_file(Path(path), render(results), access)
    return max(_EXIT_STATUSES[result.status] for result in results)
