"""EFIN (Liu and others, 2023): attention among features, and between them and the treatment."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from baselines.engine.batches import Batch
from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.estimator import NetEstimator, net_traits
from baselines.engine.layers import MLP, Head, Linear, Output
from baselines.engine.network import Network, Outputs, Reader, log_loss
from baselines.engine.stack import Stack

_PAIRS_AT_ONCE = {"cpu": 1 << 18, "cuda": 1 << 28}
_KERNEL_MOST_SIZE = 16
_KERNEL_LEAST_TOKENS = 48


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
        self.control = Head(stack, tokens * size, narrowing)
        self.gate, self.attention = Linear(stack, size, size), Output(stack, size)
        self.uplift_body = MLP(stack, size, narrowing)
        self.uplift, self.assignment = (Output(stack, narrowing[-1]) for _ in range(2))

    def forward(self, x: Tensor) -> Outputs:
        vectors = self.vectors[:, 0]
        control = self.control.forward(self._self_attention(x).flatten(2))
        # The gate is linear in a token, so it maps each column's vector once, not each row's token.
        assert self.gate.bias is not None
        gates = torch.addcmul(
            self.gate.bias[:, None], x[..., None], torch.bmm(vectors, self.gate.weight)[:, None]
        )
        # With one treatment, its term adds the same to every token's score and leaves the softmax.
        scores = self.attention.forward(gates.sigmoid_().flatten(1, 2)).view_as(x)
        hidden = self.uplift_body.forward(torch.bmm(scores.softmax(2) * x, vectors))
        return Outputs(control, control.detach() + self.uplift.forward(hidden), hidden)

    def _self_attention(self, x: Tensor) -> Tensor:
        """Return (members, rows, tokens, size). Until then tokens are last, which vectorises."""
        vectors, size = self.vectors[:, 0].mT.contiguous(), self.settings.token_width
        scales = (torch.bmm(vectors * vectors, (x * x).mT) + 1e-6).rsqrt()
        unit = x[:, None] * vectors[:, :, None] * scales[..., None]
        layers: Any = self.query, self.key, self.value
        query, key, value = layers
        weight = torch.cat([query.weight / size**0.5, key.weight, value.weight], dim=2)
        bias = torch.cat([query.bias / size**0.5, key.bias, value.bias], dim=2)
        maps = torch.baddbmm(bias.mT, weight.mT, unit.flatten(2))
        return gated_attention(maps.view(len(x), 3, *unit.shape[1:]))

    def extra_loss(self, outputs: Outputs, batch: Batch, read: Reader) -> Tensor:
        """The intervention constraint: the uplift's features are trained on the inverted arm."""
        return log_loss(self.assignment(outputs.hidden), 1 - batch.treatment).mean(1)


def gated_attention(maps: Tensor) -> Tensor:
    """softmax(σ(q·k))·v, for q, k and v given as (members, 3, size, rows, tokens)."""
    members, _, size, _, tokens = maps.shape
    if suits_a_kernel(maps) and size <= _KERNEL_MOST_SIZE and tokens >= _KERNEL_LEAST_TOKENS:
        return _CompiledAttention.apply(maps)
    rows = max(1, _PAIRS_AT_ONCE[maps.device.type] // (members * tokens**2))
    pieces = (piece.permute(1, 0, 3, 4, 2) for piece in maps.split(rows, dim=3))
    return torch.cat([(q @ k.mT).sigmoid().softmax(3) @ v for q, k, v in pieces], dim=1)


class _CompiledAttention(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor) -> Tensor:
        from baselines.nets.attention_kernel import attend

        members, _, size, rows, tokens = maps.shape
        out, totals = torch.empty(members, rows, tokens, size), torch.empty(members, rows, tokens)
        attend(*arrays(maps, out, totals))
        context.save_for_backward(maps, out, totals)
        return out

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> Tensor:
        from baselines.nets.attention_kernel import attend_backward

        result = torch.empty(context.saved_tensors[0].shape)
        attend_backward(*arrays(*context.saved_tensors, gradient, result))
        return result


class EFIN(NetEstimator):
    """Self-attention for the control response, and treatment-aware attention for the uplift."""

    network = EFINetwork
    traits = net_traits(cost=15.0, max_rows=100_000, kernels=["baselines.nets.attention_kernel"])

    token_width: int = 16
