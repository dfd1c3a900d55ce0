"""Compile a loop with numba. Only the `*_kernel` modules import this, and with it numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba

helper: Any = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"contract"})
"""For a function that only kernels call. It is compiled, and cached, as part of them."""
light: Any = partial(helper, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For a helper that allocates nothing. Counting references to its arrays would dwarf small work."""


def kernel(signature: str) -> Callable[[Callable[..., object]], Any]:
    def compiled(function: Callable[..., object]) -> Any:
        try:
            return helper(signature, cache=True)(function)
        except Exception:  # no folder is writable, the disk is full, or the cache is damaged
            return helper(signature)(function)

    return compiled
