"""Equivalent scripts using other libraries. Each peer returns the cleaned table and an audit.

Run with PEER FORMAT COMMAND, it is one whole process, on rules.json and the data beside it.
A peer imports only its own libraries.
"""

import json
import sys
from pathlib import Path

MAX_FIT_ROWS = 2000
"""The sample size for models that, like this package's, cannot fit on all rows."""


def build_polars_bounds(frame, rule, name):
    import polars as pl

    x, detector, t = pl.col(name), rule["detector"], rule.get("threshold")
    q1, q3 = x.quantile(0.25, "linear"), x.quantile(0.75, "linear")
    if detector == "zscore":
        return x.mean() - t * x.std(0), x.mean() + t * x.std(0)
    if detector == "modified_zscore":
        half_width = t * (x - x.median()).abs().median() / 0.6745
        return x.median() - half_width, x.median() + half_width
    if detector == "percentile":
        return x.quantile(0.01, "linear"), x.quantile(0.99, "linear")
    if detector == "gesd":
        return tuple(map(pl.lit, compute_gesd_range(frame[name].to_numpy())))
    low = high = 1
    if detector == "adjusted_iqr":
        import numpy as np
        from statsmodels.stats.stattools import medcouple

        skew = float(medcouple(frame[name].head(MAX_FIT_ROWS).to_numpy()))
        low, high = np.exp([-4 * skew, 3 * skew] if skew >= 0 else [-3 * skew, 4 * skew])
    spread = (q3 - q1).clip(rule.get("min_spread", 0))
    return q1 - t * low * spread, q3 + t * high * spread


def compute_gesd_range(x):
    import numpy as np
    from scipy.special import stdtrit

    inliers = x
    for _ in range(10):
        n, deviations = len(x), np.abs(x - x.mean())
        t = stdtrit(n - 2, 1 - 0.05 / (2 * n))
        is_outlier = deviations.max() / x.std(ddof=1) > (n - 1) * t / np.sqrt((n - 2 + t * t) * n)
        x = np.delete(x, deviations.argmax())
        inliers = x if is_outlier else inliers
    return inliers.min(), inliers.max()


def build_polars_flags(frame, rule, names):
    """Return `frame`, with any group bounds joined on, and each column's flag and bounds."""
    import polars as pl

    x, detector = pl.col(names[0]), rule["detector"]
    flags = {
        "sentinel": lambda: x.is_in(list(map(float, rule["values"]))),
        "missing": x.is_null,
        "not_numeric": lambda: x.cast(pl.Float64, strict=False).is_null() & x.is_not_null(),
        "condition": lambda: pl.sql_expr(rule["when"]),
        "allowed_values": lambda: ~x.str.strip_chars().is_in(rule["values"]),
        "pattern": lambda: ~x.str.contains(f"^{rule['regex']}$"),
        "not_date": lambda: x.str.to_date("%F", strict=False).is_null() & x.is_not_null(),
        "rare": lambda: pl.len().over(x.str.strip_chars()) < rule["min_frequency"] * frame.height,
        "whitespace": lambda: x.str.contains(r"^\s|\s$|\s\s"),
    }
    if detector in flags:
        return frame, [(flags[detector](), None, None)]
    if detector == "duplicate":
        frame = frame.with_columns(is_repeat=~pl.struct(names).is_first_distinct())
        return frame, [(pl.col("is_repeat"), None, None)]
    if detector == "range":
        bounds = [(rule.get("min", -1e300), rule["max"])]
    elif group := rule.get("group_by"):
        lower, upper = build_polars_bounds(frame, rule, names[0])
        group_bounds = frame.group_by(group).agg(lo=lower, hi=upper)
        frame = frame.join(group_bounds, on=group, how="left", maintain_order="left")
        bounds = [(pl.col("lo"), pl.col("hi"))]
    else:
        sides = [side for name in names for side in build_polars_bounds(frame, rule, name)]
        row = frame.select(side.alias(str(i)) for i, side in enumerate(sides)).row(0)
        bounds = list(zip(row[::2], row[1::2], strict=True))
    return frame, [(~pl.col(n).is_between(*b), *b) for n, b in zip(names, bounds, strict=True)]


