"""The formulas' compiled parts against closed forms, and their inputs and noise model."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal

from baselines.auto.family import Sample
from baselines.auto.formulas import layout as at
from baselines.auto.formulas.chain import Chain
from baselines.auto.formulas.formula import Formula
from baselines.auto.formulas.inputs import Inputs
from baselines.auto.formulas.laplace_kernel import leap, linearise
from baselines.auto.formulas.noise_shape import NoiseShape, efficient_residuals
from baselines.auto.formulas.regression_kernel import Regression, Rows, enter, regress, weigh_term
from baselines.auto.terms import BOTH, CONTROL, TREATED
from baselines.engine.kernel import helper
from baselines.errors import InputError
from benchmark import make


def term_of(shape, weights=(1,), knot=0.0, offset=0.0, pool=at.SUM):
    term = np.zeros((at.MAX_FACTORS, at.FIELDS), np.float32)
    term[0, : at.COLUMNS] = shape, pool, len(weights), knot, 0, offset
    term[0, at.COLUMNS :][: len(weights)] = range(len(weights))
    term[0, at.WEIGHTS :][: len(weights)] = weights
    return term


def values(term, columns, arm=BOTH):
    formula = Formula(term[None], np.array([arm]), np.ones(1))
    return formula.scores(np.ascontiguousarray(columns, np.float32))


@pytest.mark.parametrize(
    ("shape", "curve"),
    [
        (at.LINE, lambda u, k: u / 2),
        (at.STEP, lambda u, k: u > k),
        (at.SIGMOID, lambda u, k: expit(2.8 * (u - k))),
        (at.HINGE, lambda u, k: (u - k + np.hypot(u - k, 0.2)) / 2),
        (at.BUMP, lambda u, k: np.exp(-((1.2 * (u - k)) ** 2) / 2)),
        (at.GROWTH, lambda u, k: np.exp(u / 2)),
        (at.WAVE, lambda u, k: np.sin(1.7 * u - 0.8 * np.pi * k) / 2),
        (at.VEE, lambda u, k: np.abs(u - k / 2)),
        (at.PARABOLA, lambda u, k: (u - k / 2) ** 2 / 2),
    ],
)
@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(knot=st.floats(-2, 2), offset=st.floats(-1, 1))
def test_stored_numbers_keep_their_meaning(shape, curve, knot, offset):
    x = np.random.default_rng(0).normal(size=(2, 101))
    expected = curve((3 * x[0] - 4 * x[1]) / 5, knot) + np.sinh(1.5 * offset)
    assert_allclose(values(term_of(shape, (3, -4), knot, offset), x)[0], expected, atol=1e-3)


def test_pools_tables_and_arms():
    x = np.random.default_rng(0).normal(size=(2, 101))
    pooled = {
        at.LARGEST: 1.25 * (x.max(axis=0) - 0.5),
        at.SMALLEST: 1.25 * (x.min(axis=0) + 0.5),
        at.DISTANCE: np.sqrt(5) * (np.hypot(*x) / np.sqrt(2) - 0.92),
    }
    for pool, expected in pooled.items():
        assert_allclose(2 * values(term_of(at.LINE, (1, 1), pool=pool), x)[0], expected, atol=1e-5)
    table = term_of(at.TABLE, (-1, 1, 3))
    assert values(table, [[2, 0, 1]] * 3, TREATED).tolist() == [[0, 0, 0], [2, 0, 1]]
    assert values(table, [[2, 0, 1]] * 3, CONTROL).tolist() == [[2, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("field", "value", "arm"),
    [
        (at.COLUMNS, 2, BOTH),
        (at.COLUMNS, -1, BOTH),
        (at.COLUMNS, np.nan, BOTH),
        (at.SIZE, 13, BOTH),
        (at.SHAPE, 11, BOTH),
        (at.KNOT, 0, 3),
    ],
)
def test_a_formula_that_points_outside_its_arrays_is_refused(field, value, arm):
    term = term_of(at.LINE)
    term[0, field] = value
    with pytest.raises(InputError, match="damaged"):
        values(term, np.zeros((2, 5)), arm)


def regression_on_a_level(x, y, slabs):
    slots, rows = 10, len(y)
    design, (spare, product) = np.ones((slots, rows), np.float32), np.ones((2, rows), np.float32)
    matrices, vectors = np.zeros((2, slots, slots)), np.ones((4, slots))
    fit = Regression(np.float32(y), np.array(slabs), design, spare, *matrices, *vectors)
    factors = np.empty((at.MAX_FACTORS, rows), np.float32)
    return fit, Rows(np.float32(x), design[:3].copy(), term_of(at.ABSENT), factors, product)


@helper
def evidence_after(steps, term, rows, fit):
    level, arm = np.int64(0), np.int64(BOTH)
    enter(fit, level)
    regress(fit, level + 1)
    evidence, ridge, size = weigh_term(term, arm, rows, fit, level + 1)
    for _ in range(steps):
        leap(term, fit, level + 1, linearise(term, arm, size, ridge, rows, fit, level + 1), 0.0)
        evidence, ridge, size = weigh_term(term, arm, rows, fit, level + 1)
    return evidence


def test_a_terms_evidence_is_its_bayes_factor():
    x, noise = np.random.default_rng(0).normal(size=(2, 1, 80))
    y, slabs = 0.5 + np.abs(x[0]) + noise[0], [0.02, 0.4]
    fit, rows = regression_on_a_level(x, y, slabs)
    column = (np.abs(x[0]) - np.abs(x[0]).mean()) / np.abs(x[0]).std()
    without, *with_it = (
        multivariate_normal(cov=np.eye(80) + 1 + slab * np.outer(column, column)).logpdf(y)
        for slab in (0, *slabs)
    )
    exact = logsumexp(with_it, b=0.5) - without
    assert evidence_after(0, term_of(at.VEE), rows, fit) == pytest.approx(exact, abs=0.01)


def test_tuning_finds_a_curves_direction_and_centre():
    x = np.random.default_rng(0).normal(size=(2, 2000))
    y = 30 * values(term_of(at.BUMP, (1, -0.5), knot=0.6), x)[0]
    term, (fit, rows) = term_of(at.BUMP, (1, -0.2), knot=0.2), regression_on_a_level(x, y, [100.0])
    evidence_after(6, term, rows, fit)
    assert_allclose(term[0, [at.KNOT, at.SHARPNESS, at.WEIGHTS + 1]], [0.6, 0, -0.5], atol=0.01)


def test_a_draw_reproduces_both_arms_of_a_clear_surface():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(1000, 3)), 1.0 * rng.integers(2, size=1000)
    arms = np.array([1 + np.abs(x[:, 0]), -np.tanh(x[:, 1])])
    y = np.where(t == 1, arms[1], arms[0]) + 0.05 * rng.normal(size=1000)
    chain = Chain(Sample(x, t, y, np.full(1000, 0.5), False), Inputs().fit(x, np.arange(3)), rng)
    assert np.mean(np.abs(chain.advance(20)[-1].scores(chain.columns) - arms)) < 0.03


def test_inputs_gain_logs_and_level_codes():
    rng = np.random.default_rng(0)
    trait, stage, region = rng.normal(size=2000), rng.integers(3, size=2000), np.arange(2000) % 4
    x = np.column_stack([np.exp(trait), 10 * stage, np.eye(4)[region], trait > 0])
    inputs = Inputs().fit(x, np.arange(7))
    *_, logged, stages, regions, _ = inputs.columns(x)
    assert inputs.levels_.tolist() == [0, 0, 2, 2, 2, 2, 2, 0, 3, 4]
    assert np.corrcoef(logged, trait)[0, 1] > 0.99
    assert_allclose([stages, regions], [stage, region])


@pytest.mark.parametrize(
    ("draw", "information"),
    [
        (lambda rng: rng.normal(size=50_000), 1),
        (lambda rng: rng.standard_t(5, 50_000) / np.sqrt(5 / 3), 1.25),
        (lambda rng: (rng.gamma(10, size=50_000) - 10) / np.sqrt(10), 1.25),
    ],
)
def test_the_gain_is_the_noises_fisher_information(draw, information):
    gain = efficient_residuals(draw(np.random.default_rng(0)))[1]
    assert gain == pytest.approx(information, rel=0.04)


def test_a_shape_is_trusted_only_where_every_row_shares_it():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(4000, 2)), 1.0 * (np.arange(4000) % 2)
    skewed, flat = rng.exponential(size=4000) - 1, np.zeros(4000)

    def trusted(y):
        shape = NoiseShape(Sample(x, t, y, flat + 0.5, False))
        return shape.working_response(flat, flat) is not None

    assert trusted(skewed)
    assert not trusted(np.where(t == 1, (np.exp(x[:, 0]) - np.exp(0.5)) / 2.16, x[:, 1]))
    assert not trusted((x[:, 0] > 1) * (skewed + 1) - 0.16)


def test_a_shape_leaves_each_arms_level_at_its_mean():
    rng = np.random.default_rng(0)
    x, t, flat = rng.normal(size=(600, 1)), 1.0 * (np.arange(600) % 2), np.zeros(600)
    y = np.where(t == 1, rng.exponential(size=600) - 1, rng.normal(size=600))
    residual, _ = NoiseShape(Sample(x, t, y, flat + 0.5, False)).working_response(flat, flat)
    assert np.std(residual - y) > 0.3
    assert_allclose([residual @ t, residual @ (1 - t)], [y @ t, y @ (1 - t)], atol=1e-6)


def test_an_effect_on_the_tail_alone_is_still_an_effect_on_the_mean():
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=(4000, 4)), rng.integers(2, size=4000)
    chance = 0.15 + 0.1 * t * np.sign(x[:, 0])
    y = 0.3 * rng.normal(size=4000) + 5 * (rng.uniform(size=4000) < chance)
    uplift = make("formulas").fit(x, treatment=t, outcome=y, propensity=0.5).predict(x)
    assert uplift[x[:, 0] > 0].mean() - uplift[x[:, 0] < 0].mean() == pytest.approx(1, abs=0.35)


def test_a_curve_of_a_weighted_sum_times_a_level_is_recovered():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 5)), columns=list("abcde"))
    level, t = rng.integers(4, size=2000), rng.integers(2, size=2000)
    effect = np.array([3, 0, -2, 1])[level] * expit(2 * frame.a - frame.b)
    y = np.sin(frame.c) + t * effect + rng.exponential(size=2000)
    frame["plan"] = np.array(list("wxyz"))[level]
    uplift = make("formulas").fit(frame, treatment=t, outcome=y, propensity=0.5).predict(frame)
    assert np.sqrt(np.mean((uplift - effect) ** 2)) < 0.12 * effect.std()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("slope", [0, 1])
def test_an_outcome_with_next_to_no_noise_is_recovered(noise, slope):
    rng = np.random.default_rng(1)
    x, t = rng.normal(size=(600, 4)), rng.integers(2, size=600)
    effect = 2.5 + slope * x[:, 0]
    y = t * effect + noise * rng.normal(size=600)
    uplift = make("formulas").fit(x, treatment=t, outcome=y).predict(x)
    assert np.sqrt(np.mean((uplift - effect) ** 2)) < 0.04
