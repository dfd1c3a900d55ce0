"""Learn the shape of the noise, because least squares wastes rows unless that is normal."""

import numpy as np

from baselines.auto.family import Sample
from baselines.auto.noise import bounded_level, noise_variance
from baselines.data import Array

_KNOTS = (0.03, 0.2, 0.5, 0.8, 0.97)
_WIDTH = 0.7
_MIN_GAIN, _MAX_GAIN = 1.08, 4.0
_MIN_ROWS = 500
_MAX_TIED_SHARE = 0.05
_DISAGREEMENT = 20.0
"""A chi-square with six degrees of freedom passes this three times in a thousand."""


class NoiseShape:
    """The noise's score function, for as long as one shape seems to fit every row.

    If the shape varied by row, following it would estimate something other than the mean.
    """

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        # A value that many rows share, such as no spending, does not move with the mean.
        tied = np.unique(sample.outcome, return_counts=True)[1].max() / len(sample)
        self.trusted = len(sample) >= _MIN_ROWS and bool(tied <= _MAX_TIED_SHARE)

    def working_response(self, score: Array, effect: Array) -> tuple[Array, Array] | None:
        """Return efficient residuals and their precisions, or None to use least squares."""
        if not self.trusted:
            return None
        sample, residual = self._sample, self._sample.outcome - score
        root = noise_variance(residual, score, sample.treatment, sample.x) ** -0.5
        plain = residual * root
        efficient, gain = efficient_residuals(plain)
        if gain < _MIN_GAIN:
            return None
        efficient += plain.mean()
        t, level = sample.treatment, bounded_level(score)
        directions = root * np.array([1 - t, t, level, level**2, t * level, t * effect])
        gaps = directions * (plain - efficient)
        self.trusted = _agree(gaps)
        # Each arm's level follows its mean regardless, so a shape cannot bias the average effect.
        arms = directions[:2]
        efficient += gaps[:2].sum(axis=1) / (np.sum(arms**2, axis=1) + 1e-12) @ arms
        return (efficient / root, root**2 * min(gain, _MAX_GAIN)) if self.trusted else None


def efficient_residuals(noise: Array) -> tuple[Array, float]:
    """Fit −f′/f by Hyvärinen's score matching. Return it over the Fisher information, and that.

    For normal noise of unit variance these are the centred noise, and 1.
    """
    past = (noise - np.quantile(noise[:: 1 + len(noise) // 5000], _KNOTS)[:, None]) / _WIDTH
    damping = 1 / np.sqrt(1 + past * past)
    basis = np.vstack([past * damping, noise])
    basis -= basis.mean(axis=1, keepdims=True)
    slopes = np.append((damping * damping * damping).mean(axis=1) / _WIDTH, 1)
    weights = np.linalg.solve(basis @ basis.T / len(noise) + 1e-4 * np.eye(len(basis)), slopes)
    information = float(weights @ slopes)
    return weights @ basis / information, information


def _agree(differences: Array) -> bool:
    """Hausman's test, on each row's part in the gap between two sets of estimating equations."""
    gap = differences.sum(axis=1)
    spread = differences @ differences.T + 1e-6 * np.eye(len(gap))
    return bool(gap @ np.linalg.solve(spread, gap) < _DISAGREEMENT)
