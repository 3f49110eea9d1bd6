"""Time `run-pipeline` against equivalent hand-written scripts.

    python -m benchmarks.yardstick [ROWS] [csv|parquet] [PEER...]

Five rules on a seeded 12-column sales table, as whole processes in one run. Every
implementation writes the cleaned table and an audit, and the audits must agree in length.
Peers: polars (hand-written), pandas (with feature-engine).
Needs GNU time and the extra `benchmarks`.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import COMMAND, Process, compare_timings

SPEC = """
rules:
  - {column: age, detector: range, min: 0, max: 120, action: drop, reason: Impossible.}
  - {column: unit_price, detector: mad, group_by: product, min_group_size: 3, min_spread: 0.01,
     action: cap, reason: Typo.}
  - {column: ship_days, detector: iqr, threshold: 3, action: cap, reason: Lost parcel.}
  - {column: quantity, detector: percentile, upper: 99.8%, action: cap, reason: Wholesale.}
  - {column: amount, detector: zscore, action: keep, reason: Worth a look.}
"""


def generate_sales(path: str, row_count: int) -> None:
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    product = rng.zipf(1.3, row_count) % max(2, min(2000, row_count // 200))
    price = rng.lognormal(3, 1, 2000)[product] * rng.lognormal(0, 0.08, row_count)
    price = np.where(rng.random(row_count) < 0.002, price * 10, price).round(2)
    quantity = np.where(rng.random(row_count) < 0.001, 500, rng.poisson(3, row_count) + 1)
    seconds = np.sort(rng.integers(0, 365 * 86400, row_count)).astype("timedelta64[s]")
    frame = pl.DataFrame(
        {
            "order_id": np.arange(row_count) + 10**7,
            "time": (np.datetime64("2025-01-01") + seconds).astype("datetime64[ms]"),
            "store": rng.integers(0, 300, row_count),
            "product": product,
            "zip": rng.integers(0, 99999, row_count),
            "channel": rng.choice(["web", "shop", "phone"], row_count),
            "age": np.where(rng.random(row_count) < 0.002, 999, rng.integers(18, 85, row_count)),
            "quantity": quantity,
            "unit_price": price,
            "amount": (price * quantity).round(2),
            "ship_days": rng.gamma(9, 0.4, row_count).round(1),
            "note": rng.choice(
                ["", "gift wrap", "leave at door, ring twice", "priority"], row_count
            ),
        }
    ).with_columns(
        store=pl.format("S{}", "store"),
        product=pl.format("SKU-{}", "product"),
        zip=pl.col("zip").cast(pl.String).str.zfill(5),
        note=pl.col("note").replace("", None),
    )
    if path.endswith(".csv"):
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)
    else:
        frame.write_parquet(path)


def run_polars(file_format: str) -> None:
    import polars as pl

    frame = getattr(pl, f"read_{file_format}")(f"in.{file_format}").with_row_index("row", 1)
    audit = []

    def record_flags(name: str, lower: pl.Expr | float, upper: pl.Expr | float) -> None:
        x = pl.col(name).cast(pl.Float64)
        outside = frame.filter(~x.is_between(lower, upper))
        audit.append(outside.select("row", column=pl.lit(name), value=x, new=x.clip(lower, upper)))

    record_flags("age", 0, 120)
    frame = frame.filter(pl.col("age").is_between(0, 120))
    price, days, quantity, amount = map(pl.col, ("unit_price", "ship_days", "quantity", "amount"))
    half_width = 3.5 * (price - price.median()).abs().median().clip(0.01) / 0.6745
    bounds = frame.group_by("product").agg(
        lo=price.median() - half_width, hi=price.median() + half_width
    )
    frame = frame.join(bounds, on="product", how="left", maintain_order="left")
    q1, q3, top, mean, sd = frame.select(
        q1=days.quantile(0.25, "linear"),
        q3=days.quantile(0.75, "linear"),
        top=quantity.quantile(0.998, "linear"),
        mean=amount.mean(),
        sd=amount.std(0),
    ).row(0)
    fences = (q1 - 3 * (q3 - q1), q3 + 3 * (q3 - q1))
    record_flags("unit_price", pl.col("lo"), pl.col("hi"))
    record_flags("ship_days", *fences)
    record_flags("quantity", 0, top)
    record_flags("amount", mean - 3 * sd, mean + 3 * sd)
    frame = frame.with_columns(
        price.clip(pl.col("lo"), pl.col("hi")), days.clip(*fences), quantity.clip(0, int(top))
    )
    getattr(frame.drop("row", "lo", "hi"), f"write_{file_format}")(f"out.{file_format}")
    pl.concat(audit).write_csv("out.audit.csv")


def run_pandas(file_format: str) -> None:
    import pandas as pd
    from feature_engine.outliers import Winsorizer

    frame = getattr(pd, f"read_{file_format}")(f"in.{file_format}")
    audit = []

    def record_flags(name: str, new: pd.Series) -> pd.Series:
        changed = new != frame[name]
        audit.append(
            pd.DataFrame({"column": name, "value": frame[name][changed], "new": new[changed]})
        )
        return new

    frame = frame[record_flags("age", frame.age.clip(0, 120)) == frame.age]
    median = frame.groupby("product").unit_price.transform("median")
    mad = (frame.unit_price - median).abs().groupby(frame["product"]).transform("median")
    half_width = 3.5 * mad.clip(lower=0.01) / 0.6745
    frame["unit_price"] = record_flags(
        "unit_price", frame.unit_price.clip(median - half_width, median + half_width)
    )
    cappers = {"ship_days": ("iqr", "both", 3), "quantity": ("quantiles", "right", 0.002)}
    for name, options in cappers.items():
        frame[name] = record_flags(name, Winsorizer(*options).fit_transform(frame[[name]])[name])
    record_flags(
        "amount", Winsorizer("gaussian", "both", 3).fit_transform(frame[["amount"]]).amount
    )
    getattr(frame, f"to_{file_format}")(f"out.{file_format}", index=False)
    pd.concat(audit).to_csv("out.audit.csv")


def prepare_directory(directory: Path, row_count: int, file_format: str) -> None:
    generate_sales(str(directory / f"in.{file_format}"), row_count)
    (directory / "spec.yaml").write_text(
        f"input: in.{file_format}\noutput: out.{file_format}{SPEC}"
    )


def main(row_count: str = "5000000", file_format: str = "csv", *peers: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory, entries = Path(name), {}

        def count_entries(implementation: str) -> None:
            entries[implementation] = (directory / "out.audit.csv").read_bytes().count(b"\n")

        prepare_directory(directory, int(row_count), file_format)
        scripts = {
            peer: Process.from_module(directory, "benchmarks.yardstick", "--as", peer, file_format)
            for peer in peers or ("polars", "pandas")
        }
        compare_timings(
            {"run-pipeline": Process(directory, COMMAND, "spec.yaml"), **scripts}, 3, count_entries
        )
    # The peers let rounding decide a value that lies exactly on a bound.
    if max(entries.values()) > 1.02 * min(entries.values()) + 1:
        sys.exit(f"the audits differ in length: {entries}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as"]:
        {"polars": run_polars, "pandas": run_pandas}[sys.argv[2]](sys.argv[3])
    else:
        main(*sys.argv[1:])
