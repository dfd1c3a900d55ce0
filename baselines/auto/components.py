"""Hidden traits: the few directions along which many features move together."""

from typing import Self

import numpy as np

from baselines.auto.family import blocks
from baselines.data import Array

_MAX_COMPONENTS = 8
_MAX_ROWS = 10_000
_MAX_FEATURES = 500
_MARGIN = 2.0
"""How far a component's variance must exceed the largest that independent features would show."""


class Components:
    """Principal components, rotated by varimax so that each follows one group of features."""

    def fit(self, x: Array) -> Self:
        x = x[:: 1 + len(x) // _MAX_ROWS, :_MAX_FEATURES].astype(np.float64)
        self.centre_, self.spread_ = x.mean(axis=0), np.maximum(x.std(axis=0), 0.3)
        x = self._inputs(x)
        variances, axes = np.linalg.eigh(x.T @ x / len(x))
        chance = (1 + np.sqrt(x.shape[1] / len(x))) ** 2
        kept = np.flatnonzero(variances > chance + _MARGIN)[-_MAX_COMPONENTS:]
        axes, sizes = axes[:, kept], np.sqrt(variances[kept])
        self.weights_ = axes / sizes @ _varimax(axes * sizes)
        return self

    def widen(self, x: Array) -> Array:
        """Return the features, followed by each row's scores."""
        if not self.weights_.size:
            return x
        scores = np.vstack([self._inputs(x[rows]) @ self.weights_ for rows in blocks(len(x))])
        return np.hstack([x, scores], dtype=x.dtype)

    def _inputs(self, x: Array) -> Array:
        return np.asarray(np.clip((x[:, :_MAX_FEATURES] - self.centre_) / self.spread_, -4, 4))


def _varimax(loadings: Array) -> Array:
    rotation = np.eye(loadings.shape[1])
    for _ in range(30):
        turned = loadings @ rotation
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(axis=0)))
        rotation = left @ right
    return rotation
