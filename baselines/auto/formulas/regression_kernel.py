"""Ridge regression on the terms' columns, and the evidence for one term more."""

from typing import NamedTuple

import numpy as np
from numpy import float32
from numpy.random import random

from baselines.auto.formulas import layout as at
from baselines.auto.formulas.term_kernel import copy_row
from baselines.auto.formulas.values_kernel import factor_values
from baselines.data import Array
from baselines.engine.kernel import light
from baselines.engine.maths_kernel import dot

_ROUNDING = 2e-5
"""Products are summed in single precision, so this share of a square is not told from zero."""
_MIN_SUPPORT = 5
"""A term that rests on fewer rows fits their noise."""


class Regression(NamedTuple):
    """Weighted columns by slot, with their products, prior precisions and fit."""

    target: Array
    slabs: Array
    """The prior variances that a coefficient may have, in rising order."""
    design: Array
    residual: Array
    gram: Array
    lower: Array
    pulls: Array
    ridges: Array
    coefficients: Array
    spare: Array


class Rows(NamedTuple):
    """What turns a term into a column, and room to do so."""

    columns: Array
    roots: Array
    known: Array
    """The term whose factors' values are in `factors`."""
    factors: Array
    product: Array


@light
def write_column(term: Array, arm: int, rows: Rows, out: Array) -> tuple[float, float]:
    """Write the term's standardised, weighted values. Return the scale (0 if useless) and mean."""
    known, factors, product = rows.known, rows.factors, rows.product
    product.fill(1)
    for place in range(at.MAX_FACTORS):
        if term[place, at.SHAPE] != at.ABSENT:
            changed, values = False, factors[place]
            for field in range(at.FIELDS):
                changed |= term[place, field] != known[place, field]
                known[place, field] = term[place, field]
            if changed:
                factor_values(term[place], rows.columns, values)
            for row in range(len(product)):
                product[row] *= values[row]
    return _standardise(product, rows.roots[arm], out)


@light(fastmath={"contract", "reassoc"})
def _standardise(values: Array, root: Array, out: Array) -> tuple[float, float]:
    # Both arms' rows set the scale, so a term cannot be tame where it is fitted and wild elsewhere.
    first, total, squares = values[0], float32(0), float32(0)
    for row in range(len(values)):
        total += values[row] - first
        squares += (values[row] - first) ** 2
    shift = total / float32(len(values))
    centre, variance = first + shift, squares / len(values) - shift**2
    if not variance > 1e-6 * centre**2 + 1e-7:
        out.fill(0)
        return 0.0, 0.0
    scale, squares, fourths = float32(1 / np.sqrt(variance)), float32(0), float32(0)
    for row in range(len(values)):
        value = (values[row] - centre) * scale * root[row]
        out[row] = value
        squares += value * value
        fourths += (value * value) ** 2
    if not squares * (squares / fourths) >= _MIN_SUPPORT:
        out.fill(0)
        return 0.0, 0.0
    return float(scale), float(centre)


@light
def enter(fit: Regression, slot: int) -> None:
    """Take in the column that was written to `slot`."""
    design, gram, column = fit.design, fit.gram, fit.design[slot]
    for other in range(slot + 1):
        gram[slot, other] = gram[other, slot] = dot(column, design[other])
    fit.pulls[slot] = dot(column, fit.target)


@light
def _forward(lower: Array, values: Array, count: int) -> float:
    """Solve the triangular system in place, and return the solution's square."""
    square = 0.0
    for row in range(count):
        total = values[row]
        for column in range(row):
            total -= lower[row, column] * values[column]
        values[row] = total / lower[row, row]
        square += values[row] ** 2
    return square


@light
def backward(lower: Array, values: Array, start: int, stop: int) -> None:
    for row in range(stop - 1, start - 1, -1):
        values[row] /= lower[row, row]
        for column in range(start, row):
            values[column] -= lower[row, column] * values[row]


@light
def factorise(fit: Regression, start: int, stop: int) -> None:
    """Extend the Cholesky factor over these slots, and leave the pulls solved through it."""
    gram, lower, solved = fit.gram, fit.lower, fit.coefficients
    for row in range(start, stop):
        copy_row(gram[row, :row], lower[row])
        left = max(gram[row, row] - _forward(lower, lower[row], row), 0.0)
        lower[row, row] = np.sqrt(left + _ROUNDING * gram[row, row] + fit.ridges[row])
    copy_row(fit.pulls[:stop], solved)
    _forward(lower, solved, stop)


@light
def regress(fit: Regression, count: int) -> None:
    """Fit the first `count` columns."""
    start, residual = np.int64(0), fit.residual  # a literal would compile its own copy
    factorise(fit, start, count)
    backward(fit.lower, fit.coefficients, start, count)
    copy_row(fit.target, residual)
    for slot in range(count):
        size, column = float32(fit.coefficients[slot]), fit.design[slot]
        for row in range(len(residual)):
            residual[row] -= size * column[row]


@light
def weigh_term(
    term: Array, arm: int, rows: Rows, fit: Regression, count: int
) -> tuple[float, float, float]:
    """Write the term's column to slot `count`, and judge it as an addition to those before it.

    Return the log Bayes factor, a draw of the coefficient's prior precision, and its mean.
    """
    design, spare, slabs, column = fit.design, fit.spare, fit.slabs, fit.design[count]
    if write_column(term, arm, rows, column)[0] == 0:
        return -np.inf, 1.0, 0.0
    for slot in range(count):
        spare[slot] = dot(design[slot], column)
    square = dot(column, column)
    novel = max(square - _forward(fit.lower, spare, count), 0.0) + 2 * _ROUNDING * square
    pull, total, chosen = dot(column, fit.residual), 0.0, slabs[-1]
    most = pull**2 / (novel + 1 / chosen) / 2
    for slab in slabs:
        part = np.exp(pull**2 / (novel + 1 / slab) / 2 - most) / np.sqrt(1 + slab * novel)
        total += part
        chosen = slab if random() * total < part else chosen
    return most + np.log(total / len(slabs)), 1 / chosen, pull / (novel + 1 / chosen)
