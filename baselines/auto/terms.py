"""The terms that sparse splines are sums of: products of a few one-feature factors."""

from typing import Self

import numpy as np

from baselines.data import Array

POWER, RISE, FALL, ABOVE, BELOW, SOFT_ABOVE, SOFT_BELOW, BUMP = range(8)
"""Kinds of factor: x^k, the hinges max(x − k, 0) and max(k − x, 0), the steps x > k and x ≤ k,
the same steps smoothed, and a bell around k. Stored models hold these numbers."""
MIRROR = {RISE: FALL, ABOVE: BELOW, SOFT_ABOVE: SOFT_BELOW}
MIRROR |= {mirrored: kind for kind, mirrored in MIRROR.items()}
BOTH, TREATED, CONTROL = range(3)
MAX_FACTORS = 5

type Factor = tuple[int, int, float]
"""Feature, kind, and the knot or power k."""
type Term = tuple[int, tuple[Factor, ...]]
"""The arms in which the term applies, and its factors in order."""
INTERCEPTS: list[Term] = [(BOTH, ()), (TREATED, ())]


def times(term: Term, factor: Factor) -> Term:
    return term[0], tuple(sorted((*term[1], factor)))


def without(term: Term, position: int) -> Term:
    return term[0], term[1][:position] + term[1][position + 1 :]


def cut(factor: Factor) -> Factor:
    """Return what a factor and its mirror image have in common."""
    feature, kind, knot = factor
    return feature, min(kind, MIRROR.get(kind, kind)), knot


def factor_values(columns: Array, factor: Factor) -> Array:
    feature, kind, knot = factor
    x = columns[feature]
    if kind == POWER:
        return x if knot == 1 else x * x if knot == 2 else x * x * x
    if kind in (RISE, FALL):
        return np.maximum(x - knot if kind == RISE else knot - x, 0)
    if kind == BUMP:
        return np.exp(-np.minimum((x - knot) ** 2, 40))
    if kind in (SOFT_ABOVE, SOFT_BELOW):
        return 0.5 + 0.5 * np.tanh((x - knot) * (2 if kind == SOFT_ABOVE else -2))
    return x > knot if kind == ABOVE else x <= knot


def term_values(
    columns: Array, treatment: Array, terms: list[Term], dtype: type = np.float64
) -> Array:
    """Evaluate terms on (features, rows), giving (terms, rows)."""
    arms: Array = np.array([np.ones(len(treatment)), treatment, 1 - treatment], dtype)
    values: Array = np.empty((len(terms), len(treatment)), dtype)
    known: dict[Factor, Array] = {}
    for row, (arm, factors) in zip(values, terms, strict=True):
        row[:] = arms[arm]
        for factor in factors:
            if factor not in known:
                known[factor] = factor_values(columns, factor).astype(dtype, copy=False)
            row *= known[factor]
    return values


class Ranges:
    """Keep features inside the bulk of their training values, where products cannot explode."""

    def fit(self, x: Array) -> Self:
        self.low_, self.high_ = np.quantile(x, [0.001, 0.999], axis=0, method="nearest")
        return self

    def columns(self, x: Array) -> Array:
        """Return (features, rows) in double precision."""
        return np.ascontiguousarray(np.clip(x, self.low_, self.high_).T, dtype=np.float64)
