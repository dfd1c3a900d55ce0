"""A Gaussian process for smooth surfaces, with a length scale per feature."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg import block_diag, cho_factor, cho_solve
from scipy.optimize import minimize

from baselines.auto.boosting import strongest_features
from baselines.auto.family import SMALL_TABLE_ROWS, Family, Sample, blocks
from baselines.auto.noise import noise_variance
from baselines.auto.terms import Ranges
from baselines.data import Array

_MAX_FEATURES = 16
_TUNING_ROWS = 4000
_TUNING_ANCHORS = 60, 40
_ANCHORS = 200, 100
_MAX_ROWS = 200_000
_EVALUATIONS = 40
_JITTER = 1e-5
_WIGGLE = 3.0
"""The rate of an exponential prior on inverse length scales, which switches idle features off."""
_NOISE, _PIVOT, _AMPLITUDES, _SCALES = 0, 1, slice(2, 6), slice(6, None)


class GaussianProcess(Family):
    """An average of processes, whose length scales were each learned on different rows."""

    name = "gaussian-process"

    @staticmethod
    def suits(sample: Sample) -> bool:
        return len(sample) > SMALL_TABLE_ROWS

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        processes = [copy(process) for fit in earlier for process in fit.processes_]
        processes = processes or [Process().tune(sample.at_most(_TUNING_ROWS, rng), rng)]
        self.processes_: list[Process] = [process.condition(sample, rng) for process in processes]
        return self

    def effect(self, x: Array) -> Array:
        return np.asarray(np.mean([process.output(1, x) for process in self.processes_], axis=0))

    def _responses(self, x: Array) -> Array:
        return np.asarray(np.mean([process.responses(x) for process in self.processes_], axis=0))


class Process:
    """y = f(x) + (t − pivot)·τ(x). Each of f and τ is a line plus a sum of kernels at anchor rows.

    A binary outcome is modelled as a chance. So this family shrinks towards an effect that is
    constant in points, where the others shrink towards one that is constant in log odds.
    """

    def tune(self, sample: Sample, rng: Generator) -> Self:
        """Choose amplitudes, length scales and the pivot by marginal likelihood."""
        self.features_ = strongest_features(sample, _MAX_FEATURES, rng)
        self.ranges_ = Ranges().fit(sample.x[:, self.features_])
        self.spread_ = np.maximum(sample.x[:, self.features_].std(axis=0, dtype=np.float64), 0.3)
        self.level_, self.unit_ = float(sample.outcome.mean()), float(sample.outcome.std()) or 1.0
        x, y = self._inputs(sample.x), (sample.outcome - self.level_) / self.unit_
        self.anchors_ = [x[rng.permutation(len(x))[:count]] for count in _TUNING_ANCHORS]
        scales = np.full(2 * x.shape[1], -0.7 - np.log(x.shape[1]) / 2)
        self.settings_ = minimize(
            self._loss,
            np.array([-1, 0.5, -1, -3, -3, -6, *scales]),
            (x, sample.treatment, y),
            "L-BFGS-B",
            jac=True,
            bounds=[(-9, 1), (-1, 2), *[(-14, 5)] * 4, *[(-7, 1.5)] * len(scales)],
            options={"maxfun": _EVALUATIONS, "ftol": 1e-4},
        ).x
        self._solve(x, sample.treatment, y, np.full(len(y), np.exp(-self.settings_[_NOISE])))
        return self

    def condition(self, sample: Sample, rng: Generator) -> Self:
        """Find the posterior mean on these rows, with more anchors than tuning can afford."""
        control, treated = self.responses(sample.x)
        fitted = np.where(sample.treatment == 1, treated, control)
        variance = noise_variance(sample.outcome - fitted, fitted, sample.treatment, sample.x)
        x, y = self._inputs(sample.x), (sample.outcome - self.level_) / self.unit_
        self.anchors_ = [x[rng.permutation(len(x))[:count]] for count in _ANCHORS]
        self._solve(x, sample.treatment, y, self.unit_**2 / variance)
        return self

    def output(self, part: int, x: Array) -> Array:
        """Return f (part 0) or τ (part 1), in the outcome's units."""
        bases = (self._part(self.settings_, part, self._inputs(x[b])) for b in blocks(len(x), 1024))
        return self.unit_ * np.concatenate([self.weights_[part] @ basis for basis in bases])

    def responses(self, x: Array) -> Array:
        sides = np.arange(2) - self.settings_[_PIVOT]
        return self.level_ + self.output(0, x) + np.outer(sides, self.output(1, x))

    def _inputs(self, x: Array) -> Array:
        return self.ranges_.columns(x[:, self.features_]).T / self.spread_

    def _solve(self, x: Array, t: Array, y: Array, precision: Array) -> None:
        gram = block_diag(*self._priors(self.settings_))
        pull = np.zeros(len(gram))
        for rows in blocks(len(x), 2048):
            root = np.sqrt(precision[rows])
            basis = self._basis(self.settings_, x[rows], t[rows]) * root
            gram += basis @ basis.T
            pull += basis @ (root * y[rows])
        weights = cho_solve(_factor(gram), pull)
        self.weights_ = np.split(weights, [1 + x.shape[1] + len(self.anchors_[0])])

    def _part(self, settings: Array, part: int, x: Array) -> Array:
        """Return the basis of f (part 0) or τ (part 1) as (1 + features + anchors, rows)."""
        scales = np.exp(settings[_SCALES]).reshape(2, -1)[part]
        return np.vstack([np.ones(len(x)), x.T, _kernel(self.anchors_[part] * scales, x * scales)])

    def _basis(self, settings: Array, x: Array, t: Array) -> Array:
        effect = self._part(settings, 1, x) * (t - settings[_PIVOT])
        return np.vstack([self._part(settings, 0, x), effect])

    def _priors(self, settings: Array) -> list[Array]:
        """Return the prior precision of each part's weights."""
        curves, lines = np.exp(-settings[_AMPLITUDES]).reshape(2, 2)
        scales = np.exp(settings[_SCALES]).reshape(2, -1)
        priors = []
        for anchors, scale, curve, line in zip(self.anchors_, scales, curves, lines, strict=True):
            kernel = _kernel(anchors * scale, anchors * scale) + _JITTER * np.eye(len(anchors))
            priors.append(block_diag(np.diag([0.01, *np.full(len(scale), line)]), curve * kernel))
        return priors

    def _loss(self, settings: Array, x: Array, t: Array, y: Array) -> tuple[float, Array]:
        """Return minus the log marginal likelihood, plus a penalty on wiggles, and its gradient."""
        noise, side, width = np.exp(settings[_NOISE]), t - settings[_PIVOT], x.shape[1]
        parts = [self._part(settings, part, x) for part in (0, 1)]
        basis, priors = np.vstack([parts[0], parts[1] * side]), self._priors(settings)
        prior, gram = block_diag(*priors), basis @ basis.T / noise
        covariance, log_determinant = _invert(gram + prior)
        weights = covariance @ (basis @ y) / noise
        residual = y - weights @ basis
        misfit = residual @ residual / noise
        loss = misfit + weights @ prior @ weights + log_determinant + len(y) * settings[_NOISE]
        by_basis = (covariance / noise) @ basis
        by_basis -= np.outer(weights, residual / noise)
        moments = covariance + np.outer(weights, weights)
        gradient = np.zeros(len(settings))
        gradient[_NOISE] = (len(y) - misfit - np.vdot(covariance, gram)) / 2
        scales = np.exp(settings[_SCALES]).reshape(2, -1)
        lines, curves = slice(1, 1 + width), slice(1 + width, None)
        for part, own in enumerate((slice(len(parts[0])), slice(len(parts[0]), None))):
            inverse, log_determinant = _invert(priors[part])
            loss -= log_determinant
            by_prior = (moments[own, own] - inverse) * priors[part] / 2
            gradient[_AMPLITUDES][[part, 2 + part]] = (
                -by_prior[curves, curves].sum(),
                -by_prior[lines, lines].sum(),
            )
            anchors = self.anchors_[part]
            distances = _weighted_squares(by_basis[own][curves] * basis[own][curves], anchors, x)
            distances += _weighted_squares(by_prior[curves, curves], anchors, anchors)
            gradient[_SCALES].reshape(2, -1)[part] = scales[part] * (
                _WIGGLE - scales[part] * distances
            )
        gradient[_PIVOT] = -np.vdot(by_basis[len(parts[0]) :], parts[1])
        return loss / 2 + _WIGGLE * scales.sum(), gradient


