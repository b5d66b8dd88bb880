"""The Dask worker pool. Tasks are stateless, so a task that is lost with its worker is retried."""

import asyncio
import logging
import math
import os
import pkgutil
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from clp.diagnostics.errors import ClpError, raise_input_error
from clp.runtime.context import ContextExpiredError, RunContext, read_clock
from clp.runtime.run_options import ProgressCallback

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 30
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.5  # how long a pass may continue after the context expires, so that its labels are not lost
_VERSION_ATTRIBUTE = "clp:__version__"
_ENVIRONMENT_LOCK = threading.Lock()


@dataclass(frozen=True, slots=True)
class WorkerPool:
    """A connected Dask client, with progress reporting and timeouts for its tasks."""

    client: Client
    report_progress: ProgressCallback
    worker_timeout: float  # seconds to wait while the scheduler has no worker
    context: RunContext | None = None  # None where no time limit applies

    def map_tasks[Value](
        self, activity: str, task: Callable[..., Value], arguments: Sequence[tuple[Any, ...]]
    ) -> list[Value]:
        """Run `task` on each tuple of `arguments`, and return the results in order.

        Raises the first `ClpError` of any task, `ContextExpiredError` if `context` expires first, and `InputError`
        if the cluster fails.
        """
        self.report_progress(activity, 0.0)
        with _translate_cluster_errors(activity), ExitStack() as cleanup:
            downloads = []
            for task_arguments in arguments:
                future = self.client.submit(_run_task, task, *task_arguments, pure=False)
                cleanup.callback(future.release)  # cancels the task and its download without waiting for the scheduler
                downloads.append(self._schedule_coroutine(_download_result(self.client, future)))
            self._wait_for_downloads(activity, downloads)
        values = [download.result() for download in downloads]
        for value in values:
            if isinstance(value, ClpError):
                raise value
        return values

    def _schedule_coroutine(self, coroutine: Any) -> Any:
        """Run `coroutine` on the client's event loop, and return a `concurrent.futures.Future`."""
        return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)

    def _wait_for_downloads(self, activity: str, downloads: list[Any]) -> None:
        """Wait for all `downloads`. No call here blocks on the cluster, so an unresponsive one cannot hang it."""
        pending = set(downloads)
        has_workers = True
        last_worker_time = read_clock()
        deadline = math.inf
        probe = self._schedule_coroutine(_count_workers(self.client))
        try:
            while pending:
                completed, pending = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
                for download in completed:
                    if isinstance(error := download.result(), Exception) and not isinstance(error, ClpError):
                        raise error
                    self.report_progress(activity, 1 - len(pending) / len(downloads))
                if pending and self.client.status != "running":
                    raise CommClosedError
                now = read_clock()
                if probe.done():
                    has_workers = probe.result() > 0
                    probe = self._schedule_coroutine(_count_workers(self.client))
                if has_workers:
                    last_worker_time = now
                if self.context is not None and self.context.is_expired:
                    deadline = min(deadline, min(now, self.context.deadline) + _GRACE_SECONDS)
                if pending and not has_workers and (now >= deadline or now - last_worker_time > self.worker_timeout):
                    help_text = "check the workers' logs, and start new workers with `dask worker ADDRESS`"
                    raise_input_error("E810", f"the scheduler lost every worker during `{activity}`", help=help_text)
                if pending and now >= deadline:
                    raise ContextExpiredError
        finally:
            probe.cancel()


async def _download_result(client: Client, future: Any) -> Any:
    """Return the task's value, or the exception that it or the transfer raised."""
    try:
        return await client.gather(future, asynchronous=True)
    except Exception as error:
        return error


async def _count_workers(client: Client) -> int:
    try:
        return len(await client.nthreads(asynchronous=True))
    except (OSError, AttributeError) as error:  # `client.scheduler` is None once the client has closed
        raise CommClosedError from error


@contextmanager
def _translate_cluster_errors(activity: str) -> Iterator[None]:
    """Turn the failures of a Dask cluster into `InputError`."""
    try:
        yield
    except KilledWorker:
        help_text = "give each worker at least 1 GB of memory, and the same version of clp with the extra `dask`"
        raise_input_error(
            "E804", f"every worker that tried one part of the table died while {activity}", help=help_text
        )
    except ImportError as error:
        _raise_installation_error("a Dask worker", str(error))
    except CancelledError, CommClosedError, ClosedClientError:
        message = f"lost the connection to the Dask scheduler during `{activity}`"
        raise_input_error("E812", message, help="check the scheduler's log, and run again")


