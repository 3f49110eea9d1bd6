"""Each fast path against its reference, and the references against other libraries."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn import ensemble

from benchmarks.matrices import build_sample, fit_and_detect
from outlier_pipeline.rules.detectors.multivariate import isolation_forest, neighbors
from outlier_pipeline.rules.detectors.multivariate.forest import NO_SPLIT, Forest
from outlier_pipeline.rules.detectors.multivariate.isolation_forest import (
    ForestModel,
    IsolationForest,
)
from outlier_pipeline.rules.detectors.multivariate.lof import Lof
from outlier_pipeline.rules.detectors.multivariate.one_class_svm import OneClassSvm
from outlier_pipeline.rules.detectors.timeseries.hampel import Hampel
from outlier_pipeline.rules.detectors.timeseries.windows import medians


def convert_sklearn_forest(sklearn_forest, depth):
    trees, leaves = len(sklearn_forest.estimators_), 2**depth
    forest = Forest(
        np.zeros((trees, leaves), np.uint32),
        np.full((trees, leaves), NO_SPLIT),
        np.zeros((trees, 2 * leaves), np.uint32),
    )
    for tree_index, estimator in enumerate(sklearn_forest.estimators_):
        tree, queue = estimator.tree_, [(0, 1)]
        for node, heap_index in queue:
            forest.node_sizes[tree_index, heap_index] = tree.n_node_samples[node]
            if tree.children_left[node] >= 0:
                forest.split_features[tree_index, heap_index] = tree.feature[node]
                forest.split_values[tree_index, heap_index] = tree.threshold[node]
                queue.append((tree.children_left[node], 2 * heap_index))
                queue.append((tree.children_right[node], 2 * heap_index + 1))
            elif heap_index < leaves:
                queue.append((node, 2 * heap_index))
    return forest


@pytest.mark.parametrize("use_jit", [False, True])
def test_forest_model_matches_sklearn_on_same_trees(use_jit):
    matrix = np.random.default_rng(0).normal(size=(1001, 4)).round(1).astype(np.float32)
    sklearn_forest = ensemble.IsolationForest(n_estimators=20, random_state=0).fit(matrix)
    model = ForestModel(convert_sklearn_forest(sklearn_forest, depth=8), use_jit=use_jit)
    scores = model.score_points(matrix.T.astype(np.float64))
    np.testing.assert_allclose(scores, -sklearn_forest.score_samples(matrix), rtol=1e-12)


@pytest.mark.parametrize(
    ("row_count", "column_count", "samples"), [(3, 1, 256), (65, 2, 5), (999, 7, 256)]
)
def test_forest_kernel_is_bitwise_equal_to_reference(monkeypatch, row_count, column_count, samples):
    sample = build_sample(np.random.default_rng(1).normal(size=(row_count, column_count)))
    reference = fit_and_detect(IsolationForest(samples=samples), sample, score_all=True)
    monkeypatch.setattr(isolation_forest, "MIN_TRAVERSALS_TO_COMPILE", 0)
    optimized = fit_and_detect(IsolationForest(samples=samples), sample, score_all=True)
    np.testing.assert_array_equal(optimized.all_scores, reference.all_scores)


def test_lof_scores_match_between_pykdtree_and_scipy(monkeypatch):
    training, new = map(build_sample, np.random.default_rng(2).normal(size=(2, 2000, 4)))
    reference = Lof().detect(Lof().fit(training), new, score_all=True)
    monkeypatch.setattr(neighbors, "MIN_LARGE_REFERENCE_COUNT", 0)
    optimized = Lof().detect(Lof().fit(training), new, score_all=True)
    np.testing.assert_allclose(optimized.all_scores, reference.all_scores, rtol=1e-12)


@pytest.mark.parametrize("max_length", [1, 4, 17, 33, 70, 700])
@pytest.mark.parametrize("stride", [1, 3, 400])
def test_rolling_medians_match_scipy(max_length, stride):
    rng = np.random.default_rng([max_length, stride])
    starts = np.cumsum(rng.integers(0, stride + 1, 300))
    ends = np.maximum.accumulate(starts + rng.integers(0, max_length + 1, 300))
    values = rng.normal(size=ends[-1] + 1).round(rng.choice([0, 3]))
    windows = [values[start:end] for start, end in zip(starts, ends, strict=True)]
    expected = np.array(
        [
            (np.median(w), stats.median_abs_deviation(w)) if len(w) else (np.nan,) * 2
            for w in windows
        ]
    )
    for kind in (medians.RollingMedians, medians.CompiledRollingMedians):
        np.testing.assert_array_equal(
            kind(values).compute_medians_and_mads(starts, ends), expected.T
        )


@pytest.mark.parametrize("window", [3, 10, 15, 31, 301])
def test_compiled_hampel_matches_reference(monkeypatch, window):
    rng = np.random.default_rng(window)
    sample = build_sample(rng.standard_t(2, size=(35_000 // (1 + window // 100), 1)).round(1))
    sample = replace(
        sample, group_indices=rng.integers(0, 50, sample.row_count, np.int32), group_count=50
    )
    detector = Hampel(window=window)
    reference_fit = detector.fit(sample)
    with_infinities = replace(
        sample, columns=[replace(sample.columns[0], values=sample.values.copy())]
    )
    with_infinities.values[::97] = np.inf
    reference = detector.detect(reference_fit, with_infinities)
    monkeypatch.setattr(medians, "MIN_CELLS_TO_COMPILE", 0)
    assert detector.fit(sample).stats.equals(reference_fit.stats)
    optimized = detector.detect(reference_fit, with_infinities)
    assert np.isfinite(reference.score).sum() > 10
    for name in ("flagged_rows", "lower", "upper", "score", "expected"):
        np.testing.assert_array_equal(getattr(optimized, name), getattr(reference, name))


def run_python(code, **environment):
    command = [sys.executable, "-W", "error", "-c", code]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_detect_defers_optional_imports_on_small_input():
    code = """
