from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from baselines.nets.catalog import NETS
from benchmark import InputError, make
from ruad.adversary import adversarial_shift
from ruad.masker import factored_mask, sharpened_noise
from tests.ruad.literal import literal_adversary, literal_mask
from tests.support import array, confounded, fit, untrained


@pytest.mark.parametrize("compiled", [True, False])
@given(
    st.integers(0, 999),
    st.integers(1, 130),
    st.floats(0.05, 1),
    st.floats(0.1, 4),
    st.sampled_from([1, 9, 300]),
)
def test_the_factored_mask_has_the_literal_values_and_gradients(
    compiled, seed, features, kappa, spread, rows
):
    generator = torch.Generator().manual_seed(seed)
    logits = (spread * torch.randn(rows, features, generator=generator)).requires_grad_()
    uniform = torch.rand(max(1, int(kappa * features)), features, generator=generator)
    literal = literal_mask(logits.log_softmax(1), -torch.log(-torch.log(uniform)))
    noise = sharpened_noise(uniform[None], 0.5)
    with patch("ruad.masker.suits_a_kernel", return_value=compiled):
        factored = factored_mask((logits / 0.5).softmax(1).T[None], noise)[0].T
    assert_close(factored, literal, atol=2e-5, rtol=0)
    direction = torch.randn(literal.shape, generator=generator)
    gradients = (torch.autograd.grad(mask, logits, direction)[0] for mask in (factored, literal))
    assert_close(*gradients, atol=1e-4, rtol=0)


@pytest.mark.parametrize("wild", [torch.nan, -torch.nan, 0.0])
def test_one_diverged_row_leaves_the_masks_of_the_others_alone(wild):
    generator = torch.Generator().manual_seed(0)
    sharpened = torch.randn(1, 30, 40, generator=generator).softmax(1)
    noise = sharpened_noise(torch.rand(1, 20, 30, generator=generator), 0.5)
    expected = factored_mask(sharpened, noise)
    sharpened[..., 0] = wild
    assert_close(factored_mask(sharpened, noise)[..., 1:], expected[..., 1:])


def test_the_prediction_mask_is_near_the_expectation_of_the_random_one():
    network, batch = untrained("ruad", init_scale=0.5)
    with torch.no_grad():
        sampled = torch.stack([network.masker(batch.numbers) for _ in range(2000)]).mean(0)
        assert (network.masker.average(batch.numbers, 16) - sampled).abs().mean() < 0.04


@pytest.mark.parametrize("steps", [1, 2])
def test_the_adversary_is_the_literal_search_from_a_vanishing_offset(steps):
    network, batch = untrained("ruad")
    network.double()
    x = batch.numbers.double().requires_grad_()
    mask, offset = torch.rand_like(x), 1e-7 * torch.randn_like(x)
    uplift = network.uplift_of(x)
    side = torch.sign(network.uplift_of(x + offset) - uplift).detach()
    shift = adversarial_shift(network.uplift_of, x, uplift, 0.3 * mask, side, steps)
    literal = literal_adversary(network.uplift_of, x, mask, 0.3, steps, offset)
    assert_close(x + shift, literal, atol=1e-4, rtol=0)


def test_the_adversary_beats_a_random_step_of_the_same_size():
    data = confounded(1000, features=20)
    model = fit("ruad-no-afd", data, epochs=5)
    network = model.fitted_network()
    x, mask = network.masked(model.batches(network, data.features)[0], draws=16)
    uplift = network.uplift_of(x.requires_grad_())
    shift = adversarial_shift(network.uplift_of, x, uplift, 0.3 * mask, torch.ones_like(uplift), 1)
    random = torch.randn(x.shape, generator=torch.Generator().manual_seed(0)) * mask
    random *= shift.norm(dim=2, keepdim=True) / random.norm(dim=2, keepdim=True)
    found, chance = (
        (network.uplift_of(x + step) - uplift).square().mean() for step in (shift, random)
    )
    assert found > 3 * chance


