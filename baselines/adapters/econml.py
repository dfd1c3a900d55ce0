"""econml's causal forest, and its DML and DR learners."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin

from baselines.adapters.boosting import BoostedEstimator, boosted_regressor
from baselines.adapters.quiet import quietly
from baselines.contract import DeclarativeEstimator, SearchSpace, Traits
from baselines.data import Array, UpliftData
from baselines.nuisance import LogisticPropensity, clip_propensity


def _traits(cost: float, max_rows: int) -> Traits:
    return Traits(libraries=("econml.dml", "econml.dr", "lightgbm"), cost=cost, max_rows=max_rows)


class _Assignment(ClassifierMixin, BaseEstimator):
    """econml's treatment model. A known propensity arrives as the last column, a control."""

    def __init__(self, known: bool, seed: int) -> None:
        self.known = known
        self.seed = seed

    def fit(self, X: Array, y: Array) -> Self:
        self.classes_ = np.array([0, 1])
        if not self.known:
            self.model_ = LogisticPropensity().fit(X, np.ravel(y), self.seed)
        return self

    def predict_proba(self, X: Array) -> Array:
        chance = clip_propensity(X[:, -1]) if self.known else self.model_.predict(X)
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Array) -> Array:
        return self.predict_proba(X).argmax(axis=1)


class _Econml(DeclarativeEstimator):
    def _fit(self, data: UpliftData) -> None:
        matrix = self.encoder_.dense(data.features)
        controls = None if data.propensity is None else data.propensity[:, None]
        with quietly():
            self.model_ = self._model(_Assignment(controls is not None, self.seed), len(data))
            self.model_.fit(data.outcome, data.treatment, X=matrix, W=controls, inference=None)

    def _predict(self, features: pd.DataFrame) -> Array:
        with quietly():
            return np.ravel(self.model_.const_marginal_effect(self.encoder_.dense(features)))

    def _model(self, assignment: _Assignment, rows: int) -> Any:
        raise NotImplementedError


class CausalForest(_Econml):
    """econml's honest causal forest, on residuals from LightGBM."""

    traits = _traits(cost=6.0, max_rows=200_000)
    search_space: ClassVar[SearchSpace] = {
        "leaf_factor": [0.5, 1.0, 2.0, 4.0],
        "feature_factor": [1.0, 2.0, 3.0],
    }

    n_estimators: int = 100
    leaf_factor: float = 1.0
    """A leaf holds at least this many times a quarter of the root of the rows."""
    feature_factor: float = 2.0
    """A split tries this many times the root of the columns."""

    def _model(self, assignment: _Assignment, rows: int) -> Any:
        from econml.dml import CausalForestDML

        columns = len(self.encoder_.owners())
        outcome = boosted_regressor(
            self.seed,
            num_leaves=8,
            learning_rate=0.1,
            min_child_samples=min(20, max(2, rows // 50)),
        )
        return CausalForestDML(
            model_y=outcome,
            model_t=assignment,
            discrete_treatment=True,
            drate=False,
            inference=False,
            n_estimators=self.n_estimators,
            min_samples_leaf=max(2, round(self.leaf_factor * rows**0.5 / 4)),
            max_features=min(columns, max(1, round(self.feature_factor * columns**0.5))),
            n_jobs=1,
            random_state=self.seed,
        )


class DML(_Econml, BoostedEstimator):
    """econml's non-parametric double machine learning, on LightGBM."""

    traits = _traits(cost=1.2, max_rows=1_000_000)

    def _model(self, assignment: _Assignment, rows: int) -> Any:
        from econml.dml import NonParamDML

        return NonParamDML(
            model_y=self.booster(),
            model_t=assignment,
            model_final=self.booster(),
            discrete_treatment=True,
            random_state=self.seed,
        )


class DoublyRobust(_Econml, BoostedEstimator):
    """econml's doubly robust learner, on LightGBM."""

    traits = _traits(cost=1.2, max_rows=1_000_000)

    def _model(self, assignment: _Assignment, rows: int) -> Any:
        from econml.dr import DRLearner

        return DRLearner(
            model_propensity=assignment,
            model_regression=self.booster(),
            model_final=self.booster(),
            random_state=self.seed,
        )
