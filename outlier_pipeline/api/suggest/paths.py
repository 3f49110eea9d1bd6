"""The input and output locations in a draft."""

import os
import re
from pathlib import Path
from typing import Any

from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.core.errors import DataError, SpecError
from outlier_pipeline.io.dataset.discovery import FileListing
from outlier_pipeline.io.formats.databases.url import CREDENTIALS_PATTERN, PASSWORD_OPTION_PATTERN
from outlier_pipeline.io.formats.registry import get_extension, get_output_extension, resolve_format
from outlier_pipeline.io.storage.local import LocalPath

PASSWORD_PLACEHOLDER = "${DATABASE_PASSWORD}"
_SQLITE_PREFIX = "sqlite:///"


def check_draft_path(opened_input: OpenedInput, spec_path: Path) -> None:
    """Raise SpecError if a file at `spec_path` would replace or become part of the input."""
    listing = opened_input.reader.input_location
    if isinstance(listing, FileListing) and (
        conflict := listing.find_overwrite_conflict(LocalPath(spec_path))
    ):
        raise SpecError(f"the draft {spec_path} {conflict}", hint="write it elsewhere")


def build_input_setting(opened_input: OpenedInput, spec_path: Path | None) -> dict[str, Any] | str:
    """Return the value of `input` for a draft at `spec_path`, without any password."""
    options = opened_input.options
    if "table" in options:
        return {"database": _format_database_url(opened_input.location, spec_path), **options}
    path = (
        opened_input.location
        if "://" in opened_input.location
        else _format_input_path(opened_input.location, spec_path)
    )
    return {"path": path, **options} if options else path


def _format_database_url(url: str, spec_path: Path | None) -> str:
    if url.startswith(_SQLITE_PREFIX):
        return _SQLITE_PREFIX + _format_input_path(url.removeprefix(_SQLITE_PREFIX), spec_path)
    scheme, separator, rest = url.partition("://")
    if credentials := CREDENTIALS_PATTERN.fullmatch(rest):
        rest = f"{credentials[1]}:{_redact_password(credentials[2])}@{credentials[3]}"
    return (
        scheme
        + separator
        + PASSWORD_OPTION_PATTERN.sub(lambda match: match[1] + _redact_password(match[2]), rest)
    )


def _redact_password(password: str) -> str:
    """Replace `password` with a placeholder, unless it is already an environment variable."""
    return password if re.fullmatch(r"\$\{\w+\}", password) else PASSWORD_PLACEHOLDER


def _format_input_path(data: str, spec_path: Path | None) -> str:
    """Return `data` relative to `spec_path` if that is nearby, and otherwise absolute."""
    path = Path(os.path.realpath(Path(data).parent), Path(data).name)
    if spec_path is not None:
        directory = Path(os.path.realpath(spec_path.parent))
        if not Path(data).is_absolute() or path.is_relative_to(directory.parent):
            path = Path(os.path.relpath(path, directory))
    text = path.as_posix()
    if re.search(r"\$\{[^}]*\}", text):
        message = f"a spec would expand part of the path {text} as an environment variable"
        raise DataError(message, hint="rename the file")
    return f"./{text}" if text.startswith("~") else text


def choose_output_path(opened_input: OpenedInput, spec_path: Path | None) -> str:
    """Return a path next to the spec, since the data's directory may be read-only or the input."""
    listing = opened_input.reader.input_location
    if not isinstance(listing, FileListing):
        return "out/cleaned.parquet"
    name = Path(listing.files[0].name).name
    if not listing.is_multi_file:
        suffix = get_extension(name)
        output_extension = get_output_extension(name)
        if "format" in opened_input.options:
            output_extension = resolve_format(Path(), opened_input.reader.format).extensions[0]
        return f"out/{name.removesuffix(suffix)}.cleaned{output_extension}"
    # An output directory keeps each file's extension, and .xls cannot be written.
    is_writable = all(
        get_output_extension(file.name) == get_extension(file.name) for file in listing.files
    )
    suffix = "/" if is_writable else ".xlsx"
    directory = Path(os.path.realpath(spec_path.parent if spec_path else "."))
    for levels in range(len(directory.parts)):
        output_directory = Path(*[".."] * levels, "out", "cleaned")
        if (
            listing.find_overwrite_conflict(
                LocalPath(Path(os.path.normpath(directory / output_directory / name)))
            )
            is None
        ):
            return f"{output_directory.as_posix()}{suffix}"
    return f"out/cleaned{suffix}"
