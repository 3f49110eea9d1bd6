"""Rejects a run that would overwrite or orphan the files of another output.

An output's summary lists its files. They are protected for as long as its cleaned data exists.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from outlier_pipeline.core.errors import PipelineError, SpecError
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.io.writers.file_names import OutputPaths
from outlier_pipeline.io.writers.manifest import read_manifest

_SUMMARY_SUFFIX = ".summary.json"
_SUMMARY_XATTR = "user.outlier_pipeline.summary"


@dataclass(frozen=True)
class _PreviousRun:
    summary: StoragePath
    paths: dict[str, str]
    """By role, relative to the working directory of that run."""
    members: list[str]

    @property
    def cleaned(self) -> StoragePath:
        return self._locate_sibling("cleaned")

    def _locate_sibling(self, role: str) -> StoragePath:
        return self.summary.parent / Path(self.paths[role]).name

    def has_output(self) -> bool:
        files = [self.cleaned / name for name in self.members] or [self.cleaned]
        return any(file.get_version() for file in files)

    def find_role(self, target: StoragePath) -> str | None:
        files = {role: self._locate_sibling(role) for role in ("cleaned", "dropped", "summary")}
        files["audit"] = self._locate_audit()
        identities = target.get_identities()
        for role, file in files.items():
            if file.get_identities() & identities:
                return role
        directory = self.cleaned.resolve_path()
        is_member = any(directory / name in identities for name in self.members)
        return "cleaned" if is_member else None

    def _locate_audit(self) -> StoragePath:
        audit, directory = self.paths["audit"], Path(self.paths["summary"]).parent
        if "://" in audit:
            from outlier_pipeline.io.storage.s3 import S3Path

            return S3Path.from_url(audit)
        if isinstance(self.summary, LocalPath) and not Path(audit).is_absolute():
            audit = os.path.normpath(self.summary.path.parent / os.path.relpath(audit, directory))
        return LocalPath(Path(audit))


def _read_previous_run(summary: StoragePath) -> _PreviousRun | None:
    if summary.get_version() is not None:
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads(summary.read_bytes())
            roles = ("cleaned", "audit", "dropped", "summary")
            paths = {role: str(record["outputs"][role]) for role in roles}
            members = [str(file["name"]) for file in record.get("files", ())]
            return _PreviousRun(summary, paths, members)
    return None


def check_output_ownership(outputs: OutputPaths) -> None:
    """Raise SpecError if one of `outputs` belongs to another output that still exists."""
    files = outputs.get_paths_by_role(passed=True)
    previous = _read_previous_run(files["summary"])
    if previous and previous.cleaned != outputs.cleaned and previous.has_output():
        raise _build_conflict_error(files["summary"], "audit and summary", previous)
    for role, target in files.items():
        if role != "summary" and not (previous and previous.find_role(target)):
            is_explicit_audit = role == "audit" and outputs.explicit_audit is not None
            directories = [target.parent, outputs.cleaned.parent] if is_explicit_audit else []
            check_file_ownership(target, directories)
    own_members = set(previous.members if previous else ())
    for name in outputs.member_names:
        if name not in own_members:
            check_file_ownership(outputs.cleaned / name)


def check_file_ownership(target: StoragePath, directories: Sequence[StoragePath] = ()) -> None:
    """Raise SpecError if a summary beside or above `target`, or in `directories`, lists it."""
    if target.get_version() is None:
        return
    for summary in dict.fromkeys(_list_candidate_summaries(target, directories)):
        try:
            previous = _read_previous_run(summary)
        except PermissionError:
            continue
        if previous and (role := previous.find_role(target)) and previous.has_output():
            raise _build_conflict_error(target, f"{role} file", previous)


def _list_candidate_summaries(
    target: StoragePath, directories: Sequence[StoragePath]
) -> Iterator[StoragePath]:
    for path in (target, target.resolve_path()):
        parts = path.name.split(".")
        for count in range(1, len(parts)):
            yield path.parent / (".".join(parts[:count]) + _SUMMARY_SUFFIX)
        # Any ancestor may be an output directory, whose summary is its sibling.
        while (path := path.parent).name:
            yield path.parent / (path.name + _SUMMARY_SUFFIX)
    if sys.platform == "linux" and isinstance(target, LocalPath):
        with suppress(OSError):
            yield LocalPath(Path(os.fsdecode(os.getxattr(target.path, _SUMMARY_XATTR))))
    for directory in dict.fromkeys(directories):
        with suppress(OSError, PipelineError):
            yield from (
                directory / name
                for name in directory.list_files(f"*{_SUMMARY_SUFFIX}", [_SUMMARY_SUFFIX])
            )


def link_audit_to_summary(audit: StoragePath, summary: StoragePath) -> None:
    """Record `summary` on `audit`, so that a run in another directory can find its owner."""
    if sys.platform == "linux" and isinstance(audit, LocalPath):
        with suppress(OSError):
            os.setxattr(audit.path, _SUMMARY_XATTR, os.fsencode(str(summary.resolve_path())))


def _build_conflict_error(target: StoragePath, role: str, previous: _PreviousRun) -> SpecError:
    message = f"writing {target} would overwrite the {role} of the output {previous.cleaned}"
    hint = f"give each output its own file stem and audit path, or remove {previous.cleaned}"
    return SpecError(message, hint=hint)


def get_input_location(listing: FileListing, summary: StoragePath) -> str:
    """Return the input path or glob, relative to `summary` if local, so a project can move."""
    root, directory = listing.root.resolve_path(), summary.parent.resolve_path()
    location = str(root / listing.pattern if listing.pattern else root)
    if isinstance(root, LocalPath) and isinstance(directory, LocalPath):
        # Windows has no relative path between drives.
        with suppress(ValueError):
            return os.path.relpath(location, directory.path)
    return location


def check_orphaned_members(outputs: OutputPaths, listing: FileListing) -> None:
    """Each earlier file in the output directory must be rewritten, or have lost its input file."""
    location = get_input_location(listing, outputs.summary)
    for manifest_path in (outputs.summary, outputs.journal):
        stale = {entry["name"] for entry in read_manifest(manifest_path)}.difference(
            outputs.member_names
        )
        for name in (remaining := sorted(n for n in stale if (outputs.cleaned / n).get_version())):
            if (version := (listing.root / name).get_version()) and not version.size:
                cause = f"{listing.root / name}, which is now empty"
                raise _build_orphan_error(outputs.cleaned / name, cause)
        if remaining:
            record = json.loads(manifest_path.read_bytes())
            # A summary of release 0.1.0 has the input path only as it was typed.
            is_same_input = (
                record["input_location"] == location
                if "input_location" in record
                else record.get("input", {}).get("path") == listing.label
            )
            if not is_same_input:
                cause = f"an input other than {listing.label}"
                raise _build_orphan_error(outputs.cleaned / remaining[0], cause)


def _build_orphan_error(member: StoragePath, source: str) -> SpecError:
    message = f"this run would delete {member} or overwrite its audit; it was written from {source}"
    hint = "give each input its own output directory, or remove the earlier output files"
    return SpecError(message, hint=hint)
