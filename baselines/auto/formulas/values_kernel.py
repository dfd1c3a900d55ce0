"""The values of factors and formulas on every row, in loops that vectorise."""

import numpy as np
from numpy import float32

from baselines.auto.formulas import layout as at
from baselines.data import Array
from baselines.engine.kernel import helper, kernel, light
from baselines.engine.maths_kernel import exp_plus

_ZERO, _HALF, _ONE = float32(0), float32(0.5), float32(1)
_SHARPNESS = np.ones((at.TABLE + 1, 2))
"""By shape: the typical sharpness per standard deviation, and the spread of its log."""
_SHARPNESS[[at.SIGMOID, at.HINGE, at.BUMP, at.GROWTH, at.WAVE]] = (
    (2.8, 0.6),
    (5.0, 1.0),
    (1.2, 0.45),
    (0.5, 0.5),
    (1.7, 0.55),
)


@light
def _pool(factor: Array, columns: Array, out: Array) -> None:
    """Combine the factor's columns into a number of roughly mean 0 and variance 1."""
    count, pool, squares = int(factor[at.SIZE]), int(factor[at.POOL]), 1e-9
    for place in range(count):
        squares += factor[at.WEIGHTS + place] ** 2
    pool = pool if count > 1 else at.SUM
    extreme = pool in (at.LARGEST, at.SMALLEST)
    norm = np.sqrt(squares / count if extreme else squares) * (-1 if pool == at.SMALLEST else 1)
    for row in range(len(out)):
        out[row] = float32(-99) if extreme else _ZERO
    for place in range(count):
        column = columns[int(factor[at.COLUMNS + place])]
        weight = float32(factor[at.WEIGHTS + place] / norm)
        if pool == at.SUM:
            for row in range(len(out)):
                out[row] += weight * column[row]
        elif extreme:
            for row in range(len(out)):
                out[row] = max(out[row], weight * column[row])
        else:
            for row in range(len(out)):
                out[row] += (weight * column[row]) ** 2
    if extreme:
        centre, scale = float32(0.5 * np.log2(count)), float32(1.25 if norm > 0 else -1.25)
        for row in range(len(out)):
            out[row] = (out[row] - centre) * scale
    elif pool == at.DISTANCE:
        scale = float32(np.sqrt(2.5 * count))
        for row in range(len(out)):
            out[row] = (np.sqrt(out[row]) - float32(0.92)) * scale


@helper(inline="always")
def _sine_of_turns(turns: float32) -> float32:
    """sin(2π·turns) to 0.001, from a parabola and its square."""
    turns -= np.rint(turns)
    rough = float32(16) * turns * (_HALF - abs(turns))
    return rough * (float32(0.775) + float32(0.225) * abs(rough))


@light
def factor_values(factor: Array, columns: Array, out: Array) -> None:
    shape, knot, rows = int(factor[at.SHAPE]), factor[at.KNOT], len(out)
    offset = float32(np.sinh(1.5 * factor[at.OFFSET]))
    if shape == at.TABLE:
        codes = columns[int(factor[at.COLUMNS])]
        for row in range(rows):
            level = min(np.uint32(codes[row]), np.uint32(at.MAX_COLUMNS - 1))
            out[row] = offset + _HALF + _HALF * factor[at.WEIGHTS + level]
        return
    _pool(factor, columns, out)
    sharp = float32(_SHARPNESS[shape, 0] * np.exp(_SHARPNESS[shape, 1] * factor[at.SHARPNESS]))
    if shape == at.LINE:
        for row in range(rows):
            out[row] = offset + _HALF * out[row]
    elif shape == at.STEP:
        for row in range(rows):
            out[row] = offset + _ONE if out[row] > knot else offset
    elif shape == at.SIGMOID:
        for row in range(rows):
            out[row] = offset + _ONE / exp_plus(min(sharp * (knot - out[row]), float32(20)), _ONE)
    elif shape == at.HINGE:
        corner = _ONE / (sharp * sharp)
        for row in range(rows):
            past = out[row] - knot
            out[row] = offset + _HALF * (past + np.sqrt(past * past + corner))
    elif shape == at.BUMP:
        width = -_HALF * sharp * sharp
        for row in range(rows):
            out[row] = exp_plus(max(width * (out[row] - knot) ** 2, float32(-15)), offset)
    elif shape == at.GROWTH:
        for row in range(rows):
            out[row] = exp_plus(min(max(sharp * out[row], float32(-15)), float32(6)), offset)
    elif shape == at.VEE:
        for row in range(rows):
            out[row] = offset + abs(out[row] - _HALF * knot)
    elif shape == at.PARABOLA:
        for row in range(rows):
            out[row] = offset + _HALF * (out[row] - _HALF * knot) ** 2
    else:
        speed, phase = sharp * float32(0.5 / np.pi), float32(0.4) * knot
        for row in range(rows):
            out[row] = offset + _HALF * _sine_of_turns(speed * out[row] - phase)


@kernel("void(float32[:, :, ::1], int64[::1], float64[::1], float32[:, ::1], float64[:, ::1])")
def add_terms(terms: Array, arms: Array, coefficients: Array, columns: Array, sums: Array) -> None:
    """Add each term, times its coefficient, to its arm's row of `sums`."""
    product, values = np.empty(columns.shape[1], float32), np.empty(columns.shape[1], float32)
    for index in range(len(terms)):
        product.fill(1)
        for place in range(at.MAX_FACTORS):
            if terms[index, place, at.SHAPE] != at.ABSENT:
                factor_values(terms[index, place], columns, values)
                for row in range(len(values)):
                    product[row] *= values[row]
        total, coefficient = sums[arms[index]], coefficients[index]
        for row in range(len(values)):
            total[row] += coefficient * product[row]
