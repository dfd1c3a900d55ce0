"""Every method, on inputs at the edge of what users bring."""

import numpy as np
import pandas as pd
import pytest

from baselines.contract import traits_of
from benchmark.decision.roster import RIVALS
from benchmark.registry import entries

METHODS = entries() | RIVALS


def trial(rows):
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")), np.arange(rows) % 2


@pytest.mark.parametrize("name", METHODS)
def test_one_wild_cell_leaves_the_effect_in_sight(name):
    rng, features, t = trial(1200)
    effect = 0.3 + 0.5 * features.a
    y = t * effect + 0.2 * rng.normal(size=len(t))
    if "continuous" not in traits_of(METHODS[name].load()).outcomes:
        y = y > 0.3
    wild = features.copy()
    wild.loc[5, "a"] = 999_999_999_999
    uplift = METHODS[name].make().fit(wild, treatment=t, outcome=y).predict(features)
    assert np.corrcoef(uplift, effect)[0, 1] > 0.75


@pytest.mark.parametrize("name", METHODS)
def test_an_effect_on_a_binary_outcome_lies_within_one(name):
    rng, features, t = trial(600)
    y = rng.random(len(t)) < np.where(features.a > 0, 0.005 + 0.99 * t, 0.995 - 0.99 * t)
    model = METHODS[name].make().fit(features, treatment=t, outcome=y)
    rows = pd.concat([features, 5 * features])
    uplift = model.predict(rows)
    assert np.abs(uplift).max() <= 1
    if name != "response-model":  # it sees no effect that leaves the mean of the arms alone
        assert uplift.min() < -0.3 < 0.3 < uplift.max()
    if hasattr(model, "predict_responses"):
        responses = model.predict_responses(rows)
        assert np.abs(responses - 0.5).max() <= 0.5 + 1e-12
        assert responses[:, 1] - responses[:, 0] == pytest.approx(uplift)
