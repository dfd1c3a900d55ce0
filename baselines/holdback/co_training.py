"""Co-training as an uplift model."""

import warnings
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from baselines.contract import ResponseEstimator, SearchSpace, Traits
from baselines.data import Array, Features, UpliftData, as_flags, checked_data
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError, unknown_name
from baselines.holdback.alternation import alternate
from baselines.holdback.glm import combine, mean_of
from baselines.holdback.log import Log, design_of, with_flags
from baselines.holdback.quality import BoostedQuality, LinearQuality

_CHOICES = {"quality": ("linear", "lightgbm"), "effect": ("constant", "features")}


class CoTraining(ResponseEstimator):
    """Learns the outcome's level from a system's whole log, and the effect from its random slice.

    `quality` is "linear" or "lightgbm". `effect` is "features", linear on the link scale and
    shrunk towards a constant, or "constant". `ridge` penalises q's standardised slopes. The fit
    ends when a round moves the effect by less than `tolerance` standard errors.

    After `fit`, `effect_` and `average_uplift_` map `estimate`, `low` and `high` (at 95%) to β
    and to the mean effect in the outcome's units, among the rows that the randomisation reached.
    """

    traits = Traits(columns=("randomized", "eligible"), saveable=True, cost=0.05)
    search_space: ClassVar[SearchSpace] = {"quality": ["linear", "lightgbm"], "ridge": [1.0, 30.0]}

    def __init__(
        self,
        quality: str = "linear",
        effect: str = "features",
        ridge: float = 1.0,
        tolerance: float = 1e-3,
        max_rounds: int = 200,
        seed: int = 0,
    ) -> None:
        self.quality = quality
        self.effect = effect
        self.ridge = ridge
        self.tolerance = tolerance
        self.max_rounds = max_rounds
        self.seed = seed

    def fit(
        self,
        X: Features,
        *,
        treatment: ArrayLike,
        outcome: ArrayLike,
        propensity: ArrayLike | None = None,
        randomized: ArrayLike | None = None,
        eligible: ArrayLike | None = None,
    ) -> Self:
        """Fit on a log. With neither flag, every row counts as randomised."""
        self.check_parameters()
        data = with_flags(checked_data(X, treatment, outcome, propensity), randomized, eligible)
        self.encoder_ = FeatureEncoder().fit(data.features)
        self._fit(data)
        return self

    def predict_logged(self, X: Features, *, eligible: ArrayLike) -> Array:
        """Like `predict_responses`, sharpened by βₑ: eligibility hints at what the system saw."""
        predictors = np.concatenate([np.empty((0, 2)), *map(self._predictors, self._chunks(X))])
        constant, on_eligible = self.eligibility_
        shift = constant + on_eligible * as_flags("eligible flag", eligible, len(predictors))
        return mean_of(self.link_, predictors + shift[:, None])

    def _fit(self, data: UpliftData) -> None:
        log = Log.of(data, self.encoder_)
        quality = (
            LinearQuality(log, self.ridge)
            if self.quality == "linear"
            else BoostedQuality(log, self.ridge, self.seed)
        )
        found = alternate(
            log,
            quality,
            varying=self.effect == "features",
            ridge=self.ridge,
            tolerance=self.tolerance,
            max_rounds=self.max_rounds,
        )
        self.link_ = log.link
        self.quality_ = quality.score()
        self.coefficients_ = found.coefficients
        self.eligibility_ = found.slice_terms[:2]
        self.effect_ = found.effect.link._asdict()
        self.average_uplift_ = found.effect.outcome._asdict()
        self.rounds_, self.converged_ = found.rounds, found.effect.converged
        if not self.converged_:
            warnings.warn(
                f"Co-training has not converged after {found.rounds} rounds. Raise `max_rounds`, "
                'or use `effect="constant"` on a slice this small.',
                ConvergenceWarning,
                stacklevel=3,
            )

    def _responses(self, features: pd.DataFrame) -> Array:
        return mean_of(self.link_, self._predictors(features))

    def _predictors(self, features: pd.DataFrame) -> Array:
        design = design_of(features, self.encoder_)
        untreated = self.quality_.predict(design)
        return np.column_stack([untreated, untreated + combine(self.coefficients_, design)])

    def check_parameters(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown_name(f"co-training {name}", getattr(self, name), choices)
        for name, least in (("ridge", 0), ("tolerance", 0), ("max_rounds", 1)):
            value = getattr(self, name)
            if not isinstance(value, int | float | np.number) or not value >= least:
                raise InputError(f"`{name}` must be a number of at least {least}, not {value!r}.")
