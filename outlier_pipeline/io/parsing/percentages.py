"""Detects a column that mixes percentages with fractions, such as `14%` and `0.12`."""

from dataclasses import dataclass
from math import inf

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Floats, Mask


@dataclass(frozen=True)
class PercentageProfile:
    """The magnitudes of the cells with and without `%`. `|` combines those of two batches."""

    max_percentage: float = -inf
    min_unitless: float = inf
    """Excludes zero, which is the same in either unit."""

    @classmethod
    def from_values(cls, values: Floats, percent_mask: Mask) -> PercentageProfile:
        magnitudes = np.abs(values)
        return cls(
            magnitudes.max(initial=-inf, where=percent_mask & np.isfinite(values)),
            magnitudes.min(initial=inf, where=~percent_mask & (magnitudes > 0)),
        )

    def __or__(self, other: PercentageProfile) -> PercentageProfile:
        return PercentageProfile(
            max(self.max_percentage, other.max_percentage),
            min(self.min_unitless, other.min_unitless),
        )

    @property
    def has_fraction(self) -> bool:
        """Whether a unitless cell, as a fraction, is within 100% or twice the largest percentage.

        A larger one, such as 13 beside `12%`, is a percentage without its sign.
        """
        limit = max(100, 2 * self.max_percentage)
        return self.max_percentage >= 0 and 100 * self.min_unitless <= limit


def get_percent_mask(cells: pl.Series) -> Mask:
    return cells.str.contains("%", literal=True).fill_null(False).to_numpy()
