"""One Markov chain over formulas. Each round makes the likelihood least squares, and samples."""

import numpy as np
from numpy.random import Generator

from baselines.auto.family import Sample, intercept_ridge, starting_score, working_response
from baselines.auto.formulas.formula import Formula, Guide
from baselines.auto.formulas.inputs import Inputs
from baselines.auto.formulas.layout import FIELDS, MAX_FACTORS
from baselines.auto.formulas.noise_shape import NoiseShape
from baselines.auto.terms import TREATED
from baselines.data import Array

_MAX_TERMS = 48
_GUIDE_SHARE = 0.05
_MAX_PRECISION = 1e3
"""With less noise than this allows for, the chain would fit its own rounding."""
_TERM_SIZES, _LOGIT_UNIT = (0.12, 0.65), 2.4
"""The range of a term's prior spread in outcome standard deviations, and that unit in log odds."""
_VISITS, _FULL_EFFORT_ROWS = 100, 3000
"""Terms visited in a round. A longer table gets fewer visits, as each costs more."""


class Chain:
    def __init__(self, sample: Sample, inputs: Inputs, rng: Generator) -> None:
        self.sample, self.rng = sample, rng
        self.columns = inputs.columns(sample.x)
        self.noise: NoiseShape | None = None
        self._levels = np.append(inputs.levels_, 0)
        self._popularity = np.cumsum([*inputs.shares_, 0.0])
        self._masks = np.array([np.ones(len(sample)), sample.treatment, 1 - sample.treatment])
        self._slabs = (np.geomspace(*_TERM_SIZES, 4) * (_LOGIT_UNIT if sample.binary else 1)) ** 2
        self._visits = round(_VISITS * min(1, _FULL_EFFORT_ROWS / len(sample)) ** 0.7)
        self._terms = np.zeros((_MAX_TERMS, MAX_FACTORS, FIELDS), np.float32)
        self._arms, self.ridges = np.zeros(_MAX_TERMS, np.int64), np.zeros(_MAX_TERMS)
        self._arms[1], self.ridges[:2], self._count = TREATED, intercept_ridge(sample), 2
        self._scores: Array = np.full((2, len(sample)), starting_score(sample))

    def follow(self, guide: Guide) -> None:
        guide.fill(self.columns)
        self._popularity[-1] = self._popularity[-2] * (1 + _GUIDE_SHARE)

    def restart(self, formula: Formula, ridges: Array) -> None:
        self._count, self.ridges = len(formula.arms), ridges.copy()
        self._terms[: self._count], self._arms[: self._count] = formula.terms, formula.arms
        self._scores = formula.scores(self.columns)

    def advance(self, rounds: int) -> list[Formula]:
        return [self._round() for _ in range(rounds)]

    def _round(self) -> Formula:
        from baselines.auto.formulas.chain_kernel import advance

        control, treated = self._scores
        score: Array = np.where(self.sample.treatment == 1, treated, control)
        shaped = self.noise and self.noise.working_response(score, treated - control)
        residual, precision = shaped or working_response(self.sample, score)
        precision = precision * min(1, _MAX_PRECISION / np.median(precision))
        root, coefficients = np.sqrt(precision), np.zeros(_MAX_TERMS)
        self._count = count = advance(
            self._terms,
            self._arms,
            self.ridges,
            coefficients,
            self._count,
            self.columns,
            (self._masks * root).astype(np.float32),
            ((score + residual) * root).astype(np.float32),
            self._popularity,
            self._levels,
            self._slabs,
            self._visits,
            self.rng.integers(2**31),
        )
        draw = Formula(self._terms[:count].copy(), self._arms[:count].copy(), coefficients[:count])
        self._scores = draw.scores(self.columns)
        return draw
