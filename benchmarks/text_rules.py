"""Time the text rules against a hand-written Polars script that writes the same audit.

    python -m benchmarks.text_rules [ROWS] [csv|parquet]

Whitespace, allowed-value and duplicate rules on the table of benchmarks.yardstick, with errors in
about 0.5% of the rows for each rule. Both must flag the same cells. Needs GNU time.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import COMMAND, Process, compare_timings
from benchmarks.yardstick import generate_sales

CHANNELS = ["web", "shop", "phone"]
SPEC = f"""
rules:
  - {{column: channel, detector: whitespace, action: repair, reason: Pasted.}}
  - {{column: channel, detector: allowed_values, values: {CHANNELS}, action: set_null,
     reason: Unknown channel.}}
  - {{columns: all, detector: duplicate, action: drop, reason: Retried order.}}
"""


def generate_messy_sales(path: Path, row_count: int) -> None:
    import numpy as np
    import polars as pl

    generate_sales(str(clean_path := path.with_name("clean.parquet")), row_count)
    rng = np.random.default_rng(1)
    draw, channel = pl.Series(rng.random(row_count)), pl.col("channel")
    frame = pl.read_parquet(clean_path).with_columns(
        channel=pl.when(draw < 0.005)
        .then(channel + " ")
        .when(draw < 0.01)
        .then(pl.lit("fax"))
        .otherwise(channel)
    )
    indexes = np.arange(row_count)
    frame = frame[np.where(rng.random(row_count) < 0.005, indexes // 2, indexes)]
    if path.suffix == ".csv":
        frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S", float_precision=2)
    else:
        frame.write_parquet(path)


def run_polars(file_format: str) -> None:
    import polars as pl

    frame = getattr(pl, f"read_{file_format}")(f"in.{file_format}")
    columns, channel = frame.columns, pl.col("channel")
    frame, audit = frame.with_row_index("row", 1), []

    def record_flags(is_flagged: pl.Expr, detector: str, value: pl.Expr, new: pl.Expr) -> None:
        entries = frame.filter(is_flagged).select(
            "row", detector=pl.lit(detector), value=value, new=new
        )
        audit.append(entries)

    missing = pl.lit(None, pl.String)
    trimmed = channel.str.strip_chars().str.replace_all(r"\s\s+", " ")
    record_flags(channel != trimmed, "whitespace", channel, trimmed)
    frame = frame.with_columns(trimmed)
    record_flags(~channel.is_in(CHANNELS), "allowed_values", channel, missing)
    frame = frame.with_columns(pl.when(channel.is_in(CHANNELS)).then(channel))
    frame = frame.with_columns(is_first=pl.struct(columns).is_first_distinct())
    record_flags(~pl.col("is_first"), "duplicate", missing, missing)
    getattr(frame.filter("is_first").select(columns), f"write_{file_format}")(f"out.{file_format}")
    pl.concat(audit).write_csv("out.audit.csv")


def main(row_count: str = "5000000", file_format: str = "csv") -> None:
    import polars as pl

    with tempfile.TemporaryDirectory() as name:
        directory, flags = Path(name), []

        def collect_flags(_implementation: str) -> None:
            audit = pl.read_csv(directory / "out.audit.csv", infer_schema=False)
            flags.append(set(audit.select("row", "detector").iter_rows()))

        generate_messy_sales(directory / f"in.{file_format}", int(row_count))
        (directory / "spec.yaml").write_text(
            f"input: in.{file_format}\noutput: out.{file_format}{SPEC}"
        )
        processes = {
            "run-pipeline": Process(directory, COMMAND, "spec.yaml"),
            "polars": Process.from_module(
                directory, "benchmarks.text_rules", "--peer", file_format
            ),
        }
        compare_timings(processes, 3, collect_flags)
    if flags[0] != flags[1]:
        sys.exit(f"the audits differ in {len(flags[0] ^ flags[1])} entries")


if __name__ == "__main__":
    run_polars(sys.argv[2]) if sys.argv[1:2] == ["--peer"] else main(*sys.argv[1:])
