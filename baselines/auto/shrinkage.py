"""Fit a smooth parametric model by Gauss-Newton steps, learning how much to shrink each weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from baselines.auto.family import Sample, blocks, working_response
from baselines.data import Array

_VARIANCES = np.array([0, *np.geomspace(1e-3, 2, 12)]) ** 2
"""The prior variances among which each group of weights finds its mixture."""
_PRIOR_COUNTS = np.where(_VARIANCES == 0, 5.0, 0.03)
"""Imagined weights added to every group, nearly all of them zero."""
_SMALL_GROUP = 4
"""A group this small cannot teach its own mixture, and keeps the first one."""


@dataclass(frozen=True)
class Model:
    score: Callable[[Array, Array, Array], Array]
    """From weights, features and treatment to each row's response on the link scale."""
    slopes: Callable[[Array, Array, Array], Array]
    """From the same to the score's derivatives, as (weights, rows)."""
    groups: list[Array]
    """Positions of weights that share a learned prior. The others keep their first penalty."""


def fit_weights(
    model: Model, sample: Sample, weights: Array, ridge: Array, warm_up: int, steps: int
) -> tuple[Array, Array]:
    """Return weights and their penalties, which start to adapt after `warm_up` steps."""
    x, t = sample.x, sample.treatment
    score, damping = model.score(weights, x, t), 10.0
    for step in range(steps):
        residual, precision = working_response(sample, score)
        gram, pull = np.zeros((len(weights),) * 2), np.zeros(len(weights))
        for rows in blocks(len(x), 2048):
            root = np.sqrt(precision[rows])
            slopes = model.slopes(weights, x[rows], t[rows])
            slopes *= root
            gram += slopes @ slopes.T
            pull += slopes @ (root * residual[rows])
        if step >= warm_up:
            ridge = _adapted_ridge(gram, pull + gram @ weights, ridge, model.groups)
        before = precision @ residual**2 + ridge @ weights**2
        for _ in range(12):
            move = np.linalg.solve(gram + np.diag(ridge + damping), pull - ridge * weights)
            moved = model.score(weights + move, x, t)
            misfit = precision @ (residual + score - moved) ** 2
            if misfit + ridge @ (weights + move) ** 2 <= before:
                weights, score, damping = weights + move, moved, damping / 2
                break
            damping = 4 * damping + 1
        if step >= warm_up + 3 and move @ gram @ move < 0.05:
            break
    return weights, ridge


def _adapted_ridge(gram: Array, target: Array, ridge: Array, groups: list[Array]) -> Array:
    """Give each weight the penalty that shrinks it as its group's own mixture prior would.

    The mixture is fitted to the group's estimates by empirical Bayes (Stephens's adaptive
    shrinkage), so the same rule suits a few large weights, many small ones, and none.
    """
    covariance = np.linalg.inv(gram + np.diag(ridge))
    variance = np.diag(covariance)
    # What the data and the other weights' priors say about each weight.
    noise = 1 / np.maximum(1 / variance - ridge, 1e-3)
    estimate = covariance @ target / variance * noise
    members = np.concatenate(groups)
    noise, estimate = noise[members], estimate[members]
    total = noise[:, None] + _VARIANCES
    fit = -(estimate[:, None] ** 2 / total + np.log(total)) / 2
    likelihood = np.exp(fit - fit.max(axis=1, keepdims=True))
    sizes = np.array([len(group) for group in groups])
    starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(groups)), sizes)
    mixtures = np.tile(np.where(_VARIANCES == 0, 1, 1 / len(_VARIANCES)), (len(groups), 1))
    learned = sizes > _SMALL_GROUP
    for _ in range(20):
        posterior = likelihood * mixtures[owner]
        posterior /= posterior.sum(axis=1, keepdims=True)
        mixtures[learned] = np.add.reduceat(posterior, starts)[learned] + _PRIOR_COUNTS
    kept = np.clip((posterior * _VARIANCES / total).sum(axis=1), 1e-4, 1 - 1e-9)
    adapted = ridge.copy()
    adapted[members] = np.maximum((1 / kept - 1) / noise, 0.1)
    # Half a step, or the penalties of correlated weights oscillate.
    return np.sqrt(adapted * ridge)
