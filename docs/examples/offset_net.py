from baselines.engine.estimator import NetEstimator
from baselines.engine.layers import Head
from baselines.engine.network import Network, Outputs
from benchmark import register


class OffsetNetwork(Network):
    def __init__(self, stack):
        super().__init__(stack)
        widths = [self.settings.width] * self.settings.depth
        self.response = Head(stack, self.inputs.width, widths)
        self.offset = Head(stack, self.inputs.width, widths)

    def forward(self, x):
        response, offset = self.response(x), self.offset(x)
        return Outputs(response - offset / 2, response + offset / 2, hidden=offset)

    def extra_loss(self, outputs, batch, read):
        return self.shrinkage * outputs.hidden.var(dim=1)


@register("offset-net")
class OffsetNet(NetEstimator):
    """Shrinks the effect towards a constant."""

    network = OffsetNetwork
    search_space = {"lr": [1e-3, 3e-3, 1e-2], "shrinkage": [0.01, 0.03, 0.1]}
    shrinkage: float = 0.03
