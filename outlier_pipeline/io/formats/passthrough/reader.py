"""The interface shared by the PyArrow readers of Parquet and Arrow IPC files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from outlier_pipeline.core.errors import DataError
from outlier_pipeline.io.formats.passthrough.thrift import Struct

type Metadata = dict[bytes, bytes]
type LoadColumns = Callable[[Sequence[int]], list[pa.ChunkedArray]]
"""Takes column indices. A string column may be returned dictionary-encoded."""


@dataclass(frozen=True)
class ColumnLayout:
    """A top-level column: its Arrow field, and how the input stores it."""

    field: pa.Field
    codec: str | None = None
    encoding: str | None = None
    """The Parquet encoding, where `None` is dictionary encoding."""
    elements: Sequence[Struct] = ()
    """The Parquet schema elements."""
    stored_field: pa.Field | None = None
    """The field in a Parquet file's serialized Arrow schema."""


class ArrowFile(ABC):
    path: Path
    columns: list[ColumnLayout]
    row_count: int
    metadata: Metadata
    footer_metadata: Metadata | None = None
    """Arrow IPC files have key-value metadata in the footer as well as in the schema."""

    @abstractmethod
    def iter_chunks(
        self, indices: Sequence[int], batch_rows: int
    ) -> Iterator[tuple[int, LoadColumns]]:
        """Yield the row count and the loader of each chunk of about `batch_rows` rows."""

    def read_head(self, row_count: int) -> list[pa.ChunkedArray]:
        indices = range(len(self.columns))
        for _, load in self.iter_chunks(indices, row_count):
            return [column.slice(0, row_count) for column in load(indices)]
        return self.load_empty(indices)

    def load_empty(self, indices: Sequence[int]) -> list[pa.ChunkedArray]:
        return [pa.chunked_array([pa.nulls(0, self.columns[i].field.type)]) for i in indices]


def group_by_row_count[Item](
    items: Iterable[Item], get_row_count: Callable[[Item], int], max_rows: int
) -> Iterator[list[Item]]:
    """Group consecutive non-empty `items` up to `max_rows` rows. A larger item is its own group."""
    group: list[Item] = []
    total = 0
    for item in items:
        if not (row_count := get_row_count(item)):
            continue
        if group and total + row_count > max_rows:
            yield group
            group, total = [], 0
        group.append(item)
        total += row_count
    if group:
        yield group


def make_loader(indices: Iterable[int], columns: Iterable[pa.ChunkedArray]) -> LoadColumns:
    return partial(_select_columns, dict(zip(indices, columns, strict=True)))


def _select_columns(columns: dict[int, Any], indices: Sequence[int]) -> list[pa.ChunkedArray]:
    return [columns[index] for index in indices]


@contextmanager
def translate_arrow_errors(operation: str) -> Iterator[None]:
    """Convert Arrow errors to `DataError`. `operation` is a phrase such as "read a.parquet"."""
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, UnicodeDecodeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise DataError(f"cannot {operation}: {cause}") from error
