"""EFIN (Liu and others, 2023): attention among features, and between them and the treatment."""

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head, Linear, Output
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import Stack


class EFINetwork(Network):
    """Each input column is a token: its value times a learned vector."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.logistic = False
        size, width, tokens = self.settings.token_width, self.settings.width, self.inputs.width
        narrowing = [width, max(1, width // 2), max(1, width // 4)]
        self.vectors = nn.Parameter(stack.normal("weights", 1, tokens, size))
        self.query, self.key, self.value = (Linear(stack, size, size) for _ in range(3))
        self.control = Head(stack, tokens * size, narrowing)
        self.gate, self.attention = Linear(stack, size, size), Output(stack, size)
        self.uplift_body = MLP(stack, size, narrowing)
        self.uplift, self.assignment = (Output(stack, narrowing[-1]) for _ in range(2))

    def forward(self, x: Tensor) -> Outputs:
        tokens = x[..., None] * self.vectors  # (members, rows, tokens, size)
        control = self.control(self._self_attention(tokens).flatten(2))
        # With one treatment, its term adds the same to every token's score and leaves the softmax.
        scores = self.attention(self.gate(tokens.flatten(1, 2)).sigmoid()).view_as(x)
        hidden = self.uplift_body(torch.bmm(scores.softmax(2) * x, self.vectors[:, 0]))
        return Outputs(control, control.detach() + self.uplift(hidden), hidden)

    def _self_attention(self, tokens: Tensor) -> Tensor:
        unit = (tokens * ((tokens * tokens).sum(2, keepdim=True) + 1e-6).rsqrt()).flatten(1, 2)
        query, key, value = (f(unit).view_as(tokens) for f in (self.query, self.key, self.value))
        affinity = (query / tokens.shape[-1] ** 0.5) @ key.mT
        return affinity.sigmoid().softmax(3) @ value

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        """The intervention constraint: the uplift's features are trained on the inverted arm."""
        return log_loss(self.assignment(outputs.hidden), 1 - batch.treatment).mean(1)


class EFIN(NetEstimator):
    """Self-attention for the control response, and treatment-aware attention for the uplift."""

    network = EFINetwork
    traits = net_traits(cost=30.0, max_rows=100_000)

    token_width: int = 16
