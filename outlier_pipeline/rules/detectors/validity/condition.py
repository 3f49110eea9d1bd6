import numpy as np
from pydantic import Field

from outlier_pipeline.core.column import ALL_KINDS
from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags
from outlier_pipeline.rules.sql import Expression, Sql


class Condition(Detector):
    """Flags rows where `when` is true, such as `dropoff <= pickup`.

    A row for which it is unknown, because a value is missing, is not flagged.
    """

    names = ("condition",)
    tags = DetectorTags(
        kinds=ALL_KINDS,
        column_mode="optional",
        category="constraint",
        missing_policy="include",
        invalid_policy="include",
        requires_fit=False,
    )

    when: Sql = Field(description="An SQL condition on one row.")

    def get_auxiliary_columns(self) -> dict[str, Expression]:
        return {"when": self.when}

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        return Detections(np.flatnonzero(sample.auxiliary_columns["when"].numbers == 1))
