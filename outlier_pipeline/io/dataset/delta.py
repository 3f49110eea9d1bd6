"""Finds the Delta Lake tables that an input's files belong to, and keeps only their live files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.dataset.discovery import ListedFile
from outlier_pipeline.io.formats.registry import DATA_EXTENSIONS
from outlier_pipeline.io.storage.globs import matches_glob
from outlier_pipeline.io.storage.path import StoragePath

LOG_DIRECTORY = "_delta_log"


def select_snapshot_files(
    root: StoragePath, pattern: str, files: Sequence[ListedFile]
) -> Sequence[ListedFile]:
    """Return `files`, which match `pattern` under `root`, without removed Delta table files."""
    if files and not any(file.name.endswith(".parquet") for file in files):
        return files
    real_root = root.resolve_path()
    paths = [file.storage_path.resolve_path() for file in files]
    # A symbolic link can point into a table whose log is not under `root`.
    directories = {real_root} | {
        path.parent
        for file, path in zip(files, paths, strict=True)
        if path != real_root / file.name
    }
    tables = {*_find_enclosing_tables(directories), *_find_nested_tables(real_root, pattern)}
    if not tables:
        return files
    from outlier_pipeline.io.dataset.delta_log import read_snapshot

    snapshots = {
        table.resolve_path(): read_snapshot(table / LOG_DIRECTORY)
        for table in sorted(tables, key=str)
    }
    listed_paths = set(paths)
    live_files = {}
    for table, snapshot in snapshots.items():
        for name, constants in snapshot.partition_values.items():
            path = (table / name).resolve_path()
            live_files[path] = constants, snapshot.schema
            if path not in listed_paths and _matches_pattern(path, real_root, pattern):
                message = f"the Delta table {table} lists {name}, which is missing or empty"
                raise DataError(message, hint="restore the file, or repair the table")
    selected = []
    for file, path in zip(files, paths, strict=True):
        if path in live_files:
            constants, schema = live_files[path]
            selected.append(replace(file, constants=constants, schema=schema))
        elif snapshots.keys().isdisjoint(_iterate_ancestors(path)):
            selected.append(file)
    if not selected:
        message = f"no file of the current Delta snapshot matches the input {root / pattern}"
        raise DataError(message, hint="the table is empty, or the glob matches removed files")
    return selected


def _matches_pattern(path: StoragePath, root: StoragePath, pattern: str) -> bool:
    ancestors = list(_iterate_ancestors(path))
    if root not in ancestors:
        return False
    parts = [ancestor.name for ancestor in reversed(ancestors[: ancestors.index(root)])]
    return matches_glob(parts, pattern.split("/"), DATA_EXTENSIONS)


def _iterate_ancestors(path: StoragePath) -> Iterator[StoragePath]:
    """Yields `path` itself first."""
    yield path
    while path.parent != path:
        yield (path := path.parent)


def _find_enclosing_tables(directories: set[StoragePath]) -> Iterator[StoragePath]:
    for ancestor in {ancestor for path in directories for ancestor in _iterate_ancestors(path)}:
        # An S3 policy may allow listing the input's prefix only.
        with suppress(PermissionError):
            if (ancestor / LOG_DIRECTORY).is_directory():
                yield ancestor


def _find_nested_tables(root: StoragePath, pattern: str) -> Iterator[StoragePath]:
    """Searches only the directories that `pattern` traverses."""
    parts = pattern.split("/")
    for depth in range(1, len(parts) + (parts[-1] == "**")):
        log_files = root.list_files("/".join([*parts[:depth], LOG_DIRECTORY, "*"]))
        for log_directory in {name.rpartition("/")[0] for name in log_files}:
            yield (root / log_directory).parent
