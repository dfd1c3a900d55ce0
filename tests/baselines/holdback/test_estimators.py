from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

from baselines.errors import InputError
from baselines.holdback.estimators import ESTIMATORS, estimate_effects
from benchmark.holdback.simulator import Recommender

FAMILIES = {"logit": sm.families.Binomial(), "identity": sm.families.Gaussian()}


def estimate(data, **options):
    return estimate_effects(
        data.features,
        treatment=data.treatment,
        outcome=data.outcome,
        randomized=data.randomized,
        eligible=data.eligible,
        propensity=data.propensity,
        **options,
    )


def small_log(seed=0, **options):
    return Recommender(**{"rows": 6000, "share": 0.2, "features": 3} | options).simulate(seed).data


def reference_fits(data, link, weights=None):
    """The six estimators, written out with statsmodels."""
    X = sm.add_constant(pd.get_dummies(data.features, drop_first=True)).to_numpy(float)
    t, e, y, inside = data.treatment, data.eligible, data.outcome, data.randomized == 1

    def glm(columns, rows, offset=0.0, weights=None):
        return sm.GLM(
            y[rows],
            np.column_stack(columns)[rows],
            FAMILIES[link],
            offset=(offset + np.zeros(len(y)))[rows],
            var_weights=None if weights is None else weights[rows],
        ).fit(tol=1e-12)

    everyone, terms = np.ones(len(y), bool), [X[:, 0], e, t]
    fits = {"pooled": glm([X, t], everyone)}
    heavier = np.where(inside, (~inside).sum() / inside.sum(), 1)
    fits["upweighted"] = glm([X, t], everyone, weights=heavier)
    fits["randomized-only"] = glm([X, e, t], inside, weights=weights)
    fits["holdback"] = glm(terms, inside, weights=weights)
    fit = fits["offset"] = glm(terms, inside, X @ fits["pooled"].params[:-1], weights)
    for _ in range(8):
        fit = glm(terms, inside, X @ glm([X], ~inside, fit.params[-1] * t).params, weights)
    return fits | {"co-training": fit}


@pytest.mark.parametrize("link", FAMILIES)
@pytest.mark.parametrize("design", ["holdback", "suppress-and-express", "noisy-score"])
def test_all_six_match_statsmodels(link, design):
    data = small_log(link=link, design=design)
    # statsmodels refuses weights of zero.
    overlap = np.abs(data.treatment - data.propensity) + 1e-12 if design == "noisy-score" else None
    found = estimate(data)
    for name, fit in reference_fits(data, link, overlap).items():
        assert found[name].converged
        assert found[name].link.estimate == pytest.approx(fit.params[-1], abs=1e-6), name


@pytest.mark.parametrize("link", FAMILIES)
def test_standard_errors_match_statsmodels_sandwich(link):
    data = small_log(link=link)
    found = estimate(data)
    for name, fit in reference_fits(data, link).items():
        rows, columns = fit.model.exog.shape
        robust = fit.model.fit(cov_type="HC0").bse[-1] * np.sqrt(rows / (rows - columns))
        if link == "identity":
            assert found[name].link.error == pytest.approx(robust, rel=1e-5), name
        elif name != "upweighted":
            assert found[name].link.error == pytest.approx(max(robust, fit.bse[-1]), rel=1e-4), name


def test_holdback_is_the_two_by_two_table():
    data = small_log()
    rows = (data.randomized == 1) & (data.eligible == 1)
    held, treated = (data.outcome[rows & (data.treatment == t)] for t in (0, 1))
    found = estimate(data)["holdback"]
    assert found.outcome.estimate == pytest.approx(treated.mean() - held.mean(), abs=1e-8)
    error = np.sqrt(held.var() / len(held) + treated.var() / len(treated))
    assert found.outcome.error == pytest.approx(error, rel=0.01)


def test_unequal_coins_still_give_the_average_effect():
    rng = np.random.default_rng(0)
    eligible = rng.random(40_000) < 0.25
    treatment = rng.random(40_000) < np.where(eligible, 0.5, 0.05)
    outcome = treatment * np.where(eligible, 2.0, 0.0) + rng.normal(size=40_000)
    found = estimate_effects(
        rng.normal(size=(40_000, 1)),
        treatment=treatment,
        outcome=outcome,
        randomized=np.ones(40_000),
        eligible=eligible,
    )
    assert found["holdback"].outcome.estimate == pytest.approx(0.5, abs=0.06)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.floats(1e-4, 1e6), st.floats(-1e3, 1e3))
def test_row_order_units_and_repeated_features_change_nothing(seed, scale, shift):
    data = small_log(seed, rows=1500, link="identity")
    other = data.take(np.random.default_rng(seed).permutation(len(data)))
    other = replace(
        other,
        features=other.features.assign(twin=other.features["x1"].astype(float) * 3 + 1),
        outcome=(other.outcome + shift) * scale,
    )
    before, after = estimate(data), estimate(other)
    for name in ESTIMATORS:
        assert after[name].link.estimate / scale == pytest.approx(
            before[name].link.estimate, abs=1e-4
        )


def test_an_arm_without_events_gets_no_finite_interval():
    data = small_log()
    held = (data.randomized == 1) & (data.eligible == 1) & (data.treatment == 0)
    found = estimate(replace(data, outcome=np.where(held, 0.0, data.outcome)))
    assert (found["holdback"].link.low, found["holdback"].link.high) == (-np.inf, np.inf)


@pytest.mark.parametrize("link", FAMILIES)
def test_more_features_than_slice_rows_gets_no_finite_interval(link):
    found = estimate(small_log(rows=3000, share=0.03, features=120, link=link))
    assert found["randomized-only"].outcome.high == np.inf
    assert np.isfinite(found["co-training"].outcome.high)


def test_no_contrast_is_refused():
    data = replace(small_log(), propensity=None)
    with pytest.raises(InputError, match="No row is randomised"):
        estimate(replace(data, randomized=np.zeros(len(data))))
    with pytest.raises(InputError, match=r"no randomised contrast.* 0 held back"):
        estimate(replace(data, treatment=data.eligible))
    with pytest.raises(InputError, match="Did you mean 'offset'"):
        estimate(data, estimators=["ofset"])


def study(system, seeds):
    """Return β's errors and whether each interval covered, for pooled and co-training."""
    names = ["pooled", "co-training"]
    runs = [estimate(system.simulate(seed).data, estimators=names) for seed in range(seeds)]
    links = np.array([[run[name].link for name in names] for run in runs])
    return links[..., 0].mean(axis=0) - 0.5, ((links[..., 1] < 0.5) & (links[..., 2] > 0.5)).mean(0)


def test_co_training_removes_the_bias_and_covers():
    bias, coverage = study(Recommender(rows=10_000, share=0.2), 150)
    assert bias[0] > 0.3
    assert abs(bias[1]) < 0.05
    assert 0.9 <= coverage[1] <= 0.99


def test_overlap_weights_cover_under_a_noisy_score():
    bias, coverage = study(Recommender(6000, 0.4, link="identity", design="noisy-score"), 300)
    assert abs(bias[1]) < 0.02
    assert 0.92 <= coverage[1] <= 0.98


@pytest.mark.slow
def test_bias_and_coverage_at_full_size():
    bias, coverage = study(Recommender(rows=100_000, share=0.02), 500)
    assert bias[0] > 0.3
    assert abs(bias[1]) < 0.05
    assert 0.92 <= coverage[1] <= 0.98
