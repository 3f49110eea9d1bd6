"""Private temporary files, which the next process removes if this one is killed."""

import atexit
import os
import shutil
import tempfile
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from threading import Lock

from outlier_pipeline.io.storage.locks import DirectoryLockedError, lock_directory

_PREFIX = "outlier_pipeline-scratch-"
_creation_mutex = Lock()


def create_temporary_path(name: str) -> Path:
    """Return `name` in a new directory, which lasts until `remove_temporary_path` or exit."""
    with _creation_mutex:
        process_directory = _create_process_directory(os.getpid())
    return Path(tempfile.mkdtemp(dir=process_directory), name)


def remove_temporary_path(path: Path) -> None:
    """Remove a result of `create_temporary_path`, and ignore any other `path`."""
    if path.parent.parent.name.startswith(_PREFIX):
        shutil.rmtree(path.parent, ignore_errors=True)


@cache
def _create_process_directory(_pid: int) -> Path:
    root = Path(tempfile.gettempdir())
    for directory in root.glob(f"{_PREFIX}*/"):
        # Only a terminated process's directory can be locked, and releasing the lock removes it.
        with suppress(DirectoryLockedError, OSError), lock_directory(directory, 0o700):
            pass
    directory, stack = root / f"{_PREFIX}{os.urandom(8).hex()}", ExitStack()
    stack.enter_context(lock_directory(directory, 0o700))
    atexit.register(stack.close)
    return directory
