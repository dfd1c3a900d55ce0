import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from baselines.auto import stacking
from baselines.auto.estimator import Auto, AutoNoIndex
from benchmark import load_model, make
from benchmark.data.surfaces import draw_surface
from benchmark.models.saving import save_model

FAMILIES = [family.name for family in Auto.families]


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def fitted(name, data, seed=0):
    return make(name, seed=seed).fit(
        data.features, treatment=data.treatment, outcome=data.outcome, propensity=data.propensity
    )


@pytest.fixture(scope="module")
def customers():
    data = draw_surface("customers", 800, 0)
    return data, fitted("auto", data)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_finds_a_planted_effect_and_survives_saving(name, binary, tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(1500, 4)), rng.integers(2, size=1500)
    link = expit if binary else np.asarray
    control, treated = link(x[:, 0] / 2), link(x[:, 0] / 2 + 1.5 * x[:, 1])
    mean = np.where(t == 1, treated, control)
    y = rng.uniform(size=1500) < mean if binary else mean + rng.normal(size=1500)
    frame = pd.DataFrame(x, columns=list("abcd"))
    model = make(name).fit(frame, treatment=t, outcome=y, propensity=0.5)
    assert rmse(model.predict(frame), treated - control) < 0.5 * np.std(treated - control)
    save_model(model, tmp_path / "model")
    (loaded,) = load_model(tmp_path / "model").estimators.values()
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_a_constant_effect_under_confounding_comes_out_constant():
    data = draw_surface("constant-effect", 2000, 0)
    naive = data.outcome[data.treatment == 1].mean() - data.outcome[data.treatment == 0].mean()
    assert abs(naive - 1) > 1
    uplift = fitted("auto", data).predict(data.features)
    assert uplift.mean() == pytest.approx(1, abs=0.15)
    assert uplift.std() < 0.08


@pytest.mark.parametrize(
    ("surface", "suited"),
    [
        ("steps", ["sparse-splines", "formulas"]),
        ("unrelated-arms", ["formulas", "single-index"]),
    ],
)
def test_weight_goes_to_the_families_that_suit_the_surface(surface, suited):
    model, new = fitted("auto", draw_surface(surface, 2000, 0)), draw_surface(surface, 1000, 1)
    assert sum(model.weights_.values()) == pytest.approx(1)
    assert sum(model.weights_[name] for name in suited) > 0.7
    assert rmse(model.predict(new.features), new.true_effect) < 0.3 * new.true_effect.std()


@pytest.mark.parametrize(
    ("name", "surface", "bound"),
    [("sparse-splines", "deep-rules", 0.4), ("bayesian-net", "ring", 0.45)],
)
def test_deep_structure_is_found(name, surface, bound):
    model, new = fitted(name, draw_surface(surface, 3000, 0)), draw_surface(surface, 1000, 1)
    assert rmse(model.predict(new.features), new.true_effect) < bound * new.true_effect.std()


def test_log_splines_recover_a_rate_ratio_and_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(3000, 5)), rng.integers(2, size=3000)
    rate = np.exp(0.5 + 0.5 * x[:, 0] - 0.4 * x[:, 1] + 0.5 * (x[:, 2] > 0))
    frame, y = pd.DataFrame(x, columns=list("abcde")), rng.poisson(rate * (1 + t / 2))
    model = make("log-splines").fit(frame, treatment=t, outcome=y, propensity=0.5)
    assert np.median(np.abs(model.predict(frame) / (rate / 2) - 1)) < 0.15
    save_model(model, tmp_path / "model")
    (loaded,) = load_model(tmp_path / "model").estimators.values()
    np.testing.assert_array_equal(loaded.predict(frame), model.predict(frame))


def test_a_huge_effect_on_a_few_rows_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(2000, 6)), rng.integers(2, size=2000)
    effect = 25.0 * ((x[:, 0] > 1.2) & (x[:, 1] > 1))
    y = x[:, 2] + t * effect + rng.standard_t(4, size=2000)
    uplift = make("sparse-splines").fit(x, treatment=t, outcome=y, propensity=0.5).predict(x)
    assert np.median(uplift[effect > 0]) == pytest.approx(25, abs=2)


def test_an_effect_of_a_hidden_trait_is_read_from_its_many_measures():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))[:, np.arange(24) % 2] + rng.normal(size=(1500, 24))
    t, effect = rng.integers(2, size=1500), np.abs(x[:, ::2].mean(axis=1))
    y = t * effect + rng.normal(size=1500)
    uplift = make("sparse-splines").fit(x, treatment=t, outcome=y, propensity=0.5).predict(x)
    assert rmse(uplift, effect) < 0.4 * effect.std()


