"""The list of the files that a run wrote to an output directory. No other file is removed."""

import json
from typing import TypedDict

from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.io.writers.staged_file import StagedFile


class ManifestEntry(TypedDict):
    name: str
    """Relative to the output directory."""
    bytes: int
    checksum: str


def build_manifest_entry(file: StagedFile) -> ManifestEntry:
    assert file.member_name
    size, checksum = file.get_version().size, file.temporary_path.compute_checksum()
    return {"name": file.member_name, "bytes": size, "checksum": checksum}


def read_manifest(path: StoragePath) -> list[ManifestEntry]:
    """Return the entries of the summary or journal at `path`; none if it is absent or invalid."""
    if path.get_version() is None:
        return []
    try:
        return [
            {"name": str(f["name"]), "bytes": int(f["bytes"]), "checksum": str(f["checksum"])}
            for f in json.loads(path.read_bytes())["files"]
        ]
    except ValueError, KeyError, TypeError:
        return []


def matches_manifest_entry(directory: StoragePath, entry: ManifestEntry) -> bool:
    """Return whether the file of `entry` is inside `directory` and is unmodified."""
    if {"", ".."} & set(entry["name"].split("/")):
        return False
    file = directory / entry["name"]
    version = file.get_version()
    return bool(
        version and version.size == entry["bytes"] and file.compute_checksum() == entry["checksum"]
    )


def remove_output_file(directory: StoragePath, name: str) -> None:
    """Remove `directory / name`, and each subdirectory that this leaves empty."""
    path = directory / name
    path.remove_file()
    for _ in range(name.count("/")):
        path = path.parent
        path.remove_if_empty()
