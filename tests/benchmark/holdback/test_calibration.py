from dataclasses import replace

import numpy as np
import pytest

from benchmark.holdback import calibration
from benchmark.holdback.calibration import check_predictions
from benchmark.holdback.simulator import DESIGNS, Recommender


@pytest.mark.parametrize("design", DESIGNS)
def test_the_naive_model_fails_the_check_and_the_corrected_one_mostly_passes(design):
    system = Recommender(rows=15_000, share=0.2, design=design, link="identity")
    found = [check_predictions(system.simulate(seed).data, 0)["p_values"] for seed in range(20)]
    assert max(p["naive"] for p in found) < 0.001
    assert sum(p["corrected"] < 0.05 for p in found) <= 3


def test_held_out_outcomes_never_reach_the_predictions():
    data = Recommender(rows=8000, share=0.3).simulate(0).data
    held = calibration._half(calibration.contrast_of(data), 0)
    outcome = data.outcome.copy()
    outcome[held] = 1 - outcome[held]
    before, after = (
        check_predictions(d, 0)["bins"] for d in (data, replace(data, outcome=outcome))
    )
    for name in ("corrected", "naive"):
        assert [row[name] for row in before] == [row[name] for row in after]
    assert before[0]["observed"] != after[0]["observed"]


def test_observed_uplift_follows_a_planted_trend():
    data = Recommender(rows=80_000, share=0.5, link="identity").simulate(0).data
    data = replace(data, outcome=data.outcome + data.treatment * data.features["x1"].to_numpy())
    bins = check_predictions(data, 0)["bins"]
    observed = [row["observed"]["estimate"] for row in bins]
    assert len(bins) == 5
    assert (np.diff(observed) > 0).all()
    assert [row["corrected"] for row in bins] == pytest.approx(observed, abs=0.3)


def test_a_tiny_slice_is_not_checked():
    assert check_predictions(Recommender(rows=2000, share=0.05).simulate(0).data, 0) is None
