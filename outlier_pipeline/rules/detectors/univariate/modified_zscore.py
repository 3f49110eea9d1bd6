from pydantic import Field

from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.univariate.fences import LocationScale, ScalableFenceDetector
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.spread import MAD_PER_SIGMA


class ModifiedZScore(ScalableFenceDetector):
    """Flags values more than `threshold` robust standard deviations from the median.

    `scale: log` tests the logarithms, and `min_spread` is the minimum MAD. Outliers do not mask
    each other. On skewed data it flags the long tail, unless `scale` is log.

    Reference: Iglewicz and Hoaglin (1993), How to Detect and Handle Outliers.
    """

    names = ("modified_zscore", "mad")
    spread_per_mad = 1.0
    step_per_spread = 1 / MAD_PER_SIGMA

    threshold: PositiveNumber = Field(3.5, description="Multiples of MAD / 0.6745 from the median.")

    def estimate_location_scale(self, values: GroupedValues) -> LocationScale:
        return LocationScale(values.median, values.median, values.compute_mad())
