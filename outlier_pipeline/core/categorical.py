"""Operations on a Categorical through its distinct values."""

from typing import cast

import numpy as np
import polars as pl


def get_distinct_categories(categories: pl.Series) -> pl.Series:
    """Return the non-null values that occur. A mask of codes is four times as fast as `unique`."""
    codes = categories.to_physical().drop_nulls()
    present_mask = np.zeros(cast(int, codes.max() or 0) + 1, dtype=bool)
    for chunk in codes.get_chunks():
        present_mask.put(chunk.to_numpy(), True)
    return pl.Series(np.flatnonzero(present_mask), dtype=codes.dtype).cat.to(categories.dtype)


def recode_categories(
    categories: pl.Series, distinct: pl.Series, replacements: pl.Series
) -> pl.Series:
    """Replace each value of `distinct` by the same element of `replacements`. Null stays null."""
    codes = distinct.to_physical().to_numpy()
    indices = np.zeros(codes.max(initial=0) + 1, dtype=np.uint32)
    indices[codes] = np.arange(len(codes))
    return replacements.extend_constant(None, 1).gather(indices).gather(categories.to_physical())
