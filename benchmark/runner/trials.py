"""A trial is one method, configured and seeded, on one split. Here trials become jobs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property, partial
from typing import Any

from baselines.contract import Traits, traits_of
from baselines.entry import Entry, import_path
from benchmark.registry import with_plug_in_base
from benchmark.runner.fitting import Recipe, run_recipes
from benchmark.runner.jobs import Job, Result, Source, digest
from benchmark.runner.perturbation import Perturbation
from benchmark.runner.provenance import code_digest, foreign_code

# Rounding differs with a stack's shape, so only the trials and the device set a job's members.
_STACK_ROWS = {"cpu": 400_000, "cuda": 16_000_000}
_STACK_TRIALS = {"cpu": 160, "cuda": 1024}
_SECONDS_PER_CELL = 2e-7


@dataclass(frozen=True, eq=False)
class Trial:
    method: str
    entry: Entry
    source: Source
    seed: int
    params: Mapping[str, Any] = field(default_factory=dict)
    split: int = 0
    device: str = "cpu"
    noise: Perturbation | None = None
    """Added to every row before training."""
    probes: tuple[Perturbation, ...] = ()
    """Each is added to the test rows alone, and gives one more prediction."""

    @cached_property
    def traits(self) -> Traits:
        return traits_of(self.entry.load())

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every argument of the constructor, so that one set-up under two names is one trial."""
        defaults = self.entry.parameters()
        placed = {"device": self.device} if "device" in defaults else {}
        return {**defaults, **placed, **with_plug_in_base(self.params), "seed": self.seed}

    @cached_property
    def key(self) -> str:
        noise = [copy and astuple(copy) for copy in (self.noise, *self.probes)]
        cls = self.entry.load()
        code = code_digest(), import_path(cls), sorted(foreign_code([cls, self.settings]))
        return digest(code, self.settings, self.source.key, self.split, noise)

    @property
    def cost(self) -> float:
        rows = min(self.source.rows, self.traits.max_rows or self.source.rows)
        return self.traits.cost * (rows + 1000) * (self.source.features + 60) * _SECONDS_PER_CELL

    def recipe(self, sample: int = 0) -> Recipe:
        """What a worker needs. `sample` is the place of this trial's source among its job's."""
        return Recipe(self.entry.load(), self.settings, sample, self.split, self.noise, self.probes)


class TrialJobs:
    """The jobs of some trials, each fitted once, and the way back from a trial to its result."""

    def __init__(self, trials: Iterable[Trial]) -> None:
        self.jobs: list[Job] = []
        self._places: dict[str, tuple[str, int]] = {}
        groups = defaultdict(list)
        for trial in {trial.key: trial for trial in trials}.values():
            groups[trial.method, trial.source.name].append(trial)
        for group in groups.values():
            size = _stack_size(group)
            for start in range(0, len(group), size):
                self._add(group[start : start + size])

    def __contains__(self, trial: Trial) -> bool:
        return trial.key in self._places

    def place(self, trial: Trial) -> tuple[str, int]:
        """Return the key of the trial's job, and its position there."""
        return self._places[trial.key]

    def result(self, trial: Trial, results: Mapping[str, list[Result]]) -> Result:
        key, position = self.place(trial)
        return results[key][position]

    def _add(self, trials: list[Trial]) -> None:
        sources = {trial.source.key: trial.source for trial in trials}
        recipes = [trial.recipe(list(sources).index(trial.source.key)) for trial in trials]
        job = Job(
            label=f"{trials[0].method} on {trials[0].source.name}",
            key=digest([trial.key for trial in trials]),
            work=partial(run_recipes, recipes),
            sources=list(sources.values()),
            size=len(trials),
            cost=sum(trial.cost for trial in trials),
            libraries=trials[0].traits.libraries,
            on_gpu=trials[0].settings.get("device") == "cuda",
        )
        self.jobs.append(job)
        self._places |= {trial.key: (job.key, index) for index, trial in enumerate(trials)}


def _stack_size(group: list[Trial]) -> int:
    first = group[0]
    if not first.traits.stacks:
        return 1
    most = max(1, min(_STACK_TRIALS[first.device], _STACK_ROWS[first.device] // first.source.rows))
    jobs = -(-len(group) // most)
    return -(-len(group) // jobs)
