"""A working directory under a file lock, which the system releases when its process ends."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class DirectoryLockedError(Exception):
    """Another run holds the directory's lock."""


@contextmanager
def lock_directory(path: Path, mode: int = 0o777) -> Iterator[None]:
    """Lock `path`, create it empty with `mode`, and remove it on exit.

    Raises:
        DirectoryLockedError: Another run holds the lock.
    """
    from filelock import FileLock, Timeout

    lock_path, owner_pid = path.with_suffix(".running"), os.getpid()

    def check_still_linked(descriptor: int) -> None:
        # The previous owner may have removed the file since it was opened. filelock tests the
        # link count, but NFS renames an open file instead of unlinking it.
        if not (lock_path.exists() and os.path.samestat(os.fstat(descriptor), lock_path.stat())):
            raise DirectoryLockedError

    lock = FileLock(lock_path, blocking=False, thread_local=False, on_acquired=check_still_linked)
    try:
        lock.acquire()
    except Timeout:
        raise DirectoryLockedError from None
    try:
        # A killed process leaves its files behind.
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(mode)
        yield
    finally:
        # A forked child also runs this block when it exits.
        if os.getpid() == owner_pid:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                lock_path.unlink()
            lock.release()
