"""Time `check` with and without a review file, in memory and under a lock.

    python -m benchmarks.review [ROWS] [ENTRIES]

Every entry matches a flag: a third each keep, replace and drop. Needs GNU time.
"""

import json
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.timing import COMMAND, Process, measure_median_seconds

SPEC = """
input: in.csv
key: id
rules:
  - {name: high, column: x, detector: range, max: 1000, action: cap, reason: Too high.}
  - {name: spread, column: y, detector: iqr, action: keep, reason: Worth a look.}
"""


def write_inputs(directory: Path, row_count: int, entry_count: int) -> None:
    key, stride = pl.col("id"), row_count // entry_count
    is_flagged = (key % stride == 0) & (key < stride * entry_count)
    data = pl.select(id=pl.int_range(row_count)).with_columns(
        x=key % 997 + is_flagged * 5000, y=key % 89 + (key % 1009 == 0) * 500
    )
    data.write_csv(directory / "in.csv")
    decision = (key // stride % 3).replace_strict({0: "keep", 1: "replace", 2: "drop"})
    data.filter(is_flagged).select(
        key=key,
        rule=pl.lit("high"),
        column=pl.lit("x"),
        value="x",
        decision=decision,
        corrected_value=pl.when(decision == "replace").then(12),
        reason=pl.lit("Confirmed by the shop."),
        by=pl.lit("Ana"),
    ).write_csv(directory / "reviewed.csv")
    (directory / "plain.yaml").write_text(SPEC)
    (directory / "reviewed.yaml").write_text("extends: plain.yaml\nexceptions: reviewed.csv\n")


def main(row_count: int = 1_000_000, entry_count: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_inputs(Path(directory), row_count, entry_count)
        Process(directory, COMMAND, "fit", "plain.yaml")()
        for mode, options in {"in memory": (), "locked": ("--lock", "plain.lock.json")}.items():
            plain, reviewed = (
                Process(directory, COMMAND, "check", spec, "--json", *options)
                for spec in ("plain.yaml", "reviewed.yaml")
            )
            without, with_entries = map(measure_median_seconds, (plain, reviewed))
            [counts] = json.loads(reviewed.stdout)["review_files"]
            if (counts["entries"], counts["unmatched"]) != (entry_count, 0):
                sys.exit(f"expected {entry_count:,} matched entries, found {counts}")
            cost = f"{entry_count:,} entries add {with_entries - without:.3f} s"
            print(f"{mode:12}{without:8.3f} s{with_entries:8.3f} s   {cost}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
