"""The six linear estimators of a constant effect."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from baselines.data import Array, Features, checked_data
from baselines.encoding import FeatureEncoder
from baselines.errors import unknown_name
from baselines.holdback.alternation import alternate
from baselines.holdback.effects import Effect, modelled_effect, slice_effect
from baselines.holdback.glm import Glm, combine, mean_of
from baselines.holdback.log import Log, with_flags
from baselines.holdback.quality import LinearQuality


@dataclass(frozen=True, eq=False)
class Fitted:
    effect: Effect
    link: str
    quality: Array
    """The coefficients of q, on a constant and the features."""
    terms: Array
    """A further constant, βₑ and β."""

    def predict(self, features: Array, eligible: Array, treatment: Array) -> Array:
        """Return the expected outcome of rows laid out by `design_of`."""
        constant, on_eligible, on_treatment = self.terms
        shift = constant + on_eligible * eligible + on_treatment * treatment
        return mean_of(self.link, combine(self.quality, features) + shift)


class Estimators:
    """Fits any of the six on one log. They share the pooled fit, as offset or starting point."""

    def __init__(self, log: Log) -> None:
        self._log = log

    def pooled(self) -> Fitted:
        """q(x) + β·t on all rows."""
        return self._on_all_rows(self._pooled)

    def upweighted(self) -> Fitted:
        """The same, with the slice weighing as much as all other rows together."""
        log, rows = self._log, self._log.contrast.rows
        weights = np.ones(len(log.outcome))
        weights[rows] = max(len(weights) / len(rows) - 1, 1)
        fit = Glm(log.design, log.outcome, log.link, weights)
        fit.coefficients = self._pooled.coefficients
        fit.fit()
        return self._on_all_rows(fit)

    def randomized_only(self) -> Fitted:
        """q(x) + β·t + βₑ·e on the slice."""
        log = self._log
        design = np.concatenate([log.slice_features, log.slice_terms[1:]], dtype=np.float32)
        fit = Glm(design, log.slice_outcome, log.link, log.contrast.weights)
        fitted = fit.fit()
        effect = slice_effect(fit, log.contrast)
        return Fitted(effect, log.link, fitted[:-2], np.append(0, fitted[-2:]))

    def holdback(self) -> Fitted:
        """β·t + βₑ·e on the slice."""
        return self._on_slice(np.zeros(len(self._log.features)))

    def offset(self) -> Fitted:
        """The same, with the pooled q as an offset."""
        return self._on_slice(self._pooled.coefficients[:-1])

    def co_training(self) -> Fitted:
        """q outside the slice and β inside it, each with the other as an offset."""
        quality = LinearQuality(self._log, start=self._pooled.coefficients[:-1])
        found = alternate(self._log, quality)
        return Fitted(found.effect, self._log.link, quality.glm.coefficients, found.slice_terms)

    @cached_property
    def _pooled(self) -> Glm:
        fit = Glm(self._log.design, self._log.outcome, self._log.link)
        fit.fit()
        return fit

    def _on_all_rows(self, fit: Glm) -> Fitted:
        effect, fitted = modelled_effect(fit, self._log.contrast), fit.coefficients
        return Fitted(effect, fit.link, fitted[:-1], np.array([0, 0, fitted[-1]]))

    def _on_slice(self, quality: Array) -> Fitted:
        log = self._log
        fit = Glm(log.slice_terms, log.slice_outcome, log.link, log.contrast.weights)
        terms = fit.fit(combine(quality, log.slice_features))
        return Fitted(slice_effect(fit, log.contrast), log.link, quality, terms)


ESTIMATORS: dict[str, Callable[[Estimators], Fitted]] = {
    "pooled": Estimators.pooled,
    "upweighted": Estimators.upweighted,
    "randomized-only": Estimators.randomized_only,
    "holdback": Estimators.holdback,
    "offset": Estimators.offset,
    "co-training": Estimators.co_training,
}


def checked_names(names: Iterable[str]) -> list[str]:
    wanted = list(names)
    for name in wanted:
        if name not in ESTIMATORS:
            raise unknown_name("holdback estimator", name, ESTIMATORS)
    return [name for name in ESTIMATORS if name in wanted]


def fit_estimators(log: Log, names: Iterable[str] = ESTIMATORS) -> dict[str, Fitted]:
    shared = Estimators(log)
    return {name: ESTIMATORS[name](shared) for name in checked_names(names)}


def estimate_effects(
    X: Features,
    *,
    treatment: ArrayLike,
    outcome: ArrayLike,
    randomized: ArrayLike,
    eligible: ArrayLike,
    propensity: ArrayLike | None = None,
    estimators: Iterable[str] = ESTIMATORS,
) -> dict[str, Effect]:
    """Return each estimator's effect, with 95% intervals on the link and the outcome's scale."""
    data = with_flags(checked_data(X, treatment, outcome, propensity), randomized, eligible)
    log = Log.of(data, FeatureEncoder().fit(data.features))
    return {name: fitted.effect for name, fitted in fit_estimators(log, estimators).items()}
