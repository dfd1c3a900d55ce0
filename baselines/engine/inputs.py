"""A net's first step: from a batch's numbers and codes to one matrix."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from baselines.engine.batches import Batch
from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.stack import Stack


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
            starts = [0, *accumulate(layout.level_counts)][:-1]
            self._starts = torch.tensor(starts, device=stack.device)
            table = 0.2 * stack.normal("weights", sum(layout.level_counts), size)
            table[:, starts] = 0  # an unseen level says nothing
            self.weight = nn.Parameter(table.flatten(1))

    def forward(self, batch: Batch) -> Tensor:
        if self.weight is None:
            return batch.numbers
        table = self.weight.unflatten(1, (-1, self._size))
        # A fitted net stays with torch, which checks a loaded model's codes and needs no numba.
        only_embeddings_learn = self.weight.requires_grad and not batch.numbers.requires_grad
        if only_embeddings_learn and suits_a_kernel(batch.numbers):
            return _CompiledInputs.apply(batch.numbers, batch.codes, self._starts, table)
        levels = (batch.codes + self._starts).flatten(1)
        embedded = table.gather(1, levels[..., None].expand(-1, -1, self._size))
        return torch.cat([batch.numbers, embedded.view(*batch.codes.shape[:2], -1)], dim=2)


class _CompiledInputs(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, numbers: Tensor, codes: Tensor, starts: Tensor, table: Tensor
    ) -> Tensor:
        from baselines.engine.embedding_kernel import write_inputs

        inputs = torch.empty(*numbers.shape[:2], numbers.shape[2] + len(starts) * table.shape[2])
        write_inputs(*arrays(numbers, codes, starts, table, inputs))
        context.places, context.shape = (codes, starts), table.shape
        return inputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[None, None, None, Tensor]:
        from baselines.engine.embedding_kernel import add_slopes

        slopes = torch.zeros(context.shape)
        add_slopes(*arrays(*context.places, slopes, gradient))
        return None, None, None, slopes
