"""auto's time limits, at the sizes of IHDP, ACIC, Hillstrom and a large customer table."""

from time import perf_counter

import numpy as np
import pytest

from benchmark import make


def draw(rows, width, binary=False):
    """A surface with steps, products and oblique curves, so that no family stops early."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, width), dtype=np.float32)
    treatment = rng.logistic(size=rows) < x[:, 3]
    effect = np.sin(x[:, 0] + x[:, 7]) + (x[:, 1] > 0.3) * x[:, 2]
    outcome = x[:, 3:].mean(axis=1) + np.abs(x[:, 4] * x[:, 5]) + treatment * effect
    outcome = outcome + rng.normal(size=rows)
    return x, {"treatment": treatment, "outcome": outcome > 2.5 if binary else outcome}, effect


@pytest.mark.parametrize(
    ("rows", "width", "binary", "limit"),
    [(672, 25, False, 5), (4322, 79, False, 30), (40_000, 8, True, 10)],
)
def test_fit_is_within_its_limit(benchmark, rows, width, binary, limit):
    x, columns, _ = draw(rows, width, binary)
    benchmark.pedantic(lambda: make("auto").fit(x, **columns), rounds=2)
    start = perf_counter()
    make("x-learner").fit(x, **columns)
    benchmark.extra_info["x_learner_seconds"] = perf_counter() - start
    assert benchmark.stats["min"] < limit


def test_a_million_rows_are_fitted_in_three_minutes_and_scored_in_eight_seconds(benchmark):
    x, columns, effect = draw(1_000_000, 50)
    model = benchmark.pedantic(lambda: make("auto").fit(x, **columns), rounds=1)
    start = perf_counter()
    uplift = model.predict(x)
    benchmark.extra_info["predict_seconds"] = seconds = perf_counter() - start
    assert benchmark.stats["min"] < 180
    assert seconds < 8
    assert np.std(uplift - effect) < 0.1 * effect.std()
