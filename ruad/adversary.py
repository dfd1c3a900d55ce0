"""Adversarial feature desensitisation (Eqs. 12–15)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

type Uplift = Callable[[Tensor], Tensor]


def adversarial_shift(
    uplift_of: Uplift, x: Tensor, uplift: Tensor, reach: Tensor, side: Tensor, steps: int
) -> Tensor:
    """Return x_adv − x. `uplift` is `uplift_of(x)` with its graph; `reach` is ε times the mask.

    Eq. 13's gradient is 2·(u(x_adv) − u(x))·∇u(x_adv), which is zero at x itself. From a vanishing
    random offset it points along ±∇u(x) with equal chance. `side` is that sign, so the first step
    reuses the clean pass and loses no digits to a tiny difference.
    """
    (slope,) = torch.autograd.grad(uplift, x, side, retain_graph=True)
    shift = _unit(slope).mul_(reach)
    for _ in range(steps - 1):
        moved = (x.detach() + shift).requires_grad_()
        there = uplift_of(moved)
        (slope,) = torch.autograd.grad(there, moved, torch.sign(there - uplift).detach())
        shift.addcmul_(_unit(slope), reach)
    return shift


def adversarial_loss(
    uplift_of: Uplift, x: Tensor, uplift: Tensor, shift: Tensor, gamma: Tensor
) -> Tensor:
    """The squared change in uplift at γ·x + (1 − γ)·x_adv. The clean uplift is a fixed target."""
    softened = torch.addcmul(x, (1 - gamma)[..., None], shift)
    return functional.mse_loss(uplift_of(softened), uplift.detach(), reduction="none").mean(1)


def _unit(slope: Tensor) -> Tensor:
    lengths = torch.linalg.vector_norm(slope, dim=2, keepdim=True)
    return slope * lengths.clamp_(min=1e-20).reciprocal_()
