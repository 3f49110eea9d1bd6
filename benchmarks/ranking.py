"""How well each multivariate detector ranks labelled anomalies, beside scikit-learn.

Usage: python -m benchmarks.ranking DIRECTORY [--seeds N]
DIRECTORY holds CSV files of numeric columns and a `label` that is 1 for an anomaly.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.matrices import (
    DETECTORS,
    build_sample,
    create_sklearn_estimator,
    encode_features,
    fit_and_detect,
    format_markdown_table,
)
from outlier_pipeline.core.errors import DataError


def score_with_sklearn(name, matrix, seed):
    # scikit-learn has no knn detector, so knn is compared with its isolation forest.
    model = create_sklearn_estimator("isolation_forest" if name == "knn" else name, seed)
    with warnings.catch_warnings(action="ignore"):
        model.fit(matrix)
    return -(model.negative_outlier_factor_ if name == "lof" else model.score_samples(matrix))


def iter_auc_rows(path, seeds):
    table = pl.read_csv(path, infer_schema_length=None)
    labels, raw = table["label"].to_numpy(), table.drop("label").to_numpy()
    sample = build_sample(raw)
    features = encode_features(raw)
    for name, detector_class in DETECTORS.items():
        # scikit-learn's LOF and SVM take no seed.
        peer_seed_count = 1 if name in ("lof", "one_class_svm") else seeds
        try:
            pipeline_scores = [
                fit_and_detect(detector_class(seed=s), sample, score_all=True).all_scores
                for s in range(seeds)
            ]
        except DataError as error:
            print(f"{path.stem} is skipped for {name}: {error}")
            continue
        scores = {
            "ours": pipeline_scores,
            "scikit-learn, same features": [
                score_with_sklearn(name, features, s) for s in range(peer_seed_count)
            ],
            "scikit-learn, raw columns": [
                score_with_sklearn(name, raw, s) for s in range(peer_seed_count)
            ],
        }
        means = {
            name: np.mean([roc_auc_score(labels, s) for s in runs]) for name, runs in scores.items()
        }
        yield {"detector": name, "file": path.stem, **means}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    paths = sorted(arguments.directory.glob("*.csv"))
    if not paths:
        parser.error(f"no CSV file in {arguments.directory}")
    table = pl.DataFrame(row for path in paths for row in iter_auc_rows(path, arguments.seeds))
    means = table.group_by("detector").agg(pl.len().alias("files"), pl.col(pl.Float64).mean())
    print(format_markdown_table(table.sort("detector", "file"), "{:.3f}"), end="\n\n")
    print(format_markdown_table(means.sort("detector"), "{:.3f}"))


if __name__ == "__main__":
    main()
