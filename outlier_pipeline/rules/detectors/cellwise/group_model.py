"""One group's fit: from the engine's columns to the model's arrays, and to and from a lock."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from outlier_pipeline.core.column import Column, Floats, Indices
from outlier_pipeline.rules.detectors.cellwise.context import (
    NumericEncoder,
    build_context,
    fit_numeric_encoder,
)
from outlier_pipeline.rules.detectors.cellwise.regression import Context
from outlier_pipeline.rules.detectors.cellwise.serialization import (
    flatten_parameters,
    restore_parameters,
)
from outlier_pipeline.rules.detectors.cellwise.subpopulations import Population, fit_population
from outlier_pipeline.rules.detectors.cellwise.training import MIN_VALUE_COUNT
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)

_MAX_MAGNITUDE = 1e100
"""Values are clipped to this, infinity included, so that their squares are finite."""
_MIN_LEVEL_ROWS = 3


@dataclass(frozen=True)
class _Parameters:
    column_indices: Indices
    """The rule's columns that had enough values to fit."""
    encoders: tuple[NumericEncoder, ...]
    population: Population


type Levels = list[list[str] | None]
"""For each `given` column, its frequent texts, or None if it is numeric."""


@dataclass(frozen=True)
class GroupModel:
    parameters: _Parameters
    levels: Levels

    def encode_rows(
        self, columns: Sequence[Column], given: Sequence[Column], rows: Indices
    ) -> tuple[Floats, Context]:
        values = _stack_numbers([columns[i] for i in self.parameters.column_indices], rows)
        numbers, codes, level_counts = _read_given(given, self.levels, rows)
        return values, build_context(self.parameters.encoders, numbers, codes, level_counts)

    def to_arrays(self) -> Arrays:
        return {
            "parameters": flatten_parameters(self.parameters),
            "levels": np.frombuffer(json.dumps(self.levels).encode(), np.uint8),
        }


def load_group_model(arrays: Arrays, column_count: int, given_count: int) -> GroupModel:
    """Invert `GroupModel.to_arrays`. Raise SpecError if the arrays are corrupt."""
    try:
        model = GroupModel(
            restore_parameters(_Parameters, get_validated_array(arrays, "parameters", None)),
            json.loads(get_validated_array(arrays, "levels", None, dtype=np.uint8).tobytes()),
        )
        is_valid = len(model.levels) == given_count
        is_valid &= int(model.parameters.column_indices.max()) < column_count
    except ValueError, TypeError:
        is_valid = False
    check_lock_array(is_valid, "parameters")
    return model


def fit_group_model(
    columns: Sequence[Column], given: Sequence[Column], rows: Indices
) -> GroupModel | None:
    """Return None if no column has `MIN_VALUE_COUNT` values in `rows`."""
    values = _stack_numbers(columns, rows)
    column_indices = np.flatnonzero((~np.isnan(values)).sum(axis=1) >= MIN_VALUE_COUNT)
    if not len(column_indices):
        return None
    levels = [_list_levels(item, rows) if item.values is None else None for item in given]
    numbers, codes, level_counts = _read_given(given, levels, rows)
    # Sorting makes the fit independent of the order of the rows.
    order = np.lexsort(np.vstack([values, numbers, codes]))
    encoders = tuple(map(fit_numeric_encoder, numbers[:, order]))
    context = build_context(encoders, numbers[:, order], codes[:, order], level_counts)
    population = fit_population(np.ascontiguousarray(values[column_indices][:, order]), context)
    return GroupModel(_Parameters(column_indices, encoders, population), levels)


def _list_levels(column: Column, rows: Indices) -> list[str]:
    counts = column.to_text().gather(rows).cast(pl.String).drop_nulls().alias("text").value_counts()
    return sorted(counts.filter(pl.col("count") >= _MIN_LEVEL_ROWS)["text"])


def _stack_numbers(columns: Sequence[Column], rows: Indices) -> Floats:
    values = np.full((len(columns), len(rows)), np.nan)
    for index, column in enumerate(columns):
        if column.values is not None:
            values[index] = column.values[rows]
    return np.clip(values, -_MAX_MAGNITUDE, _MAX_MAGNITUDE, out=values)


def _read_given(
    given: Sequence[Column], levels: Levels, rows: Indices
) -> tuple[Floats, Indices, list[int]]:
    """Return the numeric columns, the other columns' codes, and their level counts.

    Code 0 stands for a missing, rare or unseen text.
    """
    numeric, codes, level_counts = [], [], []
    for column, texts in zip(given, levels, strict=True):
        if texts is None:
            numeric.append(column)
            continue
        cells = column.to_text().gather(rows).cast(pl.Enum(texts), strict=False)
        codes.append((cells.to_physical().cast(pl.Int64) + 1).fill_null(0).to_numpy())
        level_counts.append(len(texts) + 1)
    code_array = np.array(codes, np.intp).reshape(-1, len(rows))
    return _stack_numbers(numeric, rows), code_array, level_counts