def _validate_installations(client: Client, timeout: float) -> None:
    """Check that the scheduler and every worker have this version of clp.

    The probe is a standard library function, because a worker exits if it cannot unpickle a task.
    """
    expected = pkgutil.resolve_name(_VERSION_ATTRIBUTE)
    try:
        try:
            scheduler_version = client.run_on_scheduler(
                pkgutil.resolve_name, _VERSION_ATTRIBUTE, callback_timeout=timeout
            )
        except (ImportError, AttributeError) as error:
            scheduler_version = error
        versions = client.run(pkgutil.resolve_name, _VERSION_ATTRIBUTE, on_error="return", callback_timeout=timeout)
    except TimeoutError:
        message = f"the Dask scheduler or one of its workers did not respond within {timeout:g} s"
        raise_input_error("E812", message, help="check their logs, and run again")
    processes = {"the Dask scheduler": scheduler_version}
    processes |= {f"the Dask worker at {address}": version for address, version in versions.items()}
    for process, version in processes.items():
        if isinstance(version, ImportError | AttributeError):
            _raise_installation_error(process, str(version))
        if isinstance(version, str) and version != expected:
            _raise_installation_error(process, f"it has clp {version}, but the client has {expected}")


def _raise_installation_error(process: str, cause: str) -> NoReturn:
    help_text = "install the client's version of clp, with the extra `dask`, on the scheduler and on every worker"
    raise_input_error("E811", f"{process} cannot run this version of clp", notes=[cause], help=help_text)


@contextmanager
def _restore_spawn_environment() -> Iterator[None]:
    """Undo Dask's changes to `os.environ`: it sets variables such as OMP_NUM_THREADS there to spawn each worker."""
    names = ["PYTHONHASHSEED", "__DASK_PARENT_PID", *dask.config.get("distributed.nanny.pre-spawn-environ")]
    saved = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in saved.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _run_task[Value](task: Callable[..., Value], *arguments: Any) -> Value | ClpError:
    """Run `task` on a worker. A `ClpError` is returned, because the worker would log a traceback if it were raised."""
    try:
        return task(*arguments)
    except ClpError as error:
        return error


@contextmanager
def connect_workers(
    scheduler: Any, worker_count: int, progress: ProgressCallback, time_limit: float = math.inf
) -> Iterator[WorkerPool]:
    """Yield a worker pool. `scheduler` is a `Client`, an address, or `local` for `worker_count` temporary processes.

    `time_limit`, in seconds, caps each wait for a worker.
    """
    timeout = min(_WORKER_SECONDS, time_limit + _GRACE_SECONDS)
    with ExitStack() as stack:
        if isinstance(scheduler, Client):
            client = scheduler
        elif scheduler == "local":
            with _ENVIRONMENT_LOCK:
                stack.enter_context(_restore_spawn_environment())  # for workers that are restarted later
                with _restore_spawn_environment():  # before the client loads a library that reads them
                    cluster = stack.enter_context(_create_local_cluster(worker_count))
            client = stack.enter_context(Client(cluster, set_as_default=False))
        else:
            client = stack.enter_context(_connect_to_scheduler(scheduler))
        with _translate_cluster_errors("connecting"):
            try:
                client.wait_for_workers(1, timeout)
            except TimeoutError:
                raise_input_error("E804", "the scheduler has no workers", help="start some with `dask worker ADDRESS`")
            except OSError as error:
                raise CommClosedError from error
            if scheduler != "local":
                _validate_installations(client, _WORKER_SECONDS)
        yield WorkerPool(client, progress, timeout)


def _create_local_cluster(worker_count: int) -> LocalCluster:
    return LocalCluster(
        n_workers=worker_count,
        threads_per_worker=1,
        host=_LOOPBACK,
        scheduler_port=0,
        # Dask serves HTTP even without a dashboard, and by default on every interface.
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        env={**os.environ, "POLARS_MAX_THREADS": "1"},
    )


def _connect_to_scheduler(address: Any) -> Client:
    """Return a client for the scheduler at `address`. Raises E803 if it is unreachable."""
    if not isinstance(address, str):
        raise_input_error(
            "E503", f"the scheduler must be `local`, an address or a Dask client, not {type(address).__name__}"
        )
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        help_text = "pass `local`, or an address such as `tcp://host:8786`"
        raise_input_error(
            "E803",
            f"cannot reach a Dask scheduler at `{address}`",
            notes=[str(error).partition("\n")[0]],
            help=help_text,
        )
