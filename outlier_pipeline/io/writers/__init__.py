"""Opens the writer of a run's outputs, which checks and locks them before any rule runs."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.dataset.inputs import FilePath
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.staging import check_overwrite_conflicts, write_atomically
from outlier_pipeline.io.writers.access import read_input_access
from outlier_pipeline.io.writers.base import Writer
from outlier_pipeline.io.writers.file_names import resolve_output_paths
from outlier_pipeline.io.writers.file_writer import FileWriter
from outlier_pipeline.io.writers.ownership import check_file_ownership
from outlier_pipeline.spec.models import Spec


def is_table_output(spec: Spec, output: FilePath | None) -> bool:
    """Return whether the run writes database tables. `output` overrides the spec's output."""
    return output is None and bool(spec.settings.output and spec.settings.output.table)


@contextmanager
def open_writer(
    spec: Spec,
    source: Reader | FileListing,
    dependency_paths: Mapping[str, Path],
    *,
    output: FilePath | None = None,
    audit: FilePath | None = None,
    report: Path | None = None,
) -> Iterator[Writer]:
    """Yield a writer that holds the locks of the outputs. Uncommitted data is discarded on exit.

    `output` and `audit` override the spec. No output may overwrite `source` or one of
    `dependency_paths`. A table output requires `source` to be a reader.
    """
    with ExitStack() as stack:
        if is_table_output(spec, output):
            from outlier_pipeline.io.writers.database_writer import DatabaseWriter

            assert isinstance(source, Reader)
            yield DatabaseWriter(stack, spec, source, audit, report, dependency_paths)
        else:
            location = source.input_location if isinstance(source, Reader) else source
            assert location is not None
            paths = resolve_output_paths(spec, location, output, audit, report)
            yield FileWriter(stack, paths, location, dependency_paths)


def write_standalone_file(
    path: Path,
    role: str,
    content: bytes,
    input_location: InputLocation | None,
    dependency_paths: Mapping[str, Path],
) -> None:
    """Write `content` to `path`, which no summary lists, unless it would overwrite an input."""
    with translate_io_errors(f"write {path}"):
        check_overwrite_conflicts({role: path}, dependency_paths, input_location)
        check_file_ownership(LocalPath(path))
        write_atomically(path, content, read_input_access(input_location))
