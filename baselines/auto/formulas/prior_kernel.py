"""Random terms and their parts. The chances here are the prior, and were set on simulations."""

from typing import NamedTuple

import numpy as np
from numpy.random import randint, random, standard_normal

from baselines.auto.formulas import layout as at
from baselines.auto.formulas.term_kernel import copy_row, mirror, reads, some_factor, width
from baselines.auto.terms import BOTH, CONTROL, TREATED
from baselines.data import Array
from baselines.engine.kernel import light

SHARED_TERM_ODDS, ARM_TERM_ODDS, FACTOR_ODDS, COLUMN_ODDS = -1.8, 0.3, -0.5, -0.15
"""The log odds for one more of each."""
_SHAPES = np.cumsum([0, 0.3, 0.14, 0.15, 0.11, 0.08, 0.08, 0.06, 0.03, 0.05])
_ECHOED_COLUMNS, _ECHOED_FACTORS, _BRANCHES = 0.4, 0.15, 0.42
"""The chances that a new part repeats one from another term."""


class Prior(NamedTuple):
    others: Array
    """The other terms."""
    popularity: Array
    """The columns' chances, summed up to each."""
    levels: Array


@light
def _draw(cumulative: Array) -> int:
    mark, index = random() * cumulative[-1], 0
    while cumulative[index] <= mark and index < len(cumulative) - 1:
        index += 1
    return index


@light
def some_column(prior: Prior) -> int:
    others = prior.others
    if random() * (len(others) + 3) < _ECHOED_COLUMNS * len(others):
        term = others[randint(len(others))]
        factor = term[some_factor(term)]
        return int(factor[at.COLUMNS + randint(width(factor))])
    return _draw(prior.popularity)


@light
def some_weight() -> float:
    """Often exactly ±1: equal parts of a sum, or levels that are simply in or out."""
    value = standard_normal()
    return np.sign(value) if random() < 0.3 else value


@light
def some_offset() -> float:
    return 0.0 if random() < 0.7 else standard_normal()


@light
def some_pool() -> int:
    return at.SUM if random() < 0.65 else at.LARGEST + randint(3)


@light
def some_arm() -> int:
    mark = random()
    return TREATED if mark < 0.55 else CONTROL if mark < 0.63 else BOTH


@light
def reshape(factor: Array) -> None:
    if factor[at.SHAPE] != at.TABLE:
        factor[at.SHAPE] = _draw(_SHAPES)
        factor[at.KNOT], factor[at.SHARPNESS] = standard_normal(), standard_normal()


@light
def new_factor(factor: Array, prior: Prior) -> None:
    others = prior.others
    if random() * (len(others) + 3) < _ECHOED_FACTORS * len(others):
        term = others[randint(len(others))]
        copy_row(term[some_factor(term)], factor)
        if random() < 0.5:
            factor[at.OFFSET] = some_offset()
        if random() < 0.3:
            mirror(factor)
        if random() < 0.3:
            reshape(factor)
        return
    column = some_column(prior)
    levels = prior.levels[column]
    factor[at.COLUMNS], factor[at.SIZE], factor[at.POOL] = column, 1, at.SUM
    factor[at.OFFSET], factor[at.WEIGHTS] = some_offset(), np.sign(standard_normal())
    # A standardised flag straddles zero, so this step is its indicator.
    factor[at.SHAPE], factor[at.KNOT], factor[at.SHARPNESS] = at.STEP, 0, 0
    if levels > 2:
        factor[at.SHAPE], factor[at.SIZE] = at.TABLE, levels
        for level in range(levels):
            factor[at.WEIGHTS + level] = some_weight()
    elif levels == 0:
        reshape(factor)


@light
def new_term(term: Array, prior: Prior) -> None:
    """Fill `term` with new factors, or branch it off another term."""
    branches = len(prior.others) > 0 and random() < _BRANCHES
    parent = randint(len(prior.others)) if branches else 0
    for place in range(at.MAX_FACTORS):
        term[place, at.SHAPE] = at.ABSENT
        if branches and random() < 0.8:
            copy_row(prior.others[parent, place], term[place])
            if random() < 0.2:
                mirror(term[place])
    for place in range(at.MAX_FACTORS):
        if term[place, at.SHAPE] == at.ABSENT:
            new_factor(term[place], prior)
            if random() > 0.25:
                break


@light
def is_allowed(term: Array, arm: int, prior: Prior) -> bool:
    """The last column is fitted to these outcomes, so it must not stand in for the baseline."""
    for place in range(at.MAX_FACTORS):
        if arm != TREATED and reads(term[place], len(prior.levels) - 1):
            return False
    return True
