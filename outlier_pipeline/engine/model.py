"""The fitted parameters of a run, as plain data. A lock is their serialized form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from outlier_pipeline.core.column import ColumnType
from outlier_pipeline.core.keys import normalize_keys
from outlier_pipeline.engine.baseline import Baseline
from outlier_pipeline.engine.grouping import align_key_format
from outlier_pipeline.rules.actions.base import TransformParameters
from outlier_pipeline.rules.detectors.base import EMPTY_FIT, Fit


@dataclass(frozen=True, eq=False)
class StepFit:
    """The fit of one rule on one column, or on all its columns jointly."""

    group_keys: pl.DataFrame | None = None
    """The groups that were large enough to fit, as in `GroupIndex.keys`."""
    group_fit: Fit | None = None
    """One row per key."""
    overall_fit: Fit | None = None
    """The fit over all rows: without groups, or for small ones. None if it had too few values."""
    transform_parameters: TransformParameters | None = None

    @cached_property
    def combined_fit(self) -> Fit:
        """The rows of `group_fit`, followed by that of `overall_fit`."""
        return concat_fits([fit for fit in (self.group_fit, self.overall_fit) if fit is not None])

    @cached_property
    def fit_indices_by_key(self) -> pl.DataFrame:
        """The distinct normalized `group_keys`, each with its `fit_index`.

        A key in a lock of release 0.1.0 may have a no-break space. If it then equals another key,
        the one that sorts first is kept, which is the one with ordinary spaces.
        """
        assert self.group_keys is not None
        keys = self.group_keys.with_columns(map(normalize_keys, self.group_keys))
        return keys.with_row_index("fit_index").filter(pl.struct(keys.columns).is_first_distinct())

    def find_fit_indices(self, keys: pl.DataFrame | None) -> NDArray[np.int32]:
        """Return for each group in `keys` its row in `combined_fit`, or -1 if it has none."""
        fallback = -1 if self.overall_fit is None else self.combined_fit.stats.height - 1
        if keys is None or self.group_keys is None:
            return np.full(1 if keys is None else keys.height, fallback, dtype=np.int32)
        if keys.equals(self.group_keys):
            return np.arange(keys.height, dtype=np.int32)
        fitted_keys = self.fit_indices_by_key
        matches = align_key_format(keys, fitted_keys).join(
            fitted_keys, on=keys.columns, how="left", nulls_equal=True, maintain_order="left"
        )
        return matches["fit_index"].cast(pl.Int32).fill_null(fallback).to_numpy()


def concat_fits(fits: Sequence[Fit]) -> Fit:
    if len(fits) <= 1:
        return fits[0] if fits else EMPTY_FIT
    stats = pl.concat([fit.stats for fit in fits], how="diagonal_relaxed", rechunk=True)
    if not any(fit.arrays for fit in fits):
        return Fit(stats)
    return Fit(stats, [arrays for fit in fits for arrays in fit.arrays or [{}] * fit.stats.height])


@dataclass(frozen=True, eq=False)
class RuleFit:
    columns: tuple[str, ...]
    """As named in the spec, or as resolved for `columns: numeric`."""
    step_fits: tuple[StepFit, ...]


@dataclass(frozen=True, eq=False)
class FittedModel:
    column_types: Mapping[str, ColumnType]
    """The type of each input column that was read, by its name in the header."""
    rule_fits: Mapping[str, RuleFit]
    """By the rule's label."""
    baseline: Baseline = field(default_factory=Baseline)

    @property
    def columns_by_rule(self) -> dict[str, tuple[str, ...]]:
        return {label: fit.columns for label, fit in self.rule_fits.items()}

    @property
    def max_group_count(self) -> int:
        steps = (step for rule in self.rule_fits.values() for step in rule.step_fits)
        return max(
            (step.group_keys.height for step in steps if step.group_keys is not None), default=0
        )
