"""Reads a bounded sample of the input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from outlier_pipeline.api.suggest.input_detection import OpenedInput
from outlier_pipeline.api.suggest.rule import get_finite_values
from outlier_pipeline.core.column import Column, ColumnRequirement, Indices
from outlier_pipeline.core.errors import DataError
from outlier_pipeline.core.parallel import map_ordered
from outlier_pipeline.core.sampling import compute_sampling_level, sample_row_indices
from outlier_pipeline.io.formats.base import Batch, select_columns
from outlier_pipeline.io.formats.column_loader import build_parse_options
from outlier_pipeline.io.parsing import ParseOptions, parse_columns

MAX_SAMPLE_ROWS = 50_000
_MAX_SAMPLE_CELLS = 2_000_000
_MIN_SAMPLE_ROWS = 2_000
_TRIM_RANK = 3


@dataclass(frozen=True, eq=False)
class InputProfile:
    row_count: int
    """The number of rows in the whole input."""
    sample: dict[str, Column]
    """Evenly spaced rows, or all rows."""
    head_sample: dict[str, Column]
    """The first rows, or all rows. Time series detection needs consecutive rows."""
    parse_errors: dict[str, str]
    """By column, the error that a run would stop with."""
    full_frame: pl.DataFrame | None
    """The input's cells, if the sample contains every row."""

    @property
    def is_sampled(self) -> bool:
        return self.full_frame is None


@dataclass(frozen=True, eq=False)
class FrameSource:
    """Adapts rows of the input to the source protocol of `parse_columns`."""

    frame: pl.DataFrame
    read_head: Callable[[], pl.DataFrame]
    format_row_location: Callable[[int], str]

    def map_batches[Result](
        self, names: Sequence[str], function: Callable[[pl.DataFrame], Result]
    ) -> list[Result]:
        return [function(select_columns(self.frame, names))]


def profile_input(opened_input: OpenedInput) -> InputProfile:
    """Sample the input in one pass, and parse every column of the sample."""
    reader = opened_input.reader
    max_rows = min(MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // max(len(reader.column_names), 1))
    max_rows = max(_MIN_SAMPLE_ROWS, max_rows)

    def sample_batch(batch: Batch) -> tuple[int, Indices, pl.DataFrame]:
        stop = batch.first_row + batch.row_count
        rows = np.union1d(
            sample_row_indices(batch.first_row, stop, compute_sampling_level(stop, max_rows)),
            np.arange(batch.first_row, min(stop, max_rows)),
        )
        return stop, rows, batch.read_frame(reader.column_names)[rows - batch.first_row]

    stops, sampled_rows, frames = zip(
        *map_ordered(sample_batch, reader.iter_batches(reader.column_names)), strict=True
    )
    row_count = stops[-1]
    rows = np.concatenate(sampled_rows)
    frame = pl.concat(frames, rechunk=True)
    sample_indices = np.flatnonzero(
        np.isin(rows, sample_row_indices(0, row_count, compute_sampling_level(row_count, max_rows)))
    )
    head = reader.read_head()
    parse_options = build_parse_options(reader, opened_input.spec.settings.input, {})

    requirements = dict.fromkeys(reader.column_names, ColumnRequirement("inferred", keep_text=True))
    source = FrameSource(
        frame[sample_indices],
        lambda: head,
        lambda row: reader.format_row_location(int(rows[sample_indices[row]])),
    )
    sample, parse_errors = parse_valid_columns(source, requirements, parse_options)
    if row_count <= max_rows:
        return InputProfile(row_count, sample, sample, parse_errors, frame)
    locked_options = replace(
        parse_options, locked_types={name: column.column_type for name, column in sample.items()}
    )
    source = FrameSource(frame.head(max_rows), lambda: head, reader.format_row_location)
    head_sample, head_errors = parse_valid_columns(
        source, {name: requirements[name] for name in sample}, locked_options
    )
    sample = {name: sample[name] for name in head_sample}
    return InputProfile(row_count, sample, head_sample, parse_errors | head_errors, None)


def compute_trimmed_range(sampled: Column) -> tuple[float, float]:
    """Return the range without the two extreme values of each tail, which may be sentinels."""
    x = np.sort(get_finite_values(sampled))
    return x[:_TRIM_RANK][-1], x[-_TRIM_RANK:][0]


def parse_valid_columns(
    source: FrameSource, requirements: Mapping[str, ColumnRequirement], parse_options: ParseOptions
) -> tuple[dict[str, Column], dict[str, str]]:
    """Return the columns that parse, and the error of each other one, found by bisection."""
    try:
        return parse_columns(source, requirements, parse_options), {}
    except DataError as error:
        if len(requirements) == 1:
            description = f"{error.message}; hint: {error.hint}" if error.hint else error.message
            return {}, dict.fromkeys(requirements, description)
    items = list(requirements.items())
    halves = (items[: len(items) // 2], items[len(items) // 2 :])
    left, right = (parse_valid_columns(source, dict(half), parse_options) for half in halves)
    return left[0] | right[0], left[1] | right[1]
