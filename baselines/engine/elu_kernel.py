"""ELU in vector registers. torch's spends most of its time on arguments that ELU never has."""

import numba
from numpy import float32

from baselines.data import Array

_SATURATED = float32(-18)
"""Below this, eˣ − 1 is −1 in single precision."""
_HALVINGS = 5
_TAYLOR = tuple(float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1))


@numba.njit("void(float32[::1])", cache=True, nogil=True, fastmath={"contract"})
def elu_in_place(values: Array) -> None:
    for index in range(len(values)):
        x = values[index]
        small = max(x, _SATURATED) * float32(0.5**_HALVINGS)
        series = float32(0)
        for coefficient in _TAYLOR:
            series = (series + coefficient) * small
        for _ in range(_HALVINGS):
            series *= series + float32(2)  # e²ˣ − 1 from eˣ − 1
        values[index] = series if x < 0 else x
