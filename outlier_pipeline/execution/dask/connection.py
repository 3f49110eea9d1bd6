"""Connects to a Dask scheduler, or starts one on loopback, and runs tasks on it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from threading import Event, Thread
from typing import Any

import polars as pl

from outlier_pipeline.core.error_translation import require_extra
from outlier_pipeline.core.errors import PipelineError
from outlier_pipeline.core.progress import ProgressCallback
from outlier_pipeline.core.version import __version__
from outlier_pipeline.execution.result_store import return_unchanged

with require_extra("cluster", "a cluster"):
    import dask
    from distributed import Client, KilledWorker, Security, as_completed
    from distributed import Future as DaskFuture

    from outlier_pipeline.execution.dask.local import start_local_cluster

Future = Any

_CONNECT_TIMEOUT_SECONDS = 8
# Long enough for a worker to start on a busy machine, or for its supervisor to restart it.
_WORKER_TIMEOUT_SECONDS = 60


class WorkerPool:
    def __init__(self, client: Any, progress: ProgressCallback) -> None:
        self._client = client
        self._progress = progress
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        self.worker_count = len(workers)
        self.min_memory_bytes: float = min(
            (worker["memory_limit"] or float("inf")) for worker in workers
        )
        """The memory limit of the smallest worker."""
        self.max_thread_count: int = max(worker["nthreads"] for worker in workers)

    def submit_task(self, task: Callable[..., Any], *arguments: Any) -> Future:
        """Futures in `arguments`, also inside lists, are replaced by their results."""
        return self._client.submit(task, *arguments, pure=False)

    def broadcast_value(self, value: object) -> Future:
        """Send `value` once for many tasks. Unlike scattered data, it tolerates worker failure."""
        return self.submit_task(return_unchanged, value)

    def gather_results(self, stage: str, futures: Sequence[Future]) -> list[Any]:
        """Wait for `futures`. The first failure in order is raised, as in one process."""
        completed = as_completed(futures, loop=self._client.loop)  # type: ignore[no-untyped-call]
        for completed_count, _ in enumerate(completed, 1):
            self._progress(stage, completed_count / len(futures))
        return [future.result() for future in futures]


def _get_versions() -> str:
    return f"outlier_pipeline {__version__} with Polars {pl.__version__}"


@contextmanager
def connect_cluster(address: str, progress: ProgressCallback) -> Iterator[WorkerPool]:
    with ExitStack() as stack:
        stack.enter_context(_silence_dask())
        scheduler, starting_count, security = (
            stack.enter_context(start_local_cluster()) if address == "local" else (address, 0, None)
        )
        client = stack.enter_context(_create_client(scheduler, security))
        _check_workers(client, address, starting_count)
        workers_lost = stack.enter_context(_cancel_if_workers_lost(client))
        try:
            yield WorkerPool(client, progress)
        except Exception as error:
            if workers_lost.is_set() or isinstance(error, KilledWorker):
                message = "the workers died, so nothing was written"
                hint = "if they ran out of memory, raise their limit or split the largest file"
                raise PipelineError(message, hint=hint) from None
            # Dask raises different errors for this, depending on the pending operation.
            if client.status != "running" or isinstance(error, CancelledError | OSError):
                message = f"lost the scheduler at {address}, so nothing was written"
                raise PipelineError(message) from None
            raise


@contextmanager
def _silence_dask() -> Iterator[None]:
    """Suppress Dask's tracebacks for failures that are raised here as PipelineError."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        # A lock with many groups is large, and is sent with the task graph.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            yield
    finally:
        logger.setLevel(level)


@contextmanager
def _cancel_if_workers_lost(client: Any) -> Iterator[Event]:
    """Cancel all tasks when no worker is left, since Dask would wait indefinitely."""
    workers_lost, stop_event = Event(), Event()

    def monitor_workers() -> None:
        last_seen = time.monotonic()
        # The thread that waits for results reports a lost scheduler.
        with suppress(Exception):
            while not stop_event.wait(1):
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > _WORKER_TIMEOUT_SECONDS:
                    workers_lost.set()
                    client.cancel([DaskFuture(key, client) for key in list(client.futures)])

    Thread(target=monitor_workers, daemon=True).start()
    try:
        yield workers_lost
    finally:
        stop_event.set()


def _create_client(address: str, security: Security | None) -> Any:
    try:
        return Client(  # type: ignore[no-untyped-call]
            address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False, security=security
        )
    except TypeError:
        hint = "name its certificates under distributed.comm.tls, in Dask's configuration"
        raise PipelineError(f"{address} needs TLS, which is not set up", hint=hint) from None
    except OSError, ValueError:
        hint = "pass the address that `dask scheduler` prints, such as tcp://host:8786, or local"
        raise PipelineError(f"cannot reach a Dask scheduler at {address}", hint=hint) from None


def _check_workers(client: Any, address: str, starting_count: int) -> None:
    deadline = time.monotonic() + (
        _WORKER_TIMEOUT_SECONDS if starting_count else _CONNECT_TIMEOUT_SECONDS
    )
    while len(client.nthreads()) < max(starting_count, 1):
        if time.monotonic() > deadline:
            if starting_count:
                raise PipelineError("the workers on this machine did not start")
            hint = f"start some with: dask worker {address}"
            raise PipelineError(f"the scheduler at {address} has no workers", hint=hint)
        time.sleep(0.1)
    # Groups are shuffled by a hash that holds only within one version of Polars.
    for worker, worker_versions in client.run(_get_versions, on_error="return").items():
        if worker_versions != _get_versions():
            actual = worker_versions if isinstance(worker_versions, str) else "no outlier_pipeline"
            message = f"the worker {worker} has {actual}, but this is {_get_versions()}"
            raise PipelineError(message, hint="install the same versions everywhere")
