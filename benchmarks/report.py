"""What the HTML report adds to a run, and what `suggest` takes beside one.

    python -m benchmarks.report [ROWS] [csv|parquet]

The five rules and table of benchmarks.yardstick, as whole processes,
with and without a lock. Needs GNU time.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import COMMAND, Process, compare_timings
from benchmarks.yardstick import prepare_directory


def main(row_count: str = "5000000", file_format: str = "csv") -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        prepare_directory(directory, int(row_count), file_format)
        lock, report = ["--lock", "lock.json"], ["--report", "report.html"]
        Process(directory, COMMAND, "fit", "spec.yaml", *lock)()
        runs = [["spec.yaml", *options] for options in ([], report, lock, lock + report)]
        commands = [*runs, ["suggest", f"in.{file_format}"]]
        compare_timings(
            {" ".join(arguments): Process(directory, COMMAND, *arguments) for arguments in commands}
        )
        print(f"The report is {(directory / 'report.html').stat().st_size / 1e6:.2f} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
