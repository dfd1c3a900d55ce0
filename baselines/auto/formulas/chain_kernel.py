"""Metropolis steps on one term at a time, with every coefficient integrated out.

The prior leans on the other terms, and tuned moves rest on Laplace's approximation, so the draws
follow a posterior only roughly.
"""

import numpy as np
from numpy import float32
from numpy.random import randint, random

from baselines.auto.formulas import layout as at
from baselines.auto.formulas.laplace_kernel import MAX_PARAMETERS, climb, leap, linearise, occam
from baselines.auto.formulas.moves_kernel import propose
from baselines.auto.formulas.prior_kernel import (
    ARM_TERM_ODDS,
    SHARED_TERM_ODDS,
    Prior,
    is_allowed,
    new_term,
    some_arm,
)
from baselines.auto.formulas.regression_kernel import (
    Regression,
    Rows,
    enter,
    regress,
    weigh_term,
    write_column,
)
from baselines.auto.formulas.term_kernel import copy_row, copy_term
from baselines.auto.terms import BOTH, TREATED
from baselines.data import Array
from baselines.engine.kernel import kernel, light

_FIXED = 2
"""The level and the constant effect come first, and stay."""
_BLIND_MOVES, _TUNED_MOVES = 16, 3
_NEW_SHARE, _TUNED_SHARE, _DEATH_SHARE = 0.17, 0.1, 0.3


@light
def _term_odds(arm: int) -> float:
    return SHARED_TERM_ODDS if arm == BOTH else ARM_TERM_ODDS


@light
def _walk(
    term: Array, arm: int, proposal: Array, prior: Prior, rows: Rows, fit: Regression, count: int
) -> tuple[int, float]:
    """Make blind moves, births and deaths, and return the term's arm and ridge. Arm −1 is none."""
    current, ridge = 0.0, 0.0
    if arm >= 0:
        current, ridge, _ = weigh_term(term, arm, rows, fit, count)
    for _ in range(_BLIND_MOVES):
        if arm < 0:
            new_term(proposal, prior)
            proposed_arm = some_arm()
            odds = _term_odds(proposed_arm)
            if not is_allowed(proposal, proposed_arm, prior):
                continue
        elif random() < min(np.exp(-current - _term_odds(arm)), _DEATH_SHARE):
            current, arm = 0.0, -1
            continue
        else:
            proposed_arm, odds = propose(term, arm, prior, np.bool_(True), proposal)
        evidence, drawn, _ = weigh_term(proposal, proposed_arm, rows, fit, count)
        if np.log(random()) < evidence - current + odds:
            current, arm, ridge = evidence, proposed_arm, drawn
            copy_term(proposal, term)
    return arm, ridge


@light
def _jump(
    term: Array, arm: int, proposal: Array, prior: Prior, rows: Rows, fit: Regression, count: int
) -> tuple[int, float]:
    """Make tuned moves, judged by the evidence with the parameters integrated out as well."""
    height, ridge, size = weigh_term(term, arm, rows, fit, count)
    found = linearise(term, arm, size, ridge, rows, fit, count)
    current, proposed_arm, odds = height + occam(term, fit, count, found), arm, 0.0
    copy_term(term, proposal)
    for move in range(1 + _TUNED_MOVES):
        if move > 0:
            proposed_arm, odds = propose(term, arm, prior, np.bool_(False), proposal)
            found = climb(proposal, proposed_arm, height, rows, fit, count)
            if found < 0:
                continue
        penalty = leap(proposal, fit, count, found, 1.0)
        evidence, drawn, _ = weigh_term(proposal, proposed_arm, rows, fit, count)
        if np.log(random()) < evidence + penalty - current + odds:
            height, current, arm, ridge = evidence, evidence + penalty, proposed_arm, drawn
            copy_term(proposal, term)
    return arm, ridge


@light
def _vacate(slot: int, last: int, terms: Array, arms: Array, fit: Regression) -> None:
    """Let the last term take over a slot."""
    copy_term(terms[last], terms[slot])
    copy_row(fit.design[last], fit.design[slot])
    arms[slot], fit.ridges[slot], fit.pulls[slot] = arms[last], fit.ridges[last], fit.pulls[last]
    copy_row(fit.gram[last], fit.gram[slot])
    for other in range(last):
        fit.gram[other, slot] = fit.gram[other, last]


@kernel(
    "int64(float32[:, :, ::1], int64[::1], float64[::1], float64[::1], int64, float32[:, ::1],"
    " float32[:, ::1], float32[::1], float64[::1], int64[::1], float64[::1], int64, int64)"
)
def advance(
    terms: Array,
    arms: Array,
    ridges: Array,
    coefficients: Array,
    count: int,
    columns: Array,
    roots: Array,
    target: Array,
    popularity: Array,
    levels: Array,
    slabs: Array,
    visits: int,
    seed: int,
) -> int:
    """Change the first `count` terms in place, write their coefficients, and return their number.

    `roots` has each arm's rows times the root of their precision, and `target` is weighted alike.
    """
    np.random.seed(seed)  # numba's own stream, not numpy's
    slots, length = len(terms) + MAX_PARAMETERS, len(target)
    tall, square = np.empty((slots + 2, length), float32), np.empty((2 * slots + 4, slots))
    design, vectors = tall[:slots], square[2 * slots :]
    fit = Regression(
        target=target,
        slabs=slabs,
        design=design,
        residual=tall[slots],
        gram=square[:slots],
        lower=square[slots : 2 * slots],
        pulls=vectors[0],
        ridges=vectors[1],
        coefficients=vectors[2],
        spare=vectors[3],
    )
    term, proposal, known = terms[0].copy(), terms[0].copy(), terms[0].copy()
    rows = Rows(columns, roots, known, np.empty((at.MAX_FACTORS, length), float32), tall[-1])
    copy_row(ridges, fit.ridges)
    for slot in range(count):
        if slot < _FIXED:
            copy_row(roots[arms[slot]], design[slot])
        else:
            write_column(terms[slot], arms[slot], rows, design[slot])
        enter(fit, slot)

    for _ in range(visits):
        arm = -1
        if count == len(terms) or (count > _FIXED and random() > _NEW_SHARE):
            slot = _FIXED + randint(count - _FIXED)
            if arms[slot] == BOTH and random() < 0.5:  # the effect's terms get more of the visits
                slot = _FIXED + randint(count - _FIXED)
            count, arm = count - 1, arms[slot]
            copy_term(terms[slot], term)
            _vacate(slot, count, terms, arms, fit)
        regress(fit, count)
        prior = Prior(terms[_FIXED:count], popularity, levels)
        if arm >= 0 and random() < _TUNED_SHARE:
            arm, ridge = _jump(term, arm, proposal, prior, rows, fit, count)
        else:
            arm, ridge = _walk(term, arm, proposal, prior, rows, fit, count)
        if arm >= 0:
            copy_term(term, terms[count])
            write_column(term, arm, rows, design[count])
            arms[count], fit.ridges[count] = arm, ridge
            enter(fit, count)
            count += 1

    regress(fit, count)
    copy_row(fit.ridges[:count], ridges)
    copy_row(fit.coefficients[:count], coefficients)
    for slot in range(_FIXED, count):
        scale, centre = write_column(terms[slot], arms[slot], rows, design[slot])
        coefficients[slot] *= scale
        # The control rows are all the rows less the treated ones.
        shift = centre * coefficients[slot]
        coefficients[0] -= 0 if arms[slot] == TREATED else shift
        coefficients[1] -= 0 if arms[slot] == BOTH else shift if arms[slot] == TREATED else -shift
    return count
