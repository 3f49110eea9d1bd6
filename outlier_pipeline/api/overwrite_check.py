"""Prevents the files that a command's options request from replacing the files that it uses.

No data is read, so the check precedes all work, and also covers a spec that cannot run.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from outlier_pipeline.api.spec_file import SpecFile
from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.execution.lock.arrays import list_sidecar_files
from outlier_pipeline.io.dataset.inputs import resolve_input_location, resolve_local_path
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.permissions import InputAccess
from outlier_pipeline.io.storage.staging import check_overwrite_conflicts
from outlier_pipeline.io.writers.access import read_input_access
from outlier_pipeline.io.writers.file_names import resolve_output_paths
from outlier_pipeline.io.writers.ownership import check_file_ownership
from outlier_pipeline.spec.document import SpecDocument
from outlier_pipeline.spec.loader import load_spec
from outlier_pipeline.spec.models import Spec
from outlier_pipeline.spec.yaml_parser import MAX_SPEC_BYTES, read_document


def check_requested_paths(
    requested: Mapping[str, Path],
    spec_files: Sequence[SpecFile],
    *,
    protect_locks: bool = True,
    protect_review_files: bool = True,
    run_outputs: Mapping[str, str | None] | None = None,
) -> InputAccess:
    """Raise SpecError if a requested file would replace a file that the command uses.

    Args:
        requested: The paths to be written, by their role in an error message.
        spec_files: The specs whose files and inputs are protected.
        protect_locks: Whether locks are protected too.
        protect_review_files: Whether the files that `exceptions` names are protected too.
        run_outputs: For `run`, its `output`, `audit` and `report` options. Its output files are
            then protected too.

    Returns:
        The permissions of the inputs, which limit those of the requested files.
    """
    if not requested:
        return InputAccess()
    locations = []
    with translate_io_errors(f"write {next(iter(requested.values()))}"):
        for spec_file in spec_files:
            spec, location = spec_file.pipeline.spec, None
            with suppress(PipelineError):
                location = resolve_input_location(spec, spec_file.input_path)
            protected = _list_dependencies(spec_file)
            if not protect_review_files:
                protected = {r: p for r, p in protected.items() if not r.startswith("review file")}
            if not protect_locks:
                protected = {r: path for r, path in protected.items() if not r.startswith("lock")}
            elif location is None or spec_file.error:
                protected |= _find_mentioned_files(Path(spec_file.path), requested.values())
            if run_outputs is not None and location is not None and not spec_file.error:
                # A run that cannot resolve its outputs writes none.
                with suppress(PipelineError):
                    protected = _list_run_outputs(spec, location, **run_outputs) | protected
            check_overwrite_conflicts(requested, protected, location)
            locations.append(location)
        for path in requested.values():
            check_file_ownership(LocalPath(path), [LocalPath(path.parent)])
    return read_input_access(*locations)


def _list_dependencies(spec_file: SpecFile) -> dict[str, Path]:
    """Return, by role, the spec and the files that belong to it, even if they are overridden."""
    pipeline, paths = spec_file.pipeline, {"spec": Path(spec_file.path)}
    locks = {"lock": spec_file.lock_path, "lock beside the spec": spec_file.default_lock_path}
    for role, lock in locks.items():
        if lock:
            paths[role] = Path(lock)
            paths |= {f"lock's sidecar file {p}": p for p in list_sidecar_files(Path(lock))}
    with suppress(PipelineError):
        paths |= {f"{role} of {spec_file.path}": p for role, p in pipeline.dependency_paths.items()}
    with suppress(PipelineError):
        spec = pipeline.spec
        if input_path := resolve_local_path(spec, None, spec.settings.input.path, "input"):
            paths[f"input of {spec_file.path}"] = input_path
    return paths


def _list_run_outputs(
    spec: Spec, location: InputLocation, output: str | None, audit: str | None, report: str | None
) -> dict[str, Path]:
    """Return, by role, the local files that a passed or a failed run writes."""
    report_path = resolve_local_path(spec, report, spec.settings.report, "report")
    outputs = resolve_output_paths(spec, location, output, audit, report_path)
    paths = (
        *outputs.get_paths_by_role(passed=True).values(),
        *outputs.get_paths_by_role(passed=False).values(),
        *(outputs.cleaned / name for name in outputs.member_names),
    )
    return {f"output {path}": path.path for path in paths if isinstance(path, LocalPath)}


def _find_mentioned_files(spec_path: Path, paths: Iterable[Path]) -> dict[str, Path]:
    """Return the `paths` whose names occur in an invalid spec or in its readable base specs."""
    texts = []

    def read_spec_file(path: Path) -> SpecDocument:
        with suppress(OSError), path.open("rb") as file:
            texts.append(file.read(MAX_SPEC_BYTES).decode(errors="replace"))
        return read_document(path)

    with suppress(PipelineError):
        load_spec(read_spec_file(spec_path), read_spec_file)
    text = "\n".join(texts)
    return {
        f"file {path} that {spec_path} names": path
        for path in paths
        if path.exists() and re.search(rf"(?<![\w.-]){re.escape(path.name)}(?![\w.-])", text)
    }
