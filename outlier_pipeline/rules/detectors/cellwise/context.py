"""Encoding of the `given` columns, and the spline basis of any numeric predictor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Floats, Indices
from outlier_pipeline.rules.detectors.cellwise.marginal import Transform, fit_marginal
from outlier_pipeline.rules.detectors.cellwise.numerics import quantize
from outlier_pipeline.rules.detectors.cellwise.regression import MAX_FEATURE, Context

BASIS_SIZE = 6
_MAX_BINS = 32


@dataclass(frozen=True)
class Basis:
    """A predictor's three transforms, and three hinge functions of the first."""

    transforms: tuple[Transform, ...]
    low: float
    high: float
    """The range of the training values, outside which only the first feature extrapolates."""

    def expand(self, values: Floats) -> Floats:
        clipped = np.clip(values, self.low, self.high)
        points, *others = (transform.apply(clipped) for transform in self.transforms)
        hinges = (np.maximum(-0.8 - points, 0), np.abs(points) / 2, np.maximum(points - 0.8, 0))
        features = [self.transforms[0].apply(values), *(3 * (o - points) for o in others), *hinges]
        return quantize(np.array(features), MAX_FEATURE)


def fit_basis(values: Floats, transforms: tuple[Transform, ...]) -> Basis:
    low, high = np.quantile(values, [0.001, 0.999])
    return Basis(transforms, float(low), float(high))


@dataclass(frozen=True)
class NumericEncoder:
    basis: Basis
    median: float
    bin_edges: Floats


def fit_numeric_encoder(values: Floats) -> NumericEncoder:
    present = values[np.isfinite(values)]
    present = present if len(present) else np.zeros(1)
    distinct = np.unique(present)
    # A number that repeats often may be an identifier, so each value gets its own bin.
    if len(distinct) > max(_MAX_BINS, len(present) / 10):
        distinct = np.unique(np.quantile(present, np.linspace(0, 1, _MAX_BINS)))
    basis = fit_basis(present, fit_marginal(present).transforms)
    return NumericEncoder(basis, float(np.median(present)), (distinct[1:] + distinct[:-1]) / 2)


def build_context(
    encoders: Sequence[NumericEncoder], numbers: Floats, codes: Indices, level_counts: Sequence[int]
) -> Context:
    """Encode `numbers`, with one row per encoder, and the categorical columns' `codes`."""
    row_count = numbers.shape[1]
    all_codes, all_counts, slopes, features = list(codes), list(level_counts), [], []
    for encoder, values in zip(encoders, numbers, strict=True):
        is_present = np.isfinite(values)
        filled = np.where(is_present, values, encoder.median)
        all_codes.append((np.searchsorted(encoder.bin_edges, filled) + 1) * is_present)
        all_counts.append(len(encoder.bin_edges) + 2)
        features.append(encoder.basis.expand(filled))
        slopes.append(np.clip(features[-1][0], -3, 3))
    ones = np.ones(row_count)
    return Context(
        np.array([*all_codes, np.zeros(row_count, np.intp)], np.intp),
        np.array([*all_counts, 1], np.intp),
        np.array([*slopes, ones]),
        np.vstack([ones, *features]),
        numbers,
    )


def list_penalty_groups(basis_count: int, row_count: int) -> Indices:
    """Return the penalty groups of an intercept and `basis_count` bases.

    Linear features share group 1. With enough rows, each basis has a group for its other features.
    """
    groups = np.full((basis_count, BASIS_SIZE), 2)
    groups += np.arange(basis_count)[:, None] * (row_count >= 150)
    groups[:, 0] = 1
    return np.append(0, groups)
