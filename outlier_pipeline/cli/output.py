"""The summary and the progress bar of the commands that read data."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from outlier_pipeline.core.progress import ProgressCallback, ignore_progress
from outlier_pipeline.reporting.renderers import terminal
from outlier_pipeline.reporting.summary import Summary

PROGRESS_DELAY_SECONDS = 1.0


def print_summary(summary: Summary, options: Namespace) -> None:
    """Print the summary table, unless `--json` or `--quiet` is set, and the failed checks."""
    if not (options.json or options.quiet):
        sys.stdout.write(terminal.render_summary(summary))
    sys.stdout.flush()
    sys.stderr.write(terminal.render_failed_checks(summary))


@contextmanager
def show_progress_bar(options: Namespace) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar on a terminal after `PROGRESS_DELAY_SECONDS`."""
    if options.quiet or not sys.stderr.isatty():
        yield ignore_progress
        return
    start_time = time.monotonic()
    bar: Any = None

    def update_bar(stage: str, progress_fraction: float) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - start_time > PROGRESS_DELAY_SECONDS:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True))
            bar.add_task(stage, total=1)
        if bar is not None:
            bar.update(bar.task_ids[0], description=stage, completed=progress_fraction)

    with ExitStack() as stack:
        yield update_bar
