"""SNet (Curth and van der Schaar, 2021): five representations, by what each feature predicts."""

from typing import Any

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import Stack


class FiveFactorNetwork(Network):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        wide = max(2, self.settings.width // 2)
        narrow, depth = wide // 2, self.settings.depth
        # Confounders, instruments, shared outcome factors, and one factor per arm.
        self.encoders: Any = nn.ModuleList(
            MLP(stack, self.inputs.width, [width] * depth)
            for width in (wide, wide, narrow, narrow, narrow)
        )
        self.control = Head(stack, wide + 2 * narrow, [wide] * 2)
        self.treated = Head(stack, wide + 2 * narrow, [wide] * 2)
        self.propensity = Head(stack, 2 * wide, [wide] * 2)

    def forward(self, x: Tensor) -> Outputs:
        confounders, instruments, shared, control, treated = (e(x) for e in self.encoders)
        return Outputs(
            self.control(torch.cat([confounders, shared, control], dim=2)),
            self.treated(torch.cat([confounders, shared, treated], dim=2)),
            torch.cat([confounders, instruments], dim=2),
        )

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        assignment = log_loss(self.propensity(outputs.hidden), batch.treatment).mean(1)
        use = torch.stack([encoder.layers[0].weight.abs().sum(2) for encoder in self.encoders])
        over_pairs = (use.sum(0).square() - use.square().sum(0)).sum(1) / 2
        return assignment + self.orthogonality * over_pairs


class SNet(NetEstimator):
    """Five encoders that are pushed to use different features."""

    network = FiveFactorNetwork
    traits = net_traits(cost=3.0)
    search_space = {**NetEstimator.search_space, "orthogonality": [1e-4, 1e-3, 1e-2]}

    orthogonality: float = 0.01
