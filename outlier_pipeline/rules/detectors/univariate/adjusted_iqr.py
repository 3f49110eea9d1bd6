import numpy as np
import polars as pl
from pydantic import Field

from outlier_pipeline.core.column import Floats, Mask
from outlier_pipeline.core.options import PositiveNumber
from outlier_pipeline.rules.detectors.base import Fit, Sample
from outlier_pipeline.rules.detectors.univariate.fences import (
    LocationScale,
    SpreadFenceDetector,
    build_masked_text,
)
from outlier_pipeline.rules.statistics.grouped import GroupedValues
from outlier_pipeline.rules.statistics.medcouple import MAX_MEDCOUPLE_VALUES, compute_medcouple
from outlier_pipeline.rules.statistics.spread import compute_noise_floor

_SAMPLE_NOTE = (
    f"The skew was measured on an evenly spaced sample of {MAX_MEDCOUPLE_VALUES:,} values."
)


class AdjustedIqr(SpreadFenceDetector):
    """Flags values beyond IQR fences that are adjusted for skewness.

    `threshold` is the distance from a quartile to its fence in IQRs, before the adjustment by the
    medcouple. In a small group the medcouple is mostly sampling error.

    Reference: Hubert and Vandervieren (2008), An adjusted boxplot for skewed distributions.
    """

    names = ("adjusted_iqr",)
    spread_per_mad = 2.0

    threshold: PositiveNumber = Field(1.5, description="IQRs beyond the quartile, unadjusted.")

    def estimate_location_scale(self, values: GroupedValues) -> LocationScale:
        q1, q3 = values.compute_quantile(0.25), values.compute_quantile(0.75)
        # If most values are equal, the medcouple measures the ties and not the tails.
        skew = np.where(_has_spread(q1, q3), compute_medcouple(values), 0)
        low_multiplier = np.exp(np.where(skew >= 0, -4, -3) * skew)
        high_multiplier = np.exp(np.where(skew >= 0, 3, 4) * skew)
        return LocationScale(q1, q3, q3 - q1, low_multiplier, high_multiplier)

    @np.errstate(over="ignore")
    def fit(self, sample: Sample) -> Fit:
        fit = super().fit(sample)
        # The score is in unadjusted IQRs, like the score of `iqr`.
        low, high = fit["low"], fit["high"]
        step = np.nan_to_num(np.where(_has_spread(low, high), high - low, fit["low_step"]))
        sample_notes = build_masked_text(sample.group_sizes > MAX_MEDCOUPLE_VALUES, _SAMPLE_NOTE)
        notes = pl.col("note").fill_null(sample_notes)
        return Fit(fit.stats.with_columns(notes, low_step=step, high_step=step))


def _has_spread(q1: Floats, q3: Floats) -> Mask:
    return q3 - q1 > compute_noise_floor(np.maximum(np.abs(q1), np.abs(q3)))