def test_a_seed_repeats_exactly(customers):
    data, model = customers
    np.testing.assert_array_equal(
        fitted("auto", data).predict(data.features), model.predict(data.features)
    )


def test_a_row_is_predicted_the_same_in_any_company(customers):
    data, model = customers
    alone = [model.predict(data.features.iloc[[row]])[0] for row in range(10)]
    np.testing.assert_allclose(alone, model.predict(data.features)[:10], atol=1e-6)


def test_the_outcomes_units_do_not_matter(customers):
    data, model = customers
    outcome = 1000 * data.outcome + 1e6
    scaled = Auto().fit(data.features, treatment=data.treatment, outcome=outcome, propensity=0.2)
    assert rmse(scaled.predict(data.features) / 1000, model.predict(data.features)) < 0.01


def test_wild_features_give_tame_predictions(customers):
    data, model = customers
    wild = data.features.assign(history=1e12, visits=-1e12, tenure=1e9, region="Z")
    assert np.abs(model.predict(wild)).max() < np.ptp(data.outcome)


def test_a_constant_outcome_has_no_effect():
    x = np.random.default_rng(0).normal(size=(40, 2))
    model = Auto().fit(x, treatment=np.arange(40) % 2, outcome=np.full(40, 3.0))
    np.testing.assert_array_equal(model.predict(x), 0)


def test_useless_features_leave_the_difference_in_means():
    t = np.arange(400) % 2
    y = 2 * t + np.random.default_rng(0).normal(size=400)
    uplift = Auto().fit(np.ones((400, 2)), treatment=t, outcome=y).predict(np.ones((1, 2)))
    assert uplift[0] == pytest.approx(y[t == 1].mean() - y[t == 0].mean(), abs=0.02)


def test_an_outcome_without_noise_is_recovered():
    x, t = np.random.default_rng(0).uniform(-1, 1, size=(400, 3)), np.arange(400) % 2
    model = Auto().fit(x, treatment=t, outcome=x[:, 0] + t * x[:, 1])
    assert rmse(model.predict(x), x[:, 1]) < 0.01


@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    rows=st.integers(10, 60),
    width=st.sampled_from([1, 3, 40]),
    outcome=st.sampled_from(["normal", "one event", "one spike", "the treatment"]),
    seed=st.integers(0, 1000),
)
def test_tiny_awkward_tables_give_bounded_effects(rows, width, outcome, seed):
    rng = np.random.default_rng(seed)
    x, t = rng.normal(size=(rows, width)).round(), np.arange(rows) < 5
    first = np.arange(rows) == seed % rows
    y = {"normal": rng.normal(size=rows), "one event": first, "one spike": 50.0 * first}.get(
        outcome, t
    )
    uplift = Auto(seed).fit(x, treatment=t, outcome=y).predict(x)
    assert np.abs(uplift).max() <= 2 * np.ptp(1.0 * y)


def test_a_rare_arm_survives_subsampling(monkeypatch):
    monkeypatch.setattr(stacking, "_FOLD_ROWS", 300)
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(6000, 2)), np.arange(6000) < 8
    y = x[:, 0] + 2 * t + 0.1 * rng.normal(size=6000)
    uplift = make("single-index").fit(x, treatment=t, outcome=y).predict(x)
    assert uplift.mean() == pytest.approx(2, abs=0.2)


def test_the_variant_leaves_out_the_single_index_alone():
    assert {family.name for family in AutoNoIndex.families} == set(FAMILIES) - {"single-index"}


@pytest.mark.slow
def test_acic_error_is_within_the_target():
    if "RUAD_BENCHMARK_DATA" not in os.environ:
        pytest.skip("RUAD_BENCHMARK_DATA does not name the folder of public data")
    folder = Path(os.environ["RUAD_BENCHMARK_DATA"]) / "acic2016"
    x, errors = pd.read_csv(folder / "x.csv"), []
    for instance in range(1, 6):
        table = pd.read_csv(folder / f"zymu_{instance}.csv")
        test, train = np.split(np.random.default_rng(instance).permutation(len(x)), [480])
        outcome = table.y1.where(table.z == 1, table.y0)
        model = Auto().fit(x.iloc[train], treatment=table.z[train], outcome=outcome[train])
        errors.append(rmse(model.predict(x.iloc[test]), (table.mu1 - table.mu0)[test]))
    assert np.mean(errors) <= 0.41
