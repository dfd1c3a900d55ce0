"""Compile a loop with numba. Only the `*_kernel` modules import this, and with it numba."""

import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba

helper: Any = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"contract"})
"""For a function that only kernels call. It is compiled, and cached, as part of them."""
light: Any = partial(helper, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For a helper that allocates nothing. Counting references to its arrays would dwarf small work."""


def kernel(signature: str) -> Callable[[Callable[..., object]], Any]:
    def compiled(function: Callable[..., object]) -> Any:
        # numba notices a change to the kernel's own file, but not to those of its helpers.
        folder, shared = Path(function.__code__.co_filename).parent, Path(__file__).parent
        sources = sorted([*folder.glob("*.py"), *shared.glob("*kernel.py")])
        function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
        try:
            return helper(signature, cache=True)(function)
        except Exception:  # no folder is writable, the disk is full, or the cache is damaged
            return helper(signature)(function)

    return compiled
