"""Progress and time left, on standard error: a bar in a terminal, occasional lines in a log."""

import time
from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from benchmark.runner.jobs import Job, Result

_LOG_EVERY_SECONDS = 15


class ProgressDisplay:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        columns = BarColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns,
            console=self._console,
            transient=True,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task: TaskID | None = None
        self._started = self._logged = time.monotonic()
        self._done_trials, self._done_cost = 0, 0.0
        self._trials, self._cost = 0, 0.0

    def expect(self, jobs: Sequence[Job], resumed: int) -> None:
        """Set the work that is still to come."""
        self._trials = self._done_trials + sum(job.size for job in jobs)
        self._cost = self._done_cost + sum(job.cost for job in jobs)
        if self._task is None:
            stored = f"; {resumed:,} more are already stored" if resumed else ""
            self.say(f"Trials to run: {self._trials:,}{stored}.")
            self._task = self._bar.add_task(f"0 of {self._trials:,} trials")
            self._bar.start()
        self._bar.update(self._task, total=self._cost)

    def finish(self, job: Job, results: Sequence[Result]) -> None:
        for error in dict.fromkeys(result.error for result in results if result.error):
            self.say(f"{job.label} failed: {error}")
        self._done_trials += job.size
        self._done_cost += job.cost
        now = time.monotonic()
        left = (now - self._started) * max(self._cost / max(self._done_cost, 1e-9) - 1, 0)
        status = (
            f"{self._done_trials:,} of {self._trials:,} trials, "
            f"about {timedelta(seconds=round(left))} left"
        )
        if self._task is not None:
            self._bar.update(self._task, completed=self._done_cost, description=status)
        if not self._console.is_terminal and now - self._logged > _LOG_EVERY_SECONDS:
            self._logged = now
            self.say(status)

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def close(self) -> None:
        if self._task is not None and self._console.is_terminal:
            self._bar.stop()
        self._console.quiet = True  # workers that are being stopped have nothing to report
