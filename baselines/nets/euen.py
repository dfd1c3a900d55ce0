"""EUEN (Ke and others, 2021): one tower for the control response, one for the uplift itself."""

from torch import Tensor

from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import Head
from baselines.engine.network import Network, Outputs
from baselines.engine.stack import Stack


class EUENetwork(Network):
    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.logistic = False
        widths = [max(1, self.settings.width >> layer) for layer in range(self.settings.depth)]
        self.control = Head(stack, self.inputs.width, widths)
        self.uplift = Head(stack, self.inputs.width, widths)

    def forward(self, x: Tensor) -> Outputs:
        control = self.control(x)
        # As in the authors' code, treated rows do not train the control tower.
        return Outputs(control, control.detach() + self.uplift(x))


class EUEN(NetEstimator):
    """Separate towers for the control response and the uplift."""

    network = EUENetwork
    traits = net_traits(cost=1.3)

    depth: int = 3
