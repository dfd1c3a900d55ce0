import numpy as np
import pytest
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from benchmark import InputError, check_method, make, wrap
from tests.support import confounded, fit


def test_t_learner_is_the_difference_of_two_boosters():
    data = confounded(600)
    model = fit("t-learner", data)
    x = model.encoder_.dense(data.features)
    control, treated = (
        model.booster().fit(x[data.treatment == arm], data.outcome[data.treatment == arm])
        for arm in (0, 1)
    )
    assert_allclose(model.predict(data.features), treated.predict(x) - control.predict(x))


@pytest.mark.parametrize(
    "name", ["causal-forest", "r-learner", "dr-learner", "econml-dml", "econml-dr"]
)
def test_confounding_is_removed_and_the_seed_reaches_inner_models(name):
    data = confounded(3000)
    first, second = (fit(name, data, seed=seed).predict(data.features) for seed in (0, 1))
    assert first.mean() == pytest.approx(data.true_effect.mean(), abs=0.12)
    assert not np.array_equal(first, second)


def test_wrapped_econml_and_causalml_estimators_keep_the_contract():
    from causalml.inference.meta import BaseXRegressor
    from econml.dml import LinearDML

    dml = LinearDML(
        model_y=LinearRegression(), model_t=LogisticRegression(), discrete_treatment=True
    )
    check_method(wrap(dml))
    check_method(wrap(BaseXRegressor(LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1))))


def test_wrapping_seeds_a_nested_model():
    from econml.metalearners import TLearner

    method, data = wrap(TLearner(models=RandomForestRegressor(5))), confounded(200)
    first, again, other = (
        method(seed=seed).fit(data.features, treatment=data.treatment, outcome=data.outcome)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first.predict(data.features), again.predict(data.features))
    assert not np.array_equal(first.predict(data.features), other.predict(data.features))


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("dr-learner", {}, "arm is too small"),
        ("s-learner", {"num_leaves": 1}, "from 2"),
        ("causal-forest", {"n_estimators": "many"}, "whole number"),
        ("s-nn", {"lr": 1e30}, "diverged"),
    ],
)
def test_what_cannot_be_fitted_is_said_plainly(name, params, message):
    data = confounded(200)
    with pytest.raises(InputError, match=message):
        make(name, **params).fit(data.features, treatment=np.arange(200) < 5, outcome=data.outcome)


def test_a_single_uplift_tree_and_econmls_plain_forest_can_be_wrapped():
    from causalml.inference.tree import UpliftTreeClassifier
    from econml.grf import CausalForest

    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(3000, 3)), np.arange(3000) % 2
    effect = np.where(x[:, 0] > 0, 0.5, -0.2)
    y = rng.random(3000) < 0.3 + t * effect
    for estimator in (
        UpliftTreeClassifier(control_name="control", max_depth=2),
        CausalForest(20, min_samples_leaf=50, n_jobs=1),
    ):
        uplift = wrap(estimator)().fit(x, treatment=t, outcome=y).predict(x[:200])
        assert np.abs(uplift - effect[:200]).mean() < 0.1
