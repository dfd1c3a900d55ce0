"""The checks that every method must pass. `check_method` runs them on a class of your own."""

import inspect
import pickle
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone

from baselines.contract import traits_of
from baselines.data import Array, UpliftData
from baselines.entry import Entry
from benchmark.registry import lookup

_ROWS, _TEST_ROWS = 3000, 500
_LEAST_CORRELATION = 0.6
_MOST_BIAS = 0.1
"""One fit of a sound net can be 0.07 off, from the noise of its last steps alone."""


class Subject:
    """A method under test, with one fit per kind of outcome that the checks share."""

    def __init__(self, method: str | type, **params: Any) -> None:
        entry = lookup(method) if isinstance(method, str) else Entry(method, method.__name__)
        self.make = partial(entry.make, **params)
        self.traits = traits_of(entry.load())
        self.kind = "continuous" if "continuous" in self.traits.outcomes else "binary"
        self.fitted = cache(self.fit)

    def fit(self, kind: str, seed: int = 0, estimator: Any = None) -> Any:
        data = planted(kind, _ROWS, seed=0)
        estimator = self.make(seed=seed) if estimator is None else estimator
        returned = estimator.fit(
            data.features, treatment=data.treatment, outcome=data.outcome, propensity=None
        )
        assert returned is estimator, "fit must return self"
        return estimator

    def predict(self, features: pd.DataFrame) -> Array:
        return np.asarray(self.fitted(self.kind).predict(features))

    @property
    def test(self) -> pd.DataFrame:
        return planted(self.kind, _TEST_ROWS, seed=1).features


def planted(kind: str, rows: int, seed: int) -> UpliftData:
    """A trial with numeric, text and missing features, whose effect rests on two of them."""
    rng = np.random.default_rng(seed)
    driver, baseline, noise, gappy = rng.normal(size=(4, rows))
    group = rng.choice(["north", "south", "east"], rows)
    features = pd.DataFrame(
        {"baseline": baseline, "group": group, "driver": driver, "noise": noise}
    )
    features["gappy"] = np.where(rng.random(rows) < 0.1, np.nan, gappy)
    features["shop"] = pd.Series(rng.choice(["web", "store"], rows)).mask(rng.random(rows) < 0.1)
    treatment = (rng.random(rows) < 0.5).astype(np.int8)
    shape = 0.5 + np.tanh(driver) + 0.5 * (group == "north")
    if kind == "binary":
        control, effect = 0.15 + 0.2 * expit(baseline), 0.3 * shape
        outcome = (rng.random(rows) < control + treatment * effect).astype(float)
    else:
        effect = 10 * shape
        outcome = 50 + 5 * baseline + treatment * effect + 3 * rng.normal(size=rows)
    return UpliftData(features, treatment, outcome, true_effect=effect)


def recovers_a_planted_effect(subject: Subject) -> None:
    for kind in subject.traits.outcomes:
        test = planted(kind, _TEST_ROWS, seed=1)
        truth, uplift = np.asarray(test.true_effect), subject.fitted(kind).predict(test.features)
        assert np.shape(uplift) == (_TEST_ROWS,), "predict must give one number per row"
        correlation = np.corrcoef(uplift, truth)[0, 1] if np.ptp(uplift) else 0.0
        assert correlation > _LEAST_CORRELATION, f"{kind}: correlation {correlation:.2f} with truth"
        assert_allclose(uplift.mean(), truth.mean(), rtol=0.4, err_msg=f"{kind}: wrong units")


def finds_no_effect_between_unequal_arms(subject: Subject) -> None:
    """Losses that weigh the arms inconsistently invent an effect when one arm is the larger."""
    rng = np.random.default_rng(0)
    features = pd.DataFrame(rng.normal(size=(_ROWS, 4)), columns=list("abcd"))
    kind = "binary" if "binary" in subject.traits.outcomes else "continuous"
    for share in (0.15, 0.85):
        treatment = (np.arange(_ROWS) < share * _ROWS).astype(np.int8)
        # Both arms get the same mean, so that chance alone gives no effect.
        outcome = np.arange(_ROWS) % 5 < 2 if kind == "binary" else 0.3 * (np.arange(_ROWS) % 5)
        order = rng.permutation(_ROWS)
        estimator = subject.make(seed=0)
        estimator.fit(features, treatment=treatment[order], outcome=outcome[order].astype(float))
        mean = np.mean(estimator.predict(features))
        assert abs(mean) < _MOST_BIAS, f"a mean effect of {mean:.2f} with {share:.0%} treated"


