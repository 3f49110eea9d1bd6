"""Translates exceptions of the operating system, imports and Polars into `PipelineError`."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from outlier_pipeline.core.errors import DataError, PipelineError

_TEMPORARY_SUFFIXES = (".partial", ".running")


@contextmanager
def require_extra(extra: str, purpose: str) -> Iterator[None]:
    """Translate an ImportError into an error that names `purpose` and the `extra` to install."""
    try:
        yield
    except ImportError as error:
        message = f"{purpose} needs {error.name or 'a package'}, which is not installed"
        raise PipelineError(message, hint=f"pip install 'outlier_pipeline[{extra}]'") from None


@contextmanager
def translate_io_errors(operation: str) -> Iterator[None]:
    """Translate an I/O error into DataError. `operation` follows "cannot", as in "read a.csv"."""
    try:
        yield
    except OSError as error:
        if isinstance(error, PipelineError):
            raise
        path = str(error.filename or "")
        is_relevant = path and path not in operation and not path.endswith(_TEMPORARY_SUFFIXES)
        suffix = f" ({path})" if is_relevant else ""
        raise DataError(f"cannot {operation}: {error.strerror or error}{suffix}") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).strip().partition("\n")[0]
        if operation.startswith("write") and "transport error" in cause:
            # The Parquet writer discards the operating system's error code.
            cause = "the disk is full, or rejected the write"
        raise DataError(f"cannot {operation}: {cause}") from error
