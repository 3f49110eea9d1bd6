"""A seeded table with skewed groups, and rules that use every detector on it."""

from itertools import pairwise

import numpy as np
import polars as pl

ROW_COUNT = 3000
FILE_OFFSETS = [0, 0, 40, 1700, 1700, 1701, ROW_COUNT]
"""The row offsets at which the table is split into files, two of which have no rows."""

SERIES = {"group_by": "kind", "order_by": "id"}
RULES = [
    {"column": "typed", "detector": "not_numeric", "action": "set_null"},
    {"column": "a", "detector": "sentinel", "values": [999], "action": "drop", "name": "code"},
    {"column": "b", "detector": "range", "min": -3, "action": "cap"},
    {"column": "b", "detector": "missing", "action": "impute", "group_by": "shop"},
    {"detector": "condition", "when": "a > 50 + b * 9", "action": "keep"},
    {"column": "a", "detector": "hampel", "group_by": "shop", "order_by": "id", "action": "impute"}
    | {"score_column": "spike"},
    {"columns": ["b", "typed"], "detector": "zscore", "threshold": 2.5, "action": "cap"},
    {"columns": ["a", "c", "price"], "given": ["kind"], "detector": "cellwise", "action": "keep"},
    {"column": "price", "detector": "mad", "scale": "log", "group_by": ["shop", "kind"]}
    | {"small_groups": "overall", "action": "cap", "flag_column": "odd"},
    {
        "columns": "numeric",
        "except": ["typed"],
        "detector": "iqr",
        "threshold": 3,
        "action": "keep",
    },
    {"column": "c", "detector": "seasonal", "action": "keep", **SERIES},
    {"column": "c", "detector": "level_shift", "threshold": 2, "action": "keep", **SERIES},
    {"column": "c", "detector": "rate_of_change", "max_change": 20, "action": "keep", **SERIES},
    {"column": "typed", "detector": "flatline", "window": 3, "action": "keep", **SERIES},
    {"column": "id", "detector": "gap", "max_gap": 8, "group_by": "kind", "action": "keep"},
    {"column": "c", "detector": "percentile", "fit_where": "kind = 'x'", "action": "keep"},
    {"column": "price", "detector": "adjusted_iqr", "group_by": "shop", "action": "keep"},
    {"column": "c", "detector": "gesd", "where": "kind = 'y'", "action": "drop"},
    {"columns": ["a", "b", "c"], "detector": "mahalanobis", "group_by": "kind", "action": "keep"},
    {"columns": ["a", "c", "kind"], "detector": "isolation_forest", "action": "keep"},
    {"columns": ["a", "c"], "detector": "lof", "action": "keep", "store_rows": True},
    {"columns": ["a", "c"], "detector": "one_class_svm", "action": "keep", "store_rows": True},
    {"columns": ["b", "c"], "detector": "knn", "action": "drop", "store_rows": True},
    {"column": "day", "detector": "not_date", "action": "set_null"},
    {"column": "city", "detector": "whitespace", "action": "repair"},
    {"column": "city", "detector": "category_variant", "group_by": "kind", "action": "repair"},
    {
        "column": "city",
        "detector": "allowed_values",
        "values": ["Lisbon", "Madrid"],
        "action": "replace",
        "mapping": {"Mardid": "Madrid"},
    },
    {
        "column": "city",
        "detector": "pattern",
        "regex": "[A-Za-z]+",
        "action": "impute",
        "with": "mode",
    },
    {"column": "shop", "detector": "rare", "min_count": 10, "action": "keep"},
    {
        "columns": ["typed", "shop", "city"],
        "detector": "duplicate",
        "keep": "last",
        "order_by": "c",
        "action": "keep",
    },
    {"column": "price", "action": "box_cox", "into": "scaled"},
    {"column": "price", "action": "log"},
]


def spec(rules=RULES, **settings):
    exceptions = [{"key": 100, "reason": "Real."}, {"key": 2000, "reason": "Real too."}]
    rules = [rule | {"reason": "Test."} for rule in rules]
    return {"key": "id", "rules": rules, "exceptions": exceptions, **settings}


def build_table():
    random = np.random.default_rng(7)

    def add_spikes(values, factor):
        return np.where(random.random(ROW_COUNT) < 0.01, values * factor, values).round(2)

    a = add_spikes(random.normal(20, 2, ROW_COUNT), 9)
    a[::100] = 999
    b = random.normal(0, 1, ROW_COUNT).round(2)
    b[::37] = np.nan
    typed = random.normal(5, 1, ROW_COUNT).round(1).astype(str)
    typed[::211] = "ask"
    shop = np.minimum(random.zipf(1.6, ROW_COUNT), 40)
    return pl.DataFrame(
        {
            "id": np.arange(ROW_COUNT),
            "shop": [None if number == 3 else f"s{number}" for number in shop],
            "kind": random.choice(["x", "y"], ROW_COUNT),
            "a": a,
            "b": b,
            "c": add_spikes(random.normal(100, 5, ROW_COUNT), 3),
            "price": add_spikes(random.lognormal(3, 0.2, ROW_COUNT), 100),
            "typed": typed,
            "day": np.where(np.arange(ROW_COUNT) % 301, "2024-01-31", "2024-02-30"),
            "city": np.resize(
                ["Lisbon", "Madrid"] * 150 + ["Madrid ", "LISBON", "Mardid", "?"], ROW_COUNT
            ),
        },
        nan_to_null=True,
    )


def write_files(directory, extension, frame=None):
    frame = build_table() if frame is None else frame
    directory.mkdir()
    for number, (start, stop) in enumerate(pairwise(FILE_OFFSETS)):
        getattr(frame[start:stop], f"write_{extension}")(directory / f"part{number}.{extension}")
    return directory


def read_parquet_contents(path):
    """The types and values, which do not depend on row group boundaries."""
    frame = pl.read_parquet(path)
    return repr((frame.schema, frame.rows()))


def written(directory):
    """Return the content of every file except the summary, which contains its own paths."""
    files = [path for path in sorted(directory.rglob("*")) if path.is_file()]
    return {
        str(path.relative_to(directory)): read_parquet_contents(path)
        if path.suffix == ".parquet"
        else path.read_bytes()
        for path in files
        if "summary" not in path.name
    }
