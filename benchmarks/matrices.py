"""Running the multivariate detectors and their scikit-learn counterparts on a matrix."""

import numpy as np

from outlier_pipeline.core.column import Column, ColumnType
from outlier_pipeline.rules.detectors.base import Sample
from outlier_pipeline.rules.detectors.multivariate.features import FeatureEncoder
from outlier_pipeline.rules.detectors.multivariate.isolation_forest import IsolationForest
from outlier_pipeline.rules.detectors.multivariate.knn import Knn
from outlier_pipeline.rules.detectors.multivariate.lof import Lof
from outlier_pipeline.rules.detectors.multivariate.mahalanobis import Mahalanobis
from outlier_pipeline.rules.detectors.multivariate.one_class_svm import OneClassSvm

DETECTORS = {
    detector_class.names[0]: detector_class
    for detector_class in (Mahalanobis, IsolationForest, Lof, OneClassSvm, Knn)
}


def build_sample(matrix):
    columns = [
        Column(f"x{index:03}", ColumnType("number"), np.ascontiguousarray(values, np.float64))
        for index, values in enumerate(matrix.T)
    ]
    return Sample(columns, len(matrix))


def encode_features(matrix):
    """Return the scaled features that the detectors receive for `matrix`."""
    features = FeatureEncoder.fit(build_sample(matrix).columns, {}, slice(None))
    return features.encode_points(slice(None), len(matrix)).T


def fit_and_detect(detector, sample, **options):
    return detector.detect(detector.fit(sample), sample, **options)


def find_flagged_rows(detector, matrix):
    return fit_and_detect(detector, build_sample(matrix)).flagged_rows


def create_sklearn_estimator(name, seed=0):
    """Return scikit-learn's equivalent of detector `name`, with its default settings."""
    from sklearn import covariance, ensemble, neighbors, svm

    return {
        "mahalanobis": covariance.EllipticEnvelope(random_state=seed),
        "isolation_forest": ensemble.IsolationForest(random_state=seed),
        "lof": neighbors.LocalOutlierFactor(),
        "one_class_svm": svm.OneClassSVM(),
    }[name]


def format_markdown_table(table, float_format):
    def format_cell(value):
        if isinstance(value, float):
            return float_format.format(value)
        return "" if value is None else str(value)

    lines = [table.columns, ["---"] * table.width, *table.iter_rows()]
    return "\n".join(f"| {' | '.join(map(format_cell, line))} |" for line in lines)
