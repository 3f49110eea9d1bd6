"""Drafts the rule for duplicate rows, unless chance explains them."""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.api.suggest.profile import InputProfile
from outlier_pipeline.api.suggest.rule import DraftRule, RuleMapping
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.io.parsing.typed_columns import is_text_dtype

MAX_HASHED_ROWS = 20_000_000
"""Bounds the memory for hashes, at 8 bytes per row."""
_MAX_COLLISION_PROBABILITY = 0.02
_MAX_DUPLICATE_FRACTION = 0.7
_MIN_RATIO_TO_INDEPENDENT = 50
_MIN_RATIO_TO_CONDITIONAL = 2


def hash_rows(frame: pl.DataFrame, target: str | None) -> pl.Series:
    """Hash the columns except `target` as `duplicate` compares them. An empty row gives null."""
    cells = pl.DataFrame(
        {
            str(index): normalize_keys(column.alias("text"))
            if is_text_dtype(column.dtype)
            else column
            for index, column in enumerate(frame.iter_columns())
            if column.name != target
        }
    )
    if cells.is_empty():
        return pl.Series(dtype=pl.UInt64)
    is_empty = cells.select(pl.all_horizontal(pl.all().is_null())).to_series()
    return cells.hash_rows().set(is_empty, None)


def draft_duplicate_rules(
    row_hashes: pl.Series,
    profile: InputProfile,
    target: str | None,
    format_row_location: Callable[[int], str],
) -> list[DraftRule]:
    repeated_rows = (~row_hashes.is_first_distinct() & row_hashes.is_not_null()).arg_true()
    count, row_count = len(repeated_rows), len(row_hashes)
    if not count or count > _MAX_DUPLICATE_FRACTION * row_count:
        return []
    texts = [
        column.to_text().alias("text") for name, column in profile.sample.items() if name != target
    ]
    if not texts or _is_explained_by_chance(texts, count, row_count):
        return []
    original_row = (row_hashes == row_hashes[repeated_rows[0]]).arg_true()[0]
    options: RuleMapping = {"name": "duplicate-rows", "columns": "all"}
    options |= {} if target is None else {"except": [target]}
    scope = "the first " * (row_count < profile.row_count)
    reason = (
        f"{count:,} of {scope}{row_count:,} rows {'repeats' if count == 1 else 'repeat'} "
        f"an earlier row. For example, {format_row_location(repeated_rows[0])} repeats "
        f"{format_row_location(original_row)}."
    )
    return [
        DraftRule(
            options | {"detector": "duplicate"},
            reason,
            alternative_actions="drop retains the first of each",
        )
    ]


def _count_equal_pairs(hashes: NDArray[np.uint64]) -> float:
    counts = np.unique_counts(hashes).counts
    return float((counts * (counts - 1)).sum() / 2)


def _is_explained_by_chance(texts: list[pl.Series], duplicate_count: int, row_count: int) -> bool:
    """Whether distinct records can be equal, as in a survey. `texts` are the sampled columns."""
    # A copy of a column is no further evidence.
    distinct = {text.hash().to_numpy().tobytes(): text for text in texts}.values()
    hashes = np.array([text.hash(seed).to_numpy() for seed, text in enumerate(distinct)])
    row_hashes = hashes.sum(axis=0)
    equal_pairs = _count_equal_pairs(row_hashes)
    # For each column, the probability that two random rows have the same value.
    pair_count = len(row_hashes) * (len(row_hashes) - 1) / 2
    probabilities = np.array([_count_equal_pairs(item) for item in hashes]) / pair_count
    independent_pairs = row_count**2 / 2 * probabilities.prod()
    if (
        probabilities.min() > _MAX_COLLISION_PROBABILITY
        or duplicate_count < _MIN_RATIO_TO_INDEPENDENT * independent_pairs
    ):
        return True
    # Dependent columns coincide more often, but then many pairs also differ in just one column.
    conditional_pairs = max(
        (_count_equal_pairs(row_hashes - item) - equal_pairs) * probability / (1 - probability)
        for item, probability in zip(hashes, probabilities, strict=True)
        if probability < 1
    )
    return bool(0 < equal_pairs < _MIN_RATIO_TO_CONDITIONAL * conditional_pairs)
