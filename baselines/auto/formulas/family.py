"""The family: how its chains are run, and the average of their draws."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.random import Generator

from baselines.auto.boosting import strongest_features
from baselines.auto.family import SMALL_TABLE_ROWS, Family, Sample, blocks, expected_outcome
from baselines.auto.formulas.chain import Chain
from baselines.auto.formulas.formula import Formula, Guide
from baselines.auto.formulas.inputs import Inputs
from baselines.auto.formulas.noise_shape import NoiseShape
from baselines.auto.terms import BOTH
from baselines.data import Array

_MAX_FEATURES = 100
_SEARCH_ROWS = 25_000
_MAX_ROWS = 100_000
_GUIDE_DRAWS, _STAGE_ROUNDS, _AVERAGED_ROUNDS = 4, 6, 32


class Formulas(Family):
    """Reversible-jump sampling of sums of products of curves, each of one or a few features.

    Splines pay for every knot of a curve. Here a curve costs its two or three parameters.
    """

    name = "formulas"
    members_: list[Member]

    @staticmethod
    def suits(sample: Sample) -> bool:
        return len(sample) <= _MAX_ROWS

    @staticmethod
    def is_favoured(sample: Sample) -> bool:
        return len(sample) <= SMALL_TABLE_ROWS

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        self.binary_ = sample.binary
        if earlier:
            sample = sample.at_most(_MAX_ROWS, rng)
            starts = [member for fit in earlier for member in fit.members_]
            self.members_ = [Member().resume(start, sample, rng) for start in starts]
        else:
            self.members_ = [Member().search(sample.at_most(_SEARCH_ROWS, rng), rng)]
        return self

    def effect(self, x: Array) -> Array:
        if self.binary_:
            return super().effect(x)
        parts = [[m.scores(x[b], shared=False) for m in self.members_] for b in blocks(len(x))]
        return np.concatenate([np.diff(np.mean(part, axis=0), axis=0)[0] for part in parts])

    def _responses(self, x: Array) -> Array:
        scores = np.array([member.scores(x, shared=True) for member in self.members_])
        return np.asarray(expected_outcome(scores, self.binary_, None).mean(axis=0))


class Member:
    """What one chain leaves: the average of its draws, and the state to go on from."""

    inputs_: Inputs
    guide_: Guide

    def search(self, sample: Sample, rng: Generator) -> Self:
        self.inputs_ = Inputs().fit(sample.x, strongest_features(sample, _MAX_FEATURES, rng))
        chain = Chain(sample, self.inputs_, rng)
        # Least squares goes first: a learned shape would take a rare, large signal for noise.
        for _ in range(3):
            self._guide(chain, _STAGE_ROUNDS)
        chain.noise = NoiseShape(sample)
        chain.advance(2)
        return self._keep(chain, _STAGE_ROUNDS)

    def resume(self, start: Member, sample: Sample, rng: Generator) -> Self:
        self.inputs_ = start.inputs_
        chain = Chain(sample, self.inputs_, rng)
        chain.follow(start.guide_)
        chain.restart(start.last_, start.ridges_)
        chain.noise = NoiseShape(sample) if start.shaped_ else None
        self._guide(chain, _GUIDE_DRAWS)
        return self._keep(chain, _AVERAGED_ROUNDS)

    def scores(self, x: Array, shared: bool) -> Array:
        """Return both arms' sums, with or without the terms that they share."""
        formula = self.formula_ if shared else self.formula_.without(BOTH)
        control, treated = formula.scores(self.guide_.fill(self.inputs_.columns(x)))
        # Features within their ranges can still meet in a corner where a product explodes.
        effect = np.clip(treated - control, *self.limits_[:, 1])
        control = np.clip(control, *self.limits_[:, 0])
        return np.array([control, control + effect])

    def _guide(self, chain: Chain, rounds: int) -> None:
        self.guide_ = Guide().fit(chain.advance(rounds)[-_GUIDE_DRAWS:], chain.columns)
        chain.follow(self.guide_)

    def _keep(self, chain: Chain, rounds: int) -> Self:
        draws = chain.advance(rounds)
        self.formula_: Formula = Formula.average(draws)
        self.last_: Formula = draws[-1]
        self.ridges_: Array = chain.ridges
        self.shaped_: bool = chain.noise is not None and bool(chain.noise.trusted)
        control, treated = self.formula_.scores(chain.columns)
        self.limits_: Array = np.quantile([control, treated - control], [0, 1], axis=1)
        return self
