import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from threadpoolctl import threadpool_limits

from baselines.errors import InputError
from baselines.hist_forest import HistForest


def experiment(effect, rows=4000, chance=lambda x: 0.5, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 8))
    t = rng.random(rows) < chance(x)
    y = 2 * x[:, 1] + np.abs(x[:, 2]) + t * effect(x) + rng.normal(size=rows)
    return x, {"treatment": t, "outcome": y}


def root_pehe(model, effect):
    x = np.random.default_rng(99).normal(size=(2000, 8))
    return np.sqrt(np.mean((model.predict(x) - effect(x)) ** 2))


def step(x):
    return 2.0 * (x[:, 0] > 0)


@pytest.mark.parametrize(
    ("design", "most"),
    [
        ({}, 0.25),
        ({"rows": 400}, 0.6),
        ({"chance": lambda x: expit(x[:, 1] + np.abs(x[:, 2]) - 1)}, 0.3),
        ({"chance": lambda x: 0.03}, 0.5),
    ],
    ids=["trial", "small", "confounded", "rare treatment"],
)
def test_a_planted_effect_is_found(design, most):
    x, columns = experiment(step, **design)  # the best constant would score 1
    assert root_pehe(HistForest().fit(x, **columns), step) < most


def test_confounding_is_not_taken_for_an_effect():
    x, columns = experiment(lambda x: 0, chance=lambda x: expit(1.5 * x[:, 1]))
    t, y = columns.values()
    assert y[t].mean() - y[~t].mean() > 2
    assert root_pehe(HistForest().fit(x, **columns), lambda x: 0) < 0.15


def test_a_known_propensity_is_used():
    # Assignment follows something that the features do not show, but the propensity does.
    x, columns = experiment(lambda x: 1, chance=lambda x: expit(x[:, 1]), rows=8000)
    model = HistForest().fit(x[:, 2:], **columns, propensity=expit(x[:, 1]))
    assert model.predict(x[:, 2:]).mean() == pytest.approx(1, abs=0.2)


def test_an_effect_of_a_label_or_a_gap_is_found():
    x, columns = experiment(lambda x: 2.0 * (x[:, 0] > 1) + 2.0 * (x[:, 3] > 1))
    frame = pd.DataFrame(x[:, 1:3]).assign(
        label=np.where(x[:, 0] > 1, "c", np.resize(list("abde"), len(x))),
        gappy=np.where(x[:, 3] > 1, np.nan, x[:, 4]),
    )
    error = HistForest().fit(frame, **columns).predict(frame) - 2 * (x[:, [0, 3]] > 1).sum(axis=1)
    assert np.sqrt(np.mean(error**2)) < 0.3


def test_a_seed_repeats_exactly_on_any_number_of_threads():
    x, columns = experiment(step, rows=5000)

    def predictions(threads, seed):
        with threadpool_limits(threads):
            model = HistForest(trees=8, forests=1, seed=seed)
            return model.fit(x, **columns).predict(x)

    assert_array_equal(predictions(1, seed=3), predictions(2, seed=3))
    assert (predictions(1, seed=3) != predictions(1, seed=4)).any()


@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_the_outcomes_unit_only_scales_the_uplift(unit):
    x, columns = experiment(step, rows=600)
    scaled = HistForest().fit(x, treatment=columns["treatment"], outcome=unit * columns["outcome"])
    assert_allclose(scaled.predict(x) / unit, HistForest().fit(x, **columns).predict(x), atol=1e-9)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("features", [np.ones((10, 1)), [["a"], ["b"]] * 5, np.eye(10)])
def test_the_smallest_and_dullest_data_can_be_fitted(features):
    t = np.arange(10) % 2
    assert_allclose(HistForest().fit(features, treatment=t, outcome=0 * t).predict(features), 0)
    model = HistForest().fit(features, treatment=t, outcome=3 * t, propensity=0.5)
    assert np.isfinite(model.predict(features)).all()


@pytest.mark.parametrize("wrong", [{"leaves": 256}, {"trees": 0}, {"feature_share": 0}])
def test_a_parameter_out_of_range_is_named(wrong):
    x, columns = experiment(step, rows=50)
    with pytest.raises(InputError, match=next(iter(wrong))):
        HistForest(**wrong).fit(x, **columns)


@pytest.mark.skipif("RUAD_BENCHMARK_DATA" not in os.environ, reason="needs RUAD_BENCHMARK_DATA")
def test_on_hillstrom_the_womens_mail_works_on_buyers_of_womens_goods():
    rows = pd.read_csv(Path(os.environ["RUAD_BENCHMARK_DATA"]) / "hillstrom" / "hillstrom.csv")
    rows = rows[rows.segment != "Mens E-Mail"]
    features, t = rows.iloc[:, :8], rows.segment == "Womens E-Mail"
    uplift = HistForest().fit(features, treatment=t, outcome=rows.visit).predict(features)
    for group in (rows.womens == 0, rows.womens == 1):
        difference = rows.visit[group & t].mean() - rows.visit[group & ~t].mean()
        assert uplift[group].mean() == pytest.approx(difference, abs=0.012)
