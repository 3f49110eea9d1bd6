"""Writes an audit that belongs to no set of outputs."""

from pathlib import Path

import polars as pl

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.io.formats.registry import resolve_format
from outlier_pipeline.io.formats.writer import OutputTarget, write_audit
from outlier_pipeline.io.storage.permissions import InputAccess
from outlier_pipeline.io.storage.staging import open_staging_area


def write_audit_file(audit: pl.DataFrame, path: Path, access: InputAccess) -> None:
    """Write `audit` atomically, in the format of the extension of `path`."""
    file_format = resolve_format(path)
    with translate_io_errors(f"write {path}"), open_staging_area([path], access) as staging:
        write_audit(iter([audit]), OutputTarget(staging.create_temporary_file(path), file_format))
        staging.publish_files([path])
