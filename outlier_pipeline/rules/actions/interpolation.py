"""Fills flagged cells from the nearest unflagged values of their series."""

from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Indices, build_null_texts
from outlier_pipeline.rules.detectors.base import Detections, Sample
from outlier_pipeline.rules.detectors.timeseries.ordering import OrderedSeries
from outlier_pipeline.rules.detectors.timeseries.sizes import WindowSize

type SeriesMethod = Literal["interpolate", "forward_fill"]

_NOTES = pl.Series(
    [
        None,
        "set to null: the series has no earlier value",
        "set to null: the series has no later value",
        "set to null: the distance exceeds max_gap",
    ]
)


def fill_from_series(
    sample: Sample, detections: Detections, method: SeriesMethod, max_gap: WindowSize | None
) -> Detections:
    """Set `fill_values`. A cell that cannot be filled gets NaN and a note."""
    series, rows = OrderedSeries(sample), detections.flagged_rows
    series.check_duration("max_gap", max_gap)
    fill_values, note_indices = np.empty(len(rows)), np.zeros(len(rows), dtype=np.intp)
    column_indices = detections.column_indices
    for column_index, column in enumerate(sample.columns):
        flags = (
            np.arange(len(rows))
            if column_indices is None
            else np.flatnonzero(column_indices == column_index)
        )
        is_flagged = np.zeros(sample.row_count, dtype=bool)
        is_flagged[rows[flags]] = True
        indices = np.flatnonzero(series.sort_values(is_flagged))
        flags = flags[np.searchsorted(rows[flags], series.to_input_rows(indices))]
        numbers = column.values
        if numbers is None:
            # Text is filled with the indices of its source rows.
            numbers = np.where(column.get_missing_mask(), np.nan, np.arange(sample.row_count))
        values = series.sort_values(numbers)
        fill_values[flags], note_indices[flags] = _fill_indices(
            series, values, indices, method, max_gap
        )
    notes = pl.DataFrame(
        {
            "detector": build_null_texts(len(rows)) if detections.note is None else detections.note,
            "action": _NOTES.gather(note_indices),
        }
    )
    joined = notes.select(pl.concat_str(pl.all(), separator="; ", ignore_nulls=True)).to_series()
    detections = replace(detections, fill_values=fill_values, note=joined.replace("", None))
    if (column := sample.columns[0]).values is not None:
        return detections
    sources = pl.Series(fill_values, nan_to_null=True).cast(pl.Int64)
    return replace(detections, fill_values=column.to_text().gather(sources).cast(pl.String))


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _fill_indices(
    series: OrderedSeries,
    values: Floats,
    indices: Indices,
    method: SeriesMethod,
    max_gap: WindowSize | None,
) -> tuple[Floats, Indices]:
    """Return the new value at each of the ascending `indices`, and its index in `_NOTES`."""
    is_unusable = np.pad(~np.isfinite(values), 1)
    is_unusable[indices + 1] = True
    edges = np.flatnonzero(is_unusable[1:] != is_unusable[:-1])
    run_starts, run_ends = edges[::2], edges[1::2]
    runs, groups = np.searchsorted(run_ends, indices, side="right"), series.find_groups(indices)
    previous = run_starts[runs] - 1
    following = run_ends[runs] if method == "interpolate" else indices
    failures = [previous < series.starts[groups], following >= series.ends[groups]]
    previous, following = np.maximum(previous, 0), np.minimum(following, len(values) - 1)
    if max_gap is not None:
        coordinates = series.get_coordinates(max_gap)
        failures.append(coordinates[following] - coordinates[previous] > max_gap.size)
    filled = values[previous]
    if method == "interpolate":
        times = series.times
        weights = (times[indices] - times[previous]) / (times[following] - times[previous])
        # If all three times are equal, the rows' order gives the weight.
        weights = np.where(
            np.isnan(weights), (indices - previous) / (following - previous), weights
        )
        # Halving first keeps the difference of two huge values finite.
        half_steps = weights * (values[following] / 2 - filled / 2)
        filled = filled + half_steps + half_steps
    note_indices = np.select(failures, list(range(1, len(failures) + 1)), 0)
    return np.where(note_indices == 0, filled, np.nan), note_indices
