"""Time `check` under a lock beside a Great Expectations script with the same checks.

    python -m benchmarks.gate [ROWS] [csv|parquet] [batch|bounds]

Five ungrouped bounds on the table of benchmarks.yardstick, as whole processes. `batch`, the
default, adds `min_rows`, `unique`, `max_missing`, `max_age`, `schema` and `max_drift`. Great
Expectations has no Kolmogorov-Smirnov test, so its drift check is the Kullback-Leibler divergence
over the baseline's deciles.

The script is given the bounds and asks for counts alone. The plain one reads the file as Great
Expectations' own pandas source does; the tuned one reads only the columns that it checks, with
pandas' fastest reader. All must find the same number of values outside each bound, and pass every
other check. Needs GNU time.
"""

import json
import math
import os
import sys
import tempfile
from datetime import datetime, timedelta
from itertools import batched
from pathlib import Path

from benchmarks.timing import COMMAND, Process, compare_timings
from benchmarks.yardstick import generate_sales

SPEC = """
rules:
  - {column: age, detector: range, min: 0, max: 120, action: keep, reason: Impossible.}
  - {column: unit_price, detector: mad, action: keep, reason: Typo.}
  - {column: ship_days, detector: iqr, threshold: 3, action: keep, reason: Lost parcel.}
  - {column: quantity, detector: percentile, upper: 99.8%, action: keep, reason: Wholesale.}
  - {column: amount, detector: zscore, action: keep, reason: Worth a look.}
checks:
  max_flagged: 50%
"""
BATCH_CHECKS = """\
  min_rows: 500
  unique: [order_id]
  max_missing: {amount: 5%}
  max_age: {time: 2d}
  schema: locked
  max_drift: 10%
"""
AS_OF = "2026-01-01"


def build_batch_expectations(gx, baseline: dict) -> list:
    """Return the equivalents of `BATCH_CHECKS` except `schema`, given the lock's `baseline`."""
    expectations = gx.expectations
    earliest = datetime.fromisoformat(AS_OF) - timedelta(days=2)
    return [
        expectations.ExpectTableRowCountToBeBetween(min_value=500),
        expectations.ExpectColumnValuesToBeUnique(column="order_id"),
        expectations.ExpectColumnValuesToNotBeNull(column="amount", mostly=0.95),
        expectations.ExpectColumnMaxToBeBetween(column="time", min_value=earliest),
        *(
            expectations.ExpectColumnKLDivergenceToBeLessThan(
                column=name, partition_object=build_partition(column["bins"]), threshold=0.1
            )
            for name, column in baseline["drift"].items()
        ),
    ]


def build_partition(bins: list) -> dict:
    """Merge a lock's `bins` into about ten, in the format of a continuous partition object."""
    groups = list(batched(bins, math.ceil(len(bins) / 10), strict=False))
    counts = [sum(count for *_, count in group) for group in groups]
    edges = [*(group[0][0] for group in groups), bins[-1][1] + 1]
    return {"bins": edges, "weights": [count / sum(counts) for count in counts]}


def read_column_names(file_format: str) -> list[str]:
    import pandas as pd
    import pyarrow.parquet as pq

    if file_format == "csv":
        return list(pd.read_csv("in.csv", nrows=0))
    return pq.read_schema("in.parquet").names


def run_great_expectations(file_format: str, mode: str) -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    import pandas as pd

    bounds = json.loads(Path("bounds.json").read_text())
    baseline = json.loads(Path("spec.lock.json").read_text()).get("baseline")
    columns = [*bounds, "order_id", "time"] if baseline else list(bounds)
    if mode == "plain":
        frame = getattr(pd, f"read_{file_format}")(f"in.{file_format}")
    elif file_format == "csv":
        frame = pd.read_csv("in.csv", usecols=columns, engine="pyarrow")
    else:
        frame = pd.read_parquet("in.parquet", columns=columns)
    if baseline and frame["time"].dtype.kind != "M":
        frame["time"] = pd.to_datetime(frame["time"], format="ISO8601")
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    asset = context.data_sources.add_pandas("sales").add_dataframe_asset("sales")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
    expectations = [
        gx.expectations.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
        for name, (low, high) in bounds.items()
    ]
    if baseline:
        expectations += build_batch_expectations(gx, baseline)
        if set(read_column_names(file_format)) != set(baseline["schema"]):
            sys.exit("the columns differ from the baseline")
    validation = batch.validate(gx.ExpectationSuite("gate", expectations), result_format="BASIC")
    counts = {}
    for result in validation.results:
        configuration = result.expectation_config
        if configuration.type == "expect_column_values_to_be_between":
            counts[configuration.kwargs["column"]] = result.result["unexpected_count"]
        elif not result.success:
            sys.exit(f"{configuration.type} failed: {result}")
    print(json.dumps(counts))


def main(row_count: str = "5000000", file_format: str = "csv", scope: str = "batch") -> None:
    spec = SPEC + {"batch": BATCH_CHECKS, "bounds": ""}[scope]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        generate_sales(str(directory / f"in.{file_format}"), int(row_count))
        (directory / "spec.yaml").write_text(f"input: in.{file_format}\nlock: spec.lock.json{spec}")
        fit_summary = json.loads(Process(directory, COMMAND, "fit", "spec.yaml", "--json")().stdout)
        bounds = {rule["column"]: (rule["lower"], rule["upper"]) for rule in fit_summary["rules"]}
        (directory / "bounds.json").write_text(json.dumps(bounds))

        pipeline_process = Process(
            directory, COMMAND, "check", "spec.yaml", "--json", "--as-of", AS_OF
        )
        peer_processes = {
            f"Great Expectations, {mode}": Process.from_module(
                directory, "benchmarks.gate", "--peer", file_format, mode
            )
            for mode in ("plain", "tuned")
        }
        compare_timings({"run-pipeline": pipeline_process, **peer_processes})
    flagged = {
        rule["column"]: rule["flagged"] for rule in json.loads(pipeline_process.stdout)["rules"]
    }
    for script in peer_processes.values():
        if flagged != (unexpected := json.loads(script.stdout)):
            sys.exit(f"the counts differ: {flagged} against {unexpected}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_great_expectations(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
