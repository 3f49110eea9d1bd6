"""How time and memory grow with rows and width, on one machine and on a cluster.

    python -m benchmarks.scale [--rows N] [rows] [width] [flags] [cluster]

Each figure is one whole process after a warm-up. Needs GNU time, and disk for 20 times the rows.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.timing import COMMAND, Process, measure_median_seconds
from benchmarks.yardstick import SPEC, generate_sales

HIGH_FLAG_RATE_RULES = (
    "\nrules: [{column: age, detector: range, max: 20, action: cap, reason: Most.}]"
)
WORKER_MEMORY = 1_000_000_000


def measure_command(label, directory, *arguments):
    process = Process(directory, COMMAND, *arguments)
    print(
        f"{label:58}{measure_median_seconds(process, 1):8.2f} s{process.peak_mib:7,.0f} MiB",
        flush=True,
    )


def write_spec(directory, source, rules=SPEC, output="out.csv"):
    (directory / "spec.yaml").write_text(f"input: {source}\noutput: {output}{rules}")


def write_repeated_input(directory, repeat_count):
    with (directory / "in.csv").open("rb") as source, (directory / "long.csv").open("wb") as target:
        target.write(header := source.readline())
        for _ in range(repeat_count):
            source.seek(len(header))
            shutil.copyfileobj(source, target)


def scale_rows(directory, row_count):
    write_repeated_input(directory, 10)
    write_spec(directory, "in.csv")
    Process(directory, COMMAND, "fit", "spec.yaml")()
    for source, count in (("in.csv", row_count), ("long.csv", 10 * row_count)):
        write_spec(directory, source)
        measure_command(f"{count:,} rows", directory, "spec.yaml")
        measure_command(
            f"{count:,} rows under a lock", directory, "spec.yaml", "--lock", "spec.lock.json"
        )
    (directory / "long.csv").unlink()


def scale_columns(directory, row_count):
    narrow = pl.scan_csv(directory / "in.csv")
    wide = narrow.with_columns(**{f"more{i}": pl.col("age") + i for i in range(200)})
    for file_format in ("csv", "parquet"):
        for name, table in (("narrow", narrow), ("wide", wide)):
            getattr(table, f"sink_{file_format}")(path := directory / f"{name}.{file_format}")
            write_spec(directory, path.name, output=f"out.{file_format}")
            column_count = len(table.collect_schema())
            measure_command(
                f"{row_count:,} rows of {file_format}, {column_count} columns",
                directory,
                "spec.yaml",
            )
            path.unlink()


def scale_flags(directory, row_count):
    write_spec(directory, "in.csv", HIGH_FLAG_RATE_RULES)
    measure_command(f"{row_count:,} rows, 96% flagged and capped", directory, "spec.yaml")


def scale_cluster(directory, row_count):
    """Report the client's peak memory. Dask kills a worker that exceeds its memory limit."""
    from distributed import LocalCluster

    (parts := directory / "parts").mkdir()
    table = pl.read_csv(directory / "in.csv", infer_schema=False).with_columns(
        padding=pl.lit("x" * 220)
    )
    while (size := sum(path.stat().st_size for path in parts.iterdir())) < 4.4 * WORKER_MEMORY:
        count = len(list(parts.iterdir()))
        table.slice(count % 10 * (row_count // 10), row_count // 10).write_csv(
            parts / f"{count:03}.csv"
        )
    del table
    write_spec(directory, "parts", output="out/")
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_MEMORY}
    with LocalCluster(**options, host="127.0.0.1", dashboard_address=None) as cluster:
        label = (
            f"{size / 1e9:.1f} GB, {(count + 1) * (row_count // 10):,} rows, two workers of 1 GB"
        )
        measure_command(label, directory, "spec.yaml", "--cluster", cluster.scheduler_address)
    measure_command("the same files in one process", directory, "spec.yaml")


BENCHMARKS = {
    "rows": scale_rows,
    "width": scale_columns,
    "flags": scale_flags,
    "cluster": scale_cluster,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(BENCHMARKS))
    parser.add_argument("--rows", type=int, default=5_000_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        generate_sales(f"{directory}/in.csv", options.rows)
        for name in options.parts or BENCHMARKS:
            BENCHMARKS[name](Path(directory), options.rows)


if __name__ == "__main__":
    main()
