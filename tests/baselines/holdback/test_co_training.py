import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from baselines.errors import InputError
from benchmark import estimate_effects, load_model, make, save_model
from benchmark.holdback.simulator import Recommender

pytestmark = pytest.mark.filterwarnings("error")


def columns(data):
    names = ("treatment", "outcome", "randomized", "eligible")
    return {name: getattr(data, name) for name in names}


def fit(data, **parameters):
    return make("co-training", **parameters).fit(data.features, **columns(data))


def experiment(binary, chance=0.5, rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 6))).add_prefix("x")
    frame["plan"] = rng.choice(["basic", "plus", "pro"], rows)
    effect = 0.5 + frame["x0"].to_numpy() + (frame["plan"] == "pro").to_numpy()
    level = frame["x1"].to_numpy() - 1
    chance = expit(2 * frame["x0"].to_numpy()) if chance is None else np.full(rows, chance)
    treatment = rng.random(rows) < chance
    frame["x2"] = frame["x2"].where(rng.random(rows) > 0.1)
    if binary:
        outcome = rng.random(rows) < expit(level + effect * treatment)
        return frame, treatment, outcome, chance, expit(level + effect) - expit(level)
    outcome = 1000 * (level + effect * treatment + rng.normal(size=rows))
    return frame, treatment, outcome, chance, 1000 * effect


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("quality", ["linear", "lightgbm"])
@pytest.mark.parametrize("chance", [0.5, 0.85, None])
def test_recovers_a_varying_effect_without_flags(binary, quality, chance):
    frame, treatment, outcome, propensity, truth = experiment(binary, chance)
    model = make("co-training", quality=quality)
    model.fit(frame, treatment=treatment, outcome=outcome, propensity=propensity)
    assert np.sqrt(np.mean((model.predict(frame) - truth) ** 2)) < 0.6 * truth.std()


def test_confounded_slopes_are_not_mistaken_for_a_varying_effect():
    data = Recommender(rows=60_000, share=0.2, link="identity").simulate(0).data
    uplift = fit(data).predict(data.features)[data.eligible == 1]
    assert np.abs(uplift - 0.5).mean() < 0.06


def test_a_thin_slice_with_many_features_is_shrunk():
    data = Recommender(rows=50_000, share=0.01, features=100, link="identity").simulate(0).data
    model = fit(data)
    assert model.predict(data.features).std() < 0.2
    assert model.effect_["low"] < 0.5 < model.effect_["high"]


def test_a_constant_effect_is_the_estimator_of_that_name():
    data = Recommender(rows=8000, share=0.2).simulate(0).data
    expected = estimate_effects(data.features, **columns(data))["co-training"]
    model = fit(data, effect="constant", ridge=0)
    assert model.effect_["estimate"] == pytest.approx(expected.link.estimate, abs=1e-5)
    assert model.average_uplift_["high"] == pytest.approx(expected.outcome.high, abs=1e-5)


def curved_log(seed, rows=6000, share=0.2):
    rng = np.random.default_rng(seed)
    X, hidden = rng.normal(size=(rows, 2)), rng.normal(size=rows)
    eligible, randomized = X[:, 0] + hidden > 0.5, rng.random(rows) < share
    treatment = eligible & ~(randomized & (rng.random(rows) < 0.5))
    outcome = 3 * np.sin(3 * X[:, 1]) + hidden + 0.5 * treatment + rng.normal(size=rows) / 2
    flags = {"randomized": randomized, "eligible": eligible}
    return X, {"treatment": treatment, "outcome": outcome, **flags}


def test_trees_narrow_the_interval_where_quality_is_curved():
    X, given = curved_log(0)
    linear, boosted = (
        make("co-training", quality=q).fit(X, **given) for q in ("linear", "lightgbm")
    )
    assert boosted.effect_["error"] < 0.6 * linear.effect_["error"]
    assert boosted.effect_["low"] < 0.5 < boosted.effect_["high"]


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.2, 1.0])
def test_intervals_cover_with_trees(share):
    logs = (curved_log(seed, 3000, share) for seed in range(200))
    found = [make("co-training", quality="lightgbm").fit(X, **given).effect_ for X, given in logs]
    assert 0.91 <= np.mean([effect["low"] < 0.5 < effect["high"] for effect in found]) <= 0.99


def test_eligibility_sharpens_predictions_for_logged_rows():
    simulation = Recommender(rows=30_000, share=0.2).simulate(0)
    data, truth = simulation.data, simulation.knowable_mean(np.zeros(30_000))
    model = fit(data)
    logged = model.predict_logged(data.features, eligible=data.eligible)[:, 0]
    blind = model.predict_responses(data.features)[:, 0]
    assert np.abs(logged - truth).mean() < 0.75 * np.abs(blind - truth).mean()


@pytest.mark.parametrize("quality", ["linear", "lightgbm"])
def test_repeats_and_survives_saving(quality, tmp_path):
    data = Recommender(rows=3000, share=0.3).simulate(0).data
    save_model(fit(data, quality=quality, seed=1), tmp_path / "model")
    again = fit(data, quality=quality, seed=1).predict(data.features)
    np.testing.assert_array_equal(load_model(tmp_path / "model").predict(data.features), again)


def test_says_when_it_has_not_converged():
    data = Recommender(rows=3000, share=0.3).simulate(0).data
    with pytest.warns(ConvergenceWarning, match="not converged after 2 rounds"):
        assert not fit(data, max_rounds=2, tolerance=1e-9).converged_
    assert fit(data).converged_


def test_bad_arguments_are_named():
    data = Recommender(rows=3000, share=0.3).simulate(0).data
    with pytest.raises(InputError, match="both `randomized` and `eligible`"):
        make("co-training").fit(data.features, **columns(data) | {"eligible": None})
    with pytest.raises(InputError, match="Did you mean 'lightgbm'"):
        fit(data, quality="lgbm")
    with pytest.raises(InputError, match="`max_rounds` must be"):
        fit(data, max_rounds=0)
