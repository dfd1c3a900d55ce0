"""What the model families share: their rows, their interface and their likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from baselines.auto.noise import noise_variance, tail_weights
from baselines.data import Array, Rows

SMALL_TABLE_ROWS = 10_000
"""Up to here, fits get more effort, and two families that need many rows are left out."""
_BLOCK_ROWS = 8192
_MIN_DRAWN = 20
_OUTLIER_SQUARE = 12.0
_LOG_RANGE = 5.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Encoded training rows. A continuous outcome is standardised."""

    x: Array
    treatment: Array
    outcome: Array
    propensity: Array
    binary: bool
    floor: float | None = None
    """If set, models work on the log of the mean's height above this value."""

    def __len__(self) -> int:
        return len(self.outcome)

    def take(self, rows: Rows) -> Sample:
        columns = self.x, self.treatment, self.outcome, self.propensity
        x, treatment, outcome, propensity = (column[rows] for column in columns)
        return Sample(x, treatment, outcome, propensity, self.binary, self.floor)

    def at_most(self, rows: int, rng: Generator) -> Sample:
        if len(self) <= rows:
            return self
        return self.take(some_rows(self.treatment, rows, rng))


def some_rows(treatment: Array, most: int, rng: Generator) -> Array:
    """Draw about `most` rows, in order. However rare an arm is, it keeps some."""
    drawn = []
    for arm in (0, 1):
        rows = np.flatnonzero(treatment == arm)
        share = max(most * len(rows) // len(treatment), _MIN_DRAWN)
        drawn.append(rng.choice(rows, min(share, len(rows)), replace=False))
    return np.sort(np.concatenate(drawn))


def blocks(rows: int, size: int = _BLOCK_ROWS) -> list[slice]:
    """Cut rows into pieces small enough to stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, rows, size)]


class Family:
    """One kind of model. A subclass writes `fit` and `_responses`."""

    name: ClassVar[str]

    @staticmethod
    def suits(sample: Sample) -> bool:
        """Say whether the family is worth its time on these rows, given that there are others."""
        return True

    @staticmethod
    def is_favoured(sample: Sample) -> bool:
        """Say whether the refit gains so much more than others' that the folds understate it."""
        return False

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        """Fit the rows, starting from `earlier` fits to parts of them if there are any."""
        raise NotImplementedError

    def effect(self, x: Array) -> Array:
        return np.concatenate([np.diff(self._responses(x[b]), axis=0)[0] for b in blocks(len(x))])

    def mean(self, x: Array, propensity: Array) -> Array:
        """Return the expected outcome of rows whose arm is not known."""
        control, treated = np.hstack([self._responses(x[b]) for b in blocks(len(x))])
        return control + propensity * (treated - control)

    def _responses(self, x: Array) -> Array:
        """Return the expected outcomes without and with treatment, as (2, rows)."""
        raise NotImplementedError


def starting_score(sample: Sample) -> float:
    """Return the mean outcome on the link scale: the logit for a binary outcome."""
    total = sample.outcome.sum()
    if sample.binary:
        return float(np.log((total + 0.5) / (len(sample) - total + 0.5)))
    return float(total / len(sample)) if sample.floor is None else 0.0


def expected_outcome(score: Array, binary: bool, floor: float | None) -> Array:
    """Undo the link. Under the log link a score of 0 is the mean outcome, which is 0."""
    if binary:
        return expit(score)
    return score if floor is None else -floor * np.expm1(np.minimum(score, _LOG_RANGE))


def intercept_ridge(sample: Sample) -> tuple[float, float]:
    """Return penalties that just keep the level and the constant effect finite."""
    return 1e-3, 0.25 if sample.binary or sample.floor is not None else 1e-3


def working_response(sample: Sample, score: Array, robust: bool = False) -> tuple[Array, Array]:
    """Return the residuals and precisions that make the likelihood least squares near `score`.

    A `robust` loss suits heavy tails. It is for polishing, as it would hide a rare, large signal.
    """
    if sample.binary:
        chance = expit(score)
        residual = sample.outcome - chance
        # With the plain curvature, a few rare events together would pass for strong evidence.
        precision = np.maximum((2 * chance * (1 - chance) + residual**2) / 3, 1e-4)
        return residual / precision, precision
    if sample.floor is None:
        residual = sample.outcome - score
        precision = 1 / noise_variance(residual, score, sample.treatment, sample.x)
        weights, gain = tail_weights(residual, precision) if robust else (1.0, 1.0)
        residual, precision, least = residual * weights, precision * gain, np.ones(1)
    else:
        height = np.exp(np.clip(score, -_LOG_RANGE, _LOG_RANGE))
        residual = (1 - sample.outcome / sample.floor) / height - 1
        # The variance starts as the mean to the power 1.5: between a count's and a price's.
        root = np.sqrt(height)
        variance = noise_variance(residual * np.sqrt(root), score, sample.treatment, sample.x)
        precision, least = root / variance, np.maximum(1, (2 + residual) / 3)
    # So would a few outliers. Their pull is unchanged, so the fit still aims at the mean.
    caution = np.maximum(least, residual**2 * precision / _OUTLIER_SQUARE)
    return residual / caution, precision * caution
