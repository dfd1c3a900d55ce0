"""The Bayesian net's layers and their prior. A layer reads the inputs and all earlier layers."""

import numpy as np
from numpy.random import Generator

from baselines.data import Array

UNITS = 16
_BUMPS, _STEPS, _CORNERS = slice(0, 4), slice(4, 8), slice(8, UNITS)
_CONSTANT, _INPUT, _FIRST, _SECOND, _OUTPUT = range(5)
_TAILS = 0.5, 0.5, 3.0
"""Shapes of the priors on the scale of a block, a source and a unit. A half is the horseshoe."""


def shapes(width: int) -> list[tuple[int, int]]:
    """Two hidden layers, then the baseline and the effect. The first input is the constant."""
    return [(UNITS, width), (UNITS, width + UNITS), (2, width + 2 * UNITS)]


def split(weights: Array, width: int) -> list[Array]:
    """View a vector of weights as one matrix per layer."""
    parts = np.split(weights, np.cumsum([units * reads for units, reads in shapes(width)])[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes(width), strict=True)]


def forward(layers: list[Array], values: Array, slopes: Array | None = None) -> Array:
    """Return (2, rows). `values` is (inputs + hidden units, rows), and receives the units' values.

    `slopes`, which is (2, units, rows), receives their derivatives.
    """
    for depth, layer in enumerate(layers[:2]):
        reads = layer.shape[1]
        units, index = values[reads : reads + UNITS], layer @ values[:reads]
        bumps, steps, corners = units[_BUMPS], units[_STEPS], units[_CORNERS]
        np.exp(0.7 - 0.5 * np.minimum(np.square(index[_BUMPS]), 40), out=bumps)
        np.tanh(index[_STEPS], out=steps)
        np.sqrt(np.square(index[_CORNERS]) + 1, out=corners)
        if slopes is not None:
            np.multiply(-index[_BUMPS], bumps, out=slopes[depth, _BUMPS])
            np.subtract(1, np.square(steps), out=slopes[depth, _STEPS])
            np.divide(index[_CORNERS], corners, out=slopes[depth, _CORNERS])
        bumps -= 1.4
        corners -= 1
    return np.asarray(layers[2] @ values)


def backward(layers: list[Array], slopes: Array, by_output: Array) -> list[Array]:
    """From a loss's derivatives in the outputs, return those in every layer's weighted sums."""
    first, second = (layers[2][:, -2 * UNITS :].T @ by_output).reshape(slopes.shape)
    second *= slopes[1]
    first += layers[1][:, -UNITS:].T @ second
    first *= slopes[0]
    return [first, second, by_output]


class Prior:
    """A weight's precision is the product of learned factors for its block, source and unit.

    Alternate units lean to the baseline and to the effect, and each side has its own factors.
    So a feature can be switched off for the effect alone, or the effect shrunk to a constant.
    """

    def __init__(self, width: int) -> None:
        depth = np.repeat(np.arange(5), [1, width - 1, UNITS, UNITS, 2])
        side = np.append(np.zeros(width, int), np.arange(2 * UNITS + 2) % 2)
        # A layer's units are numbered after everything that it reads.
        unit = np.concatenate([np.repeat(k + np.arange(count), k) for count, k in shapes(width)])
        source = np.concatenate([np.tile(np.arange(k), count) for count, k in shapes(width)])
        bias, last = depth[source] == _CONSTANT, depth[unit] == _OUTPUT
        variance = 1 / np.array([2, width - 1, UNITS / 2, UNITS / 2])[depth[source]]
        variance[last] *= np.where(side[unit[last]] == 1, 0.03, 0.1)
        variance[(depth[source] > _INPUT) & (side[source] != side[unit])] *= 0.1
        variance[(depth[source] == _INPUT) & (depth[unit] == _SECOND)] *= 0.1
        variance[bias & last] = 10
        self.base, self.learned = 1 / variance, ~(bias & last)
        target = 2 * depth[unit] + side[unit]
        keys = 10 * (2 * depth[source] + side[source]) + target, 10 * source + target, unit
        self.groups = [np.unique(key[self.learned], return_inverse=True)[1] for key in keys]

    def neutral(self) -> list[Array]:
        return [np.ones(group.max() + 1) for group in self.groups]

    def precision(self, factors: list[Array]) -> Array:
        precision = self.base.copy()
        for factor, group in zip(factors, self.groups, strict=True):
            precision[self.learned] *= factor[group]
        return precision

    def redraw(self, factors: list[Array], weights: Array, rng: Generator) -> list[Array]:
        """Take one Gibbs step in every factor, each of which is a ratio of two gamma variables."""
        energy = (self.precision(factors) * weights**2)[self.learned] / 2
        drawn = []
        for factor, group, tail in zip(factors, self.groups, _TAILS, strict=True):
            rate = rng.gamma(2 * tail, size=len(factor)) / (1 + factor)
            rate += np.bincount(group, energy) / factor
            drawn.append(np.clip(rng.gamma(tail + np.bincount(group) / 2) / rate, 1e-3, 1e4))
            energy *= (drawn[-1] / factor)[group]
        return drawn
