import numpy as np
import pytest

from benchmark import UpliftEstimator, check_method, make, metrics
from benchmark.registry import entries


@pytest.mark.parametrize("name", entries())
def test_every_registered_method_keeps_the_contract(name):
    check_method(name)


class Faulty(UpliftEstimator):
    def __init__(self, fault="none", seed=0):
        self.fault = fault
        self.seed = seed

    def _fit(self, data):
        self.model_ = make("t-nn", epochs=5).fit(
            data.features, treatment=data.treatment, outcome=data.outcome
        )
        self.jitter_ = np.random.default_rng().normal() * 1e-3 * (self.fault == "unseeded")
        self.jitter_ += 0.4 * (0.5 - data.treatment.mean()) * (self.fault == "arms")

    def _predict(self, features):
        uplift = self.model_.predict(features) + self.jitter_
        if self.fault == "batch":
            return uplift + 0.1 * (uplift - uplift.mean())
        return {"sign": -1, "units": 0.1}.get(self.fault, 1) * uplift


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("sign", "recovers_a_planted_effect"),
        ("units", "wrong units"),
        ("arms", "finds_no_effect_between_unequal_arms"),
        ("unseeded", "repeats_under_a_seed"),
        ("batch", "predicts_a_row_whatever_comes_with_it"),
    ],
)
def test_the_suite_catches_a_faulty_method(fault, check):
    with pytest.raises(AssertionError, match=check):
        check_method(Faulty, fault=fault)


def test_an_overfitted_model_scores_near_zero_on_new_rows():
    rng = np.random.default_rng(0)
    x, t, y = rng.normal(size=(22_000, 5)), rng.integers(2, size=22_000), rng.normal(size=22_000)
    model = make("t-learner", num_leaves=200, min_child_samples=2, learning_rate=0.3)
    score = model.fit(x[:2000], treatment=t[:2000], outcome=y[:2000]).predict(x)
    seen, new = (
        metrics.qini_auc(outcome=y[rows], treatment=t[rows], score=score[rows])
        for rows in (slice(2000), slice(2000, None))
    )
    assert seen > 0.3
    assert abs(new) < 0.015


@pytest.mark.parametrize("name", ["descn", "s-nn", "ruad"])
def test_a_net_finds_no_effect_with_most_rows_treated(name):
    rng = np.random.default_rng(0)
    x, order = rng.normal(size=(8000, 4)), rng.permutation(8000)
    rows = {"treatment": order < 6800, "outcome": order % 5 < 2}
    means = [make(name, seed=seed).fit(x, **rows).predict(x).mean() for seed in range(3)]
    assert abs(np.mean(means)) < 0.02
