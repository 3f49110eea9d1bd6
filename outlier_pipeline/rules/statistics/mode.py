"""The most frequent value of each group."""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def compute_modes(
    values: pl.Series, group_indices: NDArray[np.int32] | None, group_count: int
) -> pl.Series:
    """Return one value per group: the least of its most frequent ones, or null if it has none."""
    groups = np.zeros(len(values), np.int32) if group_indices is None else group_indices
    counts = pl.DataFrame({"group": groups, "value": values}).group_by("group", "value").len()
    modes = counts.sort("group", "len", "value", descending=[False, True, False]).unique(
        "group", keep="first", maintain_order=True
    )
    return values.clear(group_count).scatter(modes["group"], modes["value"])
