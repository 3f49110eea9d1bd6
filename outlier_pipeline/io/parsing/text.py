"""Trims text, identifies missing cells and parses booleans."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from outlier_pipeline.core.categorical import get_distinct_categories, recode_categories
from outlier_pipeline.core.column import Indices, Mask
from outlier_pipeline.io.parsing.results import ParseResult

DEFAULT_MISSING_MARKERS = ("na", "n/a", "nan", "null", "none", "#n/a")


def _get_missing_mask(trimmed: pl.Series, markers: Sequence[str]) -> Mask:
    lengths = trimmed.str.len_bytes().fill_null(0).to_numpy()
    missing_mask: Mask = lengths == 0
    if markers:
        folded = [marker.strip().lower() for marker in markers]
        # Case folding is slow, so cells longer than every marker are skipped.
        short_indices = np.flatnonzero(lengths <= max(len(marker.encode()) for marker in folded))
        if len(short_indices):
            is_marker = trimmed.gather(short_indices).str.to_lowercase().is_in(folded)
            missing_mask[short_indices] |= is_marker.fill_null(True).to_numpy()
    return missing_mask


def normalize_text(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Trim `cells`, and set empty cells and `markers` to null.

    `DEFAULT_MISSING_MARKERS` does not apply, because `NA` is valid text, such as a country
    code.
    """
    trimmed = cells.str.strip_chars()
    missing_mask = _get_missing_mask(trimmed, markers)
    return trimmed.set(pl.Series(missing_mask), None) if missing_mask.any() else trimmed


def trim_categories(categories: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Apply `normalize_text` to the distinct categories, and recode only if one changes."""
    distinct = get_distinct_categories(categories)
    trimmed = normalize_text(original := distinct.cast(pl.String), markers)
    if trimmed.equals(original):
        return categories
    return recode_categories(categories, distinct, trimmed.cast(pl.Categorical))


def select_nonmissing_cells(cells: pl.Series, markers: Sequence[str]) -> tuple[Indices, pl.Series]:
    """Return the indices and trimmed text of the cells that are not empty or a missing marker."""
    trimmed = cells.str.strip_chars()
    rows = np.flatnonzero(~_get_missing_mask(trimmed, (*DEFAULT_MISSING_MARKERS, *markers)))
    return rows, trimmed if len(rows) == len(cells) else trimmed.gather(rows)


def parse_booleans(cells: pl.Series, markers: Sequence[str]) -> ParseResult:
    """Parse `true` and `false`, in any letter case, as 1 and 0."""
    rows, text = select_nonmissing_cells(cells, markers)
    folded = text.str.to_lowercase()
    true_mask, false_mask = (folded == "true").to_numpy(), (folded == "false").to_numpy()
    values = np.full(len(cells), np.nan)
    values[rows[true_mask]] = 1
    values[rows[false_mask]] = 0
    result = ParseResult(len(cells), [values], nonmissing_count=len(rows))
    result.kind_counts["boolean"] = int(np.count_nonzero(true_mask | false_mask))
    result.add_invalid_cells(rows, text, np.flatnonzero(~(true_mask | false_mask)))
    return result
