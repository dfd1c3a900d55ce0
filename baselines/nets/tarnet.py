"""TARNet (Shalit, Johansson and Sontag, 2017): a shared representation, and a head per arm."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from baselines.engine.batches import Batch, StackRows
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head
from baselines.engine.network import Network, Outputs
from baselines.engine.stack import Stack


class TwoHeadedNetwork(Network):
    """A trunk and two heads of half its width. `hidden` is the representation."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        width = self.settings.width
        self.trunk = MLP(stack, self.inputs.width, [width] * self.settings.depth)
        widths = [max(1, width // 2)] * self.settings.head_depth
        self.control, self.treated = Head(stack, width, widths), Head(stack, width, widths)

    def represent(self, x: Tensor) -> Tensor:
        return self.trunk.forward(x)

    def forward(self, x: Tensor) -> Outputs:
        return self.respond(self.represent(x))

    def respond(self, hidden: Tensor) -> Outputs:
        return Outputs(self.control.forward(hidden), self.treated.forward(hidden), hidden)


class TARNetwork(TwoHeadedNetwork):
    def represent(self, x: Tensor) -> Tensor:
        return unit_rows(self.trunk.forward(x))

    def prepare(self, train: StackRows) -> None:
        keep_arm_weights(self, train)

    def response_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        errors = self.errors(outputs.observed(batch.treatment), batch.outcome)
        return (arm_weights(self, batch) * errors).mean(1)


def unit_rows(x: Tensor) -> Tensor:
    return _UnitRows.apply(x)


class _UnitRows(torch.autograd.Function):
    """`functional.normalize`, in under half the passes."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        scale = torch.linalg.vector_norm(x, dim=2, keepdim=True).clamp_(min=1e-5).reciprocal_()
        unit = x * scale
        context.save_for_backward(unit, scale)
        return unit

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        unit, scale = context.saved_tensors
        along = (gradient * unit).sum(2, keepdim=True)
        return torch.addcmul(gradient, unit, along, value=-1).mul_(scale)


def keep_arm_weights(network: Network, train: StackRows) -> None:
    """Learn the weights under which each arm counts for half."""
    share = train.targets[..., 0].mean(1, keepdim=True)
    network.constant("control_arm_weight", 0.5 / (1 - share))
    network.constant("treated_arm_weight", 0.5 / share)


def arm_weights(network: Network, batch: Batch) -> Tensor:
    return torch.lerp(network.control_arm_weight, network.treated_arm_weight, batch.treatment)


class TARNet(NetEstimator):
    """A shared representation of unit length, with one head per arm."""

    network: ClassVar[type[Network]] = TARNetwork
    traits = net_traits(cost=1.5)

    head_depth: int = 2
