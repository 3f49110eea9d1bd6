"""Reduces a sample to its distinct values, and maps the results for those back to rows."""

import json
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import Indices
from outlier_pipeline.rules.detectors.base import Sample


def _build_cell_frame(sample: Sample) -> pl.DataFrame:
    frame = sample.columns[0].to_text().cast(pl.String).to_frame("value")
    if sample.group_indices is None:
        return frame
    return frame.with_columns(group=pl.Series(sample.group_indices))


def count_distinct_values(sample: Sample) -> pl.DataFrame:
    """Return `group`, `value` and `count`, sorted by group and value."""
    cells = _build_cell_frame(sample)
    counts = cells.group_by(cells.columns).len("count")
    if sample.group_indices is None:
        counts = counts.with_columns(group=pl.lit(0, pl.Int32))
    return counts.select("group", "value", pl.col("count").cast(pl.Int64)).sort("group", "value")


def list_distinct_values(sample: Sample) -> pl.Series:
    return sample.columns[0].to_text().unique().drop_nulls().cast(pl.String).alias("value")


def find_rows(sample: Sample, flagged_values: pl.DataFrame) -> tuple[Indices, pl.DataFrame]:
    """Return the rows that hold a `value` of `flagged_values`, and each row's entry in it.

    If `flagged_values` has the column `group`, that must match too.
    """
    cells = _build_cell_frame(sample)
    keys = [name for name in cells.columns if name in flagged_values.columns]
    is_flagged = pl.col("value").is_in(flagged_values["value"].implode())
    entries = (
        cells.with_row_index("row")
        .filter(is_flagged)
        .join(flagged_values, on=keys, maintain_order="left")
    )
    return entries["row"].to_numpy().astype(np.intp), entries


def pack_texts(texts: Iterable[str]) -> NDArray[np.uint8]:
    """Encode `texts` for `Fit.arrays`. A fixed-width array would pad all to the longest."""
    return np.frombuffer(json.dumps(list(texts)).encode(), dtype=np.uint8)


def unpack_texts(packed: NDArray[np.generic]) -> pl.Series:
    return pl.Series("value", json.loads(packed.tobytes()), dtype=pl.String)
