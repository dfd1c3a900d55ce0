"""A fitted model for each treated arm, with what is needed to apply it to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from baselines.contract import one_per_row
from baselines.data import Array, Features, as_frame, has_names
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError, unknown_name
from benchmark.models.schema import Feature, features_of, locate
from benchmark.tables.dates import LAST_YEAR
from benchmark.tables.labels import as_text, is_text
from benchmark.tables.notation import Notation
from benchmark.tables.numbers import keeping_types


@dataclass(frozen=True, eq=False)
class UpliftModel:
    method: str
    control: str
    estimators: dict[str, Any] = field(repr=False)
    """A fitted estimator for each treated arm, by its label."""
    features: list[Feature] = field(repr=False)
    thresholds: dict[str, float] = field(default_factory=dict)
    """For each arm, the uplift above which treating pays; 0 where none is given."""
    last_year: int = LAST_YEAR
    """The latest year that two digits can mean, as when the training rows were read."""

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
        pairs = [
            (feature, keeping_types(column) if feature.kind == "number" else column)
            for feature, column in zip(self.features, columns, strict=True)
        ]
        notation.learn(as_text(c) for f, c in pairs if f.kind != "text" and is_text(c))
        return pd.DataFrame({f.name: f.conform(c, notation) for f, c in pairs}, copy=False)

    def predict_conformed(self, features: pd.DataFrame) -> Array:
        """Return the uplift as (rows, arms)."""
        if not len(features):
            return np.empty((0, len(self.arms)))
        try:
            uplifts = [
                one_per_row(e.predict(features), len(features)) for e in self.estimators.values()
            ]
        except InputError, MemoryError:
            raise
        except Exception as error:  # damaged state can surface as any error
            raise InputError(
                f"The model cannot predict, and may be damaged ({type(error).__name__}: {error})."
            ) from error
        return np.column_stack(uplifts).astype(np.float64)

    def _uplift_by_arm(self, X: Features) -> Array:
        frame = as_frame(X)
        if has_names(X):
            positions = locate(self.features, list(frame.columns))
        elif frame.shape[1] == len(self.features):
            positions = list(range(frame.shape[1]))
        else:
            raise InputError(
                f"X has {frame.shape[1]} features; the model has {len(self.features)}."
            )
        columns = [frame.iloc[:, position] for position in positions]
        return self.predict_conformed(self.conform(columns, Notation(last_year=self.last_year)))
