"""A run's output files: locked at the start, staged by any process, and published as one set."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.writer import write_rows
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.staging import StagingArea, check_overwrite_conflicts
from outlier_pipeline.io.writers import manifest, ownership
from outlier_pipeline.io.writers.access import read_input_access
from outlier_pipeline.io.writers.base import BatchChanges, FrameIteratorFactory, Writer
from outlier_pipeline.io.writers.file_names import OutputPaths
from outlier_pipeline.io.writers.staged_file import StagedFile


def stage_rows(
    reader: Reader, batch_changes: BatchChanges, cleaned: Sequence[StagedFile], dropped: StagedFile
) -> None:
    """Write the rows of `reader` to `dropped` and to `cleaned`: one file, or one per input file."""
    listing = reader.input_location
    if isinstance(listing, FileListing) and listing.is_multi_file:
        from outlier_pipeline.io.writers.concatenation import write_multi_file_rows

        write_multi_file_rows(reader, batch_changes, cleaned, dropped)
    else:
        with dropped.open_target() as dropped_target, cleaned[0].open_target() as cleaned_target:
            write_rows(reader, batch_changes, cleaned_target, dropped_target)


class FileWriter(Writer):
    """Checks and locks `paths` until `stack` closes, and writes them.

    The workers of a cluster write the results of the `get_staged_*` methods, instead of
    `write_rows` and `write_audit`.
    """

    def __init__(
        self,
        stack: ExitStack,
        paths: OutputPaths,
        input_location: InputLocation,
        dependency_paths: Mapping[str, Path],
    ) -> None:
        self._paths, self._input_location = paths, input_location
        self._dependency_paths = dependency_paths
        self._operation = f"write {paths.cleaned}"
        self._staging = StagingArea(stack, read_input_access(input_location))
        with translate_io_errors(self._operation):
            self._lock_outputs()
            ownership.check_output_ownership(paths)
            if paths.member_names:
                assert isinstance(input_location, FileListing)
                ownership.check_orphaned_members(paths, input_location)
                self._relative_input = ownership.get_input_location(input_location, paths.summary)

    def _lock_outputs(self) -> None:
        paths = self._paths
        passed_paths, failed_paths = paths.get_paths_by_role(True), paths.get_paths_by_role(False)
        files = {f"{role} file": passed_paths[role] for role in ("summary", "audit", "dropped")}
        files |= {"report": paths.report} if paths.report else {}
        files |= {f"failed {role} file": failed_paths[role] for role in ("audit", "summary")}
        members = {f"cleaned copy of {name},": paths.cleaned / name for name in paths.member_names}
        written_paths = (members or {"cleaned file": paths.cleaned}) | files
        check_overwrite_conflicts(written_paths, self._dependency_paths, self._input_location)
        for path in files.values():
            self._staging.lock_output(path)
        self._staging.lock_output(paths.cleaned, is_directory=bool(members))

    def get_staged_file(self, role: str, *, passed: bool = True) -> StagedFile:
        """Return the staging file of the output with this `role`."""
        output = self._paths.get_paths_by_role(passed)[role]
        declared_format = None if role == "audit" else self._paths.declared_format
        # A symbolic link keeps its own name, which selects the format.
        final = output.parent.resolve_path() / output.name
        return StagedFile(self._staging.get_temporary_path(output), final, role, declared_format)

    def get_staged_cleaned_files(self) -> list[StagedFile]:
        """Return the cleaned file or, for an output directory, one per input file."""
        whole, directory = self.get_staged_file("cleaned"), self._paths.cleaned.resolve_path()
        return [
            replace(
                whole,
                temporary_path=self._staging.get_temporary_path(self._paths.cleaned, str(index)),
                final_path=directory / name,
                member_name=name,
            )
            for index, name in enumerate(self._paths.member_names)
        ] or [whole]

    def get_staged_partition(self, role: str, index: int) -> StagedFile:
        """Return an intermediate file for `iter_staged_frames`, which is never published."""
        whole = self.get_staged_file(role)
        temporary = whole.temporary_path.parent / f"partition-{index}.partial"
        # Parquet cannot represent every Arrow type.
        extension = "arrow" if role == "dropped" and whole.format.name == "arrow" else "parquet"
        return StagedFile(temporary, whole.final_path, "partition", None, f"partition.{extension}")

    def _list_staged_data_files(self, passed: bool) -> list[StagedFile]:
        audit = self.get_staged_file("audit", passed=passed)
        if not passed:
            return [audit]
        return [*self.get_staged_cleaned_files(), audit, self.get_staged_file("dropped")]

    @cached_property
    def _manifest(self) -> list[manifest.ManifestEntry]:
        return list(map_ordered(manifest.build_manifest_entry, self.get_staged_cleaned_files()))

    def write_rows(self, reader: Reader, batch_changes: BatchChanges) -> None:
        dropped = self.get_staged_file("dropped")
        stage_rows(reader, batch_changes, self.get_staged_cleaned_files(), dropped)

    def write_audit(self, iter_frames: FrameIteratorFactory, *, passed: bool) -> None:
        self.get_staged_file("audit", passed=passed).write_frames(iter_frames())

    def describe_outputs(self, *, passed: bool) -> dict[str, Any]:
        outputs = {role: str(path) for role, path in self._paths.get_paths_by_role(passed).items()}
        description: dict[str, Any] = {"outputs": outputs}
        with translate_io_errors(self._operation):
            for file in self._list_staged_data_files(passed):
                # This raises if a worker wrote the file to another file system.
                file.get_version()
            if passed and self._paths.member_names:
                description |= {"files": self._manifest, "input_location": self._relative_input}
        return description

    def write_summary(self, summary_json: str, report_html: str | None, *, passed: bool) -> None:
        if report_html is not None:
            self.get_staged_file("report").write_text(report_html)
        self.get_staged_file("summary", passed=passed).write_text(summary_json)

    def commit(self, *, passed: bool) -> None:
        paths = self._paths
        files = self._list_staged_data_files(passed)
        files += [self.get_staged_file("report")] if paths.report else []
        files.append(self.get_staged_file("summary", passed=passed))
        replaces_directory = passed and bool(paths.member_names)
        with translate_io_errors(self._operation):
            stale_names = self._write_journal() if replaces_directory else set()
            self._staging.remove_summary(paths.get_paths_by_role(passed)["summary"])
            for name in stale_names:
                manifest.remove_output_file(paths.cleaned, name)
            for file in files:
                final = file.final_path if file.member_name else file.final_path.resolve_path()
                self._staging.move_file(file.temporary_path, final)
            if replaces_directory:
                paths.journal.remove_file()
            if passed:
                if paths.explicit_audit:
                    ownership.link_audit_to_summary(paths.audit, paths.summary)
                for role in ("summary", "audit"):
                    paths.get_paths_by_role(False)[role].remove_file()

    def _write_journal(self) -> set[str]:
        """Record the old and new manifest entries, and return the names of the files to remove."""
        paths = self._paths
        previous = manifest.read_manifest(paths.summary) + manifest.read_manifest(paths.journal)
        content = {"files": previous + self._manifest, "input_location": self._relative_input}
        temporary = self._staging.get_temporary_path(paths.summary, "journal")
        StagedFile(temporary, paths.journal, "journal").write_text(json.dumps(content))
        self._staging.move_file(temporary, paths.journal)
        new_names = set(paths.member_names)
        dependencies = {LocalPath(path).resolve_path() for path in self._dependency_paths.values()}
        return {
            name
            for entry in previous
            if (name := entry["name"]) not in new_names
            and manifest.matches_manifest_entry(paths.cleaned, entry)
            and not self._input_location.find_overwrite_conflict(paths.cleaned / name)
            and (paths.cleaned / name).resolve_path() not in dependencies
        }
