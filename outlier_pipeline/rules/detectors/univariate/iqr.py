from pydantic import Field

from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.univariate.fences import LocationScale, ScalableFenceDetector
from outlier_pipeline.rules.statistics.grouped import GroupedValues


class Iqr(ScalableFenceDetector):
    """Flags values more than `threshold` interquartile ranges beyond a quartile.

    `scale: log` tests the logarithms, and `min_spread` is the minimum IQR. On skewed data it flags
    much of the long tail.

    Reference: Tukey (1977), Exploratory Data Analysis.
    """

    names = ("iqr",)
    spread_per_mad = 2.0

    threshold: PositiveNumber = Field(1.5, description="Interquartile ranges beyond the quartile.")

    def estimate_location_scale(self, values: GroupedValues) -> LocationScale:
        q1, q3 = values.compute_quantile(0.25), values.compute_quantile(0.75)
        return LocationScale(q1, q3, q3 - q1)
