"""Boosted trees: one model of the outcome, then one of the effect, on what the first leaves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.random import Generator

from baselines.auto.family import Family, Sample
from baselines.data import Array

if TYPE_CHECKING:
    from lightgbm import Booster

_MAX_TREES = 200
_MAX_EFFECT_TREES = 100
"""Scoring runs the effect trees alone, so this bounds its cost."""
_MAX_OUTCOME_ROWS = 400_000
_SCREEN_ROWS = 20_000


class BoostedTrees(Family):
    """Nie and Wager's R-learner. Held-out rows set the number of trees."""

    name = "boosted-trees"

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        self.rows_: int = len(sample)
        grown = [fit.rounds_ * np.sqrt(self.rows_ / fit.rows_) for fit in earlier]
        known = np.mean(grown, axis=0) if earlier else (None, None)
        part = sample.at_most(_MAX_OUTCOME_ROWS, rng)
        self.outcome_ = _boost(part.x, part.outcome, None, _MAX_TREES, known[0], rng)
        residual = sample.outcome - self.mean(sample.x, sample.propensity)
        surprise = sample.treatment - sample.propensity
        target, weight = residual / surprise, surprise**2
        self.effect_ = _boost(sample.x, target, weight, _MAX_EFFECT_TREES, known[1], rng)
        self.rounds_: Array = np.array([self.outcome_.num_trees(), self.effect_.num_trees()])
        return self

    def effect(self, x: Array) -> Array:
        return np.asarray(self.effect_.predict(x, num_threads=1))

    def mean(self, x: Array, propensity: Array) -> Array:
        return np.asarray(self.outcome_.predict(x, num_threads=1))


def _settings(rows: int, rng: Generator) -> dict[str, Any]:
    return {
        "num_leaves": int(np.clip(np.sqrt(rows) / 12, 4, 24)),
        "min_data_in_leaf": int(np.clip(np.sqrt(rows) / 2, 5, 200)),
        "learning_rate": 0.15,
        "max_bin": 63,
        "feature_fraction": 0.7,
        "seed": int(rng.integers(2**31)),
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }


def _boost(
    x: Array, target: Array, weight: Array | None, most: int, rounds: float | None, rng: Generator
) -> Booster:
    import lightgbm

    settings = _settings(len(x), rng)
    rows = lightgbm.Dataset(x, target, weight=weight, params=settings)
    if rounds is not None:
        return lightgbm.train(settings, rows, min(round(rounds), most))
    held = rng.permutation(len(x)) < len(x) / 5
    fitted, checked = (rows.subset(np.flatnonzero(part).tolist()) for part in (~held, held))
    stop = lightgbm.early_stopping(8, verbose=False)
    return lightgbm.train(settings, fitted, most, valid_sets=[checked], callbacks=[stop])


def strongest_features(sample: Sample, most: int, rng: Generator) -> Array:
    """Return the positions of the features that trees find most use for, in either arm."""
    import lightgbm

    width = sample.x.shape[1]
    if width <= most:
        return np.arange(width)
    part = sample.at_most(_SCREEN_ROWS, rng)
    settings = _settings(len(part), rng) | {"learning_rate": 0.3, "max_bin": 15, "max_depth": 3}
    surprise = part.treatment - part.propensity
    target = part.outcome - surprise * (surprise @ part.outcome) / (surprise @ surprise or 1)
    shared = lightgbm.train(settings, lightgbm.Dataset(part.x, target), 30)
    residual = target - np.asarray(shared.predict(part.x, num_threads=1))
    contrast = lightgbm.train(
        settings, lightgbm.Dataset(part.x, residual * (2 * part.treatment - 1)), 10
    )
    gains = shared.feature_importance("gain") + contrast.feature_importance("gain")
    return np.sort(np.argsort(-gains, kind="stable")[:most])
