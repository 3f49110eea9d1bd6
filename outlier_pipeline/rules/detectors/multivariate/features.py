"""Centers and scales columns into features, so that scores are invariant to units and offsets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from outlier_pipeline.core.column import Column, Floats, Indices, Mask
from outlier_pipeline.rules.detectors.multivariate.array_validation import (
    Arrays,
    check_lock_array,
    get_validated_array,
)
from outlier_pipeline.rules.detectors.multivariate.encoding import (
    CyclicEncoding,
    FeatureEncoding,
    FrequencyEncoder,
    RowSelector,
    count_features,
    encode_column,
    get_text_values,
)
from outlier_pipeline.rules.detectors.univariate.fences import compute_rounding_tolerance
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.spread import MAD_PER_SIGMA, MIN_DISTINCT_FROM_CENTER

MAX_SCALED_VALUE = 1e100
"""Scaled values are clipped to this, so that their squares stay finite."""
MAX_SCALED_FIT_VALUE = 1e6
"""The limit for fits that sum products, where a larger value would absorb all other terms."""

_MAX_FLOAT = np.finfo(np.float64).max
_CYCLIC_SCALE = 0.5**0.5
# Without a minimum, sampling error between equally frequent texts would be amplified.
_MIN_TEXT_SCALE = 1.0


@np.errstate(over="ignore")
def estimate_robust_sigma(values: GroupedValues, center: float) -> float:
    """Estimate σ around `center`, consistently for Gaussian data. It is zero only for a constant.

    The MAD excludes values equal to `center`, so that a mostly constant column is scaled by its
    other values. Half the IQR is used instead if it is larger, as on skewed data.
    """
    deviations = np.minimum(np.abs(values.sorted_values - center), _MAX_FLOAT)
    deviations = deviations[deviations > compute_rounding_tolerance(np.array(center))]
    if not len(deviations):
        return 0.0
    deviations.sort()
    if len(deviations) < MIN_DISTINCT_FROM_CENTER and len(values.values) > 2 * len(deviations):
        # A single typo among equal values must be extreme, but not a rare 1 among 0s.
        if np.isin(values.values, (0, 1)).all():
            return 1 / MAD_PER_SIGMA
        return float(deviations[0] / np.sqrt(len(values.values)))
    half_iqr = values.compute_quantile(0.75)[0] / 2 - values.compute_quantile(0.25)[0] / 2
    sigma = max(deviations[(len(deviations) - 1) // 2], half_iqr) / MAD_PER_SIGMA
    return float(min(sigma, _MAX_FLOAT))


@dataclass(frozen=True, eq=False)
class FeatureEncoder:
    """One group's fitted encoding and scaling, bound to the columns of a sample."""

    columns: Sequence[Column]
    encodings: Sequence[FeatureEncoding | FrequencyEncoder | None]
    column_medians: Floats
    """Per column, its median."""
    center: Floats
    scale: Floats
    """Per feature. A scale of zero marks a constant, which is excluded from the points."""

    @classmethod
    def fit(
        cls, columns: Sequence[Column], encode: Mapping[str, FeatureEncoding], rows: RowSelector
    ) -> FeatureEncoder:
        """Fit the encodings that `encode` selects, and the scaling, on `rows` of `columns`."""
        encodings = [
            FrequencyEncoder.from_values(get_text_values(column, rows))
            if _is_text(column)
            else encode.get(column.name)
            for column in columns
        ]
        medians, centers, scales = np.zeros(len(columns)), [], []
        for index, (column, encoding) in enumerate(zip(columns, encodings, strict=True)):
            for feature in encode_column(column, encoding, rows):
                values = GroupedValues.from_single_group(feature)
                middle = (len(feature) - 1) // 2
                center = values.sorted_values[middle]
                scale = estimate_robust_sigma(values, center)
                if isinstance(encoding, FrequencyEncoder):
                    # Equally frequent texts are not a constant: an unseen text is still rare.
                    scale = max(scale, _MIN_TEXT_SCALE) if scale or len(encoding.counts) > 1 else 0
                elif isinstance(encoding, CyclicEncoding):
                    scale = _CYCLIC_SCALE if scale else 0
                centers.append(center)
                scales.append(scale)
            if not _is_text(column):
                medians[index] = (
                    np.partition(column.numbers[rows], middle)[middle] if encoding else center
                )
        return cls(columns, encodings, medians, np.array(centers), np.array(scales, np.float64))

    @classmethod
    def from_arrays(
        cls, columns: Sequence[Column], encode: Mapping[str, FeatureEncoding], arrays: Arrays
    ) -> FeatureEncoder:
        encodings = [
            FrequencyEncoder.from_arrays(arrays, f"counts_{index}")
            if _is_text(column)
            else encode.get(column.name)
            for index, column in enumerate(columns)
        ]
        count = sum(map(count_features, encodings))
        center = get_validated_array(arrays, "centre", count)
        scale = get_validated_array(arrays, "scale", count)
        check_lock_array((scale >= 0).all(), "scale")
        medians = get_validated_array(arrays, "usual", len(columns))
        return cls(columns, encodings, medians, center, scale)

    def to_arrays(self) -> Arrays:
        counts = {
            f"counts_{index}": encoding.to_array()
            for index, encoding in enumerate(self.encodings)
            if isinstance(encoding, FrequencyEncoder)
        }
        return {"usual": self.column_medians, "centre": self.center, "scale": self.scale, **counts}

    @property
    def feature_count(self) -> int:
        return int(np.count_nonzero(self.scale))

    @property
    def column_indices(self) -> Indices:
        """For each feature of the points, the index of its column."""
        counts = [count_features(encoding) for encoding in self.encodings]
        return np.repeat(np.arange(len(counts)), counts)[self.scale > 0]

    @property
    def continuous_mask(self) -> Mask:
        """A mask of the points' features that are quantities, not frequencies or angles."""
        is_encoded = [
            isinstance(encoding, FrequencyEncoder | CyclicEncoding) for encoding in self.encodings
        ]
        return ~np.array(is_encoded)[self.column_indices]

    @np.errstate(over="ignore")
    def encode_points(self, rows: RowSelector, count: int) -> Floats:
        """Return the scaled non-constant features of the `count` rows at `rows`."""
        points = np.empty((self.feature_count, count))
        features = (
            feature
            for column, encoding in zip(self.columns, self.encodings, strict=True)
            for feature in encode_column(column, encoding, rows)
        )
        output_rows = iter(points)
        for feature, center, scale in zip(features, self.center, self.scale, strict=True):
            if scale:
                scaled = np.subtract(feature, center, out=next(output_rows))
                scaled /= scale
                scaled.clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE, out=scaled)
        return points

    def find_infinite_cells(self, rows: RowSelector, count: int) -> Mask:
        """Return a mask with one row per column, including the constant columns."""
        infinite_mask = np.zeros((len(self.columns), count), dtype=bool)
        for column, cells in zip(self.columns, infinite_mask, strict=True):
            if not _is_text(column):
                np.isinf(column.numbers[rows], out=cells)
        return infinite_mask


def _is_text(column: Column) -> bool:
    return column.column_type.kind == "text"
