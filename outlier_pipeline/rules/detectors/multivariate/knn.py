from typing import Self

from pydantic import Field, model_validator

from outlier_pipeline.core.column import Floats
from outlier_pipeline.rules.detectors.multivariate.array_validation import Arrays
from outlier_pipeline.rules.detectors.multivariate.base import MAX_FIT_ROWS, RowStoringDetector
from outlier_pipeline.rules.detectors.multivariate.calibration import compute_log_fence
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.model import ModelParameters, ScoringModel
from outlier_pipeline.rules.detectors.multivariate.neighbors import (
    NearestNeighborsModel,
    check_row_count,
    check_sample_count,
    load_references,
    quantize_points,
)

# In robust σ. Among dense or duplicate rows, a much smaller distance would exceed the fence.
_MIN_THRESHOLD = 1.0


class Knn(RowStoringDetector):
    """Flags rows far from their nearest neighbors in a small reference sample.

    The score is the mean distance to the `neighbors` nearest of `samples` reference rows. If
    clusters differ much in density, it flags the boundary of the sparsest. The base classes
    describe the other options.

    Reference: Angiulli and Pizzuti (2002), Fast outlier detection in high dimensional spaces.
    """

    names = ("knn",)

    neighbors: int = Field(10, ge=1, description="The number of distances to average.")
    samples: int = Field(256, ge=2, description="The size of the reference sample.")

    @model_validator(mode="after")
    def _check_sample_count(self) -> Self:
        check_sample_count(self.samples, self.neighbors)
        return self

    @property
    def max_fit_rows(self) -> int:
        return max(MAX_FIT_ROWS, self.samples)

    def fit_model(self, points: Floats, features: FeatureEncoder) -> ModelParameters:
        check_row_count(points.shape[1], self.neighbors, "row")
        references = quantize_points(self.sample_points(points, self.samples))
        return ModelParameters({"references": references})

    def build_model(self, arrays: Arrays, feature_count: int, row_count: int) -> ScoringModel:
        references = load_references(arrays, feature_count, self.neighbors)
        return NearestNeighborsModel(references, self.neighbors)

    def calibrate_threshold(self, scores: Floats, arrays: Arrays, feature_count: int) -> float:
        return max(_MIN_THRESHOLD, compute_log_fence(scores))
