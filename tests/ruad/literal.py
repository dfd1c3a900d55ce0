"""RUAD's equations as the paper writes them: the oracle for values, and the peer for speed."""

import torch


def literal_mask(log_z, gumbel, zeta=0.5):
    """Eq. 6. `log_z` is (rows, N) and `gumbel` is (k, N) or (rows, k, N)."""
    return ((log_z[:, None] + gumbel) / zeta).softmax(-1).max(1).values


def literal_adversary(uplift_of, x, mask, epsilon, steps, offset):
    """Eqs. 12–13, started from a small `offset`."""
    clean, moved = uplift_of(x).detach(), x.detach() + offset
    for _ in range(steps):
        moved.requires_grad_()
        (slope,) = torch.autograd.grad((uplift_of(moved) - clean).square().mean(), moved)
        length = slope.norm(dim=-1, keepdim=True).clamp(min=1e-30)
        moved = (moved + epsilon * slope / length * mask).detach()
    return moved
