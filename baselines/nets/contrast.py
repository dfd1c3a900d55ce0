"""CITE's projection head and its InfoNCE loss."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from baselines.engine.compiled import arrays, suits_a_kernel
from baselines.engine.layers import pick_rows

_TEMPERATURE = 0.1


class Picks(NamedTuple):
    """Positions, as (members, count). There are as many negatives and positives as anchors."""

    negatives: Tensor
    """Among the rows that follow the anchors."""
    central: Tensor
    """Among the anchors."""
    positives: Tensor
    """Among `central`."""


def contrastive_loss(hidden: Tensor, expand: Tensor, reduce: Tensor, picks: Picks) -> Tensor:
    """Each anchor must pick its own positive out from among the shared negatives.

    `hidden` has the anchors, and then the rows that the negatives come from.
    """
    if suits_a_kernel(hidden):
        return _CompiledContrast.apply(hidden, expand, reduce, picks)
    size, expanded = picks.positives.shape[1], torch.bmm(hidden, expand)
    others = torch.cat([size + picks.negatives, picks.central.gather(1, picks.positives)], dim=1)
    groups = torch.cat([expanded[:, :size], pick_rows(expanded, others)], dim=1).mT
    reduced = torch.bmm(reduce.mT, _batch_norm(groups, size).relu().flatten(2))
    anchors, negatives, positives = _batch_norm(reduced, size).unbind(2)
    own = (anchors * positives).sum(1)[..., None]
    logits = torch.cat([own, torch.bmm(anchors.mT, negatives)], dim=2) / _TEMPERATURE
    return -logits.log_softmax(2)[..., 0].mean(1)


def _batch_norm(x: Tensor, size: int) -> Tensor:
    """Cut (members, units, rows) into groups of `size` rows, and standardise each by itself.

    With rows last, that is one fused layer norm. It runs in training only, so keeps no statistics.
    """
    return functional.layer_norm(x.unflatten(2, (-1, size)), (size,))


class _CompiledContrast(torch.autograd.Function):
    """A loss is one number, so its gradient is worked out at once, while all is in the cache."""

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, expand: Tensor, reduce: Tensor, picks: Picks
    ) -> Tensor:
        from baselines.nets import contrast_kernel as kernels

        negatives, central, positives = arrays(*picks)
        (members, size), known = positives.shape, hidden.shape[1]
        edges = 0, size, known, known + central.shape[1]
        places = np.arange(edges[3])[None].repeat(members, axis=0)
        rows = np.concatenate([places[:, :known], central], axis=1)
        shares = np.empty(rows.shape, np.float32)
        kernels.tally(negatives, positives, shares, edges)

        def normalised(x: Tensor, rows: Any, floor: float) -> tuple[Tensor, tuple[Any, ...]]:
            moments = np.empty((members, 3, 2, x.shape[2]), np.float32)
            inputs = x.numpy(), rows, shares, edges, floor, moments
            out = torch.empty(*rows.shape, x.shape[2])
            kernels.normalise(*inputs, out.numpy())
            return out, inputs

        expanded = torch.bmm(hidden, expand)
        active, first_norm = normalised(expanded, rows, 0.0)
        reduced = torch.bmm(active, reduce)
        projected, second_norm = normalised(reduced, places, -math.inf)
        anchors, rivals = projected[:, :size], projected[:, size:known]
        pairs = torch.bmm(rivals, anchors.mT)

        # From here on, `pairs`, `reduced` and `expanded` in turn become their own gradients.
        slopes, losses = torch.empty_like(projected), torch.empty(members)
        results = pairs.numpy(), slopes.numpy(), losses.numpy()
        kernels.info_nce(projected.numpy(), positives, shares, edges, 1 / _TEMPERATURE, *results)
        slopes[:, :size].add_(torch.bmm(pairs.mT, rivals))
        slopes[:, size:known] = torch.bmm(pairs, anchors)
        kernels.normalise_backward(*second_norm, slopes.numpy())
        kernels.normalise_backward(*first_norm, torch.bmm(reduced, reduce.mT).numpy())
        factors = (expanded, expand.mT), (hidden.mT, expanded), (active.mT, reduced)
        context.slopes = [torch.bmm(*pair) for pair in factors]
        return losses

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        gradient = gradient.view(-1, 1, 1)
        return *(slope * gradient for slope in context.slopes), None
