"""The multivariate models' scores against other libraries, and their fits as plain data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import spatial, stats
from sklearn import covariance, ensemble, neighbors, svm

from benchmarks import calibration
from benchmarks.matrices import DETECTORS, build_sample, encode_features, fit_and_detect
from outlier_pipeline.core.errors import SpecError
from outlier_pipeline.rules.detectors.multivariate.base import MultivariateDetector
from outlier_pipeline.rules.detectors.multivariate.isolation_forest import IsolationForest
from outlier_pipeline.rules.detectors.multivariate.knn import Knn
from outlier_pipeline.rules.detectors.multivariate.lof import Lof
from outlier_pipeline.rules.detectors.multivariate.mahalanobis import Mahalanobis
from outlier_pipeline.rules.detectors.multivariate.one_class_svm import OneClassSvm

parametrize_detectors = pytest.mark.parametrize(
    "detector_type", DETECTORS.values(), ids=list(DETECTORS)
)


def generate_correlated(row_count, column_count=3, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))


def compute_scores(detector, matrix):
    return fit_and_detect(detector, build_sample(matrix), score_all=True).all_scores


def serialize_arrays(fit):
    return [{name: array.tobytes() for name, array in group.items()} for group in fit.arrays]


def test_mahalanobis_classical_matches_scipy():
    matrix = generate_correlated(80) * [1e-6, 1, 1e6]
    expected = spatial.distance.cdist(
        matrix, [matrix.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(matrix.T))
    )
    np.testing.assert_allclose(compute_scores(Mahalanobis(robust=False), matrix), expected[:, 0])


def test_mahalanobis_robust_matches_mcd_and_flags_outlier_cluster():
    matrix = generate_correlated(2000)
    matrix[:400] = matrix[:400] / 4 + [6, -6, 0]
    expected = covariance.MinCovDet(random_state=0).fit(matrix).mahalanobis(matrix) ** 0.5
    np.testing.assert_allclose(
        compute_scores(Mahalanobis(), matrix), expected, rtol=0.06, atol=0.03
    )
    flagged = fit_and_detect(Mahalanobis(), build_sample(matrix)).flagged_rows
    assert flagged[:400].tolist() == list(range(400)) and len(flagged) < 405
    assert len(fit_and_detect(Mahalanobis(robust=False), build_sample(matrix)).flagged_rows) < 20


def test_isolation_forest_approximates_sklearn():
    matrix = generate_correlated(300)
    matrix[:, 2] = matrix[:, 2] > 1
    reference = ensemble.IsolationForest(n_estimators=600, random_state=0).fit(matrix)
    actual = compute_scores(IsolationForest(trees=600), matrix)
    assert np.abs(actual + reference.score_samples(matrix)).mean() < 0.006


def test_lof_matches_sklearn_on_training_and_new_rows():
    matrix = generate_correlated(600)
    training, new = build_sample(matrix[:500]), build_sample(matrix[500:])
    fit = Lof().fit(training)
    features = (matrix - fit.arrays[0]["centre"]) / fit.arrays[0]["scale"]
    reference = neighbors.LocalOutlierFactor(novelty=True).fit(features[:500])
    actual = [Lof().detect(fit, sample, score_all=True).all_scores for sample in (training, new)]
    np.testing.assert_allclose(actual[0], -reference.negative_outlier_factor_, rtol=1e-7)
    np.testing.assert_allclose(actual[1], -reference.score_samples(features[500:]), rtol=1e-7)


def test_knn_scores_mean_neighbor_distance():
    matrix = generate_correlated(200)
    distances, _ = (
        neighbors.NearestNeighbors(n_neighbors=10).fit(encode_features(matrix)).kneighbors()
    )
    np.testing.assert_allclose(compute_scores(Knn(), matrix), distances.mean(axis=1), rtol=1e-7)


def test_svm_matches_sklearn_boundary_and_ranking():
    matrix = generate_correlated(400)
    reference = (
        svm.OneClassSVM(nu=0.2, gamma=0.3)
        .fit(encode_features(matrix))
        .decision_function(encode_features(matrix))
    )
    actual = compute_scores(OneClassSvm(nu=0.2, gamma=0.3), matrix)
    off_boundary = np.abs(reference) > 0.01
    np.testing.assert_array_equal(actual[off_boundary] > 0, reference[off_boundary] < 0)
    assert stats.spearmanr(actual, -reference).statistic > 0.9999


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(("row_count", "column_count"), [(200, 2), (200, 10), (3000, 2), (3000, 5)])
def test_default_threshold_is_calibrated(name, row_count, column_count):
    for distribution in calibration.DISTRIBUTIONS:
        result = calibration.measure_rates(
            calibration.detect_with_pipeline,
            name,
            distribution,
            row_count,
            column_count,
            1 + 800 // row_count,
        )
        assert result["recall"] >= 0.95
        if (name, distribution) != ("mahalanobis", "clustered"):
            assert result["alarms"] <= (0.02 if distribution == "lognormal" else 0.01)


@parametrize_detectors
def test_detect_scores_extreme_floats(detector_type):
    matrix = generate_correlated(40)
    matrix[:, 0] = [1.7e308] * 39 + [-1.7e308]
    assert np.isfinite(compute_scores(detector_type(), matrix)).all()


@pytest.mark.parametrize("name", [name for name in DETECTORS if name != "mahalanobis"])
def test_detect_accepts_minority_cluster(name):
    matrix = np.random.default_rng(0).normal(size=(1000, 5))
    matrix[:90] += 8
    assert len(calibration.detect_with_pipeline(name, matrix)) <= 10


@pytest.mark.parametrize("column_count", [2, 5, 10])
def test_mahalanobis_is_calibrated_on_fifty_rows(column_count):
    result = calibration.measure_rates(
        calibration.detect_with_pipeline, "mahalanobis", "gaussian", 50, column_count, 12
    )
    assert result["alarms"] <= 0.02


@parametrize_detectors
def test_detect_is_independent_of_batch(detector_type):
    matrix = generate_correlated(300, column_count=11)
    matrix[::30] *= 3.5
    fit = detector_type().fit(build_sample(matrix[:250]))
    batch = detector_type().detect(fit, build_sample(matrix), score_all=True)
    notes = dict(zip(batch.flagged_rows, batch.note, strict=True))
    assert notes
    for row in range(0, 300, 15):
        for copies in (1, 200):
            single = detector_type().detect(
                fit, build_sample(matrix[[row] * copies]), score_all=True
            )
            assert set(single.all_scores) == {batch.all_scores[row]}
            assert set(single.note if len(single.flagged_rows) else [None]) == {notes.get(row)}


@parametrize_detectors
def test_fit_depends_only_on_selected_rows(detector_type, monkeypatch):
    for owner in (MultivariateDetector, detector_type):
        monkeypatch.setattr(owner, "max_fit_rows", 400)
    matrix = generate_correlated(1000)
    fit_rows = detector_type().select_fit_rows(1000)
    assert len(fit_rows) == 400 and (np.diff(fit_rows) > 0).all()
    full_fit, subset_fit = (
        detector_type().fit(build_sample(matrix)),
        detector_type().fit(build_sample(matrix[fit_rows])),
    )
    assert serialize_arrays(full_fit) == serialize_arrays(subset_fit)
    assert full_fit.stats.drop("note").equals(subset_fit.stats.drop("note"))
    assert full_fit.stats["note"][0] == "Fitted on a seeded sample of 400 of 1,000 rows."
    assert detector_type(seed=1).select_fit_rows(1000).tolist() != fit_rows.tolist()


def test_lof_samples_high_dimensional_input_with_note(monkeypatch):
    monkeypatch.setattr(
        "outlier_pipeline.rules.detectors.multivariate.lof._HIGH_DIMENSION_SAMPLES", 100
    )
    wide = build_sample(generate_correlated(300, column_count=13))
    assert "sample of 100 rows" in Lof().fit(wide).stats["note"][0]
    assert len(Lof(samples=300).fit(wide).arrays[0]["references"]) == 300


@parametrize_detectors
def test_detect_rejects_corrupt_arrays(detector_type):
    sample = build_sample(generate_correlated(60))
    fit = detector_type().fit(sample)
    arrays = fit.arrays[0]
    for name in arrays.keys() - {"theory"}:
        array = arrays[name]
        corruptions = [array[..., :-1], array[None], array.astype(str), array[:0]]
        if array.dtype == np.float64:
            corruptions.append(np.full_like(array, np.nan))
        if name == "features":
            corruptions.append(array + np.uint32(3))
        others = {other: arrays[other] for other in arrays.keys() - {name}}
        for corrupted in [others, *({**others, name: corruption} for corruption in corruptions)]:
            with pytest.raises(SpecError, match="the lock is corrupt"):
                detector_type().detect(replace(fit, arrays=[corrupted]), sample)
