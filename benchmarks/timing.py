"""The timing method that all benchmarks share."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("run-pipeline"))
_ROOT = str(Path(__file__).resolve().parents[1])
_MIN_SECONDS = 0.2


class Process:
    """A command that runs as a subprocess in `directory`. `clear` deletes its earlier outputs."""

    def __init__(self, directory, *arguments):
        self.directory, self.arguments = Path(directory), arguments
        self.stdout, self.peak_mib = b"", None

    @classmethod
    def from_module(cls, directory, module, *arguments):
        return cls(directory, sys.executable, "-m", module, *arguments)

    def clear(self):
        for path in self.directory.glob("out*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def __call__(self):
        # Linux counts a parent's memory into its child's peak, so a small process starts each.
        completed = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *self.arguments],
            cwd=self.directory,
            env=os.environ | {"PYTHONPATH": _ROOT},
            capture_output=True,
        )
        if completed.returncode:
            sys.exit(f"{' '.join(self.arguments)} failed:\n{completed.stderr.decode()}")
        self.stdout, self.peak_mib = completed.stdout, int(completed.stderr.split()[-1]) / 1024
        return self


def measure_median_seconds(function, rounds=3):
    """Time `function` `rounds` times after a warm-up, or more often if it is very fast.

    The runs are consecutive because, on a virtual machine, a run that follows a different program
    can be a third slower.
    """
    seconds = []
    while len(seconds) <= rounds or sum(seconds[1:]) < _MIN_SECONDS:
        if isinstance(function, Process):
            function.clear()
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def compare_timings(implementations, rounds=3, on_finished=lambda _name: None):
    """Print each implementation's time, its ratio to the first, and a process's peak memory."""
    baseline = None
    for name, function in implementations.items():
        seconds = measure_median_seconds(function, rounds)
        baseline = baseline or seconds
        peak = f"{function.peak_mib:7,.0f} MiB" if isinstance(function, Process) else ""
        print(f"{name:44}{seconds:8.3f} s{seconds / baseline:8.2f}x{peak}", flush=True)
        on_finished(name)
