"""Logistic and linear regression with an offset, built to be refitted as the offset moves.

A design is (columns, rows) and may be float32. Sums run over cache-sized float64 blocks.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from baselines.data import Array

LOGIT, IDENTITY = "logit", "identity"
_BLOCK_VALUES = 65_536
_MIN_BLOCK_ROWS = 1024
# Keeps collinear and separated columns finite, and moves other coefficients by about 1e-8.
_RIDGE_FLOOR = 1e-6
# The squared length of a Newton step, in standard errors, below which the fit has converged.
_SETTLED = 1e-10
_MAX_STEPS = 200


def mean_of(link: str, predictor: Array) -> Array:
    return expit(predictor) if link == LOGIT else predictor


def slope_of(link: str, mean: Array) -> Array:
    """The derivative of the mean in the predictor; for the logit also the outcome's variance."""
    return mean * (1 - mean) if link == LOGIT else np.ones_like(mean)


def blocks(design: Array) -> Iterator[tuple[slice, Array]]:
    size = max(_BLOCK_VALUES // len(design), _MIN_BLOCK_ROWS)
    for start in range(0, design.shape[1], size):
        rows = slice(start, start + size)
        yield rows, design[:, rows].astype(np.float64)


def combine(coefficients: Array, design: Array) -> Array:
    """Return `coefficients @ design` without a float64 copy of the design."""
    return np.concatenate([np.empty(0), *(coefficients @ block for _, block in blocks(design))])


class Glm:
    """One regression. Each `fit` starts from the last one's coefficients and curvature."""

    def __init__(
        self,
        design: Array,
        outcome: Array,
        link: str,
        weights: Array | None = None,
        penalty: Array | float = 0.0,
    ) -> None:
        self.design, self.outcome, self.link = design, outcome, link
        self.weights = np.ones(len(outcome)) if weights is None else weights
        self.penalty = penalty
        """Ridge penalty: one number, or one per column."""
        self.offset = np.zeros(len(outcome))
        self.coefficients = np.zeros(len(design))
        self.converged = False
        self._curvature: Array | None = None

    def fit(self, offset: Array | None = None) -> Array:
        if offset is not None:
            self.offset = offset
        if self.link == LOGIT:
            self._fit_logit()
        else:
            # One step is exact but for the floor in the curvature, which the second removes.
            for _ in range(2):
                self.coefficients = self.coefficients + self._solve(self._loss_and_score()[1])
            self.converged = True
        return self.coefficients

    def predictor(self) -> Array:
        return combine(self.coefficients, self.design) + self.offset

    def variances(self, gradients: Array) -> Array:
        """Return the sandwich variance (HC1) of each row of `gradients` times the coefficients.

        Residuals vanish as a logit separates its rows, and the sandwich with them. So for the
        logit it is never less than the variance that the fitted probabilities imply.
        """
        if self.link == LOGIT:
            self._curvature = None
        directions = self._solve(gradients.T).T
        observed, implied = np.zeros((2, len(gradients)))
        for rows, block in blocks(self.design):
            mean = mean_of(self.link, self.coefficients @ block + self.offset[rows])
            influence = np.square(directions @ block * self.weights[rows])
            observed += influence @ np.square(self.outcome[rows] - mean)
            implied += influence @ slope_of(self.link, mean)
        inflation = self.overfit()
        if np.isinf(inflation):
            return np.full(len(gradients), np.inf)
        return np.maximum(observed * inflation, implied if self.link == LOGIT else 0)

    def overfit(self) -> float:
        """The factor by which fitting has shrunk the squared residuals."""
        rows = np.count_nonzero(self.weights)
        columns = np.linalg.matrix_rank(self._kept_curvature(), hermitian=True, rtol=1e-12)
        return float(rows / (rows - columns)) if rows > columns else np.inf

    def _fit_logit(self) -> None:
        loss, score = self._loss_and_score()
        previous = np.inf
        self.converged = False
        for _ in range(_MAX_STEPS):
            step = self._solve(score)
            # Curvature is the costly part, so it is kept for as long as the steps shrink fast.
            if step @ score > max(previous * 1e-3, _SETTLED):
                self._curvature = None
                step = self._solve(score)
            previous, start = float(step @ score), self.coefficients
            self.coefficients = start + step
            if previous < _SETTLED:
                self.converged = True
                return
            ceiling = loss * (1 + 1e-12)
            loss, score = self._loss_and_score()
            while loss > ceiling and step @ step > 1e-20:
                step /= 2
                self.coefficients = start + step
                loss, score = self._loss_and_score()

    def _loss_and_score(self) -> tuple[float, Array]:
        """Return the logit's penalised loss, and the penalised log-likelihood's gradient."""
        pull = (self.penalty + _RIDGE_FLOOR * (self.link == LOGIT)) * self.coefficients
        loss, score = pull @ self.coefficients / 2, -pull
        for rows, block in blocks(self.design):
            outcome, weights = self.outcome[rows], self.weights[rows]
            mean = predictor = self.coefficients @ block + self.offset[rows]
            if self.link == LOGIT:
                predictor = np.maximum(predictor, -700)  # beyond this, exp overflows
                inverse = 1 + np.exp(-predictor)
                loss += weights @ (np.log(inverse) + (1 - outcome) * predictor)
                mean = 1 / inverse
            score += block @ (weights * (outcome - mean))
        return float(loss), score

    def _solve(self, right: Array) -> Array:
        curvature = self._kept_curvature()
        diagonal = self.penalty + _RIDGE_FLOOR + 1e-14 * curvature.max()
        return np.linalg.solve(curvature + np.eye(len(curvature)) * diagonal, right)

    def _kept_curvature(self) -> Array:
        if self._curvature is None:
            self._curvature = np.zeros((len(self.design), len(self.design)))
            for rows, block in blocks(self.design):
                mean = mean_of(self.link, self.coefficients @ block + self.offset[rows])
                block *= np.sqrt(self.weights[rows] * slope_of(self.link, mean))
                self._curvature += block @ block.T
        return self._curvature
