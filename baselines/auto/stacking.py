"""Weigh the families by how well they predict rows that they were not fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.optimize import nnls

from baselines.auto.family import SMALL_TABLE_ROWS, Family, Sample
from baselines.auto.noise import noise_variance
from baselines.data import Array

_FOLD_ROWS = 200_000
_OUTCOME_PRIOR, _EFFECT_PRIOR = 3.0, 25.0
"""Precisions of the priors on the weights. Effects are seen faintly, so theirs is the firmer."""
_CONSTANT_SHARE = 0.1
_MIN_WEIGHT = 0.03
_MAX_LOSS_RATIO = 1.3
_OUTLIER = 4.0
_LEAD, _LEAD_EXCESS = 0.65, 0.04


@dataclass(frozen=True)
class HeldOut:
    """Out-of-fold predictions, as (rows, families), and the fits that made them."""

    sample: Sample
    means: Array
    levels: Array
    """The mean predicted effect in the row's fold."""
    variations: Array
    """The predicted effect less that level."""
    fits: list[list[Family]]
    favourite: int | None = None
    """The position of the family that is favoured, if there is one."""


@dataclass(frozen=True)
class Weights:
    outcome: Array
    """The mixture that best predicts outcomes. It sums to 1."""
    effect: Array
    """The mixture that best predicts how the effect varies. The rest of 1 goes to a constant."""
    average: float
    """The average effect that the held-out residuals imply, and its variance."""
    average_variance: float

    def settle_average(self, modelled: float, heterogeneity: float) -> float:
        """Return the average effect, given the families' own and the variance of their effects."""
        # Shrinkage can leave confounding in the families' average. The residuals' estimate is
        # free of it but noisier, so it is followed as far as the two clearly differ.
        gap = self.average - modelled
        average = modelled + gap * gap**2 / (gap**2 + self.average_variance)
        # Where nothing shows that the treatment does anything at all, lean towards zero.
        signal = average**2 + heterogeneity
        return average * signal / (signal + self.average_variance)


def cross_validate(families: Sequence[type[Family]], sample: Sample, rng: Generator) -> HeldOut:
    sample = sample.at_most(_FOLD_ROWS, rng)
    count = 4 if len(sample) <= SMALL_TABLE_ROWS else 2
    # Dealing rows out in this order spreads each arm, and its events, evenly over the folds.
    events = sample.outcome * sample.binary
    order = np.lexsort((rng.permutation(len(sample)), events, sample.treatment))
    means, levels, effects = np.zeros((3, len(sample), len(families)))
    fits: list[list[Family]] = [[] for _ in families]
    for fold in range(count):
        rows = np.sort(order[fold::count])
        held, rest = sample.take(rows), sample.take(np.delete(np.arange(len(sample)), rows))
        for index, (family, stream) in enumerate(
            zip(families, rng.spawn(len(families)), strict=True)
        ):
            fit = family().fit(rest, stream)
            fits[index].append(fit)
            means[rows, index] = fit.mean(held.x, held.propensity)
            effects[rows, index] = fit.effect(held.x)
        levels[rows] = effects[rows].mean(axis=0)
    favoured = (index for index, family in enumerate(families) if family.is_favoured(sample))
    return HeldOut(sample, means, levels, effects - levels, fits, next(favoured, None))


def weigh(held: HeldOut) -> Weights:
    """Mix the families on the factual loss, then mix their effects on Robinson's R-loss."""
    sample, count = held.sample, len(held.fits)
    surprise, even = sample.treatment - sample.propensity, np.full(count, 1 / count)
    factual = held.means + surprise[:, None] * (held.levels + held.variations)
    errors = factual - sample.outcome[:, None]
    residual = -errors @ _best_mixture(errors)
    precision = 1 / noise_variance(residual, sample.outcome - residual, sample.treatment, sample.x)
    root = np.sqrt(precision)
    if not sample.binary:
        # One wild row must not choose the model.
        root /= np.maximum(1, np.abs(residual) * root / _OUTLIER)
    errors *= root[:, None]
    outcome = _average_mixture(errors, even, _OUTCOME_PRIOR)
    lead = _lead(errors, outcome, held.favourite)
    outcome = (1 - lead.sum()) * outcome + lead

    residual = sample.outcome - held.means @ outcome
    candidates = np.column_stack([held.variations, np.zeros(len(sample))])
    errors = (surprise[:, None] * candidates - residual[:, None]) * root[:, None]
    # Every candidate gets the best constant for free, so only its variation is judged.
    constant = surprise * root
    errors -= np.outer(constant, constant @ errors / (constant @ constant))
    prior = np.append((1 - _CONSTANT_SHARE) * outcome, _CONSTANT_SHARE)
    effect = _average_mixture(errors, prior, _EFFECT_PRIOR)[:count]
    effect = (1 - lead.sum()) * effect + effect.sum() * lead

    residual -= surprise * (held.variations @ effect)
    information = precision @ surprise**2
    average = (precision * surprise) @ residual / information
    return Weights(outcome, effect, float(average), float(1 / information))


def _lead(errors: Array, mixture: Array, favourite: int | None) -> Array:
    """Return the share that goes straight to the favourite. It fades as that falls behind."""
    lead = np.zeros(len(mixture))
    if favourite is not None:
        excess = np.sum(errors[:, favourite] ** 2) / (np.sum((errors @ mixture) ** 2) + 1e-12) - 1
        lead[favourite] = _LEAD * np.exp(-max(excess, 0) / _LEAD_EXCESS)
    return np.where(lead < _MIN_WEIGHT, 0, lead)


def _average_mixture(errors: Array, prior: Array, firmness: float) -> Array:
    """Average the best mixtures of all subsets of the columns, favouring small subsets.

    The single best mixture gives a poor model some weight whenever noise flatters it. A model that
    is far worse than the best is left out altogether.
    """
    count, alone = len(prior), np.sum(errors**2, axis=0)
    able = alone <= _MAX_LOSS_RATIO * alone.min()
    penalty = np.sqrt(firmness) * (np.eye(count) - prior[:, None])
    errors = np.linalg.qr(np.vstack([errors, penalty])).R
    subsets = np.array(list(product([False, True], repeat=count))[1:])
    subsets = subsets[(subsets <= able).all(axis=1)]
    mixtures = np.zeros(subsets.shape)
    for mixture, subset in zip(mixtures, subsets, strict=True):
        mixture[subset] = _best_mixture(errors[:, subset])
    losses = ((mixtures @ errors.T) ** 2).sum(axis=1) / 2 + subsets.sum(axis=1)
    weights = np.exp(losses.min() - losses) @ mixtures
    weights[weights < _MIN_WEIGHT * weights.sum()] = 0
    return np.asarray(weights / weights.sum())


def _best_mixture(errors: Array) -> Array:
    """Minimise |errors·w| over w ≥ 0 with Σw = 1."""
    # The loss scales with w, so a soft constraint on the sum gives the exact direction.
    system = np.vstack([errors / (np.abs(errors).max() or 1), np.ones(errors.shape[1])])
    weights = nnls(system, np.append(np.zeros(len(errors)), 1))[0]
    return np.asarray(weights / weights.sum())
