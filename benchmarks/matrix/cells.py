"""The cells of the matrix: each is a table, some rules, a format and a command."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl


def generate_measurements(row_count):
    """Return a table unlike that of benchmarks.yardstick, on which the engine was tuned."""
    rng = np.random.default_rng(1)
    site = rng.integers(0, max(2, min(300, row_count // 50)), row_count)

    def add_spikes(values):
        return np.where(rng.random(row_count) < 0.003, values * 8, values).round(3)

    x = add_spikes(rng.gamma(20, 2, row_count))
    x[::997] = 999
    return pl.DataFrame(
        {
            "id": np.arange(row_count),
            "site": pl.Series(site).cast(pl.String) + "-north",
            "state": rng.choice(["idle", "running", "in service"], row_count),
            "x": x,
            "y": add_spikes(rng.normal(50, 5, row_count)),
            "z": add_spikes(rng.normal(10, 1, row_count)),
            "sparse": pl.Series(rng.normal(5, 1, row_count).round(2)).scatter(
                np.arange(0, row_count, 50), None
            ),
            "count": rng.poisson(30, row_count),
        }
    )


def generate_wide_table(row_count, column_count=200):
    """Return a table with a tenth of `row_count` rows, but at least 1,000 where possible."""
    values = np.random.default_rng(2).standard_t(
        8, (max(row_count // 10, min(row_count, 1000)), column_count)
    )
    return pl.DataFrame(values.round(3), [f"c{i}" for i in range(column_count)], orient="row")


def generate_groups(row_count, count):
    groups = np.random.default_rng(3).permutation(row_count) % max(1, min(count, row_count // 4))
    return generate_measurements(row_count).with_columns(
        site="G" + pl.Series(groups).cast(pl.String)
    )


def generate_long_text(row_count):
    words = pl.Series([f"Remark {i}, which goes on. " * 16 for i in range(1000)])
    return generate_measurements(row_count).with_columns(
        remark=words.gather(np.arange(row_count) % 1000)
    )


def generate_invalid_cells(row_count):
    text = pl.col("y").cast(pl.String)
    return generate_measurements(row_count).with_columns(
        y=pl.when(pl.col("id") % 500 == 499).then(pl.lit("ask")).otherwise(text)
    )


def generate_text_errors(row_count):
    """Add `label`, with whitespace, case and spelling errors, and `day`, with impossible dates."""
    labels = ["Lisbon", "Madrid", "Marseille"] * 200 + ["Madrid ", "LISBON", "Marsielle", "Porto"]
    days = [f"2024-01-{day:02}" for day in range(1, 32)] * 20 + ["2024-02-30"]
    rng = np.random.default_rng(4)
    return generate_measurements(row_count).with_columns(
        label=pl.Series(labels).gather(rng.integers(0, len(labels), row_count)),
        day=pl.Series(days).gather(rng.integers(0, len(days), row_count)),
    )


@dataclass(frozen=True)
class Cell:
    rules: list[dict]
    peers: tuple[str, ...] = ("polars",)
    table: Callable[[int], pl.DataFrame] = generate_measurements
    format: str = "csv"
    command: str = "run"
    write_options: dict = field(default_factory=dict)
    max_rows: int | None = None

    @property
    def interfaces(self):
        if self.format == "pandas":
            return ["python"]
        is_plain = self.format == "csv" and not self.write_options
        has_call = is_plain and self.command in ("run", "check", "fit", "locked")
        return ["command", "python"] if has_call else ["command"]


def build_rule(detector, action="keep", column="x", **options):
    named = {"columns": column} if isinstance(column, list) else {"column": column}
    detector_option = {"detector": detector} if detector else {}
    return {**detector_option, "action": action, "reason": "Benchmark.", **named, **options}


def build_wide_rules(columns):
    return [build_rule("iqr", "cap", [f"c{i}" for i in range(columns)], threshold=3)]


def build_multi_rule_cell(count):
    def build_nth_rule(i):
        return build_rule(("iqr", "zscore")[i % 2], "cap", XYZ[i % 3], threshold=9 - 5 * i / count)

    return Cell([build_nth_rule(i) for i in range(count)])


def build_grouped_cell(count):
    grouped = build_rule(
        "iqr", "cap", group_by="site", min_group_size=3, min_spread=1, threshold=0.5
    )
    return Cell([grouped], table=partial(generate_groups, count=count))


def build_text_cell(detector, action="keep", column="label", peers=("polars",), **options):
    return Cell([build_rule(detector, action, column, **options)], peers, generate_text_errors)


CITIES = ["Lisbon", "Madrid", "Marseille"]
UNIVARIATE_PEERS = ("polars", "duckdb", "feature-engine")
XYZ = ["x", "y", "z"]
CAP = [build_rule("iqr", "cap", threshold=3)]
CELLS = {
    "range": Cell([build_rule("range", min=0, max=200)], ("polars", "duckdb")),
    "sentinel": Cell([build_rule("sentinel", values=[999])]),
    "not_numeric": Cell([build_rule("not_numeric", column="y")], table=generate_invalid_cells),
    "missing": Cell([build_rule("missing", column="sparse")]),
    "condition": Cell([build_rule("condition", when="x > 3 * y")]),
    "zscore": Cell([build_rule("zscore", threshold=3)], UNIVARIATE_PEERS),
    "modified_zscore": Cell([build_rule("modified_zscore", threshold=3.5)], UNIVARIATE_PEERS),
    "iqr": Cell([build_rule("iqr", threshold=3)], UNIVARIATE_PEERS),
    "percentile": Cell([build_rule("percentile")], UNIVARIATE_PEERS),
    "adjusted_iqr": Cell([build_rule("adjusted_iqr", threshold=3)]),
    "gesd": Cell([build_rule("gesd")]),
    "hampel": Cell([build_rule("hampel")], ("duckdb",)),
    "mahalanobis": Cell([build_rule("mahalanobis", column=XYZ)], ("scikit-learn",)),
    "isolation_forest": Cell([build_rule("isolation_forest", column=XYZ)], ("scikit-learn",)),
    "lof": Cell([build_rule("lof", column=XYZ)], ("scikit-learn",), max_rows=500_000),
    "one_class_svm": Cell([build_rule("one_class_svm", column=XYZ)], ("scikit-learn",)),
    "knn": Cell([build_rule("knn", column=XYZ)], ("scikit-learn", "pyod")),
    "duplicate": build_text_cell("duplicate", "drop", ["site", "label", "x"]),
    "allowed_values": build_text_cell("allowed_values", values=CITIES),
    "pattern": build_text_cell("pattern", regex="[A-Z][a-z]+"),
    "not_date": build_text_cell("not_date", column="day"),
    "rare": build_text_cell("rare", min_frequency=0.01),
    "whitespace": build_text_cell("whitespace", "repair"),
    "category_variant": build_text_cell("category_variant", "repair", peers=()),
    "replace": build_text_cell(
        "allowed_values", "replace", values=CITIES, mapping={"Porto": "Lisbon"}
    ),
    "cellwise": Cell([build_rule("cellwise", "repair", XYZ)], ()),
    "seasonal": Cell([build_rule("seasonal", "impute", "y")], ()),
    "drop": Cell([build_rule("iqr", "drop", threshold=3)], UNIVARIATE_PEERS),
    "cap": Cell(CAP, UNIVARIATE_PEERS),
    "set_null": Cell([build_rule("iqr", "set_null", threshold=3)], ("polars", "duckdb")),
    "impute": Cell([build_rule("iqr", "impute", threshold=3)]),
    **{name: Cell([build_rule(None, name)]) for name in ("log", "log1p")},
    **{
        name: Cell([build_rule(None, name)], ("scikit-learn",))
        for name in ("box_cox", "yeo_johnson")
    },
    **{name: Cell(CAP, format=name) for name in ("tsv", "csv.gz", "csv.zst", "german.csv")},
    **{name: Cell(CAP, format=name) for name in ("parquet", "arrow", "jsonl")},
    "sqlite": Cell(CAP, format="db"),
    "pandas": Cell(CAP, ("feature-engine",), format="pandas"),
    "xlsx": Cell(CAP, format="xlsx", max_rows=50_000),
    **{name: Cell(CAP, command=name) for name in ("check", "fit", "diff", "export", "locked")},
    **{name: Cell(CAP, (), command=name) for name in ("report", "suggest", "validate", "schema")},
    "200 columns": Cell(build_wide_rules(200), table=generate_wide_table),
    "50 rules": build_multi_rule_cell(50),
    "500,000 groups": build_grouped_cell(500_000),
    "a third flagged": Cell([build_rule("range", "cap", "y", max=52.15)], ("polars", "duckdb")),
    "every cell quoted": Cell(CAP, ("polars", "duckdb"), write_options={"quote_style": "always"}),
    "long text": Cell(CAP, ("polars", "duckdb"), table=generate_long_text),
}
