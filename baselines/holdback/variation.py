"""A feature-dependent effect, β(x) = β + δ·x, fitted on the slice and shrunk towards a constant."""

import numpy as np
from scipy.special import softmax

from baselines.data import Array
from baselines.holdback.glm import Glm, blocks, combine, mean_of, slope_of
from baselines.holdback.log import Log

_TUNING_ROUNDS = 3
# The prior's grid: a slope's variance, as a multiple of its noise, where it is not zero.
_SIGNAL_TO_NOISE = np.geomspace(1e-2, 1e6, 25)[:, None]


class Variation:
    """Fits δ on features times the centred treatment.

    q comes from confounded rows, so its slopes are wrong among the eligible ones, and a plain
    treatment × feature term would report that error as a varying effect. Centring the treatment
    on its chance (weighted by the link's slope in each arm) makes the two orthogonal.
    """

    def __init__(self, log: Log, constant: Glm) -> None:
        contrast, beta = log.contrast, constant.coefficients[-1]
        features = log.slice_features[1:]
        self._origin = features @ (contrast.target / contrast.target.sum()).astype(np.float32)
        self._features = features - self._origin[:, None]

        chance = contrast.chance if contrast.weights is None else 0.5  # weights even the arms
        untreated = constant.predictor() - beta * contrast.treatment
        control, treated = (
            slope_of(log.link, mean_of(log.link, untreated + shift)) + 1e-12 for shift in (0, beta)
        )
        self._centre = chance * treated / (chance * treated + (1 - chance) * control)
        centred = ((contrast.treatment - self._centre) * contrast.reached).astype(np.float32)
        design = np.concatenate([constant.design, self._features * centred], dtype=np.float32)

        self._terms, self._rounds = len(constant.design), 0
        self._penalty = np.zeros(len(design))
        self._penalty[: self._terms] = constant.penalty
        self.glm = Glm(design, constant.outcome, log.link, contrast.weights, self._penalty)
        self.glm.coefficients[: self._terms] = constant.coefficients

    def offset(self, quality: Array, effect: Array) -> Array:
        """Return q plus the part of the varying effect that both arms share."""
        return quality + self._centre * combine(effect[1:], self._features)

    def fit(self, quality: Array, effect: Array) -> Array:
        """Return the coefficients of β(x), the constant first, given those of the last round."""
        self.glm.offset = self.offset(quality, effect)
        self._rounds += 1
        if self._rounds <= _TUNING_ROUNDS:
            self._penalty[self._terms :] = self._penalties()
        fitted = self.glm.fit()
        slopes = fitted[self._terms :]
        return np.append(fitted[self._terms - 1] - slopes @ self._origin, slopes)

    def _penalties(self) -> Array:
        """Give each slope the ridge penalty that shrinks it as far as its evidence asks."""
        glm = self.glm
        mean = mean_of(glm.link, glm.predictor())
        residual = glm.weights * (glm.outcome - mean)
        curvature = glm.weights * slope_of(glm.link, mean)
        score, information, noise = np.zeros((3, len(self._features)))
        for rows, block in blocks(glm.design[self._terms :]):
            score += block @ residual[rows]
            block *= block
            information += block @ curvature[rows]
            noise += block @ np.square(residual[rows])
        score += information * glm.coefficients[self._terms :]
        # A rare level's few residuals can be small by luck: its noise is at least the usual.
        noise = np.maximum(noise, information * noise.sum() / max(information.sum(), 1e-300))
        varies = (noise > 0) & (information > 1e-9)
        penalties = np.full(len(score), 1e12)
        if varies.any():
            kept = kept_shares(score[varies] / np.sqrt(noise[varies]))
            penalties[varies] = information[varies] * (1 - kept) / kept
        return penalties


def kept_shares(z: Array) -> Array:
    """Return the posterior mean of each z-score's signal, as a share of the score.

    A few slopes or all may be real, and weak or strong: the prior averages over both questions.
    """
    real = np.geomspace(1 / (len(z) + 1), 0.999, 8)[:, None, None]
    kept = _SIGNAL_TO_NOISE / (1 + _SIGNAL_TO_NOISE)
    as_signal = np.log(real) + (kept * z**2 - np.log1p(_SIGNAL_TO_NOISE)) / 2
    as_either = np.logaddexp(as_signal, np.log1p(-real))
    posterior = softmax(as_either.sum(axis=2, keepdims=True))
    return np.maximum((posterior * np.exp(as_signal - as_either) * kept).sum(axis=(0, 1)), 1e-9)
