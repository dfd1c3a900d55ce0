"""Ridge sums: a line plus a few curves, each of its own weighted sum of the features."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from baselines.auto.boosting import strongest_features
from baselines.auto.family import Family, Sample, starting_score
from baselines.auto.shrinkage import Model, fit_weights
from baselines.data import Array

_UNITS = 8
_MAX_FEATURES = 30
_SEARCH_ROWS = 6000
_MAX_ROWS = 300_000


class RidgeSums(Family):
    """An average of tiny Bayesian nets, for surfaces that run across the axes."""

    name = "ridge-sums"

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        self.binary_ = sample.binary
        nets = [copy(net) for fit in earlier for net in fit.nets_]
        if not nets:
            nets = [Net().search(sample.at_most(_SEARCH_ROWS, rng), rng)]
        if earlier or len(sample) > _SEARCH_ROWS:
            for net in nets:
                net.improve(sample, warm_up=0, steps=12 if len(sample) <= _SEARCH_ROWS else 5)
        self.nets_: list[Net] = nets
        return self

    def _responses(self, x: Array) -> Array:
        scores = np.array([net.scores(x) for net in self.nets_])
        return np.asarray((expit(scores) if self.binary_ else scores).mean(axis=0))


class Net:
    """One hidden layer and a direct line, read out twice: as the baseline and as the effect."""

    def search(self, sample: Sample, rng: Generator) -> Self:
        """Fit from a random start, with half the units at first serving the effect."""
        self.features_ = strongest_features(sample, _MAX_FEATURES, rng)
        x = sample.x[:, self.features_].astype(np.float64)
        self.low_, self.high_ = x.min(axis=0), x.max(axis=0)
        self.centre_, self.spread_ = x.mean(axis=0), np.maximum(x.std(axis=0), 0.3)
        width = 1 + x.shape[1]
        size = _UNITS * width + 2 * (width + _UNITS)
        self.weights_, self.ridge_ = np.zeros(size), np.full(size, 3.0)
        inner, outer = _layers(self.weights_, width)
        inner[:] = rng.normal(0, 0.7 / np.sqrt(width), inner.shape)
        inner[:, 0] = rng.normal(0, 0.5, _UNITS)
        outer[0, 0] = starting_score(sample)
        outer[:, width:] = np.repeat(np.eye(2), _UNITS // 2, axis=1) * rng.choice(
            [-0.2, 0.2], _UNITS
        )
        inner, outer = _layers(self.ridge_, width)
        inner[:], inner[:, 0] = 0.4 * width, 0.5
        outer[:, 0] = (1e-3, 0.25) if sample.binary else 1e-3
        self.improve(sample, warm_up=15, steps=40)
        return self

    def improve(self, sample: Sample, warm_up: int, steps: int) -> None:
        width = 1 + len(self.features_)
        inner, outer = _layers(np.arange(len(self.weights_)), width)
        model = Model(_score, _slopes, [*outer[:, 1:width], *outer[:, width:], *inner[:, 1:]])
        sample = replace(sample, x=self._inputs(sample.x))
        self.weights_, self.ridge_ = fit_weights(
            model, sample, self.weights_, self.ridge_, warm_up, steps
        )

    def scores(self, x: Array) -> Array:
        baseline, effect = _outputs(self.weights_, self._inputs(x))
        return np.array([baseline, baseline + effect])

    def _inputs(self, x: Array) -> Array:
        x = (np.clip(x[:, self.features_], self.low_, self.high_) - self.centre_) / self.spread_
        return np.vstack([np.ones(len(x)), x.T]).T


def _layers(weights: Array, width: int) -> tuple[Array, Array]:
    """View weights as (units, inputs) and (2, inputs + units). The first input is the constant."""
    inner, outer = np.split(weights, [_UNITS * width])
    return inner.reshape(_UNITS, width), outer.reshape(2, -1)


def _units(index: Array) -> tuple[Array, Array]:
    """Return values and slopes. Even units are soft steps, and odd ones soft corners."""
    root = np.sqrt(1 + index**2)
    values, slopes = root - 1, index / root
    values[::2] = slopes[::2]
    slopes[::2] = 1 / (root[::2] * root[::2] ** 2)
    return values, slopes


def _outputs(weights: Array, x: Array) -> Array:
    width = x.shape[1]
    inner, outer = _layers(weights, width)
    return outer[:, :width] @ x.T + outer[:, width:] @ _units(inner @ x.T)[0]


def _score(weights: Array, x: Array, treatment: Array) -> Array:
    baseline, effect = _outputs(weights, x)
    return baseline + treatment * effect


def _slopes(weights: Array, x: Array, treatment: Array) -> Array:
    rows, width = x.shape
    inner, outer = _layers(weights, width)
    values, slopes = _units(inner @ x.T)
    slopes *= outer[0, width:, None] + treatment * outer[1, width:, None]
    result = np.empty((len(weights), rows))
    by_inner, by_baseline, by_effect = np.split(result, [inner.size, inner.size + outer.shape[1]])
    np.multiply(slopes[:, None], x.T, out=by_inner.reshape(_UNITS, width, rows))
    by_baseline[:width], by_baseline[width:] = x.T, values
    np.multiply(by_baseline, treatment, out=by_effect)
    return result
