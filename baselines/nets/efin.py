"""EFIN (Liu and others, 2023): attention among features, and between them and the treatment."""

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head, Linear, Output
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import Stack

_PAIRS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 28}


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
        vectors = self.vectors[:, 0]
        control = self.control.forward(self._self_attention(x).flatten(2))
        # The gate is linear in a token, so it maps each column's vector once, not each row's token.
        gates = torch.addcmul(
            self.gate.bias[:, None], x[..., None], torch.bmm(vectors, self.gate.weight)[:, None]
        )
        # With one treatment, its term adds the same to every token's score and leaves the softmax.
        scores = self.attention.forward(gates.sigmoid_().flatten(1, 2)).view_as(x)
        hidden = self.uplift_body.forward(torch.bmm(scores.softmax(2) * x, vectors))
        return Outputs(control, control.detach() + self.uplift.forward(hidden), hidden)

    def _self_attention(self, x: Tensor) -> Tensor:
        """Return (members, rows, tokens, size), a few rows at a time: pairs of tokens are many."""
        vectors = self.vectors[:, 0]
        scales = (torch.bmm(x * x, vectors * vectors) + 1e-6).rsqrt()
        members, _, tokens = x.shape
        rows = max(1, _PAIRS_AT_ONCE[x.device.type] // (members * tokens**2))
        attended = []
        for values, scale in zip(x.split(rows, dim=1), scales.split(rows, dim=1), strict=True):
            unit = values[..., None] * self.vectors * scale[:, :, None]
            query, key, value = (
                layer.forward(unit.flatten(1, 2)).view(-1, *unit.shape[2:])
                for layer in (self.query, self.key, self.value)
            )
            affinity = torch.bmm(query / unit.shape[3] ** 0.5, key.mT)
            attended.append(torch.bmm(affinity.sigmoid_().softmax(2), value).view_as(unit))
        return torch.cat(attended, dim=1)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        """The intervention constraint: the uplift's features are trained on the inverted arm."""
        return log_loss(self.assignment(outputs.hidden), 1 - batch.treatment).mean(1)


class EFIN(NetEstimator):
    """Self-attention for the control response, and treatment-aware attention for the uplift."""

    network = EFINetwork
    traits = net_traits(cost=30.0, max_rows=100_000)

    token_width: int = 16
