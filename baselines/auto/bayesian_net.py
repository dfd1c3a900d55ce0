"""A small deep net, averaged over its posterior by stochastic-gradient Hamiltonian Monte Carlo."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from baselines.auto.boosting import strongest_features
from baselines.auto.family import Family, Sample, blocks, starting_score
from baselines.auto.layers import UNITS, Prior, backward, forward, split
from baselines.auto.noise import noise_variance, tail_weights
from baselines.auto.terms import Ranges
from baselines.data import Array

_MAX_FEATURES = 40
_MAX_ROWS = 12_000
_USEFUL_ROWS = 100_000
_BATCH_ROWS = 768
_ROUNDS, _STEPS = 80, 25
_RATE, _FRICTION = 0.04, 0.02
_TOP_SPEED = 2.3
"""In thermal standard deviations. The limit stops divergence and sheds the heat that batches add,
so the draws follow the posterior only roughly."""
_DRAWS = 10


class BayesianNet(Family):
    """y = f(x) + (t − c)·τ(x), where f and τ read the same two hidden layers."""

    name = "bayesian-net"
    chains_: list[Chain]

    @staticmethod
    def suits(sample: Sample) -> bool:
        return len(sample) <= _USEFUL_ROWS

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        chains = [copy(chain) for fit in earlier for chain in fit.chains_]
        # Few rows give a broad posterior, which is crossed sooner.
        rounds = _ROUNDS if len(sample) > _BATCH_ROWS else 2 * _ROUNDS // 3
        self.chains_ = [chain.run(sample, rng, rounds // 3, search=0) for chain in chains] or [
            Chain().start(sample, rng).run(sample, rng, rounds, search=rounds // 10)
        ]
        return self

    def _responses(self, x: Array) -> Array:
        return np.asarray(np.mean([chain.responses(x) for chain in self.chains_], axis=0))


class Chain:
    """One run of the sampler: where it stands, and the weights that it has drawn."""

    def start(self, sample: Sample, rng: Generator) -> Self:
        self.binary_, self.pivot_ = sample.binary, float(sample.treatment.mean())
        self.features_ = strongest_features(sample, _MAX_FEATURES, rng)
        x = sample.x[:, self.features_].astype(np.float64)
        self.ranges_ = Ranges().fit(x)
        self.centre_, self.spread_ = x.mean(axis=0), np.maximum(x.std(axis=0), 0.3)
        self.numeric_ = np.flatnonzero([len(np.unique(column)) > 2 for column in x.T])
        self.width_ = 1 + len(self.features_) + len(self.numeric_)
        prior = Prior(self.width_)
        self.factors_ = prior.neutral()
        self.weights_ = (rng.normal(size=len(prior.base)) / np.sqrt(prior.base)).astype(np.float32)
        outputs = split(self.weights_, self.width_)[2]
        outputs *= 0.2
        outputs[:, 0] = starting_score(sample), 0
        return self

    def run(self, sample: Sample, rng: Generator, rounds: int, search: int) -> Self:
        """Alternate steps in the weights with draws of their prior, after `search` quiet rounds."""
        sample, prior = sample.take(rng.permutation(len(sample))), Prior(self.width_)
        self.weights_ = weights = self.weights_.copy()
        fit = _Likelihood(self, sample)
        velocity, curvature = np.zeros_like(weights), np.zeros_like(weights)
        means = np.zeros((rounds, len(weights)), np.float32)
        for index, mean in enumerate(means):
            if index % 4 == 0:
                fit.update_noise()
            latest = fit.curvature()
            curvature = np.maximum(0.7 * curvature + 0.3 * latest, 0.7 * latest)
            if index >= search:
                self.factors_ = prior.redraw(self.factors_, weights, rng)
            precision = prior.precision(self.factors_).astype(np.float32)
            rate = _RATE * min(1, (index + 1) / 4) * min(1, 4 / len(fit.batches))
            step = rate / (curvature + precision + 1)
            limit = _TOP_SPEED * np.sqrt(step)
            # Uniform kicks are cheaper than normal ones, and many of them add up to the same.
            kicks = rng.random((_STEPS, len(weights)), np.float32) - 0.5
            for kick in kicks * np.sqrt(24 * _FRICTION * (index >= search) * step):
                velocity *= 1 - _FRICTION
                velocity += kick - step * (fit.gradient() + precision * weights)
                weights += np.maximum(np.minimum(velocity, limit), -limit, out=velocity)
                mean += weights
        kept = np.linspace(0.25 * rounds, rounds - 1, _DRAWS).astype(np.intp)
        self.draws_ = means[kept] / _STEPS
        return self

    def values(self, x: Array, dtype: type) -> Array:
        """Return the inputs as rows, with room below for the hidden units.

        A numeric feature comes with its distance from the centre, so one unit can bend in it.
        """
        x = self.ranges_.columns(x[:, self.features_]).T
        x = np.clip((x - self.centre_) / self.spread_, -4, 4).T
        distances = 2.4 * (np.sqrt(1 + x[self.numeric_] ** 2) - 1.35)
        values: Array = np.ones((self.width_ + 2 * UNITS, x.shape[1]), dtype)
        values[1 : self.width_] = np.vstack([x, distances])
        return values

    def responses(self, x: Array) -> Array:
        draws = [split(draw, self.width_) for draw in self.draws_.astype(np.float64)]
        arms, total = np.array([[1, -self.pivot_], [1, 1 - self.pivot_]]), np.zeros((2, len(x)))
        for rows in blocks(len(x), 1024):
            values = self.values(x[rows], np.float64)
            for layers in draws:
                scores = arms @ forward(layers, values)
                total[:, rows] += expit(scores) if self.binary_ else scores
        return total / len(draws)


class _Likelihood:
    """Derivatives of the loss at a chain's current weights, from one batch after another."""

    def __init__(self, chain: Chain, sample: Sample) -> None:
        self.turn = 0
        count = int(np.clip(round(len(sample) / _BATCH_ROWS), 1, 8))
        size = len(sample) // count
        # A few rows are left over. Batches of one size can share their working space.
        self.sample = sample = sample.take(np.arange(count * size))
        self.batches = [chain.values(sample.x[b], np.float32) for b in blocks(len(sample), size)]
        self.outcome = sample.outcome.astype(np.float32).reshape(count, size)
        side = (sample.treatment - chain.pivot_).reshape(count, size)
        self.sides = np.stack([np.ones_like(side), side], axis=1, dtype=np.float32)
        self.flat = np.zeros_like(chain.weights_)
        self.layers, self.parts = (split(w, chain.width_) for w in (chain.weights_, self.flat))
        self.slopes = np.empty((2, UNITS, size), np.float32)
        self.scores, self.precision = np.ones((2, count, size), np.float32)
        for _ in range(count):
            self._next_batch()

    def update_noise(self) -> None:
        sample, scores = self.sample, self.scores.ravel().astype(np.float64)
        if sample.binary:
            self.precision.ravel()[:] = expit(scores) * expit(-scores) + 0.01
            return
        residual = sample.outcome - scores
        precision = 1 / noise_variance(residual, scores, sample.treatment, sample.x)
        weights, gain = tail_weights(residual, precision)
        self.precision.ravel()[:] = precision * gain * weights

    def curvature(self) -> Array:
        """Estimate the diagonal of the Fisher information, which scales each weight's steps."""
        batch = self._next_batch()
        by_output = self.sides[batch] * np.sqrt(self.precision[batch])
        by_sums = [by_sum**2 for by_sum in backward(self.layers, self.slopes, by_output)]
        return self._total(by_sums, self.batches[batch] ** 2)

    def gradient(self) -> Array:
        batch = self._next_batch()
        if self.sample.binary:
            pull = 0.5 + 0.5 * np.tanh(self.scores[batch] / 2) - self.outcome[batch]
        else:
            pull = (self.scores[batch] - self.outcome[batch]) * self.precision[batch]
        by_sums = backward(self.layers, self.slopes, self.sides[batch] * pull)
        return self._total(by_sums, self.batches[batch])

    def _next_batch(self) -> int:
        self.turn = batch = (self.turn + 1) % len(self.batches)
        baseline, effect = forward(self.layers, self.batches[batch], self.slopes)
        self.scores[batch] = baseline + self.sides[batch, 1] * effect
        return batch

    def _total(self, by_sums: list[Array], values: Array) -> Array:
        for part, by_sum in zip(self.parts, by_sums, strict=True):
            np.matmul(by_sum, values[: part.shape[1]].T, out=part)
        return self.flat * len(self.batches)