@pytest.mark.parametrize("base", ["s-nn", "dragonnet"])
def test_the_whole_loss_is_the_literal_one(base):
    settings = {"base": base, "alpha": 0.3, "beta": 2.0, "epsilon": 0.8, "kappa": 0.5}
    (network, batch), (twin, _) = untrained("ruad", **settings), untrained("ruad", **settings)
    x, t, y, e = batch.numbers, batch.treatment, batch.outcome, batch.propensity
    gumbel = -torch.log(-torch.log(twin.stack.uniform("mask", 3, 6)[0]))
    coin, gamma = twin.stack.uniform("adversary", 2, 48)[0]
    mask = literal_mask(twin.masker.logits(twin.masker.hidden(x))[0].log_softmax(1), gumbel)
    masked = x * mask
    outputs = twin.base(masked)
    uplift = outputs.treated - outputs.control
    (slope,) = torch.autograd.grad(uplift.sum(), masked, retain_graph=True)
    offset = (
        1e-3 * torch.where(coin < 0.5, -1, 1)[:, None] * slope / slope.norm(dim=2, keepdim=True)
    )
    attacked = literal_adversary(twin.uplift_of, masked, mask.detach(), 0.8, 1, offset) - offset
    softened = gamma[:, None] * masked + (1 - gamma[:, None]) * attacked
    terms = [
        0.3 * (uplift - (y * t / e - y * (1 - t) / (1 - e))).square().mean(),
        0.7 * (t * outputs.treated + (1 - t) * outputs.control - y).square().mean(),
        2.0 * (twin.uplift_of(softened) - uplift).square().mean(),
        twin.base.extra_loss(outputs, batch, twin.inputs),
    ]
    assert min(terms[:3]) > 5e-3, "each term must be large enough to be missed"
    assert network.loss(batch).item() == pytest.approx(sum(terms).item(), abs=5e-4)


def test_the_masker_prefers_planted_features_to_noise():
    data = confounded(3000, features=20)
    importances = fit("ruad", data, kappa=0.3).feature_importances_
    assert importances[:2].min() > 2 * importances[2:].max()


def test_importances_follow_the_order_of_the_columns():
    data = confounded(2000)
    data.features.insert(0, "text", np.random.default_rng(0).choice(["a", "b"], 2000))
    importances = fit("ruad", data, kappa=0.3, epochs=10).feature_importances_
    assert set(np.argsort(importances)[-2:]) == {1, 2}


def test_the_adversarial_term_flattens_the_uplift():
    data, slopes = confounded(1500), []
    for beta in (0.0, 10.0):
        model = fit("ruad-no-fs", data, beta=beta, epsilon=1.0, epochs=10)
        slopes.append(np.polyfit(data.features["x0"], model.predict(data.features), 1)[0])
    assert slopes[0] == pytest.approx(1, abs=0.15)
    assert slopes[1] < 0.7 * slopes[0]


def test_with_every_module_off_it_is_its_base():
    data = confounded(300)
    bare = fit("ruad", data, mask=False, alpha=0.0, beta=0.0, base="t-nn", epochs=3)
    expected = fit("t-nn", data, epochs=3).predict(data.features)
    assert bare.predict(data.features) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("base", [name for name in NETS if name != "to-nn"])
def test_it_wraps_every_net_that_gives_both_responses(base):
    data = confounded(800)
    uplift = fit("ruad", data, base=base, epochs=8, width=32, lr=0.01).predict(data.features)
    assert np.corrcoef(uplift, data.true_effect)[0, 1] > 0.7


def test_a_mask_entry_scales_a_whole_embedding():
    data = confounded(200)
    data.features["text"] = ["a", "b"] * 100
    model = fit("ruad", data, epochs=1)
    network = model.fitted_network()
    mask = array(network.masked(model.batches(network, data.features)[0], draws=4)[1])
    assert network.masker.features == 7
    assert np.ptp(mask[:, -4:], axis=1).max() == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"base": "dragonet"}, "Did you mean 'dragonnet'"),
        ({"base": "to-nn"}, "both responses"),
        ({"base": make("t-learner")}, "both responses"),
        ({"kappa": 1.5}, "kappa"),
        ({"base": "cfr-mmd", "base_params": {"balanse": 1}}, "Did you mean 'balance'"),
    ],
)
def test_bad_settings_are_named(params, message):
    with pytest.raises(InputError, match=message):
        fit("ruad", confounded(100), **params)
