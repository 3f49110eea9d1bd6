"""Assigns each row a group index, in the sort order of the group keys."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.categorical import get_distinct_categories, recode_categories
from outlier_pipeline.core.keys import normalize_keys, toggle_float_suffix

KEY_SEPARATOR = " | "
"""Separates the values of a key or group that has several columns."""


@dataclass(frozen=True, eq=False)
class GroupIndex:
    codes: NDArray[np.int32]
    """Each row's index in `keys`."""
    keys: pl.DataFrame
    """One String column per grouping column, named "0", "1" and so on. Null is a missing key."""


def align_key_format(keys: pl.DataFrame, reference: pl.DataFrame) -> pl.DataFrame:
    """Return `keys` with 1 as 1.0, or the reverse, where `reference` has only the other form.

    One missing value makes pandas convert a column of integers to floats. A column that holds both
    forms of a key keeps them distinct.
    """

    def align_column(text: pl.Series) -> pl.Series:
        reference_keys = reference[text.name].implode()
        alternative = toggle_float_suffix(text)
        matches = (
            alternative.is_in(reference_keys)
            & ~text.is_in(reference_keys)
            & ~alternative.is_in(text.implode())
        )
        return alternative.zip_with(matches.fill_null(False), text)

    return keys.with_columns(align_column(text) for text in keys)


def join_key_columns(key_columns: pl.DataFrame) -> pl.Series:
    if key_columns.width == 1:
        return key_columns.to_series()
    return key_columns.select(
        pl.concat_str(pl.all().fill_null(""), separator=KEY_SEPARATOR)
    ).to_series()


def build_group_index(texts: Sequence[pl.Series]) -> GroupIndex:
    groups = _index_column(texts[0])
    for index, text in enumerate(texts[1:], 1):
        inner = _index_column(text)
        inner_count = max(inner.keys.height, 1)
        pairs = groups.codes.astype(np.int64) * inner_count + inner.codes
        distinct_codes, codes = _renumber_codes(pairs, groups.keys.height * inner_count)
        inner_keys = inner.keys.to_series().gather(distinct_codes % inner_count).alias(str(index))
        groups = GroupIndex(
            codes, groups.keys[distinct_codes // inner_count].with_columns(inner_keys)
        )
    return groups


def _renumber_codes(
    codes: NDArray[np.int64], code_count: int
) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Return the distinct codes, and each row's index among them."""
    if code_count > 4 * len(codes):
        distinct_codes, indices = np.unique(codes, return_inverse=True)
        return distinct_codes, indices.astype(np.int32)
    present_mask = np.zeros(code_count, dtype=bool)
    present_mask[codes] = True
    return np.flatnonzero(present_mask), (np.cumsum(present_mask, dtype=np.int32) - 1)[codes]


def _index_column(text: pl.Series) -> GroupIndex:
    # Only the distinct keys are normalized and sorted; rows are mapped through category codes.
    categories = text if text.dtype == pl.Categorical else text.cast(pl.Categorical)
    distinct = get_distinct_categories(categories)
    keys = normalize_keys(distinct).extend_constant(None, int(categories.has_nulls()))
    # A missing key comes first.
    indices = keys.rank("dense").fill_null(0).cast(pl.Int32) - int(not keys.has_nulls())
    codes = recode_categories(categories, distinct, indices).fill_null(0).to_numpy()
    return GroupIndex(codes, keys.unique().sort().alias("0").to_frame())
