"""The quality score q(x): the predicted outcome without treatment, on the link scale."""

from typing import Any

import numpy as np

from baselines.data import Array
from baselines.holdback.glm import LOGIT, Glm, combine, mean_of
from baselines.holdback.log import Log

_GROWING_ROUNDS = 2
_MAX_TREES = 300


class QualityScore:
    """A linear score, plus the mean of any boosters."""

    def __init__(self, coefficients: Array, boosters: list[Any]) -> None:
        self.coefficients, self.boosters = coefficients, boosters

    def predict(self, features: Array) -> Array:
        score = combine(self.coefficients, features)
        for booster in self.boosters:
            score += _trees(booster, features) / len(self.boosters)
        return score


class LinearQuality:
    """Fits q alone on the rows outside the slice, given the effect as an offset.

    When fewer than a fifth of the rows are outside, they would waste the rest, so all are used.
    """

    def __init__(self, log: Log, ridge: float = 0.0, start: Array | None = None) -> None:
        self._log = log
        weights = np.ones(len(log.outcome))
        if len(log.contrast.rows) <= 0.8 * len(weights):
            weights[log.contrast.rows] = 0
        penalty = np.append(0, np.full(len(log.features) - 1, ridge))
        self.glm = Glm(log.features, log.outcome, log.link, weights, penalty)
        if start is not None:
            self.glm.coefficients = start

    def fit(self, offset: Array) -> Array:
        """Refit, and return q on the slice's rows."""
        return combine(self.glm.fit(offset), self._log.slice_features)

    def score(self) -> QualityScore:
        return QualityScore(self.glm.coefficients, [])


class BoostedQuality(LinearQuality):
    """Adds LightGBM trees to the linear score.

    Trees jump when their offset moves, and would never settle. So they are grown in the first
    two rounds, and the linear part takes up what little the effect moves after that. Two halves
    of the rows grow a booster each, and no row is scored by trees that were grown on it.
    """

    def __init__(self, log: Log, ridge: float, seed: int) -> None:
        super().__init__(log, ridge)
        self._seed, self._rounds = seed, 0
        self._boosters: list[Any] = []
        self._boost = np.zeros(len(log.outcome))

    def fit(self, offset: Array) -> Array:
        self._rounds += 1
        if self._rounds <= _GROWING_ROUNDS:
            self.glm.fit(offset)
            self._grow(self.glm.predictor())
        return super().fit(offset + self._boost) + self._boost[self._log.contrast.rows]

    def score(self) -> QualityScore:
        return QualityScore(self.glm.coefficients, self._boosters)

    def _grow(self, start: Array) -> None:
        import lightgbm

        log, used = self._log, self.glm.weights > 0
        order = np.random.default_rng(self._seed).permutation(np.flatnonzero(used))
        halves = [np.sort(half) for half in np.array_split(order, 2)]
        settings = {
            "objective": "binary" if log.link == LOGIT else "regression",
            "num_leaves": 15,
            "lambda_l2": 1.0,
            "early_stopping_round": 10,
            "seed": self._seed,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": 1,
            "verbosity": -1,
        }

        def dataset(rows: Array) -> Any:
            matrix = log.features[:, rows].T
            if log.link == LOGIT:
                return lightgbm.Dataset(matrix, log.outcome[rows], init_score=start[rows])
            # Labels are stored as float32, which a residual fits and a raw outcome may not.
            residual = log.outcome[rows] - mean_of(log.link, start[rows])
            return lightgbm.Dataset(matrix, residual, init_score=np.zeros(len(rows)))

        self._boosters = []
        for grown, held in (halves, halves[::-1]):
            booster = lightgbm.train(settings, dataset(grown), _MAX_TREES, [dataset(held)])
            self._boosters.append(booster)
            self._boost[held] = _trees(booster, log.features[:, held])
        unused = log.features[:, ~used]
        if unused.size:
            self._boost[~used] = np.mean([_trees(b, unused) for b in self._boosters], axis=0)


def _trees(booster: Any, features: Array) -> Array:
    return np.asarray(booster.predict(features.T, raw_score=True, num_threads=1))
