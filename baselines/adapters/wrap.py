"""Any econml or causalml estimator as a method, in one line."""

import inspect
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from baselines.adapters.quiet import quietly
from baselines.contract import DeclarativeEstimator
from baselines.data import Array, UpliftData
from baselines.errors import InputError
from baselines.nuisance import LogisticPropensity, propensity_of

_NESTING = 6


class Wrapped(DeclarativeEstimator):
    """Fits a seeded copy of `estimator` on the encoded features and a 0/1 treatment."""

    estimator: Any = None

    def _fit(self, data: UpliftData) -> None:
        self.model_ = model = deepcopy(self.estimator)
        _seed_everything(model, self.seed, _NESTING)
        matrix = self.encoder_.dense(data.features)
        with quietly():
            if hasattr(model, "effect"):
                model.fit(data.outcome, data.treatment, X=matrix)
                return
            if _accepted(model.fit, T=None):  # econml's forests, which take no labels
                model.fit(X=matrix, T=data.treatment, y=data.outcome)
                return
            control = getattr(model, "control_name", 0)
            treated = f"not {control}" if isinstance(control, str) else control + 1
            labels = np.where(data.treatment == 1, treated, control)
            options = _accepted(model.fit, seed=self.seed, verbose=False)
            if _accepted(model.fit, p=None):
                options["p"] = propensity_of(data, matrix, self.seed)
                self.propensity_ = LogisticPropensity().fit(matrix, data.treatment, self.seed)
            model.fit(X=matrix, treatment=labels, y=data.outcome, **options)

    def _predict(self, features: pd.DataFrame) -> Array:
        matrix, model = self.encoder_.dense(features), self.model_
        with quietly():
            if hasattr(model, "effect"):
                return model.effect(matrix)
            if hasattr(model, "predict_tau"):
                return model.predict_tau(matrix)
            if hasattr(self, "propensity_") and _accepted(model.predict, p=None):
                return model.predict(matrix, p=self.propensity_.predict(matrix))
            predicted = np.asarray(model.predict(matrix))
        # causalml's single uplift tree gives each arm's response, control first.
        gives_responses = predicted.shape[1:] == (2,) and hasattr(model, "control_name")
        return predicted[:, 1] - predicted[:, 0] if gives_responses else predicted


def wrap(estimator: Any) -> type[Wrapped]:
    """Return a method for an unfitted estimator: `register("name")(wrap(LinearDML()))`."""
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(f"`wrap` needs an unfitted econml or causalml estimator: {estimator!r}.")
    members = {"__annotations__": {"estimator": Any}, "estimator": estimator}
    return type(type(estimator).__name__, (Wrapped,), {**members, "__module__": __name__})


def _accepted(function: Any, **options: Any) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in options.items() if name in names}


def _seed_everything(value: Any, seed: int, depth: int) -> None:
    """Neither library offers `set_params` throughout, so look for each inner `random_state`."""
    if isinstance(value, list | tuple):
        inner = list(value)
    elif hasattr(value, "fit") and hasattr(value, "__dict__") and not isinstance(value, type):
        if hasattr(value, "random_state"):
            value.random_state = seed
        inner = list(vars(value).values())
    else:
        return
    for item in inner if depth else ():
        _seed_everything(item, seed, depth - 1)
