"""Layers whose weights have a leading member axis. Inputs are (members, rows, width)."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from baselines.engine.batches import Batch
from baselines.engine.stack import Stack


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
        return _Projection.apply(x, self.weight, self.bias)


class _Projection(torch.autograd.Function):
    """x·w + b. BLAS is several times quicker with one row of weights than with one column."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        row = weight.reshape(len(weight), 1, -1)
        context.save_for_backward(x, row)
        return torch.baddbmm(bias, row, x.mT)[:, 0]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, row = context.saved_tensors
        across = gradient.contiguous()[:, None]
        return across.mT * row, torch.bmm(across, x).mT, across.sum(2, keepdim=True)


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
            x = functional.elu_(layer.forward(x))
            if self.dropout and self.training:
                kept = self.stack.uniform("dropout", *x.shape[1:]) >= self.dropout
                x = x * (kept / (1 - self.dropout))
        return x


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


class Inputs(nn.Module):
    """A batch as one matrix: numbers, was-missing flags, then each text feature's embedding."""

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        layout, size = stack.layout, stack.settings.embedding_width
        texts = len(layout.level_counts)
        self.width = layout.numeric + len(layout.flagged) + size * texts
        self.owners = torch.tensor(
            [*range(layout.numeric), *layout.flagged]
            + [layout.numeric + text for text in range(texts) for _ in range(size)],
            device=stack.device,
        )
        """The feature behind each column."""
        self.weight = None
        if texts:
            self.decays = not stack.settings.decay_heads_only
            self._size = size
            starts = torch.tensor([0, *accumulate(layout.level_counts)][:-1], device=stack.device)
            self._offsets = starts[:, None] * size + torch.arange(size, device=stack.device)
            table = 0.2 * stack.normal("weights", sum(layout.level_counts), size)
            table[:, starts] = 0  # an unseen level says nothing
            self.weight = nn.Parameter(table.flatten(1))

    def forward(self, batch: Batch) -> Tensor:
        if self.weight is None:
            return batch.numbers
        # Gathering single numbers has a much quicker gradient than an embedding look-up.
        cells = torch.add(self._offsets, batch.codes.long()[..., None], alpha=self._size)
        embedded = self.weight.gather(1, cells.flatten(1)).view(*cells.shape[:2], -1)
        return torch.cat([batch.numbers, embedded], dim=2)
