"""Exponentials and dot products for other kernels, written so that their loops vectorise."""

import numpy as np
from numpy import float32

from baselines.data import Array
from baselines.engine.kernel import helper

_SATURATED = float32(18)
"""Arguments are clipped here: past it, ELU is flat in single precision."""
_LOG_2 = float32(np.log(2))
_TAYLOR = tuple(float32(1 / factorial) for factorial in (5040, 720, 120, 24, 6, 2, 1))


@helper(inline="always")
def _polynomial(coefficients: tuple[float32, ...], x: float32) -> float32:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@helper(inline="always")
def expm1_near_zero(x: float32) -> float32:
    """eˣ − 1, to single precision for |x| up to 0.6. A call to libm would not vectorise."""
    return _polynomial(_TAYLOR, x) * x


@helper(inline="always")
def exp_plus(x: float32, addend: float32) -> float32:
    """eˣ + addend, for x up to 80. Below −80 it is flat.

    With x = n·log 2 + r, eˣ = 2ⁿ·(eʳ − 1) + 2ⁿ, and 2ⁿ is written as its bits.
    """
    x = max(x, float32(-80))
    doublings = np.rint(x * (float32(1) / _LOG_2))
    power = np.int32((np.int32(doublings) + 127) << 23).view(float32)
    return power * expm1_near_zero(x - doublings * _LOG_2) + (power + addend)


@helper(inline="always")
def expm1(x: float32) -> float32:
    return exp_plus(min(x, _SATURATED), float32(-1))


@helper(fastmath={"contract", "reassoc"})
def dot(left: Array, right: Array) -> float32:
    total = float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return total
