"""The steps that `compare` and `evaluate` share: guard, fit, score and choose."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from baselines.data import Array
from baselines.errors import InputError
from baselines.rivals import SimpleRule
from benchmark.decision.blocks import BLOCKS, at_most, deal_blocks
from benchmark.decision.choice import Candidate, Contest
from benchmark.decision.experiment import Experiment
from benchmark.decision.groups import Groups
from benchmark.decision.guards import check_blocks, check_experiment, check_overlap
from benchmark.decision.nuisances import nuisance_jobs
from benchmark.decision.outside_scores import by_model, calibrated
from benchmark.decision.policy import Economics
from benchmark.decision.refit import joined_model
from benchmark.decision.roster import RULE, Entrant, Roster
from benchmark.decision.scores import Scores
from benchmark.models.model import UpliftModel
from benchmark.registry import Entry
from benchmark.runner.jobs import Result, Sample, Source, first_error
from benchmark.runner.runner import Runner

_RULE_ROWS = 200_000


class Analysis:
    """Making one runs the guards, so that a stop comes before any fit and leaves no folder."""

    scores: Scores
    entrants: dict[str, Entrant]
    contest: Contest

    def __init__(self, experiment: Experiment, entries: Mapping[str, Entry], seed: int) -> None:
        self.experiment, self.seed = experiment, seed
        features = experiment.data.features
        self.groups = {str(name): Groups.of(column) for name, column in features.items()}
        self.checks = check_experiment(experiment, self.groups | _score_groups(experiment))
        self.blocks = deal_blocks(experiment.data, seed)
        check_blocks(experiment, self.blocks)
        self._roster = Roster(experiment, entries, self.blocks, seed)

    def run(self, runner: Runner) -> None:
        roster = self._roster
        jobs = nuisance_jobs(self._nuisance_source(), self.blocks, self.seed)
        # An estimated propensity may show that the arms do not overlap, and spare the other fits.
        together = [] if self.experiment.design == "observational" else roster.jobs
        results = runner.run([*jobs, *together], later=[] if together else roster.jobs)
        self.scores = self._scores([results[job.key][0] for job in jobs])
        if self.experiment.design == "observational":
            check_overlap(self.scores.clipped, len(self.scores), self.checks.predictors)
            results = runner.run(roster.jobs)
        outside = by_model(self.experiment.scores, self.experiment.arms)
        self._outside = {n: calibrated(s, self.scores, self.blocks) for n, s in outside.items()}
        self.entrants = roster.entrants(results)
        self.entrants |= {name: Entrant(c, {}) for name, c in self._outside.items()}
        self._hold_contest()

    def refit_best(
        self, runner: Runner, economics: Economics
    ) -> tuple[dict[str, Any], UpliftModel] | None:
        """Refit the best method that can be saved. One that fails now is out too."""
        while name := next(filter(self._roster.is_saveable, self.contest.ranking()), None):
            runner.progress.say(f"Refitting {name} to save it.")
            jobs = self._roster.final_jobs(name)
            by_key = runner.run(jobs)
            results = [by_key[job.key][0] for job in jobs]
            try:
                model = joined_model(name, results, self.experiment, economics)
            except InputError as error:
                self.entrants[name] = Entrant(None, {"error": str(error)})
                self._hold_contest()
                continue
            rows, sizes = [r.facts["train_rows"] for r in results], self.experiment.arm_rows
            subsampled = bool(np.any(rows < sizes[0] + sizes[1:]))
            return {"method": name, "train_rows": max(rows), "subsampled": subsampled}, model
        return None

    def rule(self, arm: int) -> dict[str, Array]:
        """Return the groups of the simple rule, fitted on all blocks."""
        data = replace(self.experiment.data, propensity=self.experiment.known_propensity())
        rows = self._roster.training_rows(RULE, arm, BLOCKS)
        train = data.take(at_most(rows, _RULE_ROWS, data.treatment, self.seed)).contrast(arm)
        rule = SimpleRule(self.seed).fit(
            train.features,
            treatment=train.treatment,
            outcome=train.outcome,
            propensity=train.propensity,
        )
        return rule.describe(data.features)

    def _hold_contest(self) -> None:
        fitted: dict[str, Candidate] = {
            name: e.candidate for name, e in self.entrants.items() if e.candidate is not None
        }
        if not fitted:
            name, entrant = next(iter(self.entrants.items()))
            raise InputError(f"Every method failed; {name} with {entrant.facts['error']}")
        self.contest = Contest(self._outside or fitted, self.scores, self.blocks, fitted)

    def _nuisance_source(self) -> Source:
        experiment = self.experiment
        data = replace(experiment.data, propensity=experiment.known_propensity())
        if experiment.scores and experiment.design == "observational":
            # A score may be what chose the treated.
            data = replace(data, features=data.features.assign(**experiment.scores))
        elif data.features.shape[1] == 0:
            data = replace(data, features=data.features.assign(constant=0.0))
        else:
            return self._roster.source
        return Source.of(self._roster.source.name, Sample(data, []))

    def _scores(self, results: list[Result]) -> Scores:
        if error := first_error(results):
            raise InputError(f"The outcome could not be modelled: {error}")
        order = np.argsort(np.argsort(self.blocks, kind="stable"))
        held_out = {
            name: np.concatenate([result.arrays[name] for result in results])[order]
            for name in results[0].arrays
        }
        known = self.experiment.known_propensity()
        propensity = held_out["propensity"] if known is None else known
        return Scores(self.experiment.data, held_out["responses"], propensity)


def _score_groups(experiment: Experiment) -> dict[str, Groups]:
    return {name: Groups.of(pd.Series(score)) for name, score in experiment.scores.items()}
