"""causalml's meta-learners on LightGBM, and its uplift forest."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from baselines.adapters.boosting import BoostedEstimator
from baselines.adapters.quiet import quietly
from baselines.contract import DeclarativeEstimator, ResponseEstimator, SearchSpace, Traits
from baselines.data import Array, UpliftData
from baselines.errors import InputError
from baselines.nuisance import LogisticPropensity, propensity_of

_META = "causalml.inference.meta"


def _traits(cost: float) -> Traits:
    return Traits(saveable=True, libraries=(_META, "lightgbm"), cost=cost, max_rows=1_000_000)


def _meta() -> Any:
    with quietly():
        from causalml.inference import meta
    return meta


class _MetaLearner(BoostedEstimator):
    """Always passes a propensity: causalml's own estimate takes several times the fit."""

    def _fit(self, data: UpliftData) -> None:
        matrix = self.encoder_.dense(data.features)
        with quietly():
            self.learner_ = self._fitted(matrix, data)

    def _predict(self, features: pd.DataFrame) -> Array:
        with quietly():
            return np.ravel(self.learner_.predict(self.encoder_.dense(features)))

    def _fitted(self, matrix: Array, data: UpliftData) -> Any:
        raise NotImplementedError


class _ResponseLearner(_MetaLearner, ResponseEstimator):
    _causalml_class: ClassVar[str]

    def _fitted(self, matrix: Array, data: UpliftData) -> Any:
        learner = getattr(_meta(), self._causalml_class)(self.booster())
        learner.fit(X=matrix, treatment=data.treatment, y=data.outcome)
        return learner

    def _responses(self, features: pd.DataFrame) -> Array:
        matrix = self.encoder_.dense(features)
        with quietly():
            _, control, treated = self.learner_.predict(matrix, return_components=True)
        return np.column_stack([control[1], treated[1]])


class SLearner(_ResponseLearner):
    """One boosted model of the features and the treatment."""

    traits = _traits(cost=0.5)
    _causalml_class = "BaseSRegressor"


class TLearner(_ResponseLearner):
    """One boosted model per arm."""

    traits = _traits(cost=0.6)
    _causalml_class = "BaseTRegressor"


class XLearner(_MetaLearner):
    """Imputes each row's effect from the other arm's model, and blends by the propensity."""

    traits = _traits(cost=1.3)

    def _fitted(self, matrix: Array, data: UpliftData) -> Any:
        # New rows come without a known propensity, so the blend needs a model of it.
        self.propensity_ = LogisticPropensity().fit(matrix, data.treatment, self.seed)
        learner = _meta().BaseXRegressor(self.booster())
        chance = self.propensity_.predict(matrix)
        learner.fit(X=matrix, treatment=data.treatment, y=data.outcome, p=chance)
        return learner

    def _predict(self, features: pd.DataFrame) -> Array:
        matrix = self.encoder_.dense(features)
        with quietly():
            return np.ravel(self.learner_.predict(matrix, p=self.propensity_.predict(matrix)))


class RLearner(_MetaLearner):
    """Regresses the outcome's residual on the treatment's."""

    traits = _traits(cost=2.0)

    def _fitted(self, matrix: Array, data: UpliftData) -> Any:
        learner = _meta().BaseRLearner(
            self.booster(),
            propensity_learner=LogisticRegression(),  # never fitted; the default cannot be saved
            n_fold=3,
            random_state=self.seed,
            cv_n_jobs=1,
        )
        chance = propensity_of(data, matrix, self.seed)
        learner.fit(X=matrix, treatment=data.treatment, y=data.outcome, p=chance, verbose=False)
        return learner


class DRLearner(_MetaLearner):
    """Regresses cross-fitted doubly robust scores on the features."""

    traits = _traits(cost=1.5)

    def _fitted(self, matrix: Array, data: UpliftData) -> Any:
        folds = KFold(3, shuffle=True, random_state=self.seed).split(matrix)  # as causalml's
        if min(np.bincount(data.treatment[rows], minlength=2).min() for _, rows in folds) < 2:
            raise InputError("An arm is too small for the DR-learner's folds; 30 rows are enough.")
        learner = _meta().BaseDRRegressor(self.booster())
        chance = propensity_of(data, matrix, self.seed)
        learner.fit(X=matrix, treatment=data.treatment, y=data.outcome, p=chance, seed=self.seed)
        return learner


class UpliftForest(DeclarativeEstimator):
    """causalml's forest that splits on the divergence between the arms. Binary outcomes only."""

    traits = Traits(
        outcomes=("binary",), libraries=("causalml.inference.tree",), cost=3.0, max_rows=200_000
    )
    search_space: ClassVar[SearchSpace] = {
        "max_depth": [3, 5, 8],
        "min_samples_leaf": [30, 100, 300],
    }

    n_estimators: int = 50
    max_depth: int = 5
    min_samples_leaf: int = 100

    def _fit(self, data: UpliftData) -> None:
        matrix = self.encoder_.dense(data.features)
        settings = self.get_params()
        with quietly():
            from causalml.inference.tree import UpliftRandomForestClassifier

            self.forest_ = UpliftRandomForestClassifier(
                control_name="0",
                max_features=min(10, matrix.shape[1]),
                random_state=settings.pop("seed"),
                n_jobs=1,
                **settings,
            )
            self.forest_.fit(X=matrix, treatment=data.treatment.astype(str), y=data.outcome)

    def _predict(self, features: pd.DataFrame) -> Array:
        return np.ravel(self.forest_.predict(self.encoder_.dense(features)))
