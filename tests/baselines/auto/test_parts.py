"""The numerical parts, each against brute force or a closed form."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.stats import multivariate_normal

from baselines.auto import directions, layers
from baselines.auto.boosting import strongest_features
from baselines.auto.components import Components
from baselines.auto.family import Family, Sample
from baselines.auto.gaussian_process import Process
from baselines.auto.noise import noise_variance, tail_weights
from baselines.auto.propensity import estimate_propensity
from baselines.auto.proposals import Proposer
from baselines.auto.shrinkage import Model, fit_weights
from baselines.auto.single_index import SingleIndex
from baselines.auto.splines import SparseSplines, _birth_and_death
from baselines.auto.stacking import HeldOut, _best_mixture, cross_validate, weigh
from baselines.auto.terms import ABOVE, BELOW, INTERCEPTS, TREATED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def trial(rng, rows, width, mean):
    x, t = rng.normal(size=(rows, width)), 1.0 * rng.integers(2, size=rows)
    return Sample(x, t, mean(x, t) + rng.normal(size=rows), np.full(rows, 0.5), False)


@pytest.fixture
def small(rng):
    return trial(rng, 150, 3, lambda x, t: 2 * np.sin(x[:, 0]) + 2 * t * np.abs(x[:, 1]))


def test_the_sampler_matches_an_average_over_all_subsets(rng):
    x = rng.normal(size=(60, 6))
    x[:, 3] = x[:, 2] + 0.5 * x[:, 3]
    y = 0.5 * x[:, 2] + 0.3 * x[:, 4] + rng.normal(size=60)
    ridge, costs = np.full(6, 2.0), np.array([0, 0, 1, 1, 0.5, 2])
    means, odds = [], []
    for free in product([False, True], repeat=4):
        used = np.array([True, True, *free])
        covariance = np.eye(60) + x[:, used] @ x[:, used].T / 2
        odds.append(multivariate_normal(cov=covariance).logpdf(y) - costs[used].sum())
        means.append(used * (x.T @ np.linalg.solve(covariance, y)) / 2)
    exact = np.average(means, axis=0, weights=np.exp(odds - np.max(odds)))
    gram = np.c_[x, y].T @ np.c_[x, y]
    sampled = np.mean([_birth_and_death(gram, ridge, costs, 2, rng)[0] for _ in range(100)], axis=0)
    np.testing.assert_allclose(sampled, exact, atol=0.015)


def test_the_process_has_the_gradient_of_its_loss(small, rng):
    process = Process().tune(small, rng)
    settings = rng.normal(-0.5, 0.3, len(process.settings_))
    rows = small.x, small.treatment, small.outcome
    numeric = approx_fprime(settings, lambda s: process._loss(s, *rows)[0], 1e-5)
    np.testing.assert_allclose(process._loss(settings, *rows)[1], numeric, rtol=0.01, atol=0.01)


def test_the_process_has_a_loss_at_the_edge_of_its_bounds(rng):
    sample = trial(rng, 3000, 4, lambda x, t: x[:, 0])
    process = Process().tune(sample, rng)
    settings = np.array([-9, 2, 5, 5, 5, 5, *[-7] * 8], float)
    assert np.isfinite(process._loss(settings, sample.x, sample.treatment, sample.outcome)[0])


@pytest.mark.parametrize("kind", ["index", "net"])
def test_slopes_are_the_derivatives_of_scores(kind, small, rng):
    if kind == "index":
        model = SingleIndex().fit(small, rng)
        model.limits_ *= np.inf
        size, x = len(model.weights_), small.x
    else:
        model = directions
        size, x = len(directions.Net().search(small, rng).weights_), np.c_[np.ones(150), small.x]
    weights = rng.normal(0, 0.3, size)
    numeric = approx_fprime(weights, model._score, 1e-7, x, small.treatment)
    np.testing.assert_allclose(model._slopes(weights, x, small.treatment).T, numeric, atol=1e-4)


@pytest.mark.parametrize(("active", "bound"), [(3, 0.5), (60, 1.05)])
def test_shrinkage_beats_least_squares_when_sparse_and_ties_when_dense(active, bound, rng):
    truth = np.where(np.arange(60) < active, rng.choice([-0.5, 0.5], 60), 0)
    sample = trial(rng, 500, 60, lambda x, t: x @ truth)
    line = Model(lambda w, x, t: x @ w, lambda w, x, t: x.T.copy(), [np.arange(60)])
    shrunk, _ = fit_weights(line, sample, np.zeros(60), np.ones(60), 2, 30)
    plain = np.linalg.lstsq(sample.x, sample.outcome)[0]
    assert np.linalg.norm(shrunk - truth) < bound * np.linalg.norm(plain - truth)


def test_noise_is_modelled_by_arm_only_when_the_arms_differ(rng):
    t, fitted, noise = np.arange(4000) % 2, *rng.normal(size=(2, 4000))
    x = rng.normal(size=(4000, 5))
    assert np.ptp(noise_variance(noise, fitted, t, x)) < 0.1
    variance = noise_variance(noise * (1 + t), fitted, t, x)
    assert variance[t == 1].mean() / variance[t == 0].mean() == pytest.approx(4, rel=0.25)


def test_noise_follows_the_feature_that_makes_it_loud(rng):
    x, (fitted, noise) = rng.normal(size=(4000, 20)), rng.normal(size=(2, 4000))
    truth = np.exp(0.8 * np.clip(x[:, 11], -2, 2))
    variance = noise_variance(noise * np.sqrt(truth), fitted, np.arange(4000) % 2, x)
    np.testing.assert_allclose(variance, truth, rtol=0.25)


def test_tails_are_tamed_only_when_heavy_and_symmetric(rng):
    for noise in (rng.normal(size=5000), rng.lognormal(size=5000) - np.exp(0.5)):
        assert tail_weights(noise, 1 / noise.var()) == (1, 1)
    # For Laplace noise, no estimate of a level is more than twice as efficient as the mean.
    assert 1.2 < tail_weights(rng.laplace(size=5000), 0.5)[1] < 2


def test_components_recover_hidden_traits_and_invent_none(rng):
    traits, noise = rng.normal(size=(2000, 3)), rng.normal(size=(2000, 30))
    x = traits[:, np.arange(30) % 3] + noise
    scores = Components().fit(x).widen(x)[:, 30:]
    assert scores.shape[1] == 3
    assert np.abs(np.corrcoef(traits.T, scores.T)[:3, 3:]).max(axis=1).min() > 0.93
    assert Components().fit(noise).widen(noise).shape == noise.shape


def test_the_nets_backward_pass_is_the_derivative_of_its_forward_pass(rng):
    values, by_output = rng.normal(size=(4 + 2 * layers.UNITS, 9)), rng.normal(size=(2, 9))
    weights = rng.normal(0, 0.3, len(layers.Prior(4).base))
    numeric = approx_fprime(
        weights, lambda w: np.vdot(layers.forward(layers.split(w, 4), values), by_output)
    )
    matrices, slopes = layers.split(weights, 4), np.empty((2, layers.UNITS, 9))
    layers.forward(matrices, values, slopes)
    by_sums = layers.backward(matrices, slopes, by_output)
    exact = [d @ values[: m.shape[1]].T for d, m in zip(by_sums, matrices, strict=True)]
    np.testing.assert_allclose(np.concatenate(exact, axis=None), numeric, atol=1e-4)


def test_a_shared_threshold_slides_to_the_true_one_in_every_term(rng):
    x, t = rng.uniform(size=(2, 2000)), np.ones(2000)
    other = (1, ABOVE, 0.5)
    terms = [(TREATED, ((0, ABOVE, 0.6),)), (TREATED, ((0, BELOW, 0.6), other))]

    def surface(knot):
        return 3.0 * (x[0] > knot) - 2.0 * (x[0] <= knot) * (x[1] > 0.5)

    residual, sizes = surface(0.3) - surface(0.6), np.array([0, 0, 3, -2])
    proposer = Proposer(x, t, np.arange(2), False, rng)
    *_, (_, first), (_, second) = proposer.slide([*INTERCEPTS, *terms], sizes, residual, t)
    assert first[0][2] == second[0][2] == pytest.approx(0.3, abs=0.01)


def test_screening_keeps_a_feature_that_acts_only_through_the_effect(rng):
    sample = trial(rng, 2000, 40, lambda x, t: x[:, 7] + (t - 0.5) * x[:, 31])
    assert {7, 31} <= set(strongest_features(sample, 5, rng))


def test_the_propensity_follows_a_sharp_rule(rng):
    x = rng.normal(size=(3000, 5))
    chance = np.where(np.abs(x[:, 0]) > 1, 0.8, 0.2)
    estimate = estimate_propensity(x, 1.0 * (rng.uniform(size=3000) < chance), rng)
    assert np.corrcoef(estimate, chance)[0, 1] > 0.9


def test_the_best_mixture_matches_a_general_solver(rng):
    errors = rng.normal(size=(50, 1)) * [1, 1, 3, 0.8] + rng.normal(size=(50, 4))
    solved = minimize(
        lambda w: np.mean((errors @ w) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    np.testing.assert_allclose(_best_mixture(errors), solved.x, atol=1e-4)


def test_no_row_is_predicted_by_a_fit_that_saw_it(small, rng):
    class Memory(Family):
        def fit(self, sample, rng):
            self.seen = sample.x[:, 0]
            return self

        def mean(self, x, propensity):
            return 1.0 + np.isin(x[:, 0], self.seen)

        def effect(self, x):
            return np.zeros(len(x))

    np.testing.assert_array_equal(cross_validate([Memory], small, rng).means, 1)


def test_baseline_and_effect_can_come_from_different_families(rng):
    sample = trial(rng, 5000, 3, lambda x, t: 3 * x[:, 0] + (t - 0.5) * (2 + x[:, 1]))
    x, nothing = sample.x, np.zeros(5000)
    held = HeldOut(
        sample, np.c_[3 * x[:, 0], nothing], np.c_[nothing, nothing], x[:, [2, 1]], [[], []]
    )
    weights = weigh(held)
    assert weights.outcome[0] > 0.85
    assert weights.effect[1] > 0.85
    assert weights.average == pytest.approx(2, abs=0.1)


def test_imagined_variation_gives_way_to_the_constant(rng):
    sample = trial(rng, 5000, 2, lambda x, t: x[:, 0])
    held = HeldOut(sample, sample.x[:, :1], np.zeros((5000, 1)), sample.x[:, 1:], [[]])
    assert weigh(held).effect[0] < 0.1


def test_a_far_worse_family_gets_no_weight_from_a_lucky_correlation(rng):
    sample = trial(rng, 400, 2, lambda x, t: x[:, 0])
    truth, flat = sample.x[:, 0], np.zeros((400, 2))
    lucky = truth + 0.5 * (sample.outcome - truth) + 1.5 * sample.x[:, 1]
    assert weigh(HeldOut(sample, np.c_[truth, lucky], flat, flat, [[], []])).outcome[1] == 0


@pytest.mark.parametrize(("miss", "least", "most"), [(0, 0.75, 0.9), (0.5, 0, 0.1)])
def test_the_favourite_leads_only_while_it_keeps_up(miss, least, most, rng):
    sample = trial(rng, 5000, 2, lambda x, t: x[:, 0])
    means, flat = sample.x @ [[1, 1], [miss, 0]], np.zeros((5000, 2))
    assert least <= weigh(HeldOut(sample, means, flat, flat, [[], []], 0)).outcome[0] <= most


def test_a_refit_recovers_from_coefficients_that_no_longer_suit(rng):
    sample = trial(rng, 1500, 3, lambda x, t: np.exp(x[:, 0]) / 2 + t * x[:, 1])
    earlier = SparseSplines().fit(sample, rng)
    earlier.last_.append((TREATED, ((2, ABOVE, 2.2),)))
    earlier.last_coefficients_ = np.append(earlier.last_coefficients_, 100)
    effect = SparseSplines(shares=24).fit(sample, rng, [earlier]).effect(sample.x)
    assert np.sqrt(np.mean((effect - sample.x[:, 1]) ** 2)) < 0.25


def test_a_single_index_refit_averages_a_fit_from_each_start(small, rng):
    starts = [SingleIndex().fit(small.take(slice(part, None, 2)), rng) for part in (0, 1)]
    each = [SingleIndex().fit(small, rng, [start]).effect(small.x) for start in starts]
    assert not np.allclose(*each)
    both = SingleIndex().fit(small, rng, starts).effect(small.x)
    np.testing.assert_allclose(both, np.mean(each, axis=0))
