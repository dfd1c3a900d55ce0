"""Propensities, and the pseudo-outcomes that are built on them."""

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from baselines.data import Array, UpliftData

PROPENSITY_CLIP = 0.01
_SEARCH_ROWS, _FIT_ROWS = 20_000, 200_000


def clip_propensity(propensity: Array) -> Array:
    """Bound the inverse weights: one row counts for at most 100."""
    return np.clip(propensity, PROPENSITY_CLIP, 1 - PROPENSITY_CLIP)


class LogisticPropensity:
    """Ridge logistic regression, its penalty chosen on a held-out third of the rows.

    The strongest penalty gives the treated share, which is the right answer in a trial.
    """

    def fit(self, matrix: Array, treatment: Array, seed: int) -> LogisticPropensity:
        folds = StratifiedKFold(3, shuffle=True, random_state=seed).split(matrix, treatment)
        rng = np.random.default_rng(seed)
        fitted, held = (rng.permutation(rows)[:_SEARCH_ROWS] for rows in next(folds))
        # In single precision the solver stops where rounding, and so the processor, takes it.
        search = matrix[fitted].astype(float), treatment[fitted]
        model = LogisticRegression(warm_start=True, max_iter=300)
        losses = {}
        for strength in (1e-6, 1e-3, 1e-2, 1e-1, 1.0):
            logit = model.set_params(C=strength).fit(*search).decision_function(matrix[held])
            losses[strength] = np.mean(np.logaddexp(0, logit) - treatment[held] * logit)
        model = LogisticRegression(C=min(losses, key=losses.__getitem__), max_iter=300)
        rows = np.sort(rng.permutation(len(matrix))[:_FIT_ROWS])
        model.fit(matrix[rows].astype(float), treatment[rows])
        self.weights_, self.intercept_ = model.coef_[0], model.intercept_[0]
        return self

    def predict(self, matrix: Array) -> Array:
        return clip_propensity(expit(np.einsum("ij,j->i", matrix, self.weights_) + self.intercept_))


def propensity_of(data: UpliftData, matrix: Array, seed: int) -> Array:
    """Return the known propensity, or else an estimate from the encoded features; clipped."""
    if data.propensity is not None:
        return clip_propensity(data.propensity)
    return LogisticPropensity().fit(matrix, data.treatment, seed).predict(matrix)


def transformed_outcome[Values](outcome: Values, treatment: Values, propensity: Values) -> Values:
    """y*, whose expectation given the features is the uplift. Takes arrays or tensors."""
    return outcome * (treatment - propensity) / (propensity * (1 - propensity))  # type: ignore[operator]


def doubly_robust_scores(
    outcome: Array, treatment: Array, propensity: Array, control: Array, treated: Array
) -> Array:
    """Per-row effects, unbiased if either the propensity or both modelled responses are right."""
    residual = outcome - np.where(treatment == 1, treated, control)
    return treated - control + transformed_outcome(residual, treatment, propensity)
