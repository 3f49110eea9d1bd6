"""The paths and formats of a run's output files."""

from dataclasses import dataclass
from pathlib import Path

from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.dataset.inputs import FilePath, is_directory_path, resolve_storage_path
from outlier_pipeline.io.formats.registry import get_extension, get_output_extension, resolve_format
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Spec


@dataclass(frozen=True)
class OutputPaths:
    """The paths that a run writes. All but `explicit_audit` and `report` derive from `cleaned`."""

    cleaned: StoragePath
    member_names: tuple[str, ...]
    """If `cleaned` is a directory, the names of its files, which are those of the input files."""
    extension: str
    """The extension of the cleaned file or, for a directory, of its first file."""
    declared_format: str | None
    """`input.format`, if the outputs have the input's extension."""
    explicit_audit: StoragePath | None
    report: StoragePath | None

    def _get_sibling_path(self, suffix: str) -> StoragePath:
        stem = self.cleaned.name.removesuffix("" if self.member_names else self.extension)
        return self.cleaned.parent / (stem + suffix)

    @property
    def audit(self) -> StoragePath:
        return self.explicit_audit or self._get_sibling_path(".audit.csv")

    @property
    def summary(self) -> StoragePath:
        return self._get_sibling_path(".summary.json")

    @property
    def journal(self) -> StoragePath:
        """The file that holds a directory's manifest while its summary is being replaced."""
        summary = self.summary.resolve_path()
        return summary.parent / f".{summary.name}.replacing"

    def get_paths_by_role(self, passed: bool) -> dict[str, StoragePath]:
        """Return the outputs of a run that `passed` its checks, or of one that failed them."""
        report = {"report": self.report} if self.report else {}
        if not passed:
            audit = self._get_sibling_path(f".failed.audit{get_extension(self.audit.name)}")
            summary = self._get_sibling_path(".failed.summary.json")
            return {"audit": audit, "summary": summary, **report}
        dropped = self._get_sibling_path(f".dropped{self.extension}")
        data_paths = {"cleaned": self.cleaned, "audit": self.audit, "dropped": dropped}
        return {**data_paths, "summary": self.summary, **report}


def resolve_output_paths(
    spec: Spec,
    input_location: InputLocation,
    output: FilePath | None,
    audit: FilePath | None,
    report: Path | None,
) -> OutputPaths:
    """Resolve the output paths and check their formats. `output` and `audit` override `spec`."""
    settings = spec.settings
    listing = input_location if isinstance(input_location, FileListing) else None
    input_names = tuple(file.name for file in listing.files) if listing else ()
    spec_output = settings.output.path if settings.output else None
    cleaned = resolve_storage_path(spec, output, spec_output, "output")
    cleaned = cleaned or _get_default_output(spec, listing)
    is_directory = is_directory_path(spec, output, spec_output, "output") or (
        not get_extension(cleaned.name)
        and (cleaned.is_directory() or bool(listing and listing.is_multi_file))
    )
    if is_directory and not listing:
        hint = f"name a file, such as {cleaned / 'cleaned.parquet'}"
        raise SpecError(f"the output {cleaned} is a directory, but the input is a table", hint=hint)
    if cleaned.name in ("", ".."):
        cleaned = cleaned.resolve_path()
    if not cleaned.name:
        message = f"the output {cleaned} has no parent directory for the audit and the summary"
        raise SpecError(message, hint=f"name a subdirectory, such as {cleaned / 'out'}/")
    extension = get_extension(input_names[0] if is_directory else cleaned.name)
    has_input_extension = listing and extension == get_extension(input_names[0])
    declared_format = settings.input.format if has_input_extension else None
    if not is_directory:
        resolve_format(Path(cleaned.name), declared_format)
    paths = OutputPaths(
        cleaned,
        input_names if is_directory else (),
        extension,
        declared_format,
        resolve_storage_path(spec, audit, settings.audit, "audit"),
        LocalPath(report) if report else None,
    )
    resolve_format(Path(paths.audit.name))
    return paths


def _get_default_output(spec: Spec, listing: FileListing | None) -> StoragePath:
    if listing is None or listing.is_multi_file:
        input_kind = "a database" if listing is None else "a directory or a glob"
        message = f"an input that is {input_kind} needs an output"
        hint = "add output: to the spec, or give --output"
        raise spec.document.build_error(SpecProblem((), message, hint))
    name = listing.root.name
    stem = name.removesuffix(get_extension(name))
    return listing.root.parent / f"{stem}.cleaned{get_output_extension(name)}"
