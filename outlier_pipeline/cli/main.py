"""The entry point of `run-pipeline`, which dispatches to a module in `commands`."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pkgutil import resolve_name
from typing import NoReturn

from outlier_pipeline.cli.parser import parse_arguments
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.reporting.renderers.workflow_commands import escape_standard_streams

EXIT_SUCCESS, EXIT_CHECK_FAILED, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130


@escape_standard_streams()
def main(arguments: Sequence[str]) -> int:
    """Run the command in `arguments`, and return its exit status."""
    options = parse_arguments(arguments)
    # Most command modules import Polars, so only the selected one is imported.
    run_command = resolve_name(f"{__package__}.commands.{options.command}:run_command")
    try:
        with _log_to_stderr() if options.verbose else nullcontext():
            return int(run_command(options))
    except PipelineError as error:
        print(f"error: {error}", file=sys.stderr)
    except MemoryError:
        print("error: out of memory; nothing was written", file=sys.stderr)
    return EXIT_ERROR


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Send the package's INFO records to `sys.stderr`, which `main` has wrapped for escaping."""
    logger, handler = logging.getLogger("outlier_pipeline"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _configure_process() -> None:
    """Set the process-wide state. The libraries read these variables when they are imported."""
    # Pydantic would search every installed package for plugins, which specs do not use.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    # Polars would prefetch more Parquet row groups than can be processed concurrently.
    os.environ.setdefault("POLARS_ROW_GROUP_PREFETCH_SIZE", str(os.cpu_count() or 2))
    # OpenBLAS's busy-waiting threads would compete with the engine's thread pool.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def run_console() -> NoReturn:
    """Run `main` on `sys.argv` as the process's entry point, and exit with its status."""
    _configure_process()
    status = EXIT_ERROR
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        status = EXIT_INTERRUPTED
    except BrokenPipeError:
        # The interpreter flushes standard output again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = EXIT_ERROR
    except Exception:
        # Python would exit with status 1, which is reserved for a failed check.
        with escape_standard_streams():
            sys.excepthook(*sys.exc_info())
        status = EXIT_ERROR
    sys.exit(status)
