"""A fitted model for each treated arm, with what is needed to apply it to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from baselines.data import Array, Features, as_frame
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError, unknown_name
from benchmark.models.schema import Feature, features_of, locate
from benchmark.tables.labels import as_text, is_text
from benchmark.tables.notation import Notation


@dataclass(frozen=True, eq=False)
class UpliftModel:
    method: str
    control: str
    estimators: dict[str, Any] = field(repr=False)
    """A fitted estimator for each treated arm, by its label."""
    features: list[Feature] = field(repr=False)
    thresholds: dict[str, float] = field(default_factory=dict)
    """For each arm, the uplift above which treating pays; 0 where none is given."""

    @classmethod
    def build(
        cls,
        method: str,
        control: str,
        estimators: Mapping[str, Any],
        training_features: Features,
        thresholds: Mapping[str, float] | None = None,
    ) -> Self:
        features = features_of(FeatureEncoder().fit(as_frame(training_features)))
        limits = {str(arm): float(value) for arm, value in (thresholds or {}).items()}
        by_arm = {str(arm): estimator for arm, estimator in estimators.items()}
        for arm in limits.keys() - by_arm.keys():
            raise unknown_name("arm", arm, by_arm)
        return cls(method, str(control), by_arm, features, limits)

    @property
    def arms(self) -> list[str]:
        """The treated arms, in the order of `predict`'s columns."""
        return list(self.estimators)

    def predict(self, X: Features) -> Array:
        """Return each row's uplift against control: (rows,), or (rows, arms) for several arms."""
        uplift = self._uplift_by_arm(X)
        return uplift[:, 0] if len(self.arms) == 1 else uplift

    def best_arm(self, X: Features) -> Array:
        """Return each row's arm with the most uplift above its threshold, or else the control."""
        return self.choose(self._uplift_by_arm(X))

    def choose(self, uplift: Array) -> Array:
        """Return the best arm for uplifts of shape (rows, arms)."""
        margins = uplift - [self.thresholds.get(arm, 0.0) for arm in self.arms]
        best = np.where(margins.max(axis=1) > 0, margins.argmax(axis=1) + 1, 0)
        return np.array([self.control, *self.arms], object)[best]

    def conform(self, columns: list[pd.Series], notation: Notation) -> pd.DataFrame:
        """Give raw columns, in the order of `features`, their training names and types."""
        pairs = list(zip(self.features, columns, strict=True))
        notation.learn(as_text(c) for f, c in pairs if f.kind != "text" and is_text(c))
        return pd.DataFrame({f.name: f.conform(c, notation) for f, c in pairs}, copy=False)

    def predict_conformed(self, features: pd.DataFrame) -> Array:
        """Return the uplift as (rows, arms)."""
        if not len(features):
            return np.empty((0, len(self.arms)))
        uplifts = [estimator.predict(features) for estimator in self.estimators.values()]
        return np.column_stack(uplifts).astype(np.float64)

    def _uplift_by_arm(self, X: Features) -> Array:
        frame = as_frame(X)
        if isinstance(X, pd.DataFrame):
            positions = locate(self.features, list(frame.columns))
        elif frame.shape[1] == len(self.features):
            positions = list(range(frame.shape[1]))
        else:
            raise InputError(
                f"X has {frame.shape[1]} features; the model has {len(self.features)}."
            )
        columns = [frame.iloc[:, position] for position in positions]
        return self.predict_conformed(self.conform(columns, Notation()))
