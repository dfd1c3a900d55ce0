"""A tiny Bayesian net, used to find the weighted sums of features along which a surface bends."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.random import Generator

from baselines.auto.boosting import strongest_features
from baselines.auto.family import Sample, intercept_ridge, starting_score
from baselines.auto.shrinkage import Model, fit_weights
from baselines.data import Array

_UNITS = 8
_MAX_FEATURES = 30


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
        outer[:, 0] = intercept_ridge(sample)
        self.improve(sample, warm_up=15, steps=40)
        # A direction that is all but one feature adds nothing to that feature.
        largest = np.abs(self._directions()).max(axis=1)
        self.kept_ = np.flatnonzero((largest > 0) & (largest < 0.95))
        return self

    def improve(self, sample: Sample, warm_up: int, steps: int) -> None:
        width = 1 + len(self.features_)
        inner, outer = _layers(np.arange(len(self.weights_)), width)
        model = Model(_score, _slopes, [*outer[:, 1:width], *outer[:, width:], *inner[:, 1:]])
        sample = replace(sample, x=self._inputs(sample.x))
        self.weights_, self.ridge_ = fit_weights(
            model, sample, self.weights_, self.ridge_, warm_up, steps
        )

    def indices(self, x: Array) -> Array:
        """Return each row's position along the kept directions."""
        return np.asarray(self._inputs(x)[:, 1:] @ self._directions()[self.kept_].T)

    def _directions(self) -> Array:
        """Return the unit vectors of the hidden units and the two lines."""
        width = 1 + len(self.features_)
        inner, outer = _layers(self.weights_, width)
        vectors = np.vstack([inner[:, 1:], outer[:, 1:width]])
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-100))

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


def _score(weights: Array, x: Array, treatment: Array) -> Array:
    width = x.shape[1]
    inner, outer = _layers(weights, width)
    baseline, effect = outer[:, :width] @ x.T + outer[:, width:] @ _units(inner @ x.T)[0]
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
