from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from baselines.engine.batches import StackRows
from baselines.engine.layers import Output
from baselines.engine.optimiser import FlatWeights, Optimiser
from baselines.engine.preparation import prepare
from baselines.engine.stack import Layout, Stack
from baselines.nets.catalog import NETS
from benchmark import InputError, make
from tests.support import confounded, fit, untrained


def fit_together(name, members):
    estimators = [make(name, **params) for params, _ in members]
    estimators[0].fit_many(estimators, [data for _, data in members])
    return estimators


@pytest.mark.parametrize("name", [*NETS, "ruad", "ruad-dragonnet"])
def test_no_member_influences_another(name):
    own = [
        {"seed": 0, "lr": 1e-3},
        {"seed": 1, "lr": 5e-3, "weight_decay": 0.05, "lr_decay": 0.5},
        {"seed": 2, "lr": 1e-3, "max_grad_norm": 0.01},
    ]
    members = [
        ({"width": 8, "epochs": 3, **params}, replace(confounded(200, seed=i), propensity=None))
        for i, params in enumerate(own)
    ]
    for stacked, (params, data) in zip(fit_together(name, members), members, strict=True):
        alone = fit(name, data, **params)
        assert_allclose(stacked.predict(data.features), alone.predict(data.features), atol=2e-3)


def test_members_stop_on_their_own_and_share_the_time_by_epochs():
    data = confounded(300)
    members = [({"seed": 0, "lr": lr, "patience": 2, "epochs": 25}, data) for lr in (0, 3e-4, 0.05)]
    stacked = fit_together("s-nn", members)
    assert [member.epochs_ for member in stacked[:2]] == [3, 25]
    assert stacked[1].fit_seconds_ > 0
    for member, (params, _) in zip(stacked, members, strict=True):
        alone = fit("s-nn", data, **params)
        assert member.epochs_ == alone.epochs_
        assert_allclose(member.predict(data.features), alone.predict(data.features), atol=0.02)


def test_a_diverging_member_gives_nan_and_leaves_the_others_alone():
    data = confounded(200)
    sane, wild = fit_together("s-nn", [({"epochs": 3, "lr": lr}, data) for lr in (1e-3, 1e30)])
    assert np.isnan(wild.predict(data.features)).all()
    expected = fit("s-nn", data, epochs=3, lr=1e-3).predict(data.features)
    assert_allclose(sane.predict(data.features), expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["adam", "nesterov"])
def test_steps_match_torch_optimisers_with_a_penalty_in_the_loss(kind):
    network, batch = untrained("t-nn", lr=0.01, weight_decay=0.1)
    twin, _ = untrained("t-nn")
    weights = FlatWeights(network)
    weights.bind([0], weights.values)
    ours = Optimiser(kind, weights, network, network.lr)
    theirs = torch.optim.Adam(twin.parameters(), 0.01)
    if kind == "nesterov":
        theirs = torch.optim.SGD(twin.parameters(), 0.01, momentum=0.9, nesterov=True)
    for _ in range(5):
        ours.step(weights.gradient(network.loss(batch)))
        squares = sum(p.square().sum() for n, p in twin.named_parameters() if n.endswith("weight"))
        theirs.zero_grad()
        (twin.loss(batch).sum() + 0.1 / 2 * squares).backward()
        theirs.step()
    for mine, reference in zip(network.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(mine, reference, atol=1e-5, rtol=0)


def test_the_output_layer_has_the_gradient_of_a_matrix_product():
    stack = Stack([make("t-nn", seed=seed) for seed in range(2)], Layout(8, (), (), False))
    layer, x = Output(stack, 8), torch.randn(2, 5, 8, requires_grad=True)
    inputs, direction = (x, layer.weight, layer.bias), torch.randn(2, 5)
    literal = (x @ layer.weight + layer.bias)[..., 0]
    gradients = (torch.autograd.grad(out, inputs, direction) for out in (layer(x), literal))
    torch.testing.assert_close(*gradients)


def test_the_propensity_net_removes_confounding():
    data = replace(confounded(6000), propensity=None)
    naive = data.outcome[data.treatment == 1].mean() - data.outcome[data.treatment == 0].mean()
    assert naive > 1.8
    assert fit("to-nn", data).predict(data.features).mean() == pytest.approx(1, abs=0.3)


def test_fitting_leaves_global_state_alone():
    before = torch.get_rng_state()
    fit("ruad", confounded(100), epochs=1)
    assert_array_equal(torch.get_rng_state(), before)
    assert (torch.tensor(1e-30) * 1e-10).item() > 0


@pytest.mark.parametrize("params", [{"width": 0}, {"epochs": 1.5}, {"lr": "fast"}, {"seed": -1}])
def test_a_bad_parameter_is_named(params):
    with pytest.raises(InputError, match=next(iter(params))):
        fit("s-nn", confounded(100), **params)


@pytest.mark.parametrize("name", ["s-nn", "cite"])
def test_storing_a_large_table_in_half_precision_barely_moves_a_fit(name, monkeypatch):
    data = confounded(300)
    expected = fit(name, data, epochs=1, lr=1e-3).predict(data.features)
    monkeypatch.setattr("baselines.engine.preparation._HALF_PRECISION_CELLS", 0)
    found = fit(name, data, epochs=1, lr=1e-3).predict(data.features)
    assert 0 < np.abs(found - expected).max() < 0.01


@pytest.mark.parametrize("name", ["cfr-wass", "cite"])
def test_the_uncounted_shapes_of_a_gpu_give_the_same_gradient(name, monkeypatch):
    ready = prepare(confounded(200), None, 0, True)

    def gradient():
        stack = Stack([make(name, seed=seed, width=16) for seed in range(2)], ready.layout)
        rows, network = StackRows(stack, [ready.train] * 2), make(name).network(stack)
        network.prepare(rows)
        weights = FlatWeights(network)
        weights.bind([0, 1], weights.values)
        batch = next(rows.in_order(48))
        outputs = network.forward(network.inputs(batch))
        return weights.gradient(network.extra_loss(outputs, batch, network.inputs))

    expected = gradient()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert 0 < (gradient() - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize("name", [*NETS, "ruad"])
def test_a_step_mixes_in_no_tensor_from_another_device(name, monkeypatch):
    monkeypatch.setattr("baselines.nets.efin._PAIRS_AT_ONCE", {"meta": 1000})
    monkeypatch.setattr("ruad.masker._CELLS_AT_ONCE", {"meta": 1000})
    data = confounded(100)
    ready = prepare(replace(data, features=data.features.assign(group="a")), None, 0, True)
    stack = Stack([make(name, seed=seed, width=8) for seed in range(2)], ready.layout, "meta")
    rows, network = StackRows(stack, [ready.train] * 2), make(name).network(stack)
    network.prepare(rows)
    weights = FlatWeights(network)
    weights.bind([0, 1], weights.values)
    batch = next(rows.in_order(32))
    assert weights.gradient(network.loss(batch)).is_meta
    assert network.eval().validation_loss(batch).is_meta
