"""Sparse splines: a Bayesian average of short sums of hinges, steps, powers and their products."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.linalg.blas import dger

from baselines.auto.boosting import strongest_features
from baselines.auto.family import (
    SMALL_TABLE_ROWS,
    Family,
    Sample,
    blocks,
    expected_outcome,
    intercept_ridge,
    starting_score,
    working_response,
)
from baselines.auto.proposals import Proposer
from baselines.auto.terms import BOTH, INTERCEPTS, Ranges, Term, factor_values, term_values
from baselines.data import Array

_SEARCH_CELLS = 2_000_000
_MAX_FEATURES = 150
_MAX_ROWS = 1_000_000
_MAX_ROUNDS = 30
_MAX_ACTIVE = 120
_AVERAGED_ROUNDS = 24
_MIN_SUPPORT = 3
_FIXED = len(INTERCEPTS)


class SparseSplines(Family):
    """Each round proposes terms, then samples which of them belong in the model.

    A term applies to both arms or to one. Only the second kind makes the effect vary, and it
    must pay for its place, so the effect stays constant (in log odds, if binary) by default.
    """

    name = "sparse-splines"
    floor_: float | None = None
    last_: list[Term]
    last_coefficients_: Array

    def __init__(self, shares: int = 1, smooth: bool = False) -> None:
        """A caller that averages several refits says how many, and they share the rounds.

        Smooth factors suit curves, but distract the search from sharp rules.
        """
        self.shares, self.smooth = shares, smooth

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        self.binary_, self.floor_ = sample.binary, sample.floor
        self.ceiling_ = float(sample.outcome.max())
        self.ranges_ = Ranges().fit(sample.at_most(50_000, rng).x)
        chain = _Chain(sample, self.ranges_, self.smooth, rng)
        draws: list[dict[Term, float]] = []
        if earlier:
            chain.robust = True
            rounds = _AVERAGED_ROUNDS if len(sample) <= SMALL_TABLE_ROWS else _AVERAGED_ROUNDS // 3
            found = [term for fit in earlier for term in fit.last_]
            for fit in earlier:
                chain.resume(fit.last_, fit.last_coefficients_)
                chain.advance(found)
                draws += [
                    chain.advance() for _ in range(max(rounds // len(earlier) // self.shares, 1))
                ]
        else:
            evidence: list[float] = []
            for _ in range(_MAX_ROUNDS):
                draws = [*draws[-3:], chain.advance()]
                evidence.append(chain.evidence)
                if len(evidence) > 5 and max(evidence[-4:]) < max(evidence[:-4]) + 3:
                    break
        self.last_, self.last_coefficients_ = chain.active, chain.coefficients
        average: dict[Term, float] = defaultdict(float)
        for draw in draws:
            for term, coefficient in draw.items():
                average[term] += coefficient / len(draws)
        self.terms_, self.coefficients_ = list(average), np.array(list(average.values()))
        return self

    def effect(self, x: Array) -> Array:
        if self.binary_ or self.floor_ is not None:
            return super().effect(x)
        parts = [np.diff(self._scores(x[b], shared=False), axis=0)[0] for b in blocks(len(x))]
        return np.concatenate(parts)

    def _responses(self, x: Array) -> Array:
        means = expected_outcome(self._scores(x, shared=True), self.binary_, self.floor_)
        return means if self.floor_ is None else np.minimum(means, self.ceiling_)

    def _scores(self, x: Array, shared: bool) -> Array:
        columns, sums = self.ranges_.columns(x), np.zeros((3, len(x)))
        for (arm, factors), values in zip(self.terms_, self.coefficients_, strict=True):
            if shared or arm != BOTH:
                for factor in factors:
                    values = values * factor_values(columns, factor)
                sums[arm] += values
        return sums[BOTH] + sums[:BOTH:-1]


class _Chain:
    """The current terms and their coefficients."""

    def __init__(self, sample: Sample, ranges: Ranges, smooth: bool, rng: Generator) -> None:
        self.sample, self.rng = sample, rng
        self.columns = np.empty(sample.x.shape[::-1], np.float32)
        for rows in blocks(len(sample)):
            self.columns[:, rows] = ranges.columns(sample.x[rows])
        # Proposals are screened on some of the rows, and judged on all of them.
        most = max(_SEARCH_CELLS // len(self.columns), 5000)
        self.searched = np.sort(rng.permutation(len(sample))[:most])
        searched = ranges.columns(sample.x[self.searched])
        screened = strongest_features(sample, _MAX_FEATURES, rng)
        self.proposer = Proposer(searched, sample.treatment[self.searched], screened, smooth, rng)
        self.slab, self.robust = 0.1, False
        self.restart(INTERCEPTS, np.array([starting_score(sample), 0]))

    def restart(self, terms: list[Term], coefficients: Array) -> None:
        self.active, self.coefficients = list(terms), coefficients
        self.score = np.concatenate(
            [coefficients @ self._values(terms, b) for b in blocks(len(self.sample))]
        )

    def resume(self, terms: list[Term], coefficients: Array) -> None:
        """Start from another fit's terms, and from its coefficients too unless they do harm.

        Large ones that cancelled there may not here, and the wild rows would pass for outliers.
        """
        level = np.zeros(len(terms))
        level[0] = starting_score(self.sample)
        self.restart(terms, level)
        flat = self._log_likelihood()
        self.restart(terms, coefficients)
        if self._log_likelihood() < flat - 0.05 * len(self.sample):
            self.restart(terms, level)

    def _values(self, terms: list[Term], rows: slice) -> Array:
        return term_values(
            self.columns[:, rows].astype(np.float64), self.sample.treatment[rows], terms
        )

    def advance(self, offered: Sequence[Term] = ()) -> dict[Term, float]:
        """Run one round, and return the posterior mean of each term's coefficient."""
        residual, precision = working_response(self.sample, self.score, self.robust)
        if not offered and len(self.searched) == len(self.sample):
            slid = self.proposer.slide(self.active, self.coefficients, residual, precision)
            if slid != self.active:
                self.restart(slid, self.coefficients)
                residual, precision = working_response(self.sample, self.score, self.robust)
        if not offered:
            seen = residual[self.searched], precision[self.searched]
            offered = self.proposer.extensions(self.active, *seen)
            offered += self.proposer.variations(self.active, self.coefficients, *seen)
        terms = list(dict.fromkeys([*self.active, *offered]))
        gram, root = np.zeros((len(terms) + 1,) * 2), np.sqrt(precision)
        peaks = np.zeros(len(terms))
        for rows in blocks(len(self.sample)):
            values = self._values([*terms, INTERCEPTS[0]], rows)
            values[-1] = (self.score + residual)[rows]
            values *= root[rows]
            gram += values @ values.T
            peaks = np.maximum(peaks, np.maximum(values.max(axis=1), -values.min(axis=1))[:-1])
        squares = np.diag(gram)[:-1]
        variances = np.maximum(squares / gram[0, 0] - (gram[0, :-1] / gram[0, 0]) ** 2, 1e-9)
        ridge = variances / self.slab
        ridge[:_FIXED] = intercept_ridge(self.sample)
        costs = self.proposer.costs(terms, self.active)
        # A term that rests on two or three rows fits their noise.
        costs[(squares <= _MIN_SUPPORT * peaks**2) | (variances <= 1e-9)] = np.inf
        means, chosen, last = _birth_and_death(gram, ridge, costs, len(self.active), self.rng)
        self.restart([terms[index] for index in chosen], last)
        free = chosen[_FIXED:]
        self.slab = (0.1 + variances[free] @ last[_FIXED:] ** 2) / (1 + len(free))
        self.evidence = self._log_likelihood() - (np.minimum(costs[free], 20) + 2).sum()
        return {term: mean for term, mean in zip(terms, means, strict=True) if mean}

    def _log_likelihood(self) -> float:
        outcome = self.sample.outcome
        if self.sample.binary:
            return float(outcome @ self.score - np.logaddexp(0, self.score).sum())
        residual = outcome - expected_outcome(self.score, False, self.sample.floor)
        return float(-len(outcome) / 2 * np.log(np.mean(residual**2) + 1e-6))


