"""Reads the current snapshot of a Delta Lake table from its transaction log."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow as pa

from outlier_pipeline.core.error_translation import require_extra
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.formatting import format_list
from outlier_pipeline.io.storage.path import StoragePath
from outlier_pipeline.io.storage.temporary_files import create_temporary_path, remove_temporary_path

with require_extra("delta", "a Delta Lake table"):
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

# The first two are supported only while they are enabled but unused.
_SUPPORTED_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


@dataclass(frozen=True)
class Snapshot:
    schema: dict[str, pl.DataType]
    partition_values: dict[str, dict[str, pl.Series]]
    """For each live file, by its path within the table, a series of length 1 per column."""


def read_snapshot(log_directory: StoragePath) -> Snapshot:
    """Reads a local copy of the log, so that only boto3 and its settings ever access S3."""
    local_table = create_temporary_path("table")
    try:
        _copy_log(log_directory, local_table / log_directory.name)
        return _load_snapshot(DeltaTable(local_table), log_directory.parent)
    except (DeltaError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"cannot read the Delta table {log_directory.parent}: {cause}") from error
    finally:
        remove_temporary_path(local_table)


def _read_checkpoint_version(pointer: StoragePath) -> int:
    """Return 0 if `pointer` is absent or corrupt: the protocol makes it only a hint."""
    with suppress(ValueError, KeyError, TypeError):
        if pointer.get_version():
            return int(json.loads(pointer.read_bytes())["version"])
    return 0


def _copy_log(log_directory: StoragePath, destination: Path) -> None:
    """Skips the versions before the last checkpoint, which do not affect the snapshot."""
    first_version = _read_checkpoint_version(log_directory / "_last_checkpoint")
    destination.mkdir(parents=True)
    for name in log_directory.list_files("*") | log_directory.list_files("_sidecars/*"):
        version = re.match(r"[0-9]{20}(?=\.)", name)
        if version is None or int(version[0]) >= first_version:
            (destination / name).parent.mkdir(exist_ok=True)
            (destination / name).write_bytes((log_directory / name).read_bytes())


def _load_snapshot(table: DeltaTable, location: StoragePath) -> Snapshot:
    features = set(table.protocol().reader_features or ())
    unsupported = sorted(features - _SUPPORTED_FEATURES)
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        unsupported.append("column mapping")
    _reject_features(unsupported, location)
    actions = pa.table(table.get_add_actions())
    if "deletionVectors" in features and actions["deletion_vector"].null_count < len(actions):
        _reject_features(["deletion vectors"], location)
    uris = actions["path"].to_pylist()
    if any(re.match(r"/|[A-Za-z][\w+.-]*:/", uri) for uri in uris):
        _reject_features(["absolute file paths (a shallow clone)"], location)
    schema = pl.DataFrame(pa.schema(table.schema().to_arrow()).empty_table()).schema
    columns = []
    if uris and table.metadata().partition_columns:
        columns = pl.Series(actions["partition"]).struct.unnest().get_columns()
    partition_values = {
        unquote(uri): {column.name: column.slice(index, 1) for column in columns}
        for index, uri in enumerate(uris)
    }
    return Snapshot(dict(schema), partition_values)


def _reject_features(features: list[str], location: StoragePath) -> None:
    if features:
        message = f"the Delta table {location} uses {format_list(features)}, which cannot be read"
        raise DataError(message, hint="export its rows to Parquet, and use that as the input")
