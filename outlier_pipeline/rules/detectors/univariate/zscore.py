from dataclasses import replace

import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.base import Fit, Sample
from outlier_pipeline.rules.detectors.univariate.fences import (
    LocationScale,
    ScalableFenceDetector,
    build_masked_text,
)
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.spread import MAD_PER_SIGMA


class ZScore(ScalableFenceDetector):
    """Flags values more than `threshold` standard deviations from the mean.

    `scale: log` tests the logarithms, and `min_spread` is the minimum standard deviation. It
    assumes symmetric data, and a large outlier masks others by inflating the standard deviation.
    """

    names = ("zscore",)
    tags = replace(ScalableFenceDetector.tags, assumes_normality=True)
    spread_per_mad = 1 / MAD_PER_SIGMA

    threshold: PositiveNumber = Field(3, description="Standard deviations from the mean.")

    def compute_center(self, values: GroupedValues) -> Floats:
        return values.mean

    def estimate_location_scale(self, values: GroupedValues) -> LocationScale:
        return LocationScale(values.mean, values.mean, values.std)

    def fit(self, sample: Sample) -> Fit:
        return Fit(super().fit(sample).stats.with_columns(pl.Series("count", sample.group_sizes)))

    def find_undersized_groups(self, fit: Fit) -> pl.Series:
        # Among n values, none can lie more than sqrt(n - 1) standard deviations from the mean.
        max_count = int(min(self.threshold, 1e9) ** 2 + 1)
        return build_masked_text(
            fit["count"] <= max_count,
            f"a z-score cannot exceed {self.threshold:g} among {max_count:,} values or fewer; "
            "use modified_zscore",
        )
