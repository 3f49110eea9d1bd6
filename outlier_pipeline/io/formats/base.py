"""The `Reader` interface: a header, and rows in batches that can be iterated repeatedly."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from outlier_pipeline.core.changes import ChangeSet
from outlier_pipeline.core.column import Indices
from outlier_pipeline.core.column_names import deduplicate_names
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.parsing import RawCells
from outlier_pipeline.io.storage.input_file import InputFile
from outlier_pipeline.io.storage.input_location import InputLocation
from outlier_pipeline.spec.read_options import ReadOptions

HEAD_ROWS = 1000
type BatchChanges = Iterable[tuple[Batch, ChangeSet]]


@dataclass(frozen=True)
class Batch(ABC):
    """Consecutive rows of an input, whose columns are parsed on demand."""

    first_row: int
    row_count: int
    progress_fraction: float
    """The fraction of the input that has been read at the end of this batch."""

    @abstractmethod
    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        """Parse the columns `names`, in that order. This method is thread-safe."""

    def read_rows(self, rows: Indices, names: Sequence[str]) -> pl.DataFrame:
        """Parse the columns `names` for the batch-relative indices `rows`."""
        return self.read_frame(names)[rows]

    def read_cells(self, names: Sequence[str]) -> Iterable[RawCells]:
        """Return the columns `names` in the representation that is fastest to parse."""
        return self.read_frame(names)

    def get_stored_batch(self) -> Batch:
        """Return the underlying batch of one file, without added or cast columns."""
        return self

    def read_unified_schema(self) -> pl.Schema | None:
        """Return the schema that this batch casts its file's columns to, if it casts any."""
        return None


@dataclass(frozen=True, eq=False)
class FrameBatch(Batch):
    content: pl.DataFrame

    def read_frame(self, names: Sequence[str]) -> pl.DataFrame:
        return select_columns(self.content, names)


def select_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select `names` literally. `DataFrame.select` treats "*" and "^a$" as patterns."""
    if list(names) == frame.columns:
        return frame
    return pl.DataFrame([frame.get_column(name) for name in names] or None, height=frame.height)


def iter_frame_batches(frame: pl.DataFrame, batch_rows: int) -> Iterator[FrameBatch]:
    """Yield slices of at most `batch_rows` rows. An empty `frame` yields one empty batch."""
    total = max(frame.height, 1)
    for start in range(0, total, batch_rows):
        content = frame.slice(start, batch_rows)
        yield FrameBatch(start, content.height, (start + content.height) / total, content)


class Reader(ABC):
    """The interface of every input: a file, a set of files, a database table or a frame."""

    label: str
    """The name of the input in messages."""
    format: str
    header: Sequence[str]
    """The raw column names, including blank and duplicate ones."""
    is_text_input: bool = False
    """Whether all cells are strings, so that column types must be inferred."""
    separator: str | None = None
    padded_columns: Sequence[str] = ()
    """The columns whose cells start with a space that is part of the separator, as in `a, b`."""
    options: ReadOptions = ReadOptions.model_construct()
    input_location: InputLocation | None = None
    conversions: list[dict[str, str]] | None = None
    """The text columns that a writer has converted, while `summarize_conversions` is active."""

    @cached_property
    def column_names(self) -> list[str]:
        """The unique names by which a spec refers to the columns of `header`."""
        return deduplicate_names(self.header)

    @cached_property
    def column_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.column_names)}

    @abstractmethod
    def iter_batches(self, names: Sequence[str]) -> Iterator[Batch]:
        """Yield at least one batch, in row order. Each can read any subset of `names`."""

    @abstractmethod
    def read_head(self) -> pl.DataFrame:
        """Return about `HEAD_ROWS` rows of every column."""

    def get_stored_readers(self) -> Sequence[Reader]:
        """Return the underlying reader of each file, without added or cast columns."""
        return [self]

    def format_row_location(self, row: int) -> str:
        """Return the location of the zero-based `row` for a message, such as "line 7"."""
        return f"row {row + 1}"

    def localize_audit_rows(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Convert the `row` column of `entries` from input-wide to per-file row numbers."""
        return entries

    def describe_input(self) -> dict[str, Any]:
        """Return the summary's `input` entry."""
        return {"path": self.label, "format": self.format}

    def precompute_hash(self) -> None:
        """Compute and cache the hash that `describe_input` reports. This method is thread-safe."""
        return

    def check_unchanged(self) -> None:
        """Raise `InputChangedError` if the input was modified after it was opened."""
        return


class NoHeaderError(DataError):
    """The expected header row contains data. `cells` holds its values."""

    def __init__(self, message: str, cells: Sequence[str] = (), *, hint: str | None = None) -> None:
        super().__init__(message, hint=hint)
        self.cells = cells


class AmbiguousRecordError(DataError):
    """A row appears to be a total or a footnote. `options` holds the options that exclude it."""

    def __init__(
        self, message: str, options: Mapping[str, Any] | None = None, *, hint: str | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.options = dict(options or {})


class FileReader(Reader):
    """The base class of readers of one local file."""

    def __init__(self, path: Path) -> None:
        self.file = InputFile(path)
        self.label = format(path)

    def describe_input(self) -> dict[str, Any]:
        return super().describe_input() | {"sha256": self.file.compute_sha256()}

    def precompute_hash(self) -> None:
        self.file.compute_sha256()

    def check_unchanged(self) -> None:
        self.file.check_unchanged()
