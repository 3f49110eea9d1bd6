import numpy as np

from outlier_pipeline.core.column import ALL_KINDS, ColumnType
from outlier_pipeline.rules.detectors.base import Constraint, Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags


class Missing(Detector):
    """Flags missing values, which every other detector skips."""

    names = ("missing",)
    tags = DetectorTags(
        kinds=ALL_KINDS,
        outputs=frozenset({"constraint"}),
        category="missing_value",
        missing_policy="include",
        invalid_policy="include",
        requires_fit=False,
    )

    def get_constraint(self, group_fit: Fit, column_type: ColumnType) -> Constraint:
        return Constraint("not_missing")

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        return Detections(np.flatnonzero(sample.columns[0].get_missing_mask()))
