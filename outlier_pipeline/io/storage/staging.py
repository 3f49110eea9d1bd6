"""Publishes a run's files so that each is complete, at whatever point the process is killed.

A summary confirms the files beside it: the old summary is removed before any file is replaced,
and the new one is moved last.
"""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.io.storage.permissions import (
    InputAccess,
    Principals,
    adopt_reader_group,
    create_restricted_directory,
    restrict_permissions,
)


def _to_storage_path(path: Path | StoragePath) -> StoragePath:
    return LocalPath(path) if isinstance(path, Path) else path


def check_overwrite_conflicts(
    written_paths: Mapping[str, Path | StoragePath],
    read_paths: Mapping[str, Path],
    input_location: InputLocation | None = None,
) -> None:
    """Raise SpecError if a written path would overwrite the input, a read path or another one.

    The keys of both mappings are the roles by which the error names the files.
    """
    roles: dict[Hashable, str] = {
        identity: role
        for role, path in read_paths.items()
        for identity in LocalPath(path).get_identities()
    }
    for role, written_path in written_paths.items():
        path = _to_storage_path(written_path)
        identities = path.get_identities()
        conflicts = (f"would overwrite the {roles[key]}" for key in identities if key in roles)
        input_conflict = input_location and input_location.find_overwrite_conflict(path)
        if conflict := input_conflict or next(conflicts, None):
            raise SpecError(f"the {role} {path} {conflict}", hint="use a separate path")
        if isinstance(path, LocalPath) and path.exists() and not path.get_version():
            raise SpecError(f"the {role} {path} exists and is not a regular file")
        roles |= dict.fromkeys(identities, role)


class StagingArea:
    """Temporary directories for locked outputs, each on the file system of its output.

    A replaced file keeps its permissions. A new or temporary file is restricted by `access`.
    The locks are released when `stack` closes.
    """

    def __init__(self, stack: ExitStack, access: InputAccess) -> None:
        self._stack, self._access = stack, access
        self._run_id = os.urandom(6).hex()
        self._directories: dict[StoragePath, StoragePath] = {}
        self._readers: dict[StoragePath, Principals] = {}
        self._removed_summaries: set[StoragePath] = set()
        self._lock_checks: list[Callable[[], None]] = []

    def lock_output(self, output: StoragePath, *, is_directory: bool = False) -> None:
        """Lock `output`. A directory is staged inside itself, since it may be a mount point."""
        resolved = output.resolve_path()
        lock_directory = (
            resolved / ".outlier_pipeline.partial"
            if is_directory
            else resolved.parent / f".{resolved.name}.partial"
        )
        lock = lock_directory.acquire_lock(self._run_id, str(output))
        self._lock_checks.append(self._stack.enter_context(lock))
        self._directories[output] = directory = lock_directory / self._run_id
        if isinstance(directory, LocalPath):
            self._readers[directory] = self._access.get_readers(directory.path)
            restrict_permissions(directory.path, self._readers[directory])

    def get_temporary_path(self, output: StoragePath, key: str = "whole") -> StoragePath:
        """Return the staging path of the locked `output`, or of its partition `key`."""
        return self._directories[output] / f"{key}.partial"

    def _check_lock(self) -> None:
        """Every run locks the summary first, so that lock represents all of them."""
        self._lock_checks[0]()

    def create_temporary_file(self, path: Path, like: Path | None = None) -> Path:
        """Create the staging file of `path`, with the permissions of `like` or else of `path`."""
        temporary = self.get_temporary_path(LocalPath(path))
        assert isinstance(temporary, LocalPath)
        return temporary.create_file(permissions_from=LocalPath(like or path))

    def publish_files(self, paths: Sequence[Path | StoragePath]) -> None:
        """Replace each of `paths`, in order, with its staging file."""
        for output in map(_to_storage_path, paths):
            self.move_file(self.get_temporary_path(output), output.resolve_path())

    def remove_summary(self, summary: StoragePath) -> None:
        """Remove `summary`, whose staged replacement already has its permissions."""
        self._check_lock()
        resolved = summary.resolve_path()
        if isinstance(resolved, LocalPath) and resolved.is_regular_file():
            self._removed_summaries.add(resolved)
        resolved.remove_file()

    def move_file(self, temporary: StoragePath, destination: StoragePath) -> None:
        """Move `temporary` to `destination`, with restricted permissions if that is a new file."""
        self._check_lock()
        if isinstance(temporary, LocalPath) and isinstance(destination, LocalPath):
            is_new = not (destination.is_regular_file() or destination in self._removed_summaries)
            if is_new and (readers := self._readers[temporary.parent]):
                # The name of a partition directory contains a value of the input.
                create_restricted_directory(destination.path.parent, readers)
                adopt_reader_group(temporary.path, readers)
                restrict_permissions(temporary.path, readers)
        temporary.move_to(destination)


@contextmanager
def open_staging_area(paths: Sequence[Path], access: InputAccess) -> Iterator[StagingArea]:
    """Yield a staging area that holds the locks of `paths`."""
    with ExitStack() as stack:
        staging = StagingArea(stack, access)
        for path in paths:
            staging.lock_output(LocalPath(path))
        yield staging


def write_atomically(path: Path, content: bytes, access: InputAccess) -> None:
    """Replace `path`, which no summary lists, with `content`."""
    with open_staging_area([path], access) as staging:
        staging.create_temporary_file(path).write_bytes(content)
        staging.publish_files([path])
