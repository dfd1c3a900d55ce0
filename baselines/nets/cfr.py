"""Counterfactual regression: TARNet, plus a distance between the arms' representations."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from baselines.engine.batches import Batch
from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.estimator import net_traits
from baselines.engine.layers import pick_rows
from baselines.engine.network import Outputs, Reader
from baselines.errors import unknown_name
from baselines.nets.tarnet import TARNet, TARNetwork

_SINKHORN_STEPS = 10
_SINKHORN_SHARPNESS = 10.0
_RBF_WIDTH = 0.1
_DISTANCES = ("wasserstein", "mmd", "mmd-rbf")


class CFRNetwork(TARNetwork):
    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        treatment = batch.treatment
        if self.settings.distance == "wasserstein":
            distance = wasserstein(outputs.hidden, treatment, self.settings.backprop_transport)
        elif self.settings.distance == "mmd":
            distance = linear_mmd(outputs.hidden, treatment)
        else:
            distance = rbf_mmd(outputs.hidden, treatment)
        least, most = treatment.aminmax(dim=1)
        return self.balance * (most - least) * distance  # a batch with one arm has no distance


def linear_mmd(hidden: Tensor, treatment: Tensor) -> Tensor:
    """The squared distance between the arms' mean representations."""
    contrast = _shares(treatment) - _shares(1 - treatment)
    return torch.bmm(contrast[:, None], hidden).square().sum((1, 2))


def rbf_mmd(hidden: Tensor, treatment: Tensor) -> Tensor:
    """The unbiased squared MMD under a Gaussian kernel: no row is paired with itself."""
    kernel = torch.exp(-_squared_distances(hidden, hidden) / _RBF_WIDTH**2)
    arms = torch.stack([treatment, 1 - treatment], dim=1)
    others = 1 - torch.eye(hidden.shape[1], device=hidden.device)
    sums, pairs = (arms @ matrix @ arms.mT for matrix in (kernel * others, others))
    means = sums / pairs.clamp(min=1)
    return means[:, 0, 0] + means[:, 1, 1] - 2 * means[:, 0, 1]


def wasserstein(hidden: Tensor, treatment: Tensor, backprop_transport: bool) -> Tensor:
    """The authors' Sinkhorn approximation, with one dummy point added to each arm."""
    (treated, in_treated), (control, in_control) = _arms(hidden, treatment)
    if suits_a_kernel(hidden) and not backprop_transport:
        return _CompiledTransport.apply(treated, control, in_treated, in_control)
    distances = _Distances.apply(treated, control)
    with torch.no_grad():
        # Row vectors throughout: (members, 1, points). Padding rows have no mass.
        a, b = _shares(in_treated)[:, None], _shares(in_control)[:, None]
        mean = torch.bmm(torch.bmm(a, distances), b.mT)
        sharpness = _SINKHORN_SHARPNESS / mean.clamp_(min=1e-10)
        farthest = ((distances * in_control[:, None]).amax(2) * in_treated).amax(1)
        a, b = (functional.pad(shares, (0, 1), value=1).div_(2) for shares in (a, b))
    cost = functional.pad(distances, (0, 1, 0, 1))
    with torch.no_grad():
        cost[:, -1, :-1] = cost[:, :-1, -1] = farthest[:, None]
    with torch.set_grad_enabled(backprop_transport and torch.is_grad_enabled()):
        kernel = (-math.log2(math.e) * sharpness * cost).exp2_() + 1e-6
        scale, transposed = a, kernel.mT
        for _ in range(_SINKHORN_STEPS):
            scale = a / torch.bmm(b / torch.bmm(scale, kernel), transposed)
        twice_transport = (2 * scale).mT * (b / torch.bmm(scale, kernel)) * kernel
    return torch.bmm(twice_transport.flatten(1)[:, None], cost.flatten(1)[:, None].mT)[:, 0, 0]


def _arms(hidden: Tensor, treatment: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Each arm's rows, padded to the stack's largest count, and which of them are real."""
    if not treatment.is_cpu:  # counting would stall a GPU
        return [(hidden, treatment), (hidden, 1 - treatment)]
    arm, order = treatment.to(torch.uint8).sort(dim=1, stable=True)
    counts, size = arm.sum(1).tolist(), arm.shape[1]
    treated, control = slice(size - max(*counts, 1), None), slice(max(size - min(counts), 1))
    ordered, arm = pick_rows(hidden, order), arm.to(hidden.dtype)
    return [(ordered[:, treated], arm[:, treated]), (ordered[:, control], 1 - arm[:, control])]


def _shares(member: Tensor) -> Tensor:
    return member / member.sum(1, keepdim=True).clamp(min=1)


class _Distances(torch.autograd.Function):
    """Distances between two sets of rows, with the gradient written out to save passes."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        distances = _squared_distances(left, right).clamp_(min=1e-10).sqrt_()
        context.save_for_backward(left, right, distances)
        return distances

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        left, right, distances = context.saved_tensors
        pulls = gradient / functional.threshold(distances, 2e-5, math.inf)  # clamped ones are flat
        return _slopes(left, right, pulls)


class _CompiledTransport(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, *real: Tensor) -> Tensor:
        from baselines.nets.sinkhorn_kernel import transport

        pairs, totals = _squared_distances(left, right), torch.empty(len(left))
        transport(*arrays(pairs, *real, totals), _SINKHORN_SHARPNESS, _SINKHORN_STEPS)
        context.save_for_backward(left, right, pairs)
        return totals

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        left, right, pulls = context.saved_tensors
        return *_slopes(left, right, pulls * gradient[:, None, None]), None, None


def _slopes(left: Tensor, right: Tensor, pulls: Tensor) -> tuple[Tensor, ...]:
    """The gradient of both sets of rows, given each pair's gradient over its distance."""
    return tuple(
        (own * weights.sum(2, keepdim=True)).baddbmm_(weights, other, alpha=-1)
        for own, other, weights in ((left, right, pulls), (right, left, pulls.mT))
    )


def _squared_distances(left: Tensor, right: Tensor) -> Tensor:
    lengths = (left * left).sum(2)[:, :, None] + (right * right).sum(2)[:, None]
    return lengths.baddbmm_(left, right.mT, alpha=-2)


class CFR(TARNet):
    """TARNet with a penalty on the distance between the arms' representations."""

    network = CFRNetwork
    traits = net_traits(cost=2.5, kernels=["baselines.nets.sinkhorn_kernel"])
    search_space = {**TARNet.search_space, "balance": [0.01, 0.03, 0.1, 0.3, 1.0]}

    distance: str = "wasserstein"
    balance: float = 0.1
    """The paper's α."""
    backprop_transport: bool = False

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.distance not in _DISTANCES:
            raise unknown_name("distance", self.distance, _DISTANCES)
