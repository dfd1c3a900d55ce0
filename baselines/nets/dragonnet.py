"""Dragonnet (Shi, Blei and Veitch, 2019): a propensity head and targeted regularisation."""

from dataclasses import field, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import Output
from baselines.engine.network import Outputs, Phase, Reader
from baselines.engine.stack import SHARED, Stack
from baselines.nets.tarnet import TwoHeadedNetwork


class DragonNetwork(TwoHeadedNetwork):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.propensity = Output(stack, self.settings.width, head=False)
        self.epsilon = nn.Parameter(0.05 * stack.normal("weights", 1))
        if self.settings.trunk_sd:
            for layer in self.trunk.layers:
                weight = layer.get_parameter("weight")
                weight.data = self.settings.trunk_sd * stack.normal("weights", *weight.shape[1:])

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        chance = self.propensity.forward(outputs.hidden).sigmoid()
        treatment = batch.treatment
        observed_chance = torch.lerp(1 - chance, chance, treatment)
        assignment = -torch.log((observed_chance + 0.001) / 1.002).mean(1)
        return self.propensity_weight * assignment + self.targeted * self.targeted_loss(
            self.expected(outputs).observed(treatment), observed_chance, batch
        )

    def targeted_loss(self, response: Tensor, observed_chance: Tensor, batch: Batch) -> Tensor:
        """The error left after moving the response by ε along t/g − (1 − t)/(1 − g)."""
        direction = (2 * batch.treatment - 1) * 1.02 / (observed_chance + 0.01)
        moved = torch.addcmul(response, self.epsilon, direction)
        return functional.mse_loss(moved, batch.outcome, reduction="none").mean(1)

    def phases(self) -> list[Phase]:
        (adam,) = super().phases()
        if not self.settings.sgd_epochs:
            return [adam]
        epochs, patience = self.settings.sgd_epochs, self.settings.sgd_patience
        sgd = Phase("nesterov", self.sgd_lr, epochs, patience, halve_after=5)
        return [replace(adam, halve_after=5), sgd]


class Dragonnet(NetEstimator):
    """A trunk that also predicts the treatment, with targeted regularisation."""

    network = DragonNetwork
    traits = net_traits(cost=1.5)
    search_space = {**NetEstimator.search_space, "propensity_weight": [0.1, 0.3, 1.0]}

    head_depth: int = 2
    propensity_weight: float = 1.0
    targeted: float = 1.0
    trunk_sd: float = field(default=0.0, metadata=SHARED)
    """If set, the trunk's weights start with this spread at any fan-in, as the authors' do."""
    sgd_epochs: int = 0
    """The authors' second phase. It is off by default, where every net gets equal epochs."""
    sgd_patience: int = 40
    sgd_lr: float = 6.4e-4
    """The authors' 1e-5 is for a loss summed over 64 rows; ours is a mean."""
