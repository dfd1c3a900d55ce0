"""Layers whose weights have a leading member axis. Inputs are (members, rows, width)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.stack import Stack

_KERNEL_CELLS = 3 << 13
"""Below this, calling a kernel from autograd costs more than it saves."""


class Linear(nn.Module):
    """`head` marks the layers that still decay under `decay_heads_only`."""

    def __init__(
        self, stack: Stack, inputs: int, outputs: int, bias: bool = True, head: bool = False
    ) -> None:
        super().__init__()
        self.decays = head or not stack.settings.decay_heads_only
        scale = stack.each["init_scale"][:, None, None] / inputs**0.5
        self.weight = nn.Parameter(scale * stack.normal("weights", inputs, outputs))
        self.bias = nn.Parameter(torch.zeros_like(self.weight[:, :1])) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return torch.bmm(x, self.weight)
        return torch.baddbmm(self.bias, x, self.weight)


class Output(Linear):
    """One number per row, as (members, rows)."""

    def __init__(self, stack: Stack, inputs: int, head: bool = True) -> None:
        super().__init__(stack, inputs, 1, head=head)

    def forward(self, x: Tensor) -> Tensor:
        assert self.bias is not None
        if len(x) == 1:
            return super().forward(x).squeeze(2)
        return _Projection.apply(x, self.weight, self.bias)


class _Projection(torch.autograd.Function):
    """x·w + b. For a stack, one row of weights is several times quicker than one column."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        return torch.baddbmm(bias, weight.reshape(len(x), 1, -1), x.mT)[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = context.saved_tensors
        across, row = gradient.contiguous()[:, None], weight.reshape(len(x), 1, -1)
        return across.mT * row, torch.bmm(across, x).mT, across.sum(2, keepdim=True)


def elu_(x: Tensor) -> Tensor:
    """ELU, in place. One net's predictions stay with torch, to be spared numba's start-up."""
    training = x.requires_grad or len(x) > 1
    if training and x.numel() >= _KERNEL_CELLS and suits_a_kernel(x) and x.is_contiguous():
        return _CompiledELU.apply(x)
    return functional.elu_(x)


class _CompiledELU(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        from baselines.engine.elu_kernel import elu_in_place

        elu_in_place(*arrays(x.view(-1)))
        context.mark_dirty(x)
        context.save_for_backward(x)
        return x

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.elu_backward.default(gradient, 1, 1, 1, True, *context.saved_tensors)


class MLP(nn.Module):
    """Linear layers of the given widths, each followed by an ELU and, if asked, dropout."""

    def __init__(
        self,
        stack: Stack,
        inputs: int,
        widths: Sequence[int],
        head: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.stack, self.dropout = stack, dropout
        self.width = [inputs, *widths][-1]
        self.layers = nn.ModuleList(
            Linear(stack, *sizes, head=head) for sizes in pairwise([inputs, *widths])
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = self.activate(layer.forward(x))
        return x

    def activate(self, x: Tensor) -> Tensor:
        x = elu_(x)
        if not (self.dropout and self.training):
            return x
        kept = self.stack.coins("dropout", 1 - self.dropout, x.numel() // len(self.stack.active))
        return x * kept.to(x.dtype).div_(1 - self.dropout).view_as(x)


class Head(nn.Module):
    """An MLP that ends in one number per row."""

    def __init__(
        self, stack: Stack, inputs: int, widths: Sequence[int], dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.body = MLP(stack, inputs, widths, head=True, dropout=dropout)
        self.output = Output(stack, self.body.width)

    def forward(self, x: Tensor) -> Tensor:
        return self.output.forward(self.body.forward(x))


def run_together(heads: Sequence[Head], x: Tensor) -> Sequence[Tensor]:
    """Run heads of one shape on the same input, as further members, in one product per layer."""

    def joined(layers: Sequence[Any]) -> tuple[Tensor, Tensor]:
        weights, biases = [layer.weight for layer in layers], [layer.bias for layer in layers]
        return torch.stack(weights, 1).flatten(0, 1), torch.stack(biases, 1).flatten(0, 1)

    x = x[:, None].expand(-1, len(heads), -1, -1).flatten(0, 1)
    for layers in zip(*(head.body.layers for head in heads), strict=True):
        weight, bias = joined(layers)
        x = heads[0].body.activate(torch.baddbmm(bias, x, weight))
    outputs = _Projection.apply(x, *joined([head.output for head in heads]))
    return outputs.unflatten(0, (-1, len(heads))).unbind(1)


def pick_rows(x: Tensor, rows: Tensor) -> Tensor:
    """Each member's rows of `x` at its own (members, count) positions."""
    starts = torch.arange(0, len(x) * x.shape[1], x.shape[1], device=x.device)
    return x.flatten(0, 1).index_select(0, (rows + starts[:, None]).flatten()).view(*rows.shape, -1)