def run_polars(frame, rules):
    import polars as pl

    columns, audit = frame.columns, []
    frame = frame.with_row_index("row", 1)
    for rule in rules:
        names, action = rule.get("columns") or [rule["column"]], rule["action"]
        if "detector" not in rule:
            frame = frame.with_columns(getattr(pl.col(names), action)())
            audit.append(pl.DataFrame({"column": names}))
            continue
        frame, flags = build_polars_flags(frame, rule, names)
        edits, entries = [], []
        for name, (flag, lower, upper) in zip(names[: len(flags)], flags, strict=True):
            x = pl.col(name)
            if action == "repair":
                edits.append(x.str.strip_chars().str.replace_all(r"\s\s+", " "))
            elif action == "replace":
                edits.append(x.replace(rule["mapping"]))
            elif action == "cap":
                edits.append(x.clip(lower, upper))
            elif action in ("set_null", "impute"):
                fill_value = x.filter(~flag).median() if action == "impute" else None
                edits.append(pl.when(flag).then(fill_value).otherwise(x).alias(name))
            flagged = frame.lazy().filter(flag)
            entries.append(
                flagged.select("row", column=pl.lit(name), value=x, lower=lower, upper=upper)
            )
        audit += pl.collect_all(entries)
        frame = frame.filter(~flags[0][0]) if action == "drop" else frame.with_columns(edits)
    return frame.select(columns), pl.concat(audit)


def run_models(frame, rules, library="scikit-learn"):
    """Run a model-based rule. Polars reads and writes, since that is a user's fastest option."""
    import numpy as np
    import polars as pl

    [rule] = rules
    if "detector" not in rule:
        from sklearn.preprocessing import PowerTransformer

        transformer = PowerTransformer(rule["action"].replace("_", "-"))
        values = transformer.fit_transform(frame.select("x").to_numpy())[:, 0]
        return frame.with_columns(x=values), pl.DataFrame({"lambda": transformer.lambdas_})
    points = frame.select(rule["columns"]).to_numpy()
    points = (points - points.mean(axis=0)) / points.std(axis=0)
    scores = compute_model_scores(rule["detector"], points, library)
    flagged = frame.with_row_index("row", 1).with_columns(score=scores)
    return frame, flagged.filter(scores > np.quantile(scores, 0.99))


def compute_model_scores(detector, points, library):
    import joblib

    if library == "pyod":
        from pyod.models.knn import KNN

        model = KNN(n_neighbors=10, method="mean", n_jobs=-1).fit(points[:256])
        return model.decision_function(points)
    if detector == "mahalanobis":
        from sklearn.covariance import MinCovDet

        return MinCovDet(random_state=0).fit(points[:MAX_FIT_ROWS]).mahalanobis(points)
    if detector == "isolation_forest":
        from sklearn.ensemble import IsolationForest

        with joblib.parallel_config("threading", n_jobs=-1):
            return -IsolationForest(n_jobs=-1, random_state=0).fit(points).score_samples(points)
    if detector == "one_class_svm":
        from sklearn.svm import OneClassSVM

        return -OneClassSVM(nu=0.05).fit(points[:MAX_FIT_ROWS]).score_samples(points)
    from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

    if detector == "lof":
        return -LocalOutlierFactor(n_jobs=-1).fit(points).negative_outlier_factor_
    return (
        NearestNeighbors(n_neighbors=10, n_jobs=-1).fit(points[:256]).kneighbors(points)[0].mean(1)
    )


def run_feature_engine(frame, rules):
    import pandas as pd
    from feature_engine.outliers import Winsorizer

    [rule] = rules
    method = {"zscore": "gaussian", "modified_zscore": "mad", "percentile": "quantiles"}
    winsorizer = Winsorizer(
        method.get(rule["detector"], "iqr"), "both", rule.get("threshold", 0.01), variables="x"
    )
    capped = winsorizer.fit_transform(frame)
    changed = capped.x != frame.x
    audit = pd.DataFrame({"value": frame.x[changed], "new": capped.x[changed]})
    return {"keep": frame, "cap": capped, "drop": frame[~changed]}[rule["action"]], audit


def build_duckdb_queries(rules):
    """Return the queries for the cleaned table and the audit of a table `t`."""
    [rule] = rules
    x, t = rule["column"], rule.get("threshold", 3.5)
    if rule["detector"] == "hampel":
        window = "WINDOW w AS (ORDER BY id ROWS BETWEEN 5 PRECEDING AND 5 FOLLOWING)"
        spikes = f"abs(x - median(x) OVER w) > {t} / 0.6745 * mad(x) OVER w"
        return "FROM t", f"SELECT id, x FROM t {window} QUALIFY {spikes}"
    bounds = {
        "range": f"{rule.get('min', -1e300)} lo, {rule.get('max')} hi",
        "zscore": f"m - r lo, m + r hi FROM (SELECT avg(x) m, {t} * stddev_pop(x) r FROM t)",
        "modified_zscore": "m - r lo, m + r hi "
        f"FROM (SELECT median(x) m, {t} / 0.6745 * mad(x) r FROM t)",
        "percentile": "q[1] lo, q[2] hi FROM (SELECT quantile_cont(x, [0.01, 0.99]) q FROM t)",
        "iqr": f"q[1] - {t} * (q[2] - q[1]) lo, q[2] + {t} * (q[2] - q[1]) hi "
        "FROM (SELECT quantile_cont(x, [0.25, 0.75]) q FROM t)",
    }[rule["detector"]]
    inside = f"{x} BETWEEN lo AND hi"
    cleaned = {
        "keep": "FROM t",
        "drop": f"SELECT t.* FROM t, b WHERE {inside}",
        "cap": f"SELECT t.* REPLACE (least(greatest({x}, lo), hi) AS {x}) FROM t, b",
        "set_null": f"SELECT t.* REPLACE (CASE WHEN {inside} THEN {x} END AS {x}) FROM t, b",
    }[rule["action"]]
    audit = f"SELECT id, {x}, lo, hi FROM t, b WHERE NOT {inside}"
    return cleaned, f"CREATE TABLE b AS SELECT {bounds}; {audit}"