def _kernel(a: Array, b: Array) -> Array:
    """Return exp(−|a − b|²/2) for every pair of rows."""
    left = np.column_stack([a, -(a**2).sum(axis=1) / 2, np.ones(len(a))])
    right = np.column_stack([b, np.ones(len(b)), -(b**2).sum(axis=1) / 2])
    exponents = left @ right.T
    return np.exp(np.maximum(exponents, -60, out=exponents), out=exponents)


def _weighted_squares(weights: Array, a: Array, b: Array) -> Array:
    """Return Σᵢⱼ weightsᵢⱼ(aᵢ − bⱼ)² for each feature."""
    return weights.sum(axis=1) @ a**2 + weights.sum(axis=0) @ b**2 - 2 * (weights @ b * a).sum(0)


def _factor(matrix: Array) -> tuple[Array, bool]:
    """Where the rows dwarf the prior, rounding alone can make the matrix indefinite."""
    factor: tuple[Array, bool] = cho_factor(matrix + np.diag(1e-12 * np.diag(matrix)))
    return factor


def _invert(matrix: Array) -> tuple[Array, float]:
    """Return the inverse and the log determinant of a positive definite matrix."""
    factor = _factor(matrix)
    return cho_solve(factor, np.eye(len(matrix))), 2 * np.log(np.diag(factor[0])).sum()