def repeats_under_a_seed(subject: Subject) -> None:
    """A second fit, even of an estimator that has seen other data, gives the same numbers."""
    other, estimator = planted(subject.kind, 300, seed=2), subject.make(seed=0)
    estimator.fit(other.features, treatment=other.treatment, outcome=other.outcome)
    again = subject.fit(subject.kind, estimator=estimator)
    assert_array_equal(again.predict(subject.test), subject.predict(subject.test))


def predicts_a_row_whatever_comes_with_it(subject: Subject) -> None:
    whole = subject.predict(subject.test)
    for rows in ([7], [3, 3, 400], np.arange(_TEST_ROWS)[::-3]):
        part = subject.predict(subject.test.iloc[rows])
        assert_allclose(part, whole[rows], atol=1e-4 * np.abs(whole).max())


def matches_features_by_name(subject: Subject) -> None:
    test = subject.test
    assert_array_equal(subject.predict(test[test.columns[::-1]]), subject.predict(test))
    try:
        subject.predict(test.drop(columns="driver"))
    except (ValueError, KeyError) as error:
        message = str(error)
    else:
        message = ""
    assert "driver" in message, "an absent feature must raise an error that names it"


def takes_new_levels_and_gaps(subject: Subject) -> None:
    strange = subject.test.assign(group="west", noise=np.nan)
    assert np.isfinite(subject.predict(strange)).all()


def takes_a_known_propensity_and_leaves_its_input(subject: Subject) -> None:
    data, copy = (planted(subject.kind, 300, seed=2) for _ in range(2))
    estimator = subject.make(seed=0).fit(
        data.features, treatment=data.treatment, outcome=data.outcome, propensity=np.full(300, 0.5)
    )
    assert np.isfinite(estimator.predict(data.features)).all()
    pd.testing.assert_frame_equal(data.features, copy.features)
    assert_array_equal([data.treatment, data.outcome], [copy.treatment, copy.outcome])


def follows_scikit_learn(subject: Subject) -> None:
    estimator = subject.make(seed=3)
    assert clone(estimator).get_params()["seed"] == 3
    for name in getattr(estimator, "search_space", {}):
        assert name in estimator.get_params(), f"{name!r} is in the search space but no parameter"
    learned = vars(subject.fitted(subject.kind)).keys() - vars(estimator).keys()
    assert all(n.endswith("_") or n.startswith("_") for n in learned), f"fitted state: {learned}"


def travels_to_a_worker(subject: Subject) -> None:
    from joblib.externals.loky.backend.reduction import dumps

    copy = pickle.loads(dumps(subject.fitted(subject.kind)))
    assert_array_equal(copy.predict(subject.test), subject.predict(subject.test))


CHECKS: list[Callable[[Subject], None]] = [
    recovers_a_planted_effect,
    finds_no_effect_between_unequal_arms,
    repeats_under_a_seed,
    predicts_a_row_whatever_comes_with_it,
    matches_features_by_name,
    takes_new_levels_and_gaps,
    takes_a_known_propensity_and_leaves_its_input,
    follows_scikit_learn,
    travels_to_a_worker,
]


def check_method(method: str | type, **params: Any) -> None:
    """Run every check on a class or a registered name; raise `AssertionError` listing failures."""
    subject, failures = Subject(method, **params), []
    for check in CHECKS:
        try:
            check(subject)
        except Exception as error:
            reason = inspect.cleandoc(str(error))
            failures.append(f"{check.__name__}: {type(error).__name__}: {reason}")
    if failures:
        raise AssertionError("\n".join([f"{method} breaks the contract:", *failures]))
