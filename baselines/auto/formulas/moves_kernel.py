"""Random changes to a term. New parts come from the prior, so only a change of size has odds."""

import numpy as np
from numpy.random import randint, random, standard_normal

from baselines.auto.formulas import layout as at
from baselines.auto.formulas.prior_kernel import (
    COLUMN_ODDS,
    FACTOR_ODDS,
    Prior,
    is_allowed,
    new_factor,
    reshape,
    some_arm,
    some_column,
    some_offset,
    some_pool,
    some_weight,
)
from baselines.auto.formulas.term_kernel import copy_term, is_free, mirror, reads, some_factor
from baselines.data import Array
from baselines.engine.kernel import light

_IMPOSSIBLE = -np.inf
_NUDGE, _REPOOL, _RESHAPE, _OFFSET, _REPLACE, _GROW, _PRUNE = np.cumsum(
    [0.36, 0.24, 0.12, 0.04, 0.04, 0.13, 0.05]
)
_ADD, _SWAP, _DROP, _POOL = np.cumsum([0.5, 0.15, 0.15, 0.05])
_GROW_ODDS = FACTOR_ODDS + np.log((_PRUNE - _GROW) / (_GROW - _REPLACE))
_ADD_ODDS = COLUMN_ODDS + np.log((_DROP - _SWAP) / _ADD)


@light
def _nudge(factor: Array) -> float:
    """Crank–Nicolson steps of every size: they leave a standard normal prior unchanged."""
    step, share, moved = np.exp(-4 * random()), 1.3 / (1 + factor[at.SIZE]), False
    for _ in range(4):
        for field in range(at.KNOT, at.WEIGHTS + int(factor[at.SIZE])):
            if is_free(factor, field) and random() < share:
                size = min(2.5 * step, 1.0) if field == at.SHARPNESS else step
                factor[field] = np.sqrt(1 - size * size) * factor[field] + size * standard_normal()
                moved = True
        if moved:
            return 0.0
    return _IMPOSSIBLE


@light
def _repool(factor: Array, prior: Prior) -> float:
    """Add, swap or drop one of a factor's columns, or change the pool or a weight."""
    size, mark = int(factor[at.SIZE]), random()
    place = randint(size)
    if factor[at.SHAPE] == at.TABLE:
        factor[at.WEIGHTS + place] = some_weight()
    elif mark < _SWAP:
        column = some_column(prior)
        if prior.levels[column] > 2 or reads(factor, column):
            return _IMPOSSIBLE
        if mark >= _ADD:
            factor[at.COLUMNS + place] = column
            return 0.0
        if size == at.MAX_COLUMNS:
            return _IMPOSSIBLE
        factor[at.COLUMNS + size], factor[at.WEIGHTS + size] = column, some_weight()
        factor[at.SIZE] += 1
        if size == 1:
            factor[at.POOL] = some_pool()
        return float(_ADD_ODDS)
    elif size == 1:
        return _IMPOSSIBLE
    elif mark < _DROP:
        factor[at.SIZE] -= 1
        factor[at.COLUMNS + place] = factor[at.COLUMNS + size - 1]
        factor[at.WEIGHTS + place] = factor[at.WEIGHTS + size - 1]
        return float(-_ADD_ODDS)
    elif mark < _POOL:
        factor[at.POOL] = some_pool()
    else:
        factor[at.WEIGHTS + place] = np.sign(factor[at.WEIGHTS + place]) * abs(some_weight())
    return 0.0


@light
def _change(term: Array, mark: float, prior: Prior) -> float:
    factor = term[some_factor(term)]
    if mark < _NUDGE:
        return float(_nudge(factor))
    if mark < _REPOOL:
        return float(_repool(factor, prior))
    if mark < _RESHAPE:
        knot, sharpness = factor[at.KNOT], factor[at.SHARPNESS]
        reshape(factor)
        if random() < 0.4:
            factor[at.KNOT], factor[at.SHARPNESS] = knot, sharpness
        if random() < 0.3:
            mirror(factor)
        if random() < 0.3:
            factor[at.OFFSET] = some_offset()
    elif mark < _OFFSET:
        factor[at.OFFSET] = some_offset()
    elif mark < _REPLACE:
        new_factor(factor, prior)
    elif mark < _GROW:
        for place in range(at.MAX_FACTORS):
            if term[place, at.SHAPE] == at.ABSENT:
                new_factor(term[place], prior)
                return float(_GROW_ODDS)
        return _IMPOSSIBLE
    elif mark < _PRUNE:
        factor[at.SHAPE] = at.ABSENT
        return float(-_GROW_ODDS) if some_factor(term) >= 0 else _IMPOSSIBLE
    return 0.0


@light
def propose(
    term: Array, arm: int, prior: Prior, nudges: bool, proposal: Array
) -> tuple[int, float]:
    """Write a changed copy of `term`. Return its arm, and the log odds that the move carries."""
    while True:
        copy_term(term, proposal)
        mark = random() if nudges else _NUDGE + (1 - _NUDGE) * random()
        odds, proposed_arm = _change(proposal, mark, prior), arm if mark < _PRUNE else some_arm()
        if odds > _IMPOSSIBLE and is_allowed(proposal, proposed_arm, prior):
            return proposed_arm, odds