import sys, numpy
from benchmarks.matrices import DETECTORS, find_flagged_rows
from outlier_pipeline.rules.detectors.timeseries.hampel import Hampel
matrix = numpy.random.default_rng(0).normal(size=(5000, 2))
find_flagged_rows(DETECTORS["isolation_forest"](), matrix), find_flagged_rows(Hampel(), matrix)
print([name for name in ("numba", "scipy", "sklearn", "pykdtree") if name in sys.modules])
"""
    assert run_python(code) == "[]"


def test_compile_kernel_works_without_cache_location():
    code = """
import numpy
from outlier_pipeline.core.jit import compile_kernel
def double(values): values[0] *= 2
values = numpy.ones(1)
compile_kernel(double)(values)
print(values[0])
"""
    assert run_python(code) == "2.0"


def test_fits_and_scores_do_not_depend_on_the_thread_count():
    code = """
import hashlib, numpy
from benchmarks.matrices import DETECTORS, build_sample
correlated = numpy.random.default_rng(0).normal(size=(33_000, 3)).cumsum(axis=1)
sample, digest = build_sample(correlated), hashlib.sha256()
for kind in DETECTORS.values():
    fit = kind().fit(sample)
    for array in (*fit.arrays[0].values(), kind().detect(fit, sample, score_all=True).all_scores):
        digest.update(array.tobytes())
print(digest.hexdigest())
"""
    names = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    assert run_python(code, **dict.fromkeys(names, "1")) == run_python(
        code, **dict.fromkeys(names, "3")
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"gamma": 1e-9}, {"gamma": 1e9}, {"threshold": -0.2}, {"threshold": 1e200}, {"nu": 0.1}],
)
def test_svm_screening_preserves_detections(options):
    matrix = np.random.default_rng(0).standard_t(3, size=(8000, 3))
    detector = OneClassSvm(**options)
    fit = detector.fit(build_sample(matrix))
    matrix[0, 0], matrix[1, 1], matrix[2] = np.inf, 1e300, 40
    screened, reference = (
        detector.detect(fit, build_sample(matrix), score_all=b) for b in (False, True)
    )
    assert screened.flagged_rows.tolist() == reference.flagged_rows.tolist()
    assert screened.score.tolist() == reference.score.tolist()
    assert screened.note.to_list() == reference.note.to_list()


def test_svm_screening_skips_most_clean_rows():
    matrix = np.random.default_rng(0).normal(size=(5000, 3))
    fit = OneClassSvm().fit(build_sample(matrix))
    model, points = OneClassSvm().build_model(fit.arrays[0], 3, 5000), matrix.T
    assert (model.compute_score_upper_bounds(points) > model.score_points(points)).all()
    scores = model.score_candidates(points, fit["upper"][0], np.zeros(5000, bool))
    assert np.isfinite(scores).mean() < 0.05
