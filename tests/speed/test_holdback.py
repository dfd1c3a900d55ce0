import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from benchmark import make
from benchmark.holdback.simulator import Recommender

pytestmark = pytest.mark.benchmark(group="holdback: a million rows, 20 features")


@pytest.fixture(scope="module")
def log():
    return Recommender(rows=1_000_000, features=20).simulate(0).data


@pytest.mark.parametrize("effect", ["constant", "features"])
def test_linear_co_training_takes_five_seconds_at_most(benchmark, log, effect):
    model = make("co-training", effect=effect)
    names = ("treatment", "outcome", "randomized", "eligible")
    columns = {name: getattr(log, name) for name in names}
    benchmark.pedantic(model.fit, (log.features,), columns, rounds=3)
    assert model.converged_
    assert benchmark.stats["median"] <= 5


def test_one_pooled_glm_in_statsmodels(benchmark, log):
    """No peer co-trains. This is the single fit that each round of it would repeat."""
    features = pd.get_dummies(log.features, drop_first=True).to_numpy(float)
    design = np.column_stack([np.ones(len(log)), features, log.treatment])
    fit = benchmark.pedantic(lambda: sm.GLM(log.outcome, design, sm.families.Binomial()).fit())
    assert fit.converged
