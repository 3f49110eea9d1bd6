"""The interface that supplies cells to the parser, and the options that control parsing."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl

from outlier_pipeline.core.column import ColumnType, Kind
from outlier_pipeline.io.parsing.patterns import ByteArray

type RawCells = pl.Series | ByteArray
"""A batch of one column: a Series, or text in the layout of `pack_cells`."""


@dataclass(frozen=True)
class ParseOptions:
    """The settings from the spec, the reader and the lock that affect parsing."""

    decimal_separator: str | None = None
    date_format: str | None = None
    zone_offsets: Mapping[str, str] = field(default_factory=dict)
    missing_markers: tuple[str, ...] = ()
    declared_kinds: Mapping[str, Kind] = field(default_factory=dict)
    field_separator: str | None = None
    """The delimited file's separator, as evidence of its decimal mark."""
    padded_columns: frozenset[str] = frozenset()
    """The columns whose cells start with a space that belongs to the separator."""
    is_text_input: bool = True
    """False for a typed source, whose String columns are not numeric unless a rule says so."""
    locked_types: Mapping[str, ColumnType] = field(default_factory=dict)
    """The lock's types. They fix kinds and precisions, and resolve ambiguous formats."""
    keep_locked_precision: bool = True
    """If false, `locked_types` gives only kinds and formats, and the cells give precisions."""


class CellProvider(Protocol):
    """Supplies cells. An optional `__length_hint__` estimates the row count during a pass."""

    def map_batches[T](
        self, names: Sequence[str], function: Callable[[Iterable[RawCells]], T]
    ) -> Iterable[T]:
        """Apply `function` to each batch of columns `names`, in row order and at least once."""

    def read_head(self) -> pl.DataFrame:
        """Return the first rows of every column of the input."""

    def format_row_location(self, row: int) -> str:
        """Return the location of the 0-based `row`, such as "line 4" or "row 3"."""
