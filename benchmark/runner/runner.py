"""Run jobs that have no stored result, longest first, and store each as it ends."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from queue import SimpleQueue
from types import TracebackType
from typing import Self

import joblib

from baselines.errors import InputError
from benchmark.runner.jobs import Job, Result
from benchmark.runner.progress import ProgressDisplay
from benchmark.runner.store import DamagedResultError, Store
from benchmark.runner.workers import (
    InlineWorker,
    ProcessWorker,
    SampleFiles,
    Worker,
    WorkerLostError,
)

_ATTEMPTS = 3
_LARGE_ROWS = 500_000


class Runner:
    """Runs jobs for the length of a `with` block. Results do not depend on where they ran.

    `jobs` is the number of processes, by default one per core. `time_limit` is seconds per trial.
    """

    def __init__(
        self,
        store: Store,
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
        time_limit: float | None = None,
        quiet: bool = False,
    ) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"--jobs must be at least 1, not {jobs}.")
        if time_limit is not None and not time_limit > 0:
            raise InputError(f"--time-limit must be above 0 seconds, not {time_limit}.")
        self.store = store
        self.progress = ProgressDisplay(quiet)
        self._time_limit = time_limit
        self._files = SampleFiles(store.scratch)
        self._workers: list[Worker]
        # A stack is sized to the card, so one process has the card to itself.
        self._gpu_worker = None if scheduler else ProcessWorker(self._files)
        count = jobs or joblib.cpu_count()
        if scheduler:
            from benchmark.runner.cluster import Cluster

            cluster = Cluster(scheduler)
            self._workers = [cluster] * cluster.size
        else:
            self._workers = self._local_workers(count)

    def use_one_worker(self) -> None:
        """Stop the workers, which frees their memory, and run later jobs one at a time."""
        for worker in self._workers:
            worker.close()
        self._workers = self._local_workers(1)

    def _local_workers(self, count: int) -> list[Worker]:
        if count == 1 and self._time_limit is None:
            return [InlineWorker(self._files)]
        return [ProcessWorker(self._files) for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for worker in filter(None, {*self._workers, self._gpu_worker}):
            worker.close()
        self._files.clear()
        self.progress.close()

    def run(self, jobs: Sequence[Job], later: Sequence[Job] = ()) -> dict[str, list[Result]]:
        """Return each job's results by its key. `later` jobs only count towards the time left."""
        results: dict[str, list[Result]] = {}
        pending = []
        for job in {job.key: job for job in jobs}.values():
            if stored := self._stored(job):
                results[job.key] = stored
            else:
                pending.append(job)
        if not pending:
            return results
        self.progress.expect([*pending, *later], resumed=sum(map(len, results.values())))
        for job, outcome in self._completed(sorted(pending, key=_start_order)):
            self.store.put(job.key, outcome)
            results[job.key] = outcome
            self.progress.finish(job, outcome)
        return results

    def _stored(self, job: Job) -> list[Result] | None:
        if not self.store.has(job.key):
            return None
        try:
            results = self.store.get(job.key)
        except DamagedResultError:
            self.progress.say(f"The stored result of {job.label} is damaged; fitting it again.")
            return None
        # A failure is kept for the report alone: its cause may have gone.
        return None if any(result.error for result in results) else results

    def _completed(self, jobs: list[Job]) -> Iterator[tuple[Job, list[Result]]]:
        if isinstance(self._workers[0], InlineWorker):
            yield from ((job, self._workers[0].run(job, None)) for job in jobs)
            return
        free: SimpleQueue[Worker] = SimpleQueue()
        for worker in self._workers:
            free.put(worker)

        def run_on_free_worker(job: Job) -> tuple[Job, list[Result]]:
            worker = free.get()
            try:
                return job, self._attempt(worker, job)
            finally:
                free.put(worker)

        threads, gpu_thread = ThreadPoolExecutor(len(self._workers)), ThreadPoolExecutor(1)

        def submit(job: Job) -> Future[tuple[Job, list[Result]]]:
            if job.on_gpu and (worker := self._gpu_worker):
                return gpu_thread.submit(lambda: (job, self._attempt(worker, job)))
            return threads.submit(run_on_free_worker, job)

        try:
            for future in as_completed([submit(job) for job in jobs]):
                yield future.result()
        finally:
            for pool in (threads, gpu_thread):
                pool.shutdown(wait=False, cancel_futures=True)

    def _attempt(self, worker: Worker, job: Job) -> list[Result]:
        seconds = self._time_limit and self._time_limit * job.size
        for _ in range(_ATTEMPTS):
            try:
                return worker.run(job, seconds)
            except TimeoutError:
                reason = f"Stopped at the time limit of {self._time_limit:g} s per trial"
                break
            except WorkerLostError as error:
                reason = f"Tried {_ATTEMPTS} times, and each time {error}"
                self.progress.say(f"{job.label}: {error}.")
                time.sleep(0.2)
        return [Result(error=reason)] * job.size


def _start_order(job: Job) -> tuple[list[str], float]:
    """Longest first, but one large sample at a time, so that the workers share its memory."""
    return [source.key for source in job.sources if source.rows >= _LARGE_ROWS], -job.cost
