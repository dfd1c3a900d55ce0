"""Tune all of a term's parameters at once, so that a new form is judged near its best.

A strong term's parameters are so sharply determined that no blind change of form is accepted.
The term is in slot `count` of the regression, and its slopes go to the slots after it.
"""

import numpy as np
from numpy import float32
from numpy.random import standard_normal

from baselines.auto.formulas import layout as at
from baselines.auto.formulas.regression_kernel import (
    Regression,
    Rows,
    backward,
    enter,
    factorise,
    weigh_term,
    write_column,
)
from baselines.auto.formulas.term_kernel import is_free
from baselines.data import Array
from baselines.engine.kernel import light

MAX_PARAMETERS = at.MAX_FACTORS * (at.MAX_COLUMNS + 2)
_STEP, _STEP_OF_A_STEP = 0.01, 0.1


@light
def linearise(
    term: Array, arm: int, size: float, ridge: float, rows: Rows, fit: Regression, count: int
) -> int:
    """Enter the slope in each parameter of a term with coefficient `size`. Return their number.

    `fit.spare` is left with each slot's position in the term, until the next term is weighed.
    """
    base, slot = fit.design[count], count + 1
    fit.ridges[count] = ridge
    enter(fit, count)
    for place in range(at.MAX_FACTORS):
        factor = term[place]
        # Only the weights' ratios matter, so the largest is held.
        largest = at.WEIGHTS
        for field in range(at.WEIGHTS, at.WEIGHTS + int(factor[at.SIZE])):
            largest = field if abs(factor[field]) > abs(factor[largest]) else largest
        for field in range(at.FIELDS):
            if field != largest and is_free(factor, field):
                value, step = (
                    factor[field],
                    _STEP_OF_A_STEP if factor[at.SHAPE] == at.STEP else _STEP,
                )
                slope, gain = fit.design[slot], float32(size / step)
                factor[field] += step
                write_column(term, arm, rows, slope)
                factor[field] = value
                for row in range(len(slope)):
                    slope[row] = (slope[row] - base[row]) * gain
                enter(fit, slot)
                fit.spare[slot], fit.ridges[slot] = place * at.FIELDS + field, 1
                fit.pulls[slot] -= value
                slot += 1
    factorise(fit, count, slot)
    return slot - count - 1


@light
def occam(term: Array, fit: Regression, count: int, found: int) -> float:
    """Return log prior − log proposal at the parameters where the term was linearised."""
    total = 0.0
    for slot in range(count + 1, count + 1 + found):
        value = term[divmod(int(fit.spare[slot]), at.FIELDS)]
        total += (fit.coefficients[slot] ** 2 - value**2) / 2 - np.log(fit.lower[slot, slot])
    return total


@light
def leap(term: Array, fit: Regression, count: int, found: int, noise: float) -> float:
    """Take the Gauss–Newton step, plus posterior noise. Return log prior − log proposal there."""
    start, stop = count + 1, count + 1 + found
    steps, total, longest = fit.coefficients, 0.0, 1.0
    for slot in range(start, stop):
        shock = noise * standard_normal()
        steps[slot] += shock
        total += shock**2 / 2 - np.log(fit.lower[slot, slot])
    backward(fit.lower, steps, start, stop)
    if noise == 0:  # far from the peak, a whole step overshoots
        for slot in range(start, stop):
            longest = max(longest, abs(steps[slot]))
    for slot in range(start, stop):
        position = divmod(int(fit.spare[slot]), at.FIELDS)
        term[position] += steps[slot] / longest
        total -= term[position] ** 2 / 2
    return total


@light
def climb(term: Array, arm: int, height: float, rows: Rows, fit: Regression, count: int) -> int:
    """Linearise a term near its peak, or return −1 if it has little hope of reaching `height`."""
    for attempt in range(2):
        evidence, ridge, size = weigh_term(term, arm, rows, fit, count)
        if not evidence > (0.3 * height - 5 if attempt == 0 else height - 20):
            break
        found: int = linearise(term, arm, size, ridge, rows, fit, count)
        if attempt == 1 or evidence > height - 5:
            return found
        leap(term, fit, count, found, 0.0)
    return -1
