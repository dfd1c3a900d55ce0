"""Single index: each arm's response is a learned curve of one weighted sum of the features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from baselines.auto.boosting import strongest_features
from baselines.auto.family import SMALL_TABLE_ROWS, Family, Sample, intercept_ridge, starting_score
from baselines.auto.shrinkage import Model, fit_weights
from baselines.data import Array

_MAX_FEATURES = 100
_MAX_ROWS = 200_000
_MAX_STEPS = 30
_KNOTS = np.linspace(-2, 2, 7)
_LEVEL, _SHIFT, _GAIN, _BEND, _CONTROL_BEND, _TREATED_BEND, _SCALARS = range(7)


class SingleIndex(Family):
    """μ_t = level_t + gain_t·h_t(x·(β + tδ)), with h an exponential of learned bend plus bumps.

    No bend is a straight line. Every difference between the arms is shrunk towards none.
    """

    name = "single-index"
    weights_: Array
    ridge_: Array
    others_: Sequence[SingleIndex] = ()
    """Fits from other starts, averaged with this one: few rows leave several optima."""

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        if earlier:
            # A fresh start could end in a poor optimum that cross-validation never saw.
            best, *others = sorted(earlier, key=lambda fit: fit._misfit(sample))
            vars(self).update(vars(best))
            if len(sample) <= SMALL_TABLE_ROWS:
                self.others_ = [SingleIndex().fit(sample, rng, [fit]) for fit in others]
        else:
            self._start(sample, rng)
        x = self._inputs(sample.x)
        self.limits_ = np.array([[-np.inf] * 2, [np.inf] * 2])
        scalars, *groups = np.split(np.arange(len(self.weights_)), self.edges_)
        model = Model(self._score, self._slopes, [scalars[_GAIN:], *groups])
        self.weights_, self.ridge_ = fit_weights(
            model, replace(sample, x=x), self.weights_, self.ridge_, 0 if earlier else 3, _MAX_STEPS
        )
        # Beyond the indices seen in training, and a margin, the curve is not trusted.
        indices = np.array([self._index(self.weights_, x, arm) for arm in (0.0, 1.0)])
        margin = 0.15 * np.ptp(indices, axis=1)
        self.limits_ = np.array([indices.min(axis=1) - margin, indices.max(axis=1) + margin])
        return self

    def _start(self, sample: Sample, rng: Generator) -> None:
        self.binary_ = sample.binary
        self.features_ = strongest_features(sample, _MAX_FEATURES, rng)
        x = sample.x[:, self.features_].astype(np.float64)
        self.centre_, self.spread_ = x.mean(axis=0), np.maximum(x.std(axis=0), 0.1)
        # The scalars, β, δ, the shared bumps and the treated arm's own.
        sizes = [_SCALARS, x.shape[1], x.shape[1], len(_KNOTS), len(_KNOTS)]
        self.edges_ = np.cumsum(sizes)[:-1]
        self.weights_ = np.zeros(sum(sizes))
        self.weights_[_LEVEL] = starting_score(sample)
        self.ridge_ = np.repeat([1.0, 10.0, 1e3, 1e4, 1e4], sizes)
        self.ridge_[[_LEVEL, _SHIFT]] = intercept_ridge(sample)

    def _inputs(self, x: Array) -> Array:
        return np.asarray((x[:, self.features_] - self.centre_) / self.spread_)

    def _misfit(self, sample: Sample) -> float:
        return float(np.mean((sample.outcome - self.mean(sample.x, sample.treatment)) ** 2))

    def _index(self, weights: Array, x: Array, treatment: Array | float) -> Array:
        _, shared, deviation, _, _ = np.split(weights, self.edges_)
        return np.clip(
            x @ shared + treatment * (x @ deviation),
            *self.limits_[:, np.asarray(treatment, np.intp)],
        )

    def _curve(self, weights: Array, index: Array, t: Array | float) -> tuple[Array, ...]:
        """Return (e^(bend·index) − 1)/bend, and its slopes in the index and in the bend."""
        bend = weights[_BEND] + t * weights[_TREATED_BEND] + (1 - t) * weights[_CONTROL_BEND]
        power = np.clip(bend * index, -30, 30)
        power = np.where(np.abs(power) < 1e-6, 1e-6, power)
        growth = np.expm1(power)
        ratio = growth / power
        return index * ratio, growth + 1, index**2 * (growth + 1 - ratio) / power

    def _score(self, weights: Array, x: Array, t: Array | float) -> Array:
        index = self._index(weights, x, t)
        *_, shared, deviation = np.split(weights, self.edges_)
        bumps = _bumps(index)
        curve = (1 + t * weights[_GAIN]) * self._curve(weights, index, t)[0]
        return weights[_LEVEL] + curve + shared @ bumps + t * (weights[_SHIFT] + deviation @ bumps)

    def _slopes(self, weights: Array, x: Array, t: Array) -> Array:
        """Return the derivative of each row's score in each weight."""
        index = self._index(weights, x, t)
        *_, shared, deviation = np.split(weights, self.edges_)
        curve, along, bending = self._curve(weights, index, t)
        gain, bumps = 1 + t * weights[_GAIN], _bumps(index)
        rises = bumps * (_KNOTS[:, None] - index) * 2
        along = gain * along + shared @ rises + t * (deviation @ rises)
        bending = gain * bending
        scalars = np.ones(len(t)), t, t * curve, bending, (1 - t) * bending, t * bending
        tilts = x.T * along
        return np.vstack([*scalars, tilts, tilts * t, bumps, bumps * t])

    def _responses(self, x: Array) -> Array:
        inputs = self._inputs(x)
        scores = np.array([self._score(self.weights_, inputs, arm) for arm in (0.0, 1.0)])
        own = expit(scores) if self.binary_ else scores
        return np.asarray(np.mean([own, *(fit._responses(x) for fit in self.others_)], axis=0))


def _bumps(index: Array) -> Array:
    return np.exp(-np.minimum((index - _KNOTS[:, None]) ** 2, 50))
