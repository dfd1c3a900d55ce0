"""Where a job runs on a Dask cluster. Nothing here assumes a shared disk."""

import threading
import time
from contextlib import suppress
from typing import Any

from baselines.errors import InputError
from benchmark.runner.jobs import Job, Result
from benchmark.runner.provenance import code_digest
from benchmark.runner.workers import WorkerLostError, perform, preload

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 60
_POLL_SECONDS = 0.5


class Cluster:
    """Lends each Dask worker process to one job at a time, and sends it each sample once."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('--scheduler needs Dask: pip install ".[cluster]"') from None
        try:
            self._client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except OSError, ValueError:
            raise InputError(f"No Dask scheduler answers at {address}.") from None
        self._lock = threading.Lock()
        self._busy: set[str] = set()
        self._sent: dict[str, dict[str, Any]] = {}
        self._closed = False
        try:
            self._wait_for_worker()
        except InputError:
            self.close()
            raise
        self.size = len(self._alive())

    def run(self, job: Job, seconds: float | None) -> list[Result]:
        try:
            worker = self._borrow()
            try:
                return self._run_on(worker, job, seconds)
            finally:
                self._busy.discard(worker)
        except TimeoutError:
            raise
        except OSError as error:
            raise InputError(f"The scheduler was lost ({error}). Run again to resume.") from None

    def close(self) -> None:
        self._closed = True
        self._client.close()

    def _run_on(self, worker: str, job: Job, seconds: float | None) -> list[Result]:
        from distributed import KilledWorker

        # A nanny restarts its worker at the same address, without what was sent there.
        process, code = self._call(worker, None, _identify)
        if code != code_digest():
            raise InputError(
                f"The worker at {worker} has other code or library versions. "
                "Install the same release everywhere."
            )
        sent = self._sent.setdefault(process, {})
        for source in job.sources:
            if source.key not in sent:
                sample = source.load()
                try:
                    sent[source.key] = self._client.scatter(
                        [sample], workers=[worker], hash=False, timeout=_CONNECT_SECONDS
                    )[0]
                except OSError, KeyError:
                    raise WorkerLostError("its worker left the cluster") from None
        samples = [sent[source.key] for source in job.sources]
        try:
            if seconds is not None:
                self._call(worker, None, preload, job.libraries)
            return list(
                self._call(worker, seconds, perform, job.work, job.size, job.libraries, samples)
            )
        except TimeoutError:
            with suppress(ValueError, OSError):  # only a worker with a nanny can be restarted
                self._client.restart_workers([worker], raise_for_error=False)
            raise
        except KilledWorker:
            raise WorkerLostError("its worker died") from None
        except WorkerLostError, OSError:
            raise
        except Exception as error:  # the job could not be sent to the worker, or read there
            return [Result.failure(error)] * job.size

    def _call(self, worker: str, seconds: float | None, function: Any, *arguments: Any) -> Any:
        future = self._client.submit(function, *arguments, workers=[worker], pure=False)
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        started = time.monotonic()
        try:
            # A task pinned to a dead worker would wait for ever, so watch the worker too.
            while not finished.wait(_POLL_SECONDS) and worker in self._alive():
                if seconds is not None and time.monotonic() - started > seconds:
                    raise TimeoutError
            if future.status in ("finished", "error"):
                with suppress(TimeoutError):
                    return future.result(timeout=_CONNECT_SECONDS)
            raise WorkerLostError("its worker left the cluster")
        finally:
            future.release()

    def _borrow(self) -> str:
        while True:
            self._wait_for_worker()
            with self._lock:
                if free := sorted(self._alive() - self._busy):
                    self._busy.add(free[0])
                    return free[0]
            time.sleep(_POLL_SECONDS)

    def _wait_for_worker(self) -> None:
        deadline = time.monotonic() + _WORKER_WAIT_SECONDS
        while not self._alive():
            if time.monotonic() > deadline:
                raise InputError("The cluster has no workers. Start one, and run again to resume.")
            time.sleep(_POLL_SECONDS)

    def _alive(self) -> set[str]:
        if self._closed or self._client.status != "running":
            raise ConnectionError("the connection closed")
        return set(self._client.nthreads())


def _identify() -> tuple[str, str]:
    from distributed import get_worker

    return get_worker().id, code_digest()
