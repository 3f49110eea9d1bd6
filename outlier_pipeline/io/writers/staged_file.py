"""An output file at its temporary path, which any process can write."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from outlier_pipeline.core.error_translation import translate_io_errors
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.registry import FileFormat, resolve_format
from outlier_pipeline.io.formats.writer import OutputTarget, write_audit
from outlier_pipeline.io.storage.path import FileVersion, StoragePath


@dataclass(frozen=True)
class StagedFile:
    """A picklable reference to a staging file. Each write replaces the file atomically."""

    temporary_path: StoragePath
    final_path: StoragePath
    role: str
    declared_format: str | None = None
    member_name: str | None = None
    """Its name within the output directory. If set, its extension selects the format."""

    @property
    def format(self) -> FileFormat:
        return resolve_format(Path(self.member_name or self.final_path.name), self.declared_format)

    @contextmanager
    def _open_local_path(self) -> Iterator[Path]:
        with (
            translate_io_errors(f"write {self.final_path}"),
            self.temporary_path.open_atomic_write(self.final_path) as path,
        ):
            yield path

    @contextmanager
    def open_target(self) -> Iterator[OutputTarget]:
        """Yield a local target whose content replaces the staging file on exit."""
        with self._open_local_path() as path:
            yield OutputTarget(path, self.format)

    def get_version(self) -> FileVersion:
        """Return the staging file's version, or raise DataError if it does not exist."""
        if (version := self.temporary_path.get_version()) is None:
            message = f"the staging file of {self.final_path} is missing, so nothing was written"
            hint = "another run may have taken over, or a worker may not share this file system"
            raise DataError(message, hint=hint)
        return version

    def write_text(self, text: str) -> None:
        with self._open_local_path() as path:
            path.write_text(text, encoding="utf-8")

    def write_frames(self, frames: Iterator[pl.DataFrame]) -> None:
        """Write `frames`, which are one or more frames of one schema."""
        with self.open_target() as target:
            if self.role == "audit":
                write_audit(frames, target)
            else:
                target.format.write_frames(frames, target.path)
