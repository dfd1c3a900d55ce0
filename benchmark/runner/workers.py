"""Where a job runs on this machine: in this process, or in a process of its own."""

import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Protocol

import joblib
import psutil
from joblib.externals.loky import ProcessPoolExecutor, process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from baselines.adapters.quiet import quietly
from benchmark.runner.jobs import Job, Result, Sample, Source

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_MAP_FROM_BYTES = 8 << 20
type Work = Callable[[list[Sample]], list[Result]]


class WorkerLostError(RuntimeError):
    """The worker died. The job may still succeed on another."""


class Worker(Protocol):
    def run(self, job: Job, seconds: float | None) -> list[Result]:
        """Run one job; raise `TimeoutError` after `seconds`, or `WorkerLostError`."""

    def close(self) -> None: ...


class SampleFiles:
    """Writes each sample to disk once. Workers map it, so all share one copy in memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self.clear()

    def paths(self, sources: Sequence[Source]) -> list[Path]:
        paths = [self._folder.absolute() / source.key for source in sources]
        with self._lock:
            self._folder.mkdir(exist_ok=True)
            for source, path in zip(sources, paths, strict=True):
                if not path.exists():
                    joblib.dump(source.load(), self._folder / "partial")
                    (self._folder / "partial").replace(path)
        return paths

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


class InlineWorker:
    """Runs jobs in the caller's process, where a debugger can reach them."""

    def __init__(self, files: SampleFiles) -> None:
        self._files = files

    def run(self, job: Job, seconds: float | None) -> list[Result]:
        return _perform_on_files(job.work, job.size, job.libraries, self._files.paths(job.sources))

    def close(self) -> None:
        """There is nothing to stop."""


class ProcessWorker:
    """A pool of one process, so that a crash or a time limit costs one job and no other."""

    def __init__(self, files: SampleFiles) -> None:
        self._files = files
        self._pool: ProcessPoolExecutor | None = None
        self._closed = False

    def run(self, job: Job, seconds: float | None) -> list[Result]:
        paths = self._files.paths(job.sources)
        if self._closed:
            raise WorkerLostError("the run was stopped")
        if self._pool is None:
            self._pool = ProcessPoolExecutor(
                1, initializer=_prepare_process, initargs=(os.getpid(),), env=_ONE_THREAD
            )
        try:
            if seconds is not None:  # starting up is not the job's time
                self._pool.submit(preload, job.libraries).result()
            future = self._pool.submit(_perform_on_files, job.work, job.size, job.libraries, paths)
            results: list[Result] = future.result(seconds)
        except TerminatedWorkerError:
            self._stop()
            raise WorkerLostError("its worker died, perhaps for lack of memory") from None
        except TimeoutError:
            self._stop()
            raise
        except Exception as error:  # the job could not be sent to the worker, or read there
            self._stop()
            return [Result.failure(error)] * job.size
        return results

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)


def perform(work: Work, size: int, libraries: Sequence[str], samples: list[Sample]) -> list[Result]:
    """Run a job on one thread, so that its numbers do not depend on how many run beside it."""
    try:
        preload(libraries)
        with _one_thread(), redirect_stdout(sys.stderr):
            return work(samples)
    except (Exception, SystemExit) as error:
        return [Result.failure(error)] * size


def preload(libraries: Sequence[str]) -> None:
    with quietly():
        for name in libraries:
            import_module(name)


def _perform_on_files(
    work: Work, size: int, libraries: Sequence[str], paths: list[Path]
) -> list[Result]:
    samples = [
        joblib.load(path, mmap_mode="c" if path.stat().st_size > _MAP_FROM_BYTES else None)
        for path in paths
    ]
    return perform(work, size, libraries, samples)


@contextmanager
def _one_thread() -> Iterator[None]:
    if all(os.environ.get(name) == "1" for name in _ONE_THREAD):
        yield  # looking for thread pools costs more than a small fit
        return
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 1
    with threadpool_limits(1):
        try:
            if torch:
                torch.set_num_threads(1)
            yield
        finally:
            if torch:
                torch.set_num_threads(before)


def _prepare_process(parent: int) -> None:
    def leave_with_parent() -> None:
        # Not `os.getppid`, which on Windows goes on naming a parent that has died.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    # The parent alone answers Ctrl-C, and a killed parent must not leave workers behind.
    with suppress(ValueError):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    # loky would take loaded libraries and mapped data for a leak, and restart the worker.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    threading.Thread(target=leave_with_parent, daemon=True).start()
