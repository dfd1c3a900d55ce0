"""When to use a loop compiled by numba, for the few operations that torch does slowly on a CPU.

A GPU runs torch's own operations. So does a CPU without numba, as on a bare GPU image.
"""

from importlib.util import find_spec

import torch
from torch import Tensor

from baselines.data import Array

HAS_NUMBA = find_spec("numba") is not None


def suits_a_kernel(tensor: Tensor) -> bool:
    return HAS_NUMBA and tensor.is_cpu and tensor.dtype == torch.float32


def arrays(*tensors: Tensor) -> list[Array]:
    """Views for a kernel. One that it writes must already be contiguous."""
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
