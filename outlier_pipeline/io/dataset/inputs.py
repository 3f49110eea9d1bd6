"""Resolves and opens the input that a spec or its caller specifies."""

import os
import re
from os import PathLike
from pathlib import Path

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.io.dataset.discovery import FileListing, ListedFile, list_files
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.spec.dependencies import get_expected_columns
from outlier_pipeline.spec.document import SpecProblem
from outlier_pipeline.spec.models import Spec

type FilePath = str | PathLike[str]


def _get_scheme(text: str) -> str | None:
    return match[1].lower() if (match := re.match(r"([A-Za-z][\w+]+)://", text)) else None


def _get_path_text(spec: Spec, override: FilePath | None, spec_value: str | None, key: str) -> str:
    if override == "":
        # `Path("")` is the working directory.
        raise SpecError(f"the path of the {key} is empty", hint="set a path, or omit it")
    return spec.expand_variables(spec_value or "", key) if override is None else os.fspath(override)


def resolve_local_path(
    spec: Spec, override: FilePath | None, spec_value: str | None, key: str
) -> Path | None:
    """Return `override`, or else `spec_value` relative to the spec. `key` names it in errors."""
    if scheme := _get_scheme(_get_path_text(spec, override, spec_value, key)):
        raise SpecError(f"the {key} must be a local file, not a {scheme}:// URL")
    if override is not None:
        return Path(override)
    return None if spec_value is None else spec.resolve_path(spec_value, key)


def resolve_storage_path(
    spec: Spec, override: FilePath | None, spec_value: str | None, key: str
) -> StoragePath | None:
    """Like `resolve_local_path`, but also accept an s3:// URL."""
    text = _get_path_text(spec, override, spec_value, key)
    scheme = _get_scheme(text)
    if scheme == "s3":
        from outlier_pipeline.io.storage.s3 import S3Path

        return S3Path.from_url(text)
    if scheme:
        # The message omits the rest of the URL, which may contain a password.
        hint = (
            f"specify a path or an s3:// URL; for a database, {key}: {{database: URL, table: NAME}}"
        )
        raise SpecError(f"the {key} cannot be a {scheme}:// URL", hint=hint)
    path = resolve_local_path(spec, override, spec_value, key)
    return None if path is None else LocalPath(path)


def is_directory_path(
    spec: Spec, override: FilePath | None, spec_value: str | None, key: str
) -> bool:
    return _get_path_text(spec, override, spec_value, key).endswith(("/", os.sep))


def list_input_files(spec: Spec, override: FilePath | None) -> FileListing | None:
    """List the input's files without reading them, or return None for a database."""
    settings = spec.settings.input
    if override is None and settings.database is not None:
        return None
    path = resolve_storage_path(spec, override, settings.path, "input")
    if path is None:
        hint = "add input: to the spec, or give --input"
        raise spec.document.build_error(SpecProblem((), "the spec names no input", hint))
    with translate_io_errors(f"read {path}"):
        as_directory = is_directory_path(spec, override, settings.path, "input")
        return list_files(path, as_directory=as_directory)


def resolve_input_location(spec: Spec, override: FilePath | None) -> InputLocation:
    """Return the input's location for overwrite checks, without reading the input."""
    if listing := list_input_files(spec, override):
        return listing
    from outlier_pipeline.io.formats.databases.url import resolve_database_location

    return resolve_database_location(spec, "input")


def open_file(spec: Spec, file: ListedFile) -> Reader:
    """Open a single `file`. It is hashed only when its description is requested."""
    return file.open_reader(spec.settings.input, get_expected_columns(spec))


def open_input(spec: Spec, override: FilePath | None) -> Reader:
    """Open the input at `override`, or else the input of `spec`, as one table."""
    listing = list_input_files(spec, override)
    if listing is None:
        from outlier_pipeline.io.formats.databases.reader import open_database

        return open_database(spec)
    if listing.is_multi_file:
        from outlier_pipeline.io.dataset.hive import add_partition_columns
        from outlier_pipeline.io.dataset.multi_file import MultiFileReader

        listing = add_partition_columns(listing)
        with translate_io_errors(f"read {listing.label}"):
            reader: Reader = MultiFileReader(
                listing, spec.settings.input, get_expected_columns(spec)
            )
    else:
        reader = open_file(spec, listing.files[0])
    reader.input_location = listing
    return reader
