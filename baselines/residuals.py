"""Cross-fitted predictions of one column: a ridge regression, then boosted trees on the rest."""

from typing import TYPE_CHECKING, Any

import numpy as np

from baselines.data import Array

if TYPE_CHECKING:
    from lightgbm import Dataset

_CHUNK_ROWS = 16_384
_PENALTIES = np.array([1, 10, 30, 100, 300, 1e3, 3e3, 1e4, 1e5, 1e6, 1e12])
_MAX_LINEAR_FEATURES = 1_000
_MAX_TREE_ROWS = 400_000
"""Each fold copies its rows, and errors here reach the effect only at second order."""
_MAX_ROUNDS = 200
_PATIENCE = 6


def cross_fitted(
    numbers: Array, binned: Dataset, target: Array, folds: list[Array], settings: dict[str, Any]
) -> Array:
    """Predict each fold of `target` from the other folds.

    The held-out rows choose two numbers for all folds together, the penalty and the rounds.
    """
    from lightgbm import Booster

    spread = target.std() or 1.0
    standard = (target - target.mean()) / spread
    numbers = numbers[:, :_MAX_LINEAR_FEATURES]
    settings = settings | {
        "learning_rate": 0.15 if len(target) < 10_000 else 0.25,
        "num_leaves": int(np.clip(np.sqrt(len(target)) / 8, 6, 31)),
        "min_data_in_leaf": 10,
        "feature_fraction": 0.5,
        "lambda_l2": 5.0,
    }
    boosters, held_out = [], []
    for held, (weights, intercept) in zip(folds, ridges(numbers, standard, folds), strict=True):
        left = standard - numbers @ weights.astype(np.float32) - intercept
        fitted = np.setdiff1d(np.arange(len(target)), held, assume_unique=True)
        fitted = fitted[:: -(-len(fitted) // _MAX_TREE_ROWS)]
        booster = Booster(settings, labelled(binned, fitted, left))
        boosters.append(booster.add_valid(labelled(binned, held, left), "held"))
        held_out.append(left[held])

    best = np.concatenate(held_out)
    waited = 0
    for _ in range(_MAX_ROUNDS):
        for booster in boosters:
            booster.update()
        errors = np.concatenate(held_out) - np.concatenate(list(map(_held_predictions, boosters)))
        # Gains too small to matter for the effect are not worth more rounds.
        waited = 0 if errors @ errors < 0.999 * (best @ best) else waited + 1
        best = best if waited else errors
        if waited == _PATIENCE:
            break
    prediction = target.astype(np.float64)
    prediction[np.concatenate(folds)] -= spread * best
    return prediction


def labelled(binned: Dataset, rows: Array, label: Array, weight: Array | None = None) -> Dataset:
    """Select sorted rows, without binning them again."""
    subset = binned.subset(rows)  # type: ignore[arg-type]
    subset.construct().set_label(label[rows])
    return subset if weight is None else subset.set_weight(weight[rows])


def _held_predictions(booster: Any) -> Array:
    """LightGBM tracks its predictions for validation rows, and shows them only to a metric."""
    seen = []

    def keep(predictions: Array, _: object) -> tuple[str, float, bool]:
        seen.append(predictions)
        return "none", 0.0, False

    booster.eval_valid(keep)
    return seen[0]


def ridges(numbers: Array, target: Array, folds: list[Array]) -> list[tuple[Array, float]]:
    """Return, for each fold, the weights and intercept fitted on the others."""
    moments = [_moments(numbers, target, rows) for rows in folds]
    total = np.sum(moments, axis=0)
    candidates, losses = [], np.zeros(len(_PENALTIES))
    for held in moments:
        fitted = total - held
        mean = fitted[-1] / fitted[-1, -1]
        centred = fitted - np.outer(mean, fitted[-1])
        sizes, axes = np.linalg.eigh(centred[:-2, :-2])
        weights = axes @ ((axes.T @ centred[:-2, -2])[:, None] / np.add.outer(sizes, _PENALTIES))
        intercepts = mean[-2] - mean[:-2] @ weights
        errors = np.vstack([weights, -np.ones(len(_PENALTIES)), intercepts])
        losses += ((held @ errors) * errors).sum(axis=0)
        candidates.append((weights, intercepts))
    best = losses.argmin()
    return [(weights[:, best], intercepts[best]) for weights, intercepts in candidates]


def _moments(numbers: Array, target: Array, rows: Array) -> Array:
    """Return the sums of products of the features, the target and a column of ones."""
    moments = np.zeros((numbers.shape[1] + 2,) * 2)
    for start in range(0, len(rows), _CHUNK_ROWS):
        part = rows[start : start + _CHUNK_ROWS]
        block = np.column_stack([numbers[part], target[part], np.ones(len(part))])
        moments += block.T @ block
    return moments
