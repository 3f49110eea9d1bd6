import math
from fractions import Fraction
from typing import Self

import polars as pl
from pydantic import Field, model_validator

from outlier_pipeline.core.keys import match_keys, normalize_keys
from outlier_pipeline.core.options import OptionError, Proportion
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.categorical.distinct import (
    count_distinct_values,
    find_rows,
    pack_texts,
    unpack_texts,
)
from outlier_pipeline.rules.detectors.tags import DetectorTags

_DEFAULT_MIN_FREQUENCY = Fraction(1, 1000)


class Rare(Detector):
    """Flags values that occur less often than `min_count` or `min_frequency`.

    The counts are those of the fit, so under a lock a value absent from the fit is flagged.
    """

    names = ("rare",)
    tags = DetectorTags(kinds=("text",))

    min_count: int | None = Field(None, ge=1, description="The minimum row count of a value.")
    min_frequency: Proportion | None = Field(
        None, description="The same as a fraction. Default: 0.1%."
    )

    @model_validator(mode="after")
    def _check_single_limit(self) -> Self:
        if self.min_count is not None and self.min_frequency is not None:
            raise OptionError("min_frequency", "give min_count or min_frequency, not both")
        return self

    def list_tuning_options(self, *, is_grouped: bool) -> list[str]:
        return ["a lower min_count" if self.min_count else "a lower min_frequency"]

    def fit(self, sample: Sample) -> Fit:
        frequency = self.min_frequency.number if self.min_frequency else _DEFAULT_MIN_FREQUENCY
        limits = [
            self.min_count or math.ceil(frequency * size) for size in sample.group_sizes.tolist()
        ]
        counts = count_distinct_values(sample)
        counts = (
            counts.with_columns(value=normalize_keys(counts["value"]))
            .group_by("group", "value", maintain_order=True)
            .sum()
        )
        arrays = [
            {"values": pack_texts(group.filter(pl.col("count") >= limit)["value"])}
            for group, limit in zip(counts.partition_by("group"), limits, strict=True)
        ]
        return Fit(pl.DataFrame({"min_count": limits}), arrays)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        rare_values = []
        for counts in count_distinct_values(sample).partition_by("group"):
            common = unpack_texts(fit.arrays[counts["group"][0]]["values"])
            rare_values.append(counts.filter(~match_keys(counts["value"], common)))
        rows, entries = find_rows(sample, pl.concat(rare_values))
        limits = fit.stats["min_count"].gather(entries["group"]).cast(pl.String)
        return Detections(rows, note="occurs in fewer than " + limits + " rows of the fit")
