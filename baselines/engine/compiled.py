"""When to use a loop compiled by numba, for the few operations that torch does slowly on a CPU.

A GPU runs torch's own operations.
"""

import torch
from torch import Tensor

from baselines.data import Array


def suits_a_kernel(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


def arrays(*tensors: Tensor) -> list[Array]:
    """Views for a kernel. One that it writes must already be contiguous."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
