"""EFIN (Liu and others, 2023): attention among features, and between them and the treatment."""

from typing import Any

import torch
from torch import Tensor, nn

from baselines.engine.batches import Batch
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head, Linear, Output, elu_
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import Stack

_PAIRS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 28}


class EFINetwork(Network):
    """Each input column is a token: its value times a learned vector."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.logistic = False
        size, width, tokens = self.settings.token_width, self.settings.width, self.inputs.width
        self.row_cost = max(1, tokens * size // width // 2)
        narrowing = [width, max(1, width // 2), max(1, width // 4)]
        self.vectors = nn.Parameter(stack.normal("weights", 1, tokens, size))
        self.query, self.key, self.value = (Linear(stack, size, size) for _ in range(3))
        self.control: Any = Head(stack, tokens * size, narrowing)
        self.gate, self.attention = Linear(stack, size, size), Output(stack, size)
        self.uplift_body = MLP(stack, size, narrowing)
        self.uplift, self.assignment = (Output(stack, narrowing[-1]) for _ in range(2))

    def forward(self, x: Tensor) -> Outputs:
        control = self._control_response(self._self_attention(x))
        shares = self._token_scores(x).softmax(2)
        hidden = self.uplift_body.forward(torch.bmm(shares * x, self.vectors[:, 0]))
        return Outputs(control, control.detach() + self.uplift.forward(hidden), hidden)

    def _token_scores(self, x: Tensor) -> Tensor:
        """With one treatment, its term adds the same to every score and leaves the softmax."""
        gate: Any = self.gate
        attention: Any = self.attention
        # The gate is linear in a token, so it maps each column's vector once, not each row's token.
        slopes = torch.bmm(gate.weight.mT, self.vectors[:, 0].mT)
        gates = torch.addcmul(gate.bias.mT[..., None], x[:, None], slopes[:, :, None])
        scores = torch.baddbmm(attention.bias, attention.weight.mT, gates.sigmoid_().flatten(2))
        return scores.view_as(x)

    def _self_attention(self, x: Tensor) -> Tensor:
        """Return (members, rows, size, tokens). With tokens last, every step vectorises."""
        vectors, size = self.vectors[:, 0].mT.contiguous(), self.settings.token_width
        scales = (torch.bmm(x * x, (vectors * vectors).mT) + 1e-6).rsqrt()
        unit = x[:, :, None] * vectors[:, None] * scales[..., None]
        layers: Any = self.query, self.key, self.value
        query, key, value = layers
        weight = torch.cat([query.weight / size**0.5, key.weight, value.weight], dim=2)
        bias = torch.cat([query.bias / size**0.5, key.bias, value.bias], dim=2)
        return gated_attention(unit, weight, bias)

    def _control_response(self, attended: Tensor) -> Tensor:
        """The head reads token after token, and its weights are fewer to reorder than the rows."""
        first, *rest = self.control.body.layers
        by_size = first.weight.unflatten(1, (-1, attended.shape[2])).transpose(1, 2).flatten(1, 2)
        hidden = elu_(torch.baddbmm(first.bias, attended.flatten(2), by_size))
        for layer in rest:
            hidden = elu_(layer.forward(hidden))
        return self.control.output.forward(hidden)

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        """The intervention constraint: the uplift's features are trained on the inverted arm."""
        return log_loss(self.assignment(outputs.hidden), 1 - batch.treatment).mean(1)


def gated_attention(unit: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """softmax(σ(q·k))·v, where [q, k, v] = unitᵀ·weight + bias.

    `unit` and the result are (members, rows, size, tokens).
    """
    members, _, size, tokens = unit.shape
    attended = []
    for piece in unit.mT.split(
        max(1, _PAIRS_AT_ONCE[unit.device.type] // (members * tokens**2)), 1
    ):
        maps = torch.baddbmm(bias, piece.flatten(1, 2), weight)
        query, key, value = maps.view(members, -1, tokens, 3, size).unbind(3)
        attended.append((query @ key.mT).sigmoid().softmax(3) @ value)
    return torch.cat([piece.mT for piece in attended], dim=1)


class EFIN(NetEstimator):
    """Self-attention for the control response, and treatment-aware attention for the uplift."""

    network = EFINetwork
    traits = net_traits(cost=30.0, max_rows=100_000)

    token_width: int = 16
