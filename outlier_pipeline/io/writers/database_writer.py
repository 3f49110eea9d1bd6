"""A run's outputs as database tables, all written in one transaction."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.io.dataset.inputs import FilePath, resolve_storage_path
from outlier_pipeline.io.formats.base import Reader
from outlier_pipeline.io.formats.databases.bulk_load import SourceColumnTypes, stage_table
from outlier_pipeline.io.formats.databases.connection import (
    TableName,
    TableWrite,
    quote_identifier,
    translate_database_errors,
)
from outlier_pipeline.io.formats.databases.reader import DatabaseBatch, DatabaseReader
from outlier_pipeline.io.formats.databases.registry import open_connection
from outlier_pipeline.io.formats.databases.url import DatabaseLocation, resolve_database_location
from outlier_pipeline.io.formats.databases.verification import check_other_tables, verify_rows
from outlier_pipeline.io.formats.registry import resolve_format
from outlier_pipeline.io.formats.writer import apply_changes
from outlier_pipeline.io.storage.local import LocalPath
from outlier_pipeline.io.storage.path import StoragePath, build_concurrent_run_error
from outlier_pipeline.io.storage.permissions import InputAccess, create_restricted_file
from outlier_pipeline.io.storage.spool import FrameSpool
from outlier_pipeline.io.storage.staging import StagingArea, check_overwrite_conflicts
from outlier_pipeline.io.writers.access import read_input_access
from outlier_pipeline.io.writers.base import BatchChanges, FrameIteratorFactory, Writer
from outlier_pipeline.io.writers.ownership import check_file_ownership
from outlier_pipeline.io.writers.staged_file import StagedFile
from outlier_pipeline.spec.models import Spec

_PASSED_SUFFIXES = {"cleaned": "", "audit": "_audit", "dropped": "_dropped", "summary": "_summary"}
_FAILED_SUFFIXES = {"audit": "_failed_audit", "summary": "_failed_summary"}
_IDENTIFYING_COLUMNS = {
    "audit": {"row", "rule", "detector", "reason"},
    "summary": {"status", "summary"},
}


class DatabaseWriter(Writer):
    """Checks and locks the output tables until `stack` closes, and writes them.

    The audit is also written to a file if `audit` or the spec names one.
    """

    def __init__(
        self,
        stack: ExitStack,
        spec: Spec,
        reader: Reader,
        audit: FilePath | None,
        report: Path | None,
        dependency_paths: Mapping[str, Path],
    ) -> None:
        assert spec.settings.output is not None
        files = {
            "audit": resolve_storage_path(spec, audit, spec.settings.audit, "audit"),
            "report": LocalPath(report) if report else None,
        }
        self._files = {role: path for role, path in files.items() if path}
        self._location = location = resolve_database_location(spec, "output")
        access = read_input_access(reader.input_location)
        self._reader, self._staging = reader, StagingArea(stack, access)
        self._writes: list[TableWrite] = []
        self._operation = f"write to {location.label}"
        with self._translate_errors():
            self._lock_files(dependency_paths)
            if location.path is not None:
                self._lock_sqlite_table(stack, location.path, spec.settings.output.table, access)
            connection = open_connection(location, self._operation, read_only=False)
            self._database = database = stack.enter_context(connection)
            self._table = database.parse_table_name(spec.settings.output.table)
            if not database.try_lock(self._table):
                raise build_concurrent_run_error(self._format_table(self._table))
            for table in [*self._get_tables(True).values(), *self._get_tables(False).values()]:
                # This raises if the suffix makes the name too long.
                database.get_existing_columns(table)
                self._check_input_overlap(table, database.get_table_identities(table))
            database.release_locks()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with (
            translate_io_errors(self._operation),
            translate_database_errors(self._location, self._operation),
        ):
            yield

    def _lock_files(self, dependency_paths: Mapping[str, Path]) -> None:
        input_location = self._reader.input_location
        database_file = {"output's database": self._location.path} if self._location.path else {}
        check_overwrite_conflicts(
            self._files, {**dependency_paths, **database_file}, input_location
        )
        # The input table and the output tables may be in one database file.
        input_files = None if isinstance(input_location, DatabaseLocation) else input_location
        check_overwrite_conflicts(database_file, dependency_paths, input_files)
        if "audit" in self._files:
            resolve_format(Path(self._files["audit"].name))
        for path in self._files.values():
            check_file_ownership(path, [path.parent])
            self._staging.lock_output(path)

    def _lock_sqlite_table(
        self, stack: ExitStack, path: Path, table: TableName, access: InputAccess
    ) -> None:
        file = LocalPath(path).resolve_path()
        key = hashlib.sha256(table[-1].encode().lower()).hexdigest()[:8]
        lock_directory = file.parent / f".{file.name}.{key}.partial"
        stack.enter_context(lock_directory.acquire_lock("run", self._format_table(table[-1:])))
        if not file.exists():
            # Connecting creates the file, which must not remain if the run writes nothing.
            stack.callback(_remove_empty_file, file)
            if readers := access.get_readers(file.path):
                create_restricted_file(file.path, readers, lock_directory.path / "run")

    def _get_tables(self, passed: bool) -> dict[str, TableName]:
        *schema, name = self._table
        suffixes = _PASSED_SUFFIXES if passed else _FAILED_SUFFIXES
        return {role: (*schema, name + suffix) for role, suffix in suffixes.items()}

    def _get_files(self, passed: bool) -> dict[str, StoragePath]:
        return {role: path for role, path in self._files.items() if passed or role == "report"}

    def _get_staged_file(self, role: str) -> StagedFile:
        path = self._files[role]
        return StagedFile(self._staging.get_temporary_path(path), path, role)

    def _format_table(self, table: TableName) -> str:
        return f"{quote_identifier(*table)} in {self._location.label}"

    def _check_input_overlap(self, table: TableName, identities: set[Hashable]) -> None:
        if isinstance(self._reader, DatabaseReader) and identities & self._reader.read_tables:
            message = f"writing {self._format_table(table)} would overwrite the input"
            raise SpecError(message, hint="use a separate table for the output")

    def _replace_table(
        self,
        table: TableName,
        frames: Iterator[pl.DataFrame],
        source_types: SourceColumnTypes | None = None,
    ) -> None:
        source_types = source_types or SourceColumnTypes()
        with self._translate_errors():
            with translate_database_errors(self._location, f"write {self._format_table(table)}"):
                write = stage_table(self._database, table, frames, source_types, len(self._writes))
                other_tables = self._database.replace_rows(write)
            self._check_input_overlap(table, self._database.get_written_tables())
        check_other_tables(write, other_tables)
        self._writes.append(write)

    def write_rows(self, reader: Reader, batch_changes: BatchChanges) -> None:
        cleaned_types = dropped_types = SourceColumnTypes()
        with self._translate_errors():
            if isinstance(reader, DatabaseReader) and reader.format == self._database.kind:
                types = {name: query.declared_type for name, query in reader.query_columns.items()}
                dropped_types = SourceColumnTypes(dict(types), reader.storage_class_columns)
                cleaned_types = SourceColumnTypes(types, reader.storage_class_columns)
                float_type = self._database.get_sql_type(pl.Float64(), None)
                batch_changes = _iter_raw_batches(batch_changes, types, float_type)
            names = [*reader.column_names, *cleaned_types.storage_class_columns.values()]
            frame_pairs = apply_changes(reader, batch_changes, names, infer_types=True)
            tables, dropped_frames = self._get_tables(True), FrameSpool()
            cleaned_frames = dropped_frames.spool_second_items(frame_pairs)
            self._replace_table(tables["cleaned"], cleaned_frames, cleaned_types)
            self._replace_table(tables["dropped"], iter(dropped_frames), dropped_types)
            for role, table in self._get_tables(False).items():
                columns = self._database.get_existing_columns(table) or ()
                if _IDENTIFYING_COLUMNS[role].issubset(columns):
                    self._database.execute(f"DROP TABLE {quote_identifier(*table)}")

    def write_audit(self, iter_frames: FrameIteratorFactory, *, passed: bool) -> None:
        if "audit" in self._get_files(passed):
            self._get_staged_file("audit").write_frames(iter_frames())
        self._replace_table(self._get_tables(passed)["audit"], iter_frames())

    def describe_outputs(self, *, passed: bool) -> dict[str, Any]:
        tables = {role: self._format_table(name) for role, name in self._get_tables(passed).items()}
        files = {f"{role} file": str(path) for role, path in self._get_files(passed).items()}
        return {"outputs": tables | files}

    def write_summary(self, summary_json: str, report_html: str | None, *, passed: bool) -> None:
        if report_html is not None:
            self._get_staged_file("report").write_text(report_html)
        frame = pl.DataFrame({"status": "passed" if passed else "failed", "summary": summary_json})
        self._replace_table(self._get_tables(passed)["summary"], iter([frame]))
        # Verification follows the last write, since a trigger on one table can change another.
        for write in self._writes:
            operation = f"verify {self._format_table(write.table)}"
            with translate_database_errors(self._location, operation):
                verify_rows(self._database, write)
                self._database.check_foreign_keys(write)

    def commit(self, *, passed: bool) -> None:
        with self._translate_errors():
            for write in self._writes:
                self._database.advance_sequences(write)
            self._database.commit()
            self._staging.publish_files(list(self._get_files(passed).values()))


def _remove_empty_file(file: StoragePath) -> None:
    if (version := file.get_version()) and not version.size:
        file.remove_file()


def _iter_raw_batches(
    batch_changes: BatchChanges, declared_types: dict[str, str], float_type: str
) -> BatchChanges:
    """Yield unparsed batches, and set each transformed column's declared type to `float_type`."""
    for batch, changes in batch_changes:
        assert isinstance(batch, DatabaseBatch)
        declared_types |= {
            name: float_type for name, cells in changes.cell_updates.items() if cells.is_transformed
        }
        yield replace(batch, is_raw=True), changes
