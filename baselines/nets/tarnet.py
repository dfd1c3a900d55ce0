"""TARNet (Shalit, Johansson and Sontag, 2017): a shared representation, and a head per arm."""

from typing import ClassVar

from torch import Tensor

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
        hidden = self.represent(x)
        return Outputs(self.control.forward(hidden), self.treated.forward(hidden), hidden)


class TARNetwork(TwoHeadedNetwork):
    def represent(self, x: Tensor) -> Tensor:
        return unit_rows(self.trunk.forward(x))

    def prepare(self, train: StackRows) -> None:
        self.constant("treated_share", train.targets[..., 0].mean(1, keepdim=True))

    def response_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        errors = self.errors(outputs.observed(batch.treatment), batch.outcome)
        return (arm_weights(batch.treatment, self.treated_share) * errors).mean(1)


def unit_rows(x: Tensor) -> Tensor:
    return x * (x * x).sum(2, keepdim=True).clamp(min=1e-10).rsqrt()


def arm_weights(treatment: Tensor, treated_share: Tensor) -> Tensor:
    """Weights under which each arm counts for half."""
    return 0.5 / (1 - treated_share).lerp(treated_share, treatment)


class TARNet(NetEstimator):
    """A shared representation of unit length, with one head per arm."""

    network: ClassVar[type[Network]] = TARNetwork
    traits = net_traits(cost=1.5)

    head_depth: int = 2
