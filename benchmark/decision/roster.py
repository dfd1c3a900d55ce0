"""The methods that `compare` tries: their trials block by block, and the winner's last fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from baselines.contract import traits_of
from baselines.data import Array
from benchmark.decision.blocks import BLOCKS, at_most, encoded_width
from benchmark.decision.choice import Candidate
from benchmark.decision.experiment import Experiment
from benchmark.decision.refit import fit_and_pack
from benchmark.decision.wording import RULE
from benchmark.models.allowed import is_saveable_method
from benchmark.registry import Entry, resolve
from benchmark.runner.jobs import NO_ROWS, Job, Result, Sample, Source, Split, digest, first_error
from benchmark.runner.provenance import code_digest
from benchmark.runner.trials import Trial, TrialJobs

RIVALS = {
    RULE: Entry("baselines.rivals:SimpleRule", "Simple rule"),
    "response-model": Entry("baselines.rivals:ResponseModel", "Response model"),
}
DEFAULT_METHODS = ("auto", "hist-forest", "s-learner", "x-learner", "s-nn", "ruad")

# A fit's work is about rows × (features + 60) × the method's cost. All arms share this much.
_TRIAL_WORK, _FINAL_WORK = 30_000_000, 1_000_000_000
_ALWAYS_ROWS, _MOST_TRIAL_ROWS = 20_000, 150_000


def entries_of(methods: Sequence[str]) -> dict[str, Entry]:
    """Return the named methods and both rivals, each checked to load."""
    entries = {name: RIVALS.get(name) or resolve(name) for name in methods} | RIVALS
    for entry in entries.values():
        entry.load()
    return entries


@dataclass(frozen=True, eq=False)
class Entrant:
    """What became of one method: its predictions, or why there are none."""

    candidate: Candidate | None
    facts: dict[str, Any]


class Roster:
    def __init__(
        self, experiment: Experiment, entries: Mapping[str, Entry], blocks: Array, seed: int
    ) -> None:
        self._experiment, self._entries, self._blocks, self._seed = (
            experiment,
            entries,
            blocks,
            seed,
        )
        self._arms = range(1, len(experiment.arms))
        self._width = encoded_width(experiment.data.features)
        self._splits: list[Split] = []
        self._places: dict[tuple[int, int, int], int] = {}
        tried = {
            name: [
                self._split(name, arm, block) for arm in self._arms for block in range(1, BLOCKS)
            ]
            for name in entries
        }
        self._data = replace(experiment.data, propensity=experiment.known_propensity())
        self.source = Source.of("your data", Sample(self._data, self._splits))
        self._trials = {
            name: [Trial(name, entries[name], self.source, seed, split=split) for split in splits]
            for name, splits in tried.items()
        }
        self._jobs = TrialJobs(trial for trials in self._trials.values() for trial in trials)
        self.jobs = self._jobs.jobs

    def entrants(self, results: Mapping[str, list[Result]]) -> dict[str, Entrant]:
        return {name: self._entrant(name, results) for name in self._trials}

    def is_saveable(self, name: str) -> bool:
        """Loading finds a class through the registry, so an import path alone is not enough."""
        cls = self._entries[name].load()
        registered = ":" not in name or is_saveable_method(f"{cls.__module__}.{cls.__name__}")
        return registered and traits_of(cls).saveable

    def final_jobs(self, name: str) -> list[Job]:
        """Refit on all rows, in a job for each arm."""
        trial = self._trials[name][0]
        code = code_digest("benchmark/decision", "benchmark/models")
        return [
            Job(
                label=f"{name} on all rows",
                key=digest(code, trial.key, arm),
                work=partial(
                    fit_and_pack, trial.recipe(), arm, self.training_rows(name, arm, BLOCKS)
                ),
                sources=[self.source],
                cost=trial.cost,
                libraries=trial.traits.libraries,
            )
            for arm in self._arms
        ]

    def training_rows(self, name: str, arm: int, block: int) -> Array:
        """Return the rows of an arm and the control that come before a block, up to the limit."""
        treatment = self._experiment.data.treatment
        rows = np.flatnonzero((self._blocks < block) & np.isin(treatment, (0, arm)))
        return at_most(rows, self._limit(name, block), treatment, self._seed)

    def _limit(self, name: str, block: int) -> int:
        traits = traits_of(self._entries[name].load())
        per_row = (self._width + 60) * traits.cost * len(self._arms)
        if block == BLOCKS:
            affordable = _FINAL_WORK / per_row
        else:
            affordable = min(_TRIAL_WORK / per_row, _MOST_TRIAL_ROWS)
        return int(min(max(round(affordable, -4), _ALWAYS_ROWS), traits.max_rows or np.inf))

    def _split(self, name: str, arm: int, block: int) -> int:
        rows = self.training_rows(name, arm, block)
        place = self._places.setdefault((arm, block, len(rows)), len(self._splits))
        if place == len(self._splits):
            self._splits.append(Split(rows, NO_ROWS, np.flatnonzero(self._blocks == block), arm))
        return place

    def _entrant(self, name: str, results: Mapping[str, list[Result]]) -> Entrant:
        trials = self._trials[name]
        found = [self._jobs.result(trial, results) for trial in trials]
        if error := first_error(found):
            return Entrant(None, {"error": error})
        effect = np.full((len(self._blocks), len(self._arms)), np.nan)
        for trial, result in zip(trials, found, strict=True):
            split = self._splits[trial.split]
            effect[split.test, split.arm - 1] = result.arrays["test"]
        train_rows = max(result.facts["train_rows"] for result in found)
        facts = {
            "train_rows": train_rows,
            "subsampled": train_rows == self._limit(name, 1),
            **{key: sum(r.facts[key] for r in found) for key in ("fit_seconds", "predict_seconds")},
        }
        return Entrant(Candidate(effect, effect, self._blocks), facts)
