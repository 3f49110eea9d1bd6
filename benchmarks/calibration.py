"""False alarms and recall of the multivariate detectors' default thresholds.

Usage: python -m benchmarks.calibration [--repeats N] [--detectors NAME...] [--no-peers] [--cells]
"""

import argparse
import itertools
import warnings

import numpy as np
import polars as pl

from benchmarks.matrices import (
    DETECTORS,
    create_sklearn_estimator,
    find_flagged_rows,
    format_markdown_table,
)

DISTRIBUTIONS = ("gaussian", "uniform", "clustered", "lognormal")
ROW_COUNTS = (200, 1_000, 10_000)
COLUMN_COUNTS = (2, 3, 5, 10)
ANOMALY_FRACTION = 0.01
SHIFT_SIGMAS = 10


def generate_inliers(distribution, row_count, column_count, rng):
    if distribution == "uniform":
        return rng.uniform(size=(row_count, column_count))
    if distribution == "lognormal":
        return rng.lognormal(size=(row_count, column_count))
    noise = rng.normal(size=(row_count, column_count))
    if distribution == "clustered":
        cluster = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])
        spreads = rng.uniform(0.5, 1.5, (3, 1))
        return rng.uniform(-10, 10, (3, column_count))[cluster] + noise * spreads[cluster]
    correlation = rng.choice([0, 0.5])
    return (1 - correlation) ** 0.5 * noise + correlation**0.5 * rng.normal(size=(row_count, 1))


def inject_anomalies(matrix, rng):
    """Shift the first 1% of the rows by 10σ in every column, in one or in random directions."""
    count, column_count = int(ANOMALY_FRACTION * len(matrix)), matrix.shape[1]
    signs = rng.choice([-1, 1], (rng.choice([1, count]), column_count))
    contaminated = matrix.copy()
    contaminated[:count] += SHIFT_SIGMAS * matrix.std(axis=0) * signs
    return contaminated, count


def detect_with_pipeline(name, matrix):
    return find_flagged_rows(DETECTORS[name](), matrix)


def detect_with_sklearn(name, matrix):
    with warnings.catch_warnings(action="ignore"):
        return np.flatnonzero(create_sklearn_estimator(name).fit_predict(matrix) == -1)


def measure_rates(detect, name, distribution, row_count, column_count, repeats):
    """Return the mean false positive rate on clean data and the mean recall of anomalies."""
    false_positive_rates, recalls = [], []
    for seed in range(repeats):
        rng = np.random.default_rng(
            [seed, row_count, column_count, DISTRIBUTIONS.index(distribution)]
        )
        matrix = generate_inliers(distribution, row_count, column_count, rng)
        false_positive_rates.append(len(detect(name, matrix)) / row_count)
        contaminated, count = (
            inject_anomalies(matrix, rng) if row_count * ANOMALY_FRACTION >= 1 else (matrix, 0)
        )
        if count:
            recalls.append(np.count_nonzero(detect(name, contaminated) < count) / count)
    return {
        "alarms": np.mean(false_positive_rates),
        "recall": np.mean(recalls) if recalls else None,
    }


def iter_cases(names, repeats, peers):
    for name, distribution, row_count, column_count in itertools.product(
        names, DISTRIBUTIONS, ROW_COUNTS, COLUMN_COUNTS
    ):
        cell = {"detector": name, "shape": distribution, "rows": row_count, "width": column_count}
        # Small tables vary more, and cost less.
        repeat_count = max(2, repeats * ROW_COUNTS[0] // row_count)
        yield {
            **cell,
            "implementation": "ours",
            **measure_rates(
                detect_with_pipeline, name, distribution, row_count, column_count, repeat_count
            ),
        }
        if peers and name != "knn" and row_count == ROW_COUNTS[1]:
            yield {
                **cell,
                "implementation": "scikit-learn",
                **measure_rates(
                    detect_with_sklearn, name, distribution, row_count, column_count, 2
                ),
            }
    for column_count in COLUMN_COUNTS if "mahalanobis" in names else ():
        cell = {
            "detector": "mahalanobis",
            "shape": "gaussian, 50 rows",
            "rows": 50,
            "width": column_count,
        }
        yield {
            **cell,
            "implementation": "ours",
            **measure_rates(
                detect_with_pipeline, "mahalanobis", "gaussian", 50, column_count, repeats
            ),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30, help="tables per cell at 200 rows")
    parser.add_argument("--detectors", nargs="+", choices=DETECTORS, default=list(DETECTORS))
    parser.add_argument("--no-peers", action="store_true", help="skip scikit-learn")
    parser.add_argument("--cells", action="store_true", help="print every size and width")
    arguments = parser.parse_args()
    table = pl.DataFrame(iter_cases(arguments.detectors, arguments.repeats, not arguments.no_peers))
    if not arguments.cells:
        false_positive_rates, recall = pl.col("alarms"), pl.col("recall")
        is_ours = pl.col("implementation") == "ours"
        table = table.group_by("detector", "shape", maintain_order=True).agg(
            false_positive_rates.filter(is_ours).mean().alias("false alarms"),
            false_positive_rates.filter(is_ours).max().alias("worst cell"),
            recall.filter(is_ours).min().alias("worst recall"),
            false_positive_rates.filter(~is_ours).mean().alias("scikit-learn's false alarms"),
            recall.filter(~is_ours).min().alias("its worst recall"),
        )
    print(format_markdown_table(table, "{:.2%}"))


if __name__ == "__main__":
    main()