def run_duckdb(frame, rules, *, to_files=False):
    import duckdb

    database = duckdb.connect()
    if to_files:
        database.execute("CREATE TABLE t AS FROM 'in.csv'")
    else:
        database.register("t", frame)
    cleaned, audit = map(str, build_duckdb_queries(rules))
    audit = database.sql(audit)
    if to_files:
        return database.sql(cleaned).write_csv("out.csv"), audit.write_csv("out.audit.csv")
    return database.sql(cleaned).pl(), audit.pl()


PEERS = {
    "polars": run_polars,
    "duckdb": run_duckdb,
    "feature-engine": run_feature_engine,
    "scikit-learn": run_models,
    "pyod": lambda frame, rules: run_models(frame, rules, "pyod"),
}


def run_peer(peer, frame, rules, command):
    """Return what `command` requires: the cleaned table and the audit, or only counts or bounds."""
    [rule, *_] = rules
    if command in ("fit", "export"):
        return frame.select(
            b.alias(str(i)) for i, b in enumerate(build_polars_bounds(frame, rule, "x"))
        )
    if command == "locked":
        rules = [rule | {"detector": "range", "min": -8.5, "max": 87.5}]
    cleaned, audit = PEERS[peer](frame, rules)
    if command == "diff":
        other = run_polars(frame, [rule | {"threshold": 2}])[1]
        return other.join(audit, on="row", how="anti").height
    return audit.height if command == "check" else (cleaned, audit)


_METHODS = {"parquet": "parquet", "arrow": "ipc", "jsonl": "ndjson", "xlsx": "excel"}
_DIALECTS = {"tsv": {"separator": "\t"}, "german.csv": {"separator": ";", "decimal_comma": True}}
_COMPRESSIONS = {"csv.gz": "gzip", "csv.zst": "zstd", "parquet": "snappy", "arrow": "lz4"}
"""The codecs that this package uses."""


def read_frame(file_format, **options):
    import polars as pl

    if file_format == "db":
        return pl.read_database_uri("SELECT * FROM t", "sqlite:///in.db", engine="adbc")
    options |= _DIALECTS.get(file_format, {})
    return getattr(pl, f"read_{_METHODS.get(file_format, 'csv')}")(f"in.{file_format}", **options)


def write_frame(frame, path, **options):
    file_format = Path(path).name.split(".", 1)[1]
    if file_format == "db":
        frame.write_database("t", f"sqlite:///{path}", engine="adbc")
        return
    options |= _DIALECTS.get(file_format, {})
    options |= {"compression": _COMPRESSIONS[file_format]} if file_format in _COMPRESSIONS else {}
    getattr(frame, f"write_{_METHODS.get(file_format, 'csv')}")(path, **options)


def main(peer, file_format, command):
    rules = json.loads(Path("rules.json").read_text())
    if peer == "duckdb":
        run_duckdb(None, rules, to_files=True)
    elif peer == "feature-engine":
        import pandas as pd

        cleaned, audit = run_feature_engine(pd.read_csv("in.csv"), rules)
        cleaned.to_csv("out.csv", index=False)
        audit.to_csv("out.audit.csv")
    elif command in ("run", "locked"):
        has_invalid_cells = rules[0].get("detector") == "not_numeric"
        frame = read_frame(
            file_format, **({"schema_overrides": {"y": str}} if has_invalid_cells else {})
        )
        cleaned, audit = run_peer(peer, frame, rules, command)
        write_frame(cleaned, f"out.{file_format}")
        audit.write_csv("out.audit.csv")
    else:
        print(run_peer(peer, read_frame("csv", columns=["x"]), rules, command))


if __name__ == "__main__":
    main(*sys.argv[1:])
