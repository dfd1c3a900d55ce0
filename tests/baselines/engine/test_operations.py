"""Operations with a compiled loop or a written-out gradient, against torch's own."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch.nn import functional
from torch.testing import assert_close

from baselines.engine.batches import Batch
from baselines.engine.inputs import Inputs
from baselines.engine.layers import Head, elu_, run_together
from baselines.engine.stack import Layout, Stack
from baselines.nets.cfr import _Distances, wasserstein
from baselines.nets.contrast import Picks, contrastive_loss
from baselines.nets.efin import gated_attention
from baselines.nets.tarnet import unit_rows
from benchmark import make
from tests.support import ROOT


def normal(*shape, seed=0, scale=1.0):
    values = scale * torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return values.requires_grad_()


def assert_same_values_and_gradients(ours, reference, inputs, atol=1e-5):
    assert_close(ours, reference, atol=atol, rtol=1e-5)
    direction = normal(*ours.shape, seed=99)
    gradients = (torch.autograd.grad(result, inputs, direction) for result in (ours, reference))
    assert_close(*gradients, atol=atol, rtol=1e-4)


def stack_of(members):
    return Stack([make("t-nn", seed=seed) for seed in range(members)], Layout(8, (), (), False))


@pytest.mark.parametrize("scale", [1e-20, 1e-3, 1, 30, 1e30])
def test_elu_is_exact_to_single_precision(scale):
    x = normal(3, 201, 67, scale=scale)
    ours = elu_(x.clone())
    assert_close(ours.double(), functional.elu(x.double()), atol=0, rtol=3e-7)
    assert_same_values_and_gradients(ours, functional.elu(x), x, atol=1e-6)


def test_elu_passes_on_what_a_diverging_net_gives_it():
    x = torch.tensor([torch.nan, torch.inf, -torch.inf, 0]).repeat(2, 100, 100)
    assert_close(elu_(x.clone()), functional.elu(x), equal_nan=True)


@example(16, 512, 1)
@given(st.integers(1, 20), st.integers(10, 140), st.sampled_from([0.1, 1, 3]))
def test_attention(size, tokens, scale):
    unit = normal(2, 3, size, tokens, seed=tokens, scale=scale)
    weight, bias = normal(2, size, 3 * size, seed=1, scale=0.3), normal(2, 1, 3 * size, seed=2)
    ours = gated_attention(unit, weight, bias)
    maps = torch.einsum("mrst,mso->mrto", unit.double(), weight.double()) + bias[:, None]
    query, key, value = maps.chunk(3, dim=3)
    literal = (query @ key.mT).sigmoid().softmax(3) @ value
    assert_same_values_and_gradients(ours, literal.float().mT, (unit, weight, bias), atol=2e-4)


@pytest.mark.parametrize("learned", [True, False])
@given(st.integers(0, 9), st.lists(st.integers(1, 65), min_size=1, max_size=4), st.integers(1, 5))
def test_inputs_are_the_numbers_beside_torch_s_embeddings(learned, numeric, levels, size):
    members = [make("t-nn", seed=seed, embedding_width=size) for seed in range(2)]
    inputs = Inputs(Stack(members, Layout(numeric, (), tuple(levels), False)))
    codes = torch.from_numpy(np.random.default_rng(0).integers(levels, size=(2, 50, len(levels))))
    numbers = normal(2, 50, numeric).requires_grad_(learned)
    ours = inputs(Batch(numbers, codes.to(torch.uint8), torch.zeros(2, 50, 4)))
    tables = inputs.weight.view(2, -1, size).split(levels, dim=1)
    embedded = [
        torch.stack([*map(functional.embedding, codes[..., text], table, strict=True)])
        for text, table in enumerate(tables)
    ]
    sources = (inputs.weight, numbers) if learned else inputs.weight
    assert_same_values_and_gradients(ours, torch.cat([numbers, *embedded], dim=2), sources)


def test_a_nan_in_one_row_s_attention_stays_there():
    unit = normal(1, 13, 8, 10).detach()
    unit[0, 1, 0, 0] = torch.nan
    attended = gated_attention(unit, normal(1, 8, 24), normal(1, 1, 24))
    assert attended[0].isnan().flatten(1).any(1).nonzero().tolist() == [[1]]


def test_unit_rows():
    x = normal(2, 7, 5)
    assert_same_values_and_gradients(unit_rows(x), functional.normalize(x, dim=2), x)
    assert not unit_rows(torch.zeros(1, 2, 3)).any()


def test_distances():
    arms = normal(2, 7, 5), normal(2, 4, 5, seed=1)
    assert_same_values_and_gradients(_Distances.apply(*arms), torch.cdist(*arms), arms)


@given(st.integers(2, 150), st.lists(st.floats(0, 1), min_size=1, max_size=3), st.booleans())
def test_transport(rows, shares, outlier):
    points = normal(len(shares), rows, 9, seed=rows)
    hidden = points * torch.where(torch.arange(rows) < outlier, 100, 1)[:, None]
    counts = 1 + torch.tensor(shares)[:, None] * (rows - 2)
    treatment = (points[..., 0].argsort(1) < counts).float()
    hidden = hidden.detach().requires_grad_()
    ours = wasserstein(hidden, treatment, False)
    literal = wasserstein(hidden.double(), treatment.double(), False)
    assert_same_values_and_gradients(ours, literal.float(), hidden)


def test_transport_passes_over_a_member_with_one_arm():
    hidden, treatment = normal(3, 6, 4), torch.tensor([[0.0] * 6, [1.0] * 6, [0.0, 1.0] * 3])
    costs = wasserstein(hidden, treatment, False)
    (slopes,) = torch.autograd.grad(costs.sum(), hidden)
    assert not costs[:2].any()
    assert not slopes[:2].any()
    assert_close(costs[2:], wasserstein(hidden[2:], treatment[2:], True))


@given(st.integers(1, 3), st.integers(24, 150), st.integers(8, 70))
def test_contrast(members, size, width):
    rng, others, quarter = np.random.default_rng(size), size - 3, size // 4
    hidden = normal(members, size + others, width, seed=size)
    weights = normal(members, width, width, seed=1), normal(members, width, width // 2, seed=2)
    picks = Picks(
        torch.tensor(rng.integers(others, size=(members, size))),
        torch.tensor(rng.random((members, size)).argsort()[:, :quarter]),
        torch.tensor(rng.integers(quarter, size=(members, size))),
    )
    ours = contrastive_loss(hidden, *weights, picks)
    literal = contrastive_loss(*(x.double() for x in (hidden, *weights)), picks)
    assert_same_values_and_gradients(ours, literal.float(), (hidden, *weights), atol=2e-4)


def test_heads_run_together_as_they_run_apart():
    stack, x = stack_of(2), normal(2, 5, 8)
    heads = [Head(stack, 8, [4, 3]) for _ in range(3)]
    inputs = [x, *(parameter for head in heads for parameter in head.parameters())]
    together, apart = torch.stack(run_together(heads, x)), torch.stack([head(x) for head in heads])
    assert_same_values_and_gradients(together, apart, inputs)


def test_coins_are_independent_and_have_their_chance():
    coins = stack_of(2).coins("dropout", 0.9, 25_001, 4).double().numpy()
    assert coins.mean() == pytest.approx(0.9, abs=0.003)
    assert np.abs(np.corrcoef(np.hstack(coins).T) - np.eye(8)).max() < 0.03


def test_a_kernel_works_when_its_cache_is_damaged(tmp_path):
    script = (
        "import numpy as np; from baselines.engine.elu_kernel import elu_in_place\n"
        "elu_in_place(x := -np.ones(1, 'f')); print(*x)"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment)
        assert float(printed) == pytest.approx(np.expm1(-1))
        (index,) = tmp_path.rglob("*.nbi")
        index.write_bytes(b"")


def test_rows_closer_than_rounding_pull_no_harder_than_others():
    left = functional.normalize(normal(1, 50, 64), dim=2)
    right = left.detach() + normal(1, 50, 64, seed=1, scale=1e-5).detach()
    (slopes,) = torch.autograd.grad(_Distances.apply(left, right).diagonal(0, 1, 2).sum(), left)
    assert slopes.norm(dim=2).max() < 1.5


def test_a_penalty_on_a_gradient_reaches_a_stacks_weights():
    head, x = Head(stack_of(2), 8, [64]), normal(2, 300, 8)
    hidden = functional.elu(head.body.layers[0](x))
    literal = (hidden @ head.output.weight)[..., 0]
    ours, literal = (
        torch.autograd.grad(out.sum(), x, create_graph=True)[0] for out in (head(x), literal)
    )
    weights = head.output.weight, head.body.layers[0].weight
    assert_same_values_and_gradients(ours, literal, weights, atol=1e-4)


def test_a_cached_kernel_follows_a_change_to_its_helper(tmp_path):
    (tmp_path / "outer.py").write_text(
        "from baselines.engine.kernel import kernel\n"
        "from inner import VALUE\n"
        "@kernel('int64()')\n"
        "def value(): return VALUE\n"
        "print(value())"
    )
    for value in (1, 22):
        (tmp_path / "inner.py").write_text(f"VALUE = {value}")
        assert int(subprocess.check_output([sys.executable, tmp_path / "outer.py"])) == value
