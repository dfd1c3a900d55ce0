"""FlexTENet (Curth and van der Schaar, 2021): shared and private subspaces in every layer."""

from typing import Any

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import Linear, elu_
from baselines.engine.network import Network, Outputs, Reader
from baselines.engine.stack import Stack


class FlexTENetwork(Network):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        half, depth = max(2, self.settings.width // 2), self.settings.depth
        widths = [half] * depth + [half // 2] * depth + [1]
        reads = [self.inputs.width, *widths[:-1]]
        sizes = list(zip(reads, widths, strict=True))
        self.shared: Any = nn.ModuleList(Linear(stack, *size) for size in sizes)
        # After the first layer, a private one reads the shared units and then its own.
        self.private: Any = nn.ModuleList(
            nn.ModuleList(
                Linear(stack, n * (2 if i else 1), out) for i, (n, out) in enumerate(sizes)
            )
            for _ in range(2)
        )

    def forward(self, x: Tensor) -> Outputs:
        shared, reads = x, [x, x]
        for level, layer in enumerate(self.shared):
            shared = layer(shared)
            private = [arm[level](read) for arm, read in zip(self.private, reads, strict=True)]
            if level + 1 < len(self.shared):
                shared = elu_(shared)
                reads = [torch.cat([shared, elu_(own)], dim=2) for own in private]
        return Outputs((shared + private[0])[..., 0], (shared + private[1])[..., 0])

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        overlap = _overlap(self.private[0][0].weight, self.private[1][0].weight)
        size = torch.zeros_like(overlap)
        for arm in self.private:
            for shared, private in zip(self.shared, arm, strict=True):
                overlap = overlap + _overlap(
                    shared.weight, private.weight[:, : shared.weight.shape[1]]
                )
                size = size + private.weight.square().sum((1, 2))
        return self.orthogonality * overlap + self.private_decay / 2 * size


def _overlap(left: Tensor, right: Tensor) -> Tensor:
    return torch.bmm(left.mT, right).square().sum((1, 2))


class FlexTENet(NetEstimator):
    """Shared and per-arm layers side by side, kept orthogonal, the per-arm ones shrunk more."""

    network = FlexTENetwork
    traits = net_traits(cost=3.0)
    search_space = {**NetEstimator.search_space, "private_decay": [1e-3, 1e-2, 3e-2]}

    private_decay: float = 0.01
    orthogonality: float = 0.1