def _birth_and_death(
    gram: Array, ridge: Array, costs: Array, active: int, rng: Generator
) -> tuple[Array, Array, Array]:
    """Sample a spike-and-slab regression; return its mean, last subset and that one's fit.

    `gram` has the response last, and the first `active` terms start in the model. Terms die at
    rate 1 and are born at their posterior odds, so a weak one is soon swapped for its betters.
    The matrix is kept swept on the subset, which gives every term's odds in one step.
    """
    size = len(ridge)
    swept = np.asfortranarray(gram + np.diag([*ridge, 0]))
    inside = np.zeros(size, bool)
    pivots, pulls = swept.diagonal()[:size], swept[:size, size]

    def flip(index: int) -> None:
        column = swept[:, index].copy()
        pivot = column[index]
        dger(-1 / pivot, column, column, a=swept, overwrite_a=True)
        swept[index] = swept[:, index] = column / abs(pivot)
        swept[index, index] = -1 / pivot
        inside[index] = not inside[index]

    for index in range(active):
        flip(index)
    prior = np.log(ridge) / 2 - costs
    steps = 100 + 10 * active
    total, time = np.zeros(size), 0.0
    longest, last = -np.inf, (np.flatnonzero(inside), pulls[inside])
    for step, noise in enumerate(rng.gumbel(size=(steps, size + 1))):
        spread = np.maximum(pivots, ridge)
        rates = (pulls**2 / spread - np.log(spread)) / 2 + prior
        if np.count_nonzero(inside) >= _MAX_ACTIVE:
            rates[:] = -np.inf
        rates[inside] = 0
        # Waiting is a move too, so that the chain has one even when no term can enter or leave.
        rates[:_FIXED] = -np.inf, 0
        if step >= steps // 3:
            stay = 1 / np.exp(np.minimum(rates, 200)).sum()
            total += stay * pulls * inside
            time += stay
            if (key := np.log(stay) + noise[size] + step / 10) > longest:
                longest, last = key, (np.flatnonzero(inside), pulls[inside])
        if (index := int((rates + noise[:size]).argmax())) >= _FIXED:
            flip(index)
    return total / time, *last
