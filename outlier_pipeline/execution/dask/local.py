"""Starts a cluster on this machine for the duration of one run."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import polars as pl
from distributed import LocalCluster, Scheduler, Security
from distributed.system import MEMORY_LIMIT

from outlier_pipeline.core.error_translation import require_extra

_LOOPBACK = "127.0.0.1"
# Standard input closes when the caller ends, even by a kill. Dask's workers can outlive that.
_EXIT_WITH_PARENT = """
import os, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
"""
# Dask always starts an HTTP server, which has no authentication.
_STOP_HTTP_SERVER = """
def dask_setup(worker):
    worker.http_server.stop()
"""


@contextmanager
def start_local_cluster() -> Iterator[tuple[str, int, Security]]:
    """The scheduler's address, the number of workers that are starting, and the TLS credentials.

    Every connection must present a certificate that is generated for this run.
    """
    with require_extra("cluster", "a local cluster"):
        import cryptography  # noqa: F401
    security = Security.temporary()  # type: ignore[no-untyped-call]
    # Each worker's Polars has its own thread pool, so one task at a time keeps the cores busy.
    worker_count = max(2, pl.thread_pool_size() // 4)
    with ExitStack() as stack:
        directory = stack.enter_context(TemporaryDirectory(prefix="outlier_pipeline-cluster-"))
        # Only this user can open the directory. Workers' command lines are public.
        Path(directory, "cert.pem").write_text(security.tls_worker_cert)
        Path(directory, "key.pem").touch(0o600)
        Path(directory, "key.pem").write_text(security.tls_worker_key)
        settings = {"temporary-directory": directory, "distributed.scheduler.http.routes": []}
        stack.enter_context(dask.config.set(settings))
        scheduler = LocalCluster(  # type: ignore[no-untyped-call]
            n_workers=0,
            host=_LOOPBACK,
            security=security,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            silence_logs=False,
        )
        address = stack.enter_context(scheduler).scheduler_address
        scheduler.sync(_stop_http_server, scheduler.scheduler)  # type: ignore[no-untyped-call]
        for _ in range(worker_count):
            worker = stack.enter_context(
                _start_worker(address, MEMORY_LIMIT // worker_count, directory)
            )
            stack.callback(worker.kill)
        yield address, worker_count, security


async def _stop_http_server(scheduler: Scheduler) -> None:
    scheduler.http_server.stop()


def _start_worker(address: str, memory_limit: int, directory: str) -> subprocess.Popen[bytes]:
    """Use a subprocess, since `multiprocessing` would rerun the caller's script in each worker."""
    command = [sys.executable, "-m", "dask", "worker", address, "--no-nanny", "--nthreads=1"]
    command += [
        f"--memory-limit={memory_limit}",
        f"--local-directory={directory}",
        "--death-timeout=60",
    ]
    command += [f"--host={_LOOPBACK}", "--no-dashboard", f"--dashboard-address={_LOOPBACK}:0"]
    command += ["--tls-ca-file=cert.pem", "--tls-cert=cert.pem", "--tls-key=key.pem"]
    command += ["--protocol=tls", "--preload", _EXIT_WITH_PARENT + _STOP_HTTP_SERVER]
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "TMPDIR": directory}
    return subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | paths | {"DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
