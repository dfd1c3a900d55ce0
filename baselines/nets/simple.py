"""S-NN, T-NN and TO-NN: the three plain ways to learn uplift with an MLP."""

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch, StackRows
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import Head, Linear, elu_
from baselines.engine.network import Network, Outputs
from baselines.engine.stack import Stack


class SNetwork(Network):
    """One MLP f(x, t). The treatment enters the first layer, so both arms share its product."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        width = self.settings.width
        self.first = Linear(stack, self.inputs.width, width)
        # As one input among many it would start so small that the net stays additive in t.
        start = self.init_scale[:, None, None]
        self.treatment_weight = nn.Parameter(start * stack.normal("weights", 1, width))
        self.rest = Head(stack, width, [width] * (self.settings.depth - 1))

    def prepare(self, train: StackRows) -> None:
        """Start at the outcome's rate, or a common treatment would serve as the intercept."""
        if self.logistic:
            assert self.rest.output.bias is not None
            rate = train.targets[..., 1].mean(1)
            self.rest.output.bias.data += rate.logit(eps=1e-4)[:, None, None]

    def forward(self, x: Tensor) -> Outputs:
        untreated = self.first.forward(x)
        both = torch.cat([untreated, untreated + self.treatment_weight], dim=1)
        control, treated = self.rest.forward(elu_(both)).chunk(2, dim=1)
        return Outputs(control, treated)

    def loss(self, batch: Batch) -> Tensor:
        """The response loss, at half the work: only the observed arm is evaluated."""
        hidden = self.first.forward(self.inputs.forward(batch))
        hidden = hidden.baddbmm_(batch.treatment.contiguous()[..., None], self.treatment_weight)
        return self.errors(self.rest.forward(elu_(hidden)), batch.outcome).mean(1)

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch)


class TNetwork(Network):
    """An independent MLP per arm."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        widths = [self.settings.width] * self.settings.depth
        self.control = Head(stack, self.inputs.width, widths)
        self.treated = Head(stack, self.inputs.width, widths)

    def forward(self, x: Tensor) -> Outputs:
        return Outputs(self.control.forward(x), self.treated.forward(x))


class TransformedOutcomeNetwork(Network):
    """One MLP fitted to y*, whose output is the uplift itself."""

    needs_propensity = True
    gives_responses = False

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.logistic = False
        self.uplift = Head(stack, self.inputs.width, [self.settings.width] * self.settings.depth)

    def forward(self, x: Tensor) -> Outputs:
        uplift = self.uplift.forward(x)
        return Outputs(torch.zeros_like(uplift), uplift)

    def response_loss(self, outputs: Outputs, batch: Batch) -> Tensor:
        return self.errors(outputs.treated, batch.transformed_outcome).mean(1)


class SNN(NetEstimator):
    """S-learner as a net: one MLP of the features and the treatment."""

    network = SNetwork


class TNN(NetEstimator):
    """T-learner as a net: one MLP per arm."""

    network = TNetwork
    traits = net_traits(cost=1.5)


class TONN(NetEstimator):
    """One MLP fitted to the transformed outcome."""

    network = TransformedOutcomeNetwork
