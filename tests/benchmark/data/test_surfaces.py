import numpy as np
import pandas as pd
import pytest

from baselines.errors import InputError
from benchmark.data.surfaces import CONFIRMATION_SURFACES, SURFACES, draw_surface

ALL = SURFACES | CONFIRMATION_SURFACES


@pytest.mark.parametrize("name", ALL)
def test_a_seed_fixes_the_rows(name):
    first, again, other = (draw_surface(name, 200, seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.features, again.features)
    np.testing.assert_array_equal(first.outcome, again.outcome)
    assert len(first.features) == len(first.true_effect) == 200
    assert not first.features.equals(other.features)


@pytest.mark.parametrize("name", ALL)
def test_the_outcomes_bear_out_the_true_effect(name, monkeypatch):
    surface, worlds = ALL[name], []

    def recorded(rng, rows):
        worlds.append(surface(rng, rows))
        return worlds[-1]

    monkeypatch.setitem(SURFACES if name in SURFACES else CONFIRMATION_SURFACES, name, recorded)
    data = draw_surface(name, 60_000, 0)
    chance = worlds[0].propensity
    assert (data.propensity is None) == (np.ndim(chance) == 1)
    weight = (data.treatment - chance) / (chance * (1 - chance))
    errors = weight * (data.outcome - worlds[0].control) - data.true_effect
    for half in np.array_split(errors[np.argsort(data.true_effect, kind="stable")], 2):
        assert abs(half.mean()) < 4 * half.std() / np.sqrt(len(half))


def test_the_hard_cases_are_as_named():
    assert not draw_surface("no-effect", 100, 0).true_effect.any()
    assert np.ptp(draw_surface("constant-effect", 100, 0).true_effect) == 0
    rare = draw_surface("rare-outcome", 20_000, 0)
    assert rare.has_binary_outcome
    assert 0.02 < rare.outcome.mean() < 0.05
    biased = draw_surface("strong-confounding", 20_000, 0)
    naive = (
        biased.outcome[biased.treatment == 1].mean() - biased.outcome[biased.treatment == 0].mean()
    )
    assert naive > 3 * biased.true_effect.mean() > 0


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(InputError, match="Did you mean 'steps'"):
        draw_surface("step", 10, 0)
