"""Fit and predict for every method at its defaults, on a small and a large table."""

import pytest

from baselines.contract import traits_of
from benchmark import make
from benchmark.contract_suite import planted
from benchmark.registry import entries
from tests.speed.timing import note, seconds


@pytest.mark.parametrize("name", entries())
def test_time_grows_no_faster_than_the_rows(benchmark, name):
    kind, figures = traits_of(make(name)).outcomes[-1], {}

    def measure():
        for size, rows in (("warm_up", 300), ("small", 2000), ("large", 20_000)):
            data, model = planted(kind, rows, seed=7), make(name)
            columns = {"treatment": data.treatment, "outcome": data.outcome}
            figures[f"fit_{size}"] = seconds(
                lambda m=model, d=data, c=columns: m.fit(d.features, **c)
            )
            figures[f"predict_{size}"] = seconds(lambda m=model, d=data: m.predict(d.features))

    benchmark.pedantic(measure, rounds=1)
    note(benchmark, **{key: value for key, value in figures.items() if "warm" not in key})
    # Early stopping may run a few more epochs on more rows, so twice the ratio is allowed.
    assert figures["fit_large"] <= 20 * max(figures["fit_small"], 0.05)
