"""The file and directory operations that reading and publishing need, for any storage."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from outlier_pipeline.core.errors import PipelineError


@dataclass(frozen=True)
class FileVersion:
    size: int
    revision: str
    """Changes whenever the file is written."""


class StoragePath(ABC):
    """A hashable, picklable path of a file or directory. `str` returns its path or URL."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    def resolve_path(self) -> Self:
        """Return the canonical path, which is independent of the working directory."""
        return self

    def get_identities(self) -> set[Hashable]:
        """Return keys of which two paths share at least one if they are the same file."""
        return {self.resolve_path()}

    @abstractmethod
    def get_version(self) -> FileVersion | None:
        """Return the current version, or None unless this is a regular file."""

    @abstractmethod
    def compute_checksum(self) -> str:
        """Return the checksum of the file's content."""

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def is_directory(self) -> bool: ...

    @abstractmethod
    def list_files(self, pattern: str, extensions: Collection[str] = ()) -> dict[str, FileVersion]:
        """Return the files that match `pattern`, by relative name. See `matches_glob`."""

    @abstractmethod
    def read_bytes(self) -> bytes: ...

    @abstractmethod
    def fetch_local_copy(self, version: FileVersion) -> Path:
        """Return a local file with the content of `version`, or raise InputChangedError."""

    def release_local_copy(self, local_copy: Path) -> None:
        """Remove the result of `fetch_local_copy`, unless that is the original file."""
        return

    @abstractmethod
    def open_atomic_write(self, permissions_from: Self) -> AbstractContextManager[Path]:
        """Yield a local path whose content replaces this file atomically on exit.

        A local file gets the permissions of `permissions_from`, if that exists.
        """

    @abstractmethod
    def move_to(self, destination: Self) -> None: ...

    @abstractmethod
    def remove_file(self) -> None:
        """Remove the file if it exists."""

    def remove_if_empty(self) -> None:
        """Remove the directory if it is empty. An object store has no empty directories."""
        return

    @abstractmethod
    def acquire_lock(self, run_id: str, label: str) -> AbstractContextManager[Callable[[], None]]:
        """Lock this directory for a run that stages files in `self / run_id`; remove it on exit.

        Yields a function that raises if another run has taken the lock. `label` names the output
        in that error.
        """


def build_concurrent_run_error(label: str) -> PipelineError:
    message = f"another run is writing {label}"
    return PipelineError(message, hint="wait for it, or choose another output")
