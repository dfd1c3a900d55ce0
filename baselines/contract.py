"""What every method is: the interface, what a method may declare, and a base class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from math import inf
from numbers import Integral, Real
from typing import Any, ClassVar, Protocol, Self, dataclass_transform

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from baselines.data import Array, Features, UpliftData, as_frame, checked_data, has_names
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError

type SearchSpace = Mapping[str, Sequence[Any]]
PREDICT_CHUNK_ROWS = 65_536


class Method(Protocol):
    """The least that the runner needs. The constructor must also take `seed`."""

    def fit(
        self,
        X: Features,
        *,
        treatment: ArrayLike,
        outcome: ArrayLike,
        propensity: ArrayLike | None = None,
    ) -> Any: ...

    def predict(self, X: Features) -> Array: ...


@dataclass(frozen=True)
class Traits:
    """What a method needs and offers. The runner and the contract suite read this."""

    columns: tuple[str, ...] = ()
    """Optional columns of `UpliftData` that `fit` takes as keywords, when the data has them."""
    outcomes: tuple[str, ...] = ("binary", "continuous")
    max_rows: int | None = None
    """The runner trains on a random subsample of this size, and the report says so."""
    takes_validation: bool = False
    """`fit` takes `validation=`, rows to stop early on."""
    stacks: bool = False
    """The class has `fit_many`, which fits several estimators in one pass."""
    saveable: bool = False
    """The fitted estimator can be stored without pickle."""
    libraries: tuple[str, ...] = ()
    """Modules that `fit` imports. The runner loads them before it starts the clock."""
    cost: float = 1.0
    """Rough time of a fit relative to S-NN's. It orders jobs and estimates the time left."""


def traits_of(method: object) -> Traits:
    traits: Traits = getattr(method, "traits", Traits())
    return traits


def check_outcome_kind(traits: Traits, data: UpliftData) -> None:
    if data.outcome_kind not in traits.outcomes:
        raise InputError(f"This method does not take a {data.outcome_kind} outcome.")


def one_per_row(predictions: ArrayLike, rows: int, columns: tuple[int, ...] = ()) -> Array:
    values, shape = np.asarray(predictions), (rows, *columns)
    if values.shape not in (shape, (*shape, 1)):
        raise InputError(f"The predictions have shape {values.shape}, not {shape}.")
    return values.reshape(shape)


def _within_one(effects: Array) -> Array:
    """An infinite value is kept, since it marks a failed fit."""
    return np.where(np.isfinite(effects), np.clip(effects, -1, 1), effects)


class UpliftEstimator(BaseEstimator):
    """Checks input, learns the feature encoding and predicts in chunks.

    A subclass stores its parameters in `__init__` and writes `_fit` and `_predict`, which may
    call `self.encoder_.dense(features)` for a numeric matrix.
    """

    traits: ClassVar[Traits] = Traits()
    search_space: ClassVar[SearchSpace] = {}
    seed: int
    binary_: bool = False
    """Whether the outcome was 0 or 1, so that responses are chances and effects lie within ±1."""

    def fit(
        self,
        X: Features,
        *,
        treatment: ArrayLike,
        outcome: ArrayLike,
        propensity: ArrayLike | None = None,
    ) -> Self:
        """Learn how the effect of a 0/1 treatment varies. Give `propensity` where it is known."""
        self.check_parameters()
        data = checked_data(X, treatment, outcome, propensity)
        check_outcome_kind(self.traits, data)
        self.encoder_ = FeatureEncoder().fit(data.features)
        self.binary_ = data.has_binary_outcome
        self._fit(data)
        return self

    def predict(self, X: Features) -> Array:
        """Return each row's uplift, in the outcome's units."""
        parts = [one_per_row(self._predict(chunk), len(chunk)) for chunk in self._chunks(X)]
        effects = np.concatenate([np.empty(0), *parts])
        return _within_one(effects) if self.binary_ else effects

    def check_parameters(self) -> None:
        """Raise `InputError` for a setting that cannot work. Suites call it before they start."""

    def _chunks(self, X: Features) -> list[pd.DataFrame]:
        check_is_fitted(self)
        frame, names = as_frame(X), self.encoder_.names_
        if not has_names(X):
            if frame.shape[1] != len(names):
                raise InputError(f"X has {frame.shape[1]} features; the model has {len(names)}.")
            frame = frame.set_axis(names, axis=1)
        starts = range(0, len(frame), PREDICT_CHUNK_ROWS)
        return [frame.iloc[start : start + PREDICT_CHUNK_ROWS] for start in starts]

    def _fit(self, data: UpliftData) -> None:
        raise NotImplementedError

    def _predict(self, features: pd.DataFrame) -> Array:
        raise NotImplementedError


class ResponseEstimator(UpliftEstimator):
    """A method that models both responses. A subclass writes `_fit` and `_responses`."""

    def predict_responses(self, X: Features) -> Array:
        """Return each row's expected outcome without and with treatment, as (rows, 2)."""
        responses = np.concatenate([np.empty((0, 2)), *map(self._responses, self._chunks(X))])
        if not self.binary_:
            return responses
        # Both move together, since clipping each by itself would bias a rare outcome's effect.
        effect = _within_one(responses[:, 1] - responses[:, 0])
        control = np.clip(responses[:, 0], np.maximum(0, -effect), np.minimum(1, 1 - effect))
        return np.column_stack([control, control + effect])

    def _predict(self, features: pd.DataFrame) -> Array:
        responses = self._responses(features)
        return responses[:, 1] - responses[:, 0]

    def _responses(self, features: pd.DataFrame) -> Array:
        raise NotImplementedError


@dataclass_transform(kw_only_default=True, eq_default=False)
@dataclass(kw_only=True, eq=False, repr=False)
class DeclarativeEstimator(UpliftEstimator):
    """A subclass declares its parameters as annotated attributes, and inherits its parents'."""

    seed: int = 0

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        dataclass(kw_only=True, eq=False, repr=False)(cls)

    def check_parameters(self) -> None:
        """Each number or flag must have its declared type, and reach its field's `least`."""
        for field in fields(self):
            value = getattr(self, field.name)
            whole = field.type is int or (field.type == int | None and value is not None)
            if whole or field.type is float:
                least = field.metadata.get("least", self._least(whole, field.default))
                if not isinstance(value, Integral if whole else Real) or not value >= least:
                    kind = "a whole number" if whole else "a number"
                    limit = f" from {least}" if least > -inf else ""
                    raise InputError(f"`{field.name}` must be {kind}{limit}, not {value!r}.")
            if field.type is bool and value not in (True, False):
                raise InputError(f"`{field.name}` must be true or false, not {value!r}.")

    @classmethod
    def _least(cls, whole: bool, default: object) -> float:
        """Every number of a built-in method is a size or a weight; a plug-in's may be anything."""
        built_in = cls.__module__.partition(".")[0] in ("baselines", "ruad")
        return int(whole and default != 0) if built_in else -inf
