from typing import ClassVar

import numpy as np

from outlier_pipeline.rules.detectors.base import Detections, Detector, Fit, Sample
from outlier_pipeline.rules.detectors.tags import DetectorTags


class NotNumeric(Detector):
    """Flags cells that are neither a number nor missing.

    Without it, such a cell stops every later rule on its column.
    """

    names: ClassVar[tuple[str, ...]] = ("not_numeric",)
    tags = DetectorTags(category="missing_value", invalid_policy="flag", requires_fit=False)

    def detect(self, fit: Fit, sample: Sample, *, score_all: bool = False) -> Detections:
        # Missing cells never reach a sample, so only an invalid cell has no value.
        return Detections(np.flatnonzero(np.isnan(sample.values)))
