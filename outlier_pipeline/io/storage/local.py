"""Files and directories on a local file system."""

import hashlib
import os
import stat
import sys
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from outlier_pipeline.io.storage.input_location import build_input_changed_error
from outlier_pipeline.io.storage.locks import DirectoryLockedError, lock_directory
from outlier_pipeline.io.storage.path import FileVersion, StoragePath, build_concurrent_run_error
from outlier_pipeline.io.storage.permissions import copy_permissions


@dataclass(frozen=True)
class LocalPath(StoragePath):
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> LocalPath:
        return LocalPath(self.path.parent)

    def __truediv__(self, name: str) -> LocalPath:
        return LocalPath(self.path / name)

    def resolve_path(self) -> LocalPath:
        return LocalPath(Path(os.path.realpath(self.path)))

    def get_identities(self) -> set[Hashable]:
        resolved = self.resolve_path()
        with suppress(OSError):
            status = resolved.path.stat()
            return {resolved, (status.st_dev, status.st_ino)}
        return {resolved}

    def get_version(self) -> FileVersion | None:
        try:
            status = self.path.stat()
        except FileNotFoundError, NotADirectoryError:
            return None
        # A program can restore the modification time, but not the status change time.
        revision = f"{status.st_mtime_ns}:{status.st_ctime_ns}"
        return FileVersion(status.st_size, revision) if stat.S_ISREG(status.st_mode) else None

    def compute_checksum(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def exists(self) -> bool:
        return self.path.exists()

    def is_directory(self) -> bool:
        return self.path.is_dir()

    def list_files(self, pattern: str, extensions: Collection[str] = ()) -> dict[str, FileVersion]:
        """`Path.glob` would skip an unreadable directory, and so lose its rows without an error."""
        from outlier_pipeline.io.storage.globs import matches_glob

        matches = partial(matches_glob, pattern=pattern.split("/"), data_extensions=extensions)
        files = {}

        def visit_directory(directory: Path, parts: list[str], ancestors: set[LocalPath]) -> None:
            for path in directory.iterdir():
                entry, entry_parts = LocalPath(path), [*parts, path.name]
                if entry.is_directory():
                    resolved = entry.resolve_path()
                    if matches(entry_parts, as_directory=True) and resolved not in ancestors:
                        visit_directory(path, entry_parts, ancestors | {resolved})
                elif matches(entry_parts):
                    # Unlike `get_version`, this raises for a broken link.
                    path.stat()
                    if version := entry.get_version():
                        files["/".join(entry_parts)] = version

        visit_directory(self.path, [], {self.resolve_path()})
        return files

    def read_bytes(self) -> bytes:
        return self.path.read_bytes()

    def fetch_local_copy(self, version: FileVersion) -> Path:
        if self.get_version() != version:
            raise build_input_changed_error(str(self))
        return self.path

    def create_file(self, permissions_from: LocalPath) -> Path:
        """Create this file empty, with the permissions of `permissions_from` if that exists."""
        self.path.touch()
        if permissions_from.path.is_file():
            copy_permissions(permissions_from.path, self.path, owner_bits=0o6)
        return self.path

    @contextmanager
    def open_atomic_write(self, permissions_from: LocalPath) -> Iterator[Path]:
        # A retried task may run concurrently with the abandoned attempt.
        temporary = (self.parent / f"{os.urandom(6).hex()}.partial").create_file(permissions_from)
        yield temporary
        temporary.replace(self.path)

    def move_to(self, destination: LocalPath) -> None:
        destination.path.parent.mkdir(parents=True, exist_ok=True)
        if destination.is_regular_file():
            copy_permissions(destination.path, self.path)
        self.path.replace(destination.path)

    def is_regular_file(self) -> bool:
        """Return whether this is a regular file, and not a symbolic link."""
        return self.path.is_file(follow_symlinks=False)

    def fsync(self) -> None:
        """Flush the content of a file, or the entries of a directory, to disk."""
        is_windows = sys.platform == "win32"
        if is_windows and self.is_directory():
            return
        descriptor = os.open(self.path, os.O_RDWR if is_windows else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def remove_file(self) -> None:
        self.path.unlink(missing_ok=True)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            self.path.rmdir()

    @contextmanager
    def acquire_lock(self, run_id: str, label: str) -> Iterator[Callable[[], None]]:
        missing_directories = [
            directory for directory in self.path.parents if not directory.exists()
        ]
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with lock_directory(self.path):
                (self.path / run_id).mkdir()
                yield lambda: None
        except DirectoryLockedError:
            raise build_concurrent_run_error(label) from None
        finally:
            for directory in missing_directories:
                LocalPath(directory).remove_if_empty()
