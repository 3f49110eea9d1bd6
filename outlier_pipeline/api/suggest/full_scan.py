"""Scans all rows, one batch at a time, for problems that are too rare for the sample."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from outlier_pipeline.api.suggest.duplicates import MAX_HASHED_ROWS, hash_rows
from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.api.suggest.profile import (
    FrameSource,
    InputProfile,
    compute_trimmed_range,
    parse_valid_columns,
)
from outlier_pipeline.api.suggest.rule import MAX_EXAMPLES, merge_examples
from outlier_pipeline.api.suggest.text import TextSummary, summarize_text
from outlier_pipeline.core.column import (
    MICROSECONDS_PER_DAY,
    Column,
    ColumnRequirement,
    ColumnType,
    Floats,
)
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.io.formats.base import Batch, FrameBatch
from outlier_pipeline.io.formats.column_loader import build_parse_options
from outlier_pipeline.io.parsing.typed_columns import is_text_dtype

_REQUIREMENTS = {
    "number": ColumnRequirement("number"),
    "date": ColumnRequirement("date"),
    "text": ColumnRequirement(keep_text=True, keep_untrimmed_text=True),
}


@dataclass
class ColumnSummary:
    invalid_count: int = 0
    """The number of cells that are not of the column's kind."""
    invalid_examples: list[str] = field(default_factory=list)
    tail_values: list[Floats] = field(default_factory=list)
    """For a sampled numeric column, each batch's values outside the sample's trimmed range."""
    day_counts: Counter[int] = field(default_factory=Counter)
    """For a date column, the number of cells by day since 1970."""
    text: TextSummary | None = None

    def merge(self, other: ColumnSummary) -> None:
        self.invalid_count += other.invalid_count
        self.invalid_examples = merge_examples(self.invalid_examples, other.invalid_examples)
        self.tail_values += other.tail_values
        self.day_counts.update(other.day_counts)
        self.text = self.text + other.text if self.text and other.text else other.text


@dataclass
class FullScanResult:
    columns: dict[str, ColumnSummary]
    parse_errors: dict[str, str]
    row_hashes: pl.Series
    """The result of `hash_rows`, for the first `MAX_HASHED_ROWS` rows."""


def scan_all_cells(
    opened_input: OpenedInput,
    profile: InputProfile,
    types: Mapping[str, ColumnType],
    target: str | None,
) -> FullScanResult:
    """Summarize the columns in `types`, and hash every column except `target`."""
    reader = opened_input.reader
    head = reader.read_head()
    requirements = {
        name: _REQUIREMENTS[column_type.kind]
        for name, column_type in types.items()
        if column_type.kind != "text" or is_text_dtype(head.get_column(name).dtype)
    }
    trimmed_ranges = {
        name: compute_trimmed_range(profile.sample[name])
        for name in types
        if profile.is_sampled and types[name].kind == "number"
    }
    # A single batch can be ambiguous, so each is parsed with the sample's formats.
    locked_types = types if profile.is_sampled else {}
    parse_options = build_parse_options(reader, opened_input.spec.settings.input, locked_types)

    def scan_batch(batch: Batch) -> FullScanResult:
        frame = batch.read_frame(reader.column_names)
        source = FrameSource(
            frame, lambda: head, lambda row: reader.format_row_location(batch.first_row + row)
        )
        columns, parse_errors = parse_valid_columns(source, requirements, parse_options)
        summaries = {
            name: _summarize_column(column, trimmed_ranges.get(name))
            for name, column in columns.items()
        }
        hashed = frame.head(max(MAX_HASHED_ROWS - batch.first_row, 0))
        return FullScanResult(summaries, parse_errors, hash_rows(hashed, target))

    batches = (
        reader.iter_batches(reader.column_names)
        if profile.full_frame is None
        else [FrameBatch(0, profile.row_count, 1, profile.full_frame)]
    )
    result = FullScanResult(
        {name: ColumnSummary() for name in requirements}, {}, pl.Series(dtype=pl.UInt64)
    )
    for batch_result in map_ordered(scan_batch, batches):
        result.parse_errors = batch_result.parse_errors | result.parse_errors
        result.row_hashes.append(batch_result.row_hashes)
        for name, summary in batch_result.columns.items():
            result.columns[name].merge(summary)
    return result


def _summarize_column(column: Column, trimmed_range: tuple[float, float] | None) -> ColumnSummary:
    if column.column_type.kind == "text":
        return ColumnSummary(text=summarize_text(column))
    summary, x = ColumnSummary(), column.numbers
    if column.invalid_cells is not None:
        texts = column.invalid_cells["text"]
        summary.invalid_count = len(texts)
        summary.invalid_examples = texts.unique(maintain_order=True)[:MAX_EXAMPLES].to_list()
    if trimmed_range:
        summary.tail_values = [x[(x < trimmed_range[0]) | (x > trimmed_range[1])]]
    if column.column_type.kind == "date":
        days, counts = np.unique_counts(np.floor(x[np.isfinite(x)] / MICROSECONDS_PER_DAY))
        summary.day_counts.update(dict(zip(map(int, days), counts.tolist(), strict=True)))
    return summary
