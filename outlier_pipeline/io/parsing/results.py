"""The values and format evidence of a parsed column, mergeable across batches."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices

AMBIGUOUS_POINT = "1.234"
"""Counts the cells whose point may be a decimal or a thousands separator."""


class CellExample(NamedTuple):
    row_index: int
    text: str


@dataclass
class ParseResult:
    """Values under one convention, and format evidence that is independent of the convention."""

    row_count: int = 0
    value_chunks: list[Floats] = field(default_factory=list)
    text_chunks: list[pl.Series] = field(default_factory=list)
    """Categorical chunks are not yet trimmed."""
    untrimmed_chunks: list[pl.Series] = field(default_factory=list)
    invalid_cells: list[pl.DataFrame] = field(default_factory=list)
    nonmissing_count: int = 0
    kind_counts: Counter[str] = field(default_factory=Counter)
    """The number of cells that match each kind."""
    convention_counts: Counter[str] = field(default_factory=Counter)
    """The number of cells that support each convention."""
    ambiguous_cells: dict[str, CellExample] = field(default_factory=dict)
    """The first ambiguous cell for each separator, or for each pair of date orders."""
    unit_examples: dict[str, CellExample] = field(default_factory=dict)
    """The first cell in each currency."""
    unresolved_zones: dict[str, CellExample] = field(default_factory=dict)
    """The first cell with each time zone abbreviation that has no single offset."""
    has_hour_24: bool = False
    """A cell has the time 24:00, which equals 00:00 of the next day."""
    format_counts: Counter[Any] = field(default_factory=Counter)
    decimals: int = 0
    value_buffer: Floats | None = None
    """The preallocated destination of `extend`, if it was given `expected_rows`."""

    def is_majority_kind(self, kind: str) -> bool:
        return 2 * self.kind_counts[kind] > self.nonmissing_count

    def record_ambiguous_separator(self, separator: str, example: CellExample, count: int) -> None:
        record_first_example(self.ambiguous_cells, separator, example)
        if separator == ".":
            self.convention_counts[AMBIGUOUS_POINT] += count

    def add_invalid_cells(self, rows: Indices, text: pl.Series, invalid_indices: Indices) -> None:
        if len(invalid_indices):
            indices = pl.Series(rows[invalid_indices], dtype=pl.Int64)
            self.invalid_cells.append(
                pl.DataFrame({"row": indices, "text": text.gather(invalid_indices)})
            )

    def take_values(self) -> Floats:
        """Concatenate the chunks, freeing each once it is copied. The result may be read-only."""
        self.value_buffer = None
        if len(self.value_chunks) == 1:
            return self.value_chunks.pop()
        values = np.empty(self.row_count)
        end = self.row_count
        while self.value_chunks:
            chunk = self.value_chunks.pop()
            values[end - len(chunk) : end] = chunk
            end -= len(chunk)
        return values

    def extend(self, batch: ParseResult, expected_rows: int = 0) -> None:
        """Append `batch`. `expected_rows` estimates the final row count, for preallocation."""
        start = self.row_count
        self.row_count += batch.row_count
        if batch.value_chunks and not start and expected_rows > self.row_count:
            # Unused pages are never committed, and the buffer avoids a later concatenation.
            self.value_buffer = np.empty(expected_rows + expected_rows // 8)
        if self.value_buffer is not None and self.row_count <= len(self.value_buffer):
            self.value_buffer[start : self.row_count] = batch.take_values()
            self.value_chunks = [self.value_buffer[: self.row_count]]
        else:
            self.value_chunks += batch.value_chunks
        self.text_chunks += batch.text_chunks
        self.untrimmed_chunks += batch.untrimmed_chunks
        self.invalid_cells += [
            cells.with_columns(row=cells["row"] + start) for cells in batch.invalid_cells
        ]
        self.nonmissing_count += batch.nonmissing_count
        self.kind_counts.update(batch.kind_counts)
        self.convention_counts.update(batch.convention_counts)
        self.format_counts.update(batch.format_counts)
        self.decimals = max(self.decimals, batch.decimals)
        self.has_hour_24 |= batch.has_hour_24
        for examples, batch_examples in (
            (self.ambiguous_cells, batch.ambiguous_cells),
            (self.unit_examples, batch.unit_examples),
            (self.unresolved_zones, batch.unresolved_zones),
        ):
            for key, cell in batch_examples.items():
                record_first_example(examples, key, CellExample(start + cell.row_index, cell.text))


def record_first_example(examples: dict[str, CellExample], key: str, cell: CellExample) -> None:
    examples[key] = min(cell, examples.get(key, cell))
