"""Choose among candidates on held-out rows, and keep the choice out of its own evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from baselines.data import Array
from benchmark.decision.association import holm
from benchmark.decision.blocks import BLOCKS
from benchmark.decision.scores import Interval, Scores


@dataclass(frozen=True, eq=False)
class Candidate:
    """Held-out predictions, each (rows, treated arms), with NaN where a row was not scored."""

    effect: Array
    """In the outcome's units."""
    score: Array
    """What ranks the rows: the effect, or another tool's score before it was calibrated."""
    scales: Array
    """Rows with the same number here were scored by one model, so their scores compare."""

    @cached_property
    def scored(self) -> Array:
        return ~np.isnan(self.score[:, 0])

    def parts(self) -> list[Array]:
        scales = np.unique(self.scales[self.scored])
        return [np.flatnonzero(self.scored & (self.scales == scale)) for scale in scales]

    def ranks(self, arm: int) -> Array:
        """Return each scored row's place from 0 to 1, lowest score first. Ties share a place."""
        places = np.full(len(self.score), np.nan)
        for rows in self.parts():
            _, which, sizes = np.unique(
                self.score[rows, arm - 1], return_inverse=True, return_counts=True
            )
            places[rows] = ((sizes.cumsum() - sizes / 2) / len(rows))[which]
        return places[self.scored]


def row_losses(effect: Array, scores: Scores) -> Array:
    """The rule that picks the winner: the doubly robust loss, averaged over the treated arms.

    The part of the squared error that is the same for every candidate is left out.
    """
    observed = scores.outcomes[:, 1:] - scores.outcomes[:, :1]
    return np.mean(effect * (effect - 2 * observed), axis=1)


class Contest:
    """`references` are measured beside the candidates, but cannot win."""

    def __init__(
        self,
        candidates: Mapping[str, Candidate],
        scores: Scores,
        blocks: Array,
        references: Mapping[str, Candidate] | None = None,
    ) -> None:
        self.candidates, self._scores, self._blocks = candidates, scores, blocks
        self.measured = {**candidates, **(references or {})}
        self._judged = blocks > 0
        # Later blocks count for more: their models are closer in size to the one that is saved.
        self._weights = blocks[self._judged] / blocks[self._judged].mean()
        self._losses = {name: self._loss(c.effect) for name, c in self.measured.items()}

    def ranking(self, before: int = BLOCKS) -> list[str]:
        """Order the candidates, best first, by their loss in the blocks before this one."""
        seen = self._blocks[self._judged] < before
        return sorted(self.candidates, key=lambda name: self._losses[name][seen].sum())

    @cached_property
    def leaders(self) -> dict[int, str]:
        """For each block that can test a choice, the candidate that led before it was seen."""
        first = 1 if len(self.candidates) == 1 else 2
        return {block: self.ranking(block)[0] for block in range(first, BLOCKS)}

    def chosen(self) -> Candidate:
        """Return predictions for rows that had no part in fitting or in choosing their model."""
        first = next(iter(self.candidates.values()))
        if len(self.candidates) == 1:
            return first
        effect, score = np.full((2, *first.effect.shape), np.nan)
        for block, name in self.leaders.items():
            rows, leader = self._blocks == block, self.candidates[name]
            effect[rows], score[rows] = leader.effect[rows], leader.score[rows]
        return Candidate(effect, score, self._blocks)

    def ties(self) -> list[str]:
        """Name the candidates that the winner does not beat, at 5% for all of them together."""
        winner, *others = self.ranking()
        others += [name for name in self.measured if name not in self.candidates]
        p_values = []
        for name in others:
            gap = self._losses[name] - self._losses[winner]
            error, freedom = self._scores.standard_error(gap, self._judged)
            # Two-sided, because the data chose which of the pair is the winner.
            p_values.append(2 * special.stdtr(freedom, -gap.mean() / error) if error else 1.0)
        return [name for name, p in zip(others, holm(p_values), strict=True) if p >= 0.05]

    def improvements(self) -> dict[str, Interval]:
        """Return how far each loss is below that of one effect for all, from earlier blocks."""
        outcomes = self._scores.outcomes
        constant = np.zeros((len(outcomes), outcomes.shape[1] - 1))
        for block in range(1, BLOCKS):
            means = outcomes[self._blocks < block].mean(axis=0)
            constant[self._blocks == block] = means[1:] - means[0]
        reference = self._loss(constant)
        return {
            name: self._scores.mean(reference - loss, self._judged)
            for name, loss in self._losses.items()
        }

    def _loss(self, effect: Array) -> Array:
        return row_losses(effect, self._scores)[self._judged] * self._weights
