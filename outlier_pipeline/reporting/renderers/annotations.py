"""GitHub Actions' workflow commands, which show a failure at its line of the spec."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from pathlib import Path

from outlier_pipeline.core.errors import append_hint
from outlier_pipeline.core.formatting import escape_control_characters
from outlier_pipeline.reporting.checks.result import get_outcome
from outlier_pipeline.reporting.renderers.messages import format_check_title
from outlier_pipeline.reporting.renderers.spec_run_result import SpecRunResult

MAX_ANNOTATIONS = 10
"""GitHub shows this many errors, and as many warnings, for a step."""
_MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_PROPERTY_ESCAPES = _MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render_annotations(spec_runs: Sequence[SpecRunResult], workspace: str) -> str:
    """Return one command per failure and warning, up to `MAX_ANNOTATIONS` of each level.

    GitHub requires a spec's path to be relative to `workspace`, the root of the checkout.
    """
    commands = []
    for level in ("error", "warning"):
        by_spec = [list(_iter_commands(spec_run, level, workspace)) for spec_run in spec_runs]
        # Round-robin, so that one spec cannot use the whole limit.
        selected = list(filter(None, chain.from_iterable(zip_longest(*by_spec))))
        if len(selected) > MAX_ANNOTATIONS:
            omitted_count = len(selected) - MAX_ANNOTATIONS + 1
            note = f"::{level} title={omitted_count} more {level}s::The log lists them all.\n"
            selected[MAX_ANNOTATIONS - 1 :] = [note]
        commands += selected
    return "".join(commands)


def _iter_commands(spec_run: SpecRunResult, level: str, workspace: str) -> Iterator[str]:
    spec_path = Path(spec_run.path).resolve()
    file = Path(os.path.relpath(spec_path, Path(workspace).resolve())).as_posix()
    for line, title, message in _iter_failures(spec_run, level):
        properties = {"file": file, "line": str(line or 1), "title": title}
        joined = ",".join(
            f"{key}={_escape_text(properties[key], _PROPERTY_ESCAPES)}" for key in properties
        )
        yield f"::{level} {joined}::{_escape_text(message, _MESSAGE_ESCAPES)}\n"


def _escape_text(text: str, table: dict[int, str]) -> str:
    return escape_control_characters(text.translate(table))


def _iter_failures(spec_run: SpecRunResult, level: str) -> Iterator[tuple[int | None, str, str]]:
    """Yield the line, title and message of each failed check and spec error of `level`."""
    outcome = "failed" if level == "error" else "warning"
    for check in spec_run.checks:
        if get_outcome(check) == outcome:
            title = f"{format_check_title(check)} {outcome}"
            yield spec_run.get_check_line(check), title, spec_run.format_check_message(check)
    for problem in spec_run.problems if level == "error" else ():
        line = problem.location.line if problem.location else None
        text = append_hint(problem.message, problem.hint) if line else str(problem)
        yield line, "could not run", text
