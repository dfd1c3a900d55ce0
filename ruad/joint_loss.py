"""The joint multi-label objective (Eqs. 9–11)."""

from torch import Tensor
from torch.nn import functional


def joint_loss(uplift: Tensor, transformed: Tensor, response_loss: Tensor, alpha: Tensor) -> Tensor:
    """α times the uplift's error against y*, plus 1 − α times the base's response loss."""
    uplift_loss = functional.mse_loss(uplift, transformed, reduction="none").mean(1)
    return alpha * uplift_loss + (1 - alpha) * response_loss
