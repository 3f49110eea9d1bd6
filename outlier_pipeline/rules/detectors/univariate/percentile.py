from typing import Self

import numpy as np
import polars as pl
from pydantic import Field, model_validator

from outlier_pipeline.core.column import Floats
from outlier_pipeline.core.options import OptionError, Proportion
from outlier_pipeline.rules.detectors.base import Fit, Sample
from outlier_pipeline.rules.detectors.univariate.fences import (
    FenceDetector,
    build_masked_text,
    compute_rounding_tolerance,
    group_sample_values,
    round_within_tolerance,
)
from outlier_pipeline.rules.statistics.grouped import GroupedValues

_DEFAULT_QUANTILES = (0.01, 0.99)


class Percentile(FenceDetector):
    """Flags values beyond the `lower` and `upper` quantiles.

    The defaults are 1% and 99%. If only one is given, the other side has no bound. It is a quota:
    it flags the same fraction of clean data.
    """

    names = ("percentile",)

    lower: Proportion | None = Field(None, description="With neither bound given, 1%.")
    upper: Proportion | None = Field(None, description="With neither bound given, 99%.")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.lower and self.upper and self.lower.number >= self.upper.number:
            raise OptionError("upper", f"expected a quantile above lower ({self.lower})")
        return self

    def describe_quota(self) -> tuple[str, str]:
        return "percentile", "use modified_zscore or iqr"

    def get_quantiles(self) -> tuple[float | None, float | None]:
        if self.lower is None and self.upper is None:
            return _DEFAULT_QUANTILES
        return (
            None if self.lower is None else float(self.lower),
            None if self.upper is None else float(self.upper),
        )

    def fit(self, sample: Sample) -> Fit:
        values = group_sample_values(sample)
        low_quantile, high_quantile = self.get_quantiles()
        low, low_tolerance = _compute_bound(values, 0 if low_quantile is None else low_quantile)
        high, high_tolerance = _compute_bound(values, 1 if high_quantile is None else high_quantile)
        low_tolerance *= low_quantile is not None
        tolerance = np.maximum(low_tolerance, high_tolerance * bool(high_quantile))
        no_bound = np.full_like(low, np.nan)
        stats = {
            "lower": no_bound if low_quantile is None else low,
            "upper": no_bound if high_quantile is None else high,
            "slack": tolerance,
            "inner_low": low,
            "inner_high": high,
            "cause": build_masked_text(
                high <= low + tolerance,
                "the percentile bounds coincide, since nearly all values are the same; "
                "exclude that value with where, or use modified_zscore",
            ),
        }
        return Fit(pl.DataFrame(stats, nan_to_null=True))


def _compute_bound(values: GroupedValues, quantile: float) -> tuple[Floats, Floats]:
    """Return the `quantile` of each group and its rounding tolerance."""
    bound = values.compute_quantile(quantile)
    # The rank has a rounding error too, whose effect on the bound grows with the row count.
    epsilon = float(np.finfo(np.float64).eps)
    perturbed = values.compute_quantile(min(1.0, quantile * (1 + 4 * epsilon)))
    tolerance = compute_rounding_tolerance(bound) + 2 * (perturbed - bound)
    return round_within_tolerance(bound, tolerance), tolerance
