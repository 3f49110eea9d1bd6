import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest


@contextmanager
def start_cluster(directory):
    """Start a real scheduler and two worker processes on loopback."""
    from distributed import Client

    def start_dask_process(*arguments):
        common_options = [
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        command = [sys.executable, "-m", "dask", *arguments, *common_options]
        processes.append(
            subprocess.Popen(command, cwd=directory, env=environment, stderr=subprocess.DEVNULL)
        )
        return processes[-1]

    # Workers import the detectors that tests define.
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    processes, scheduler_file = [], directory / "scheduler.json"
    try:
        scheduler = start_dask_process(
            "scheduler", "--port", "0", "--scheduler-file", str(scheduler_file)
        )
        worker_options = ["--no-nanny", "--nthreads", "1", "--local-directory", str(directory)]
        workers = [
            start_dask_process("worker", "--scheduler-file", str(scheduler_file), *worker_options)
            for _ in range(2)
        ]
        deadline = time.monotonic() + 120
        while not scheduler_file.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        with Client(scheduler_file=str(scheduler_file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def own_cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running
