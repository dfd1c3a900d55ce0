"""DESCN (Zhong and others, 2022): entire-space losses, and arms crossed by a pseudo effect."""

from dataclasses import field
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from baselines.engine.batches import Batch, StackRows
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head, run_together
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import SHARED, Stack
from baselines.nets.tarnet import arm_weights, keep_arm_weights, unit_rows


class DESCNetwork(Network):
    """The paper is for binary outcomes. For others the link is the identity, the loss squared."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        width, dropout = self.settings.width, self.settings.dropout
        half = max(1, width // 2)
        self.trunk = MLP(
            stack, self.inputs.width, [width] * self.settings.depth + [half], dropout=dropout
        )
        self.heads: Any = nn.ModuleList(
            Head(stack, half, [half] * self.settings.head_depth, dropout) for _ in range(4)
        )

    def prepare(self, train: StackRows) -> None:
        keep_arm_weights(self, train)

    def forward(self, x: Tensor) -> Outputs:
        hidden = unit_rows(self.trunk.forward(x))
        control, treated, assignment, effect = run_together(self.heads, hidden)
        return Outputs(control, treated, (assignment, effect))

    def loss(self, batch: Batch) -> Tensor:
        """The responses learn through the five terms alone, with no plain response loss."""
        return self.extra_loss(self.forward(self.inputs(batch)), batch, self.inputs)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        (assignment, effect), t, y = outputs.hidden, batch.treatment, batch.outcome
        chance, responses = assignment.sigmoid(), self.expected(outputs)
        # All three terms share `chance`, so they must weigh the arms alike, or the responses would
        # absorb the difference. The authors weigh only the treated in the first.
        weights = arm_weights(self, batch)
        propensity = (weights * log_loss(assignment, t)).mean(1)
        entire_treated = (weights * self._product_errors(chance * responses.treated, y * t)).mean(1)
        entire_control = (
            weights * self._product_errors((1 - chance) * responses.control, y * (1 - t))
        ).mean(1)
        cross_treated = _mean_over(self.errors(outputs.control + effect, y), t)
        cross_control = _mean_over(self.errors(outputs.treated - effect, y), 1 - t)
        return (propensity + entire_treated + cross_control) / 2 + entire_control + cross_treated

    def _product_errors(self, product: Tensor, target: Tensor) -> Tensor:
        if self.logistic:
            return log_loss(product.logit(eps=1e-6), target)
        return functional.mse_loss(product, target, reduction="none")


def _mean_over(values: Tensor, rows: Tensor) -> Tensor:
    return (values * rows).sum(1) / rows.sum(1).clamp(min=1)


class DESCN(NetEstimator):
    """Propensity, both responses and a pseudo effect, learned jointly on all rows."""

    network = DESCNetwork
    traits = net_traits(cost=3.5)

    head_depth: int = 2
    dropout: float = field(default=0.1, metadata=SHARED)
