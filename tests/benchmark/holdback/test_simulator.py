import numpy as np
import pytest

from baselines.errors import InputError
from benchmark.holdback.simulator import DESIGNS, NEVER_RECOMMENDED, Recommender


@pytest.mark.parametrize("design", DESIGNS)
def test_only_the_slice_departs_from_the_system(design):
    data = Recommender(rows=40_000, share=0.5, design=design).simulate(0).data
    inside = data.randomized == 1
    np.testing.assert_array_equal(data.treatment[~inside], data.eligible[~inside])
    assert data.treatment[inside].mean() == pytest.approx(data.propensity[inside].mean(), abs=0.01)
    assert data.eligible.mean() == pytest.approx(0.3, abs=0.01)
    dull = (data.features["topic"] == NEVER_RECOMMENDED).to_numpy()
    assert not data.eligible[dull].any()
    assert data.treatment[dull].any() == (design == "suppress-and-express")


def test_designs_identify_their_closed_form_effects():
    truths = {
        design: Recommender(link="identity", design=design).simulate(0).true_effects()["identified"]
        for design in DESIGNS
    }
    average = 0.9 * 0.5 + 0.1 * 0.1
    expected = {"holdback": 0.5, "suppress-and-express": average, "noisy-score": 0.5}
    assert truths == pytest.approx(expected, abs=0.002)


def test_costs_match_the_outcomes_that_were_lost():
    live, held = (Recommender(share=share).simulate(0) for share in (1e-9, 1))
    lost = live.data.outcome.mean() - held.data.outcome.mean()
    assert held.costs()["lost"] == pytest.approx(lost, abs=0.0015)
    for design in DESIGNS[1:]:
        costs = Recommender(design=design).simulate(0).costs()
        assert costs["treatments"] == pytest.approx(0, abs=0.005)


def test_the_knowable_mean_leaves_no_error_that_the_log_could_predict():
    simulation = Recommender(rows=40_000).simulate(0)
    treatment = 1.0 - simulation.eligible
    error = simulation.mean(treatment) - simulation.knowable_mean(treatment)
    for rows in (simulation.eligible, ~simulation.eligible, simulation.dull):
        for side in (simulation.relevance > 0.5, simulation.relevance < 0.5):
            assert abs(error[rows & side].mean()) < 0.008


def test_impossible_settings_are_refused():
    with pytest.raises(InputError, match="share"):
        Recommender(share=2)
    with pytest.raises(InputError, match="Did you mean 'noisy-score'"):
        Recommender(design="noisy")
