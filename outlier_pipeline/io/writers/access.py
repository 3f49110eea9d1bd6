"""Finds the local files whose permissions limit those of a command's outputs."""

from collections.abc import Iterator
from pathlib import Path

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.permissions import InputAccess


def read_input_access(*input_locations: InputLocation | None) -> InputAccess:
    """Frames, S3 objects and PostgreSQL tables have no file permissions, and restrict nothing."""
    with translate_io_errors("read the permissions of the input"):
        return InputAccess.from_paths(
            path for location in input_locations for path in _list_paths(location)
        )


def _list_paths(input_location: InputLocation | None) -> Iterator[Path]:
    if isinstance(input_location, FileListing):
        yield from (
            file.storage_path.path
            for file in input_location.files
            if isinstance(file.storage_path, LocalPath)
        )
    elif input_location is not None:
        from outlier_pipeline.io.formats.databases.url import DatabaseLocation

        if (
            isinstance(input_location, DatabaseLocation)
            and input_location.path
            and input_location.path.exists()
        ):
            yield input_location.path
