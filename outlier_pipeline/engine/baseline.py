"""What a lock records about the training data for `checks.schema` and `checks.max_drift`."""

from collections.abc import Mapping
from dataclasses import dataclass

from outlier_pipeline.core.column import Kind

type ColumnKinds = Mapping[str, Kind | None]
"""By the header's names. None if the cells do not determine a kind."""


@dataclass(frozen=True)
class NumberBaseline:
    bins: tuple[tuple[float, float, int], ...]
    """The minimum, the maximum and the value count of each bin. Ascending and disjoint."""


@dataclass(frozen=True)
class CategoryBaseline:
    counts: Mapping[str, int]
    """Of the frequent values."""
    other_count: int
    """The total count of all other values."""


type ColumnBaseline = NumberBaseline | CategoryBaseline


@dataclass(frozen=True)
class Baseline:
    """An attribute is None if the spec of the fit had no check that needs it."""

    kinds: ColumnKinds | None = None
    distributions: Mapping[str, ColumnBaseline | None] | None = None
    """None for a column that a single `max_drift` limit does not cover, such as a date."""
