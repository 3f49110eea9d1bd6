"""Lists the files of an input without reading them."""

import re
import weakref
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter

import polars as pl

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError, suggest_close_match
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.registry import DATA_EXTENSIONS, open_file_reader
from outlier_pipeline.io.storage.input_location import InputLocation, build_input_changed_error
from outlier_pipeline.io.storage.path import FileVersion, StoragePath
from outlier_pipeline.spec.read_options import ReadOptions


@dataclass(frozen=True)
class ListedFile:
    """One file of an input, at the version that was listed."""

    name: str
    """The path relative to the input directory, or to the last directory before a wildcard."""
    label: str
    storage_path: StoragePath
    version: FileVersion
    constants: Mapping[str, pl.Series] = field(default_factory=dict, compare=False)
    """The file's partition values: a series of length 1 per column."""
    schema: Mapping[str, pl.DataType] = field(default_factory=dict, compare=False)
    """The schema of the file's Delta table, or empty."""

    def open_reader(self, options: ReadOptions, expected_columns: Sequence[str]) -> Reader:
        """Open the file, with its partition values as additional columns."""
        with translate_io_errors(f"read {self.label}"):
            path = self.storage_path.fetch_local_copy(self.version)
            reader = open_file_reader(path, options, expected_columns)
        weakref.finalize(reader, self.storage_path.release_local_copy, path)
        reader.label = self.label
        if self.constants or self.schema:
            from outlier_pipeline.io.dataset.projection import ProjectedReader

            return ProjectedReader(reader, self.constants, self.schema)
        return reader


@dataclass(frozen=True)
class FileListing(InputLocation):
    """The files of an input that is a file, a directory or a glob."""

    label: str
    root: StoragePath
    pattern: str | None
    """The glob relative to `root`, or None if `root` is a single file."""
    files: tuple[ListedFile, ...]

    @property
    def is_multi_file(self) -> bool:
        """Whether the input is a directory or a glob, regardless of its file count."""
        return self.pattern is not None

    def resolve_paths(self) -> FileListing:
        """Return the listing with absolute paths, for processes in another working directory."""
        files = (
            replace(file, storage_path=_resolve_parent(file.storage_path)) for file in self.files
        )
        return FileListing(self.label, self.root.resolve_path(), self.pattern, tuple(files))

    def find_overwrite_conflict(self, path: StoragePath) -> str | None:
        if path.get_identities() & self._identities:
            return "would overwrite the input"
        if self.pattern is not None:
            from outlier_pipeline.io.storage.globs import matches_glob

            for alias in {_resolve_parent(path), path.resolve_path()}:
                parts = self._get_relative_parts(alias)
                if parts is not None and matches_glob(
                    parts or ["*"], self.pattern.split("/"), DATA_EXTENSIONS
                ):
                    return f"lies within the input {self.label}, and the next run would read it"
        return None

    def _get_relative_parts(self, path: StoragePath) -> list[str] | None:
        relative_parts: list[str] = []
        while path not in self._directories:
            if path.parent == path:
                return None
            path, relative_parts = path.parent, [path.name, *relative_parts]
        return self._directories[path] + relative_parts

    @cached_property
    def _identities(self) -> set[Hashable]:
        return {identity for file in self.files for identity in file.storage_path.get_identities()}

    @cached_property
    def _directories(self) -> dict[StoragePath, list[str]]:
        """The name components of each input directory, by its path with symbolic links resolved."""
        parents = {file.storage_path.parent: file.name.split("/")[:-1] for file in self.files}
        parents[self.root] = []
        return {directory.resolve_path(): parts for directory, parts in parents.items()}

    def check_unchanged(self) -> None:
        if self.pattern is None:
            is_unchanged = self.root.get_version() == self.files[0].version
        else:
            current = _list_matching_files(self.root, self.pattern)
            get_key = attrgetter("name", "version")
            is_unchanged = list(map(get_key, current)) == list(map(get_key, self.files))
        if not is_unchanged:
            raise build_input_changed_error(self.label)


def list_files(path: StoragePath, *, as_directory: bool = False) -> FileListing:
    """List the files of `path`. `as_directory` requires it to be a directory or a glob."""
    label = str(path)
    if not as_directory and (version := path.get_version()):
        return FileListing(label, path, None, (ListedFile(path.name, label, path, version),))
    if as_directory and path.exists() and not path.is_directory():
        raise DataError(f"the input {path} is not a directory", hint="remove the trailing /")
    root, pattern = (path, "**") if path.is_directory() else _split_glob(path)
    if files := _list_matching_files(root, pattern):
        return FileListing(label, root, pattern, files)
    raise DataError(f"the input {label} contains no non-empty file")


def _split_glob(path: StoragePath) -> tuple[StoragePath, str]:
    """Split `path` into a root and a glob. An existing directory name is never a glob."""
    if path.exists():
        raise DataError(f"the input {path} is not a regular file, and must be read twice")
    root, parts = path.parent, [path.name]
    while _has_wildcard(str(root)) and not root.is_directory():
        root, parts = root.parent, [root.name, *parts]
    pattern = "/".join(parts)
    if _has_wildcard(pattern) and root.is_directory():
        return root, pattern
    siblings = root.list_files(f"{path.name[:1]}*", DATA_EXTENSIONS) if root.is_directory() else {}
    raise DataError(f"the input {path} does not exist", hint=suggest_close_match(pattern, siblings))


def _has_wildcard(text: str) -> bool:
    return bool(re.search(r"[*?[]", text))


def _list_matching_files(root: StoragePath, pattern: str) -> tuple[ListedFile, ...]:
    """List the non-empty files that match `pattern`, omitting symbolic links to listed files."""
    from outlier_pipeline.io.dataset.delta import select_snapshot_files

    matches = [
        ListedFile(name, str(root / name), root / name, version)
        for name, version in sorted(root.list_files(pattern, DATA_EXTENSIONS).items())
        if version.size
    ]
    unique_files: dict[StoragePath, ListedFile] = {}
    real_root = root.resolve_path()
    for file in matches:
        real_path = file.storage_path.resolve_path()
        if real_path not in unique_files or real_path == real_root / file.name:
            unique_files[real_path] = file
    files = sorted(unique_files.values(), key=lambda file: file.name)
    return tuple(select_snapshot_files(root, pattern, files))


def _resolve_parent(path: StoragePath) -> StoragePath:
    """Resolve the parent of `path`, and keep its name even if it is a symbolic link."""
    return path.parent.resolve_path() / path.name
