"""Five benchmarks against the fastest other tools, each with all cores.

Usage: python -m benchmarks.detectors [--size FRACTION] [--repeats N] [BENCHMARK...]
Needs coniferest, isotree, duckdb and pandas. A time is the median of the repeats after a warm-up.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.matrices import DETECTORS, build_sample, fit_and_detect
from benchmarks.timing import COMMAND, Process, compare_timings
from outlier_pipeline.rules.detectors.timeseries.hampel import Hampel

PIPELINE_NAME = "outlier_pipeline"
CORES = pl.thread_pool_size()

SPEC = """
input: data.parquet
output: out.parquet
rules:
  - {columns: numeric, detector: isolation_forest, action: drop, reason: Anomalous.}
"""
SCRIPT = """
import joblib, pandas as pd
from sklearn.ensemble import IsolationForest
frame = pd.read_parquet("data.parquet")
with joblib.parallel_config("threading", n_jobs=-1):
    scores = -IsolationForest(n_jobs=-1, random_state=0).fit(frame).score_samples(frame)
is_anomaly = scores > 0.6
frame[~is_anomaly].to_parquet("out.parquet")
frame[is_anomaly].assign(score=scores[is_anomaly]).to_csv("out.audit.csv")
"""


def generate_gaussian(row_count, column_count):
    return np.random.default_rng(0).normal(size=(row_count, column_count))


def prepare_forest(row_count, _directory):
    """Time scoring only. This package also scales, applies its threshold and explains each flag."""
    import coniferest.isoforest
    import isotree
    import joblib
    from sklearn.ensemble import IsolationForest

    matrix = generate_gaussian(row_count, 8)
    sample, detector = build_sample(matrix), DETECTORS["isolation_forest"]()
    fit = detector.fit(sample)
    sklearn_forest = IsolationForest(n_jobs=CORES, random_state=0).fit(matrix)
    coniferest_forest = coniferest.isoforest.IsolationForest(n_jobs=CORES, random_seed=0).fit(
        matrix
    )
    isotree_forest = isotree.IsolationForest(
        ntrees=100, sample_size=256, ndim=1, missing_action="fail", nthreads=CORES
    ).fit(matrix)

    def score_with_sklearn():
        with joblib.parallel_config("threading", n_jobs=CORES):
            sklearn_forest.score_samples(matrix)

    return {
        PIPELINE_NAME: lambda: detector.detect(fit, sample, score_all=True),
        "scikit-learn": score_with_sklearn,
        "coniferest": lambda: coniferest_forest.score_samples(matrix),
        "isotree": lambda: isotree_forest.predict(matrix),
    }


def prepare_lof(row_count, _directory):
    from sklearn.neighbors import LocalOutlierFactor

    matrix = generate_gaussian(row_count, 6)
    sample = build_sample(matrix)
    return {
        PIPELINE_NAME: lambda: fit_and_detect(DETECTORS["lof"](), sample),
        "scikit-learn": lambda: LocalOutlierFactor(n_jobs=CORES).fit_predict(matrix),
    }


def prepare_mahalanobis(row_count, _directory):
    from sklearn.covariance import MinCovDet

    matrix = generate_gaussian(row_count, 6) @ (np.eye(6) + 0.3)
    sample = build_sample(matrix)
    return {
        PIPELINE_NAME: lambda: fit_and_detect(DETECTORS["mahalanobis"](), sample),
        "MinCovDet": lambda: MinCovDet(random_state=0).fit(matrix).mahalanobis(matrix),
    }


def prepare_hampel(row_count, _directory):
    import duckdb

    values = generate_gaussian(row_count, 1)
    sample, database = build_sample(values), duckdb.connect(config={"threads": CORES})
    database.register(
        "frame", pl.DataFrame({"t": np.arange(row_count), "x": values[:, 0]}).to_arrow()
    )
    database.execute("SET enable_progress_bar = false; CREATE TABLE series AS FROM frame")
    query = """
        SELECT t FROM series
        WINDOW w AS (ORDER BY t ROWS BETWEEN 15 PRECEDING AND 15 FOLLOWING)
        QUALIFY abs(x - median(x) OVER w) > 3.5 / 0.6745 * mad(x) OVER w
    """
    return {
        PIPELINE_NAME: lambda: fit_and_detect(Hampel(window=31), sample),
        "DuckDB": lambda: database.execute(query).fetchnumpy(),
    }


def prepare_command(row_count, directory):
    """Whole processes, from Parquet to Parquet and an audit."""
    pl.DataFrame(generate_gaussian(row_count, 8)).write_parquet(directory / "data.parquet")
    (directory / "spec.yaml").write_text(SPEC)
    return {
        PIPELINE_NAME: Process(directory, COMMAND, "spec.yaml"),
        "scikit-learn script": Process(directory, sys.executable, "-c", SCRIPT),
    }


BENCHMARKS = {
    "forest": (prepare_forest, 1_000_000),
    "lof": (prepare_lof, 300_000),
    "mahalanobis": (prepare_mahalanobis, 100_000),
    "hampel": (prepare_hampel, 2_000_000),
    "command": (prepare_command, 5_000_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", metavar="BENCHMARK", help=", ".join(BENCHMARKS))
    parser.add_argument("--size", type=float, default=1, help="a fraction of the default rows")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.benchmarks) - set(BENCHMARKS):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    for name in arguments.benchmarks or BENCHMARKS:
        prepare, row_count = BENCHMARKS[name]
        row_count = max(int(row_count * arguments.size), 300)
        print(f"\n{name}, {row_count:,} rows")
        with tempfile.TemporaryDirectory() as directory:
            compare_timings(prepare(row_count, Path(directory)), arguments.repeats)


if __name__ == "__main__":
    main()
