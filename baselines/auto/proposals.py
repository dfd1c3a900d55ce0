"""Which terms are worth trying next, out of far too many to score exactly."""

from collections import defaultdict

import numpy as np
from numpy.random import Generator

from baselines.auto.terms import (
    ABOVE,
    BELOW,
    BOTH,
    BUMP,
    CONTROL,
    FALL,
    MAX_FACTORS,
    MIRROR,
    POWER,
    RISE,
    SOFT_ABOVE,
    TREATED,
    Factor,
    Term,
    cut,
    factor_values,
    term_values,
    times,
    without,
)
from baselines.data import Array

_COARSE = np.array([0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95])
_FINE = np.linspace(0.01, 0.99, 400)
_MAX_PARENTS = 64
_SHORTLIST = 50
_MAX_REVISED = 24
_BRANCH_COST = 1.5


class Proposer:
    """Proposes products that correlate with the residual, and variations of the current terms."""

    def __init__(
        self, columns: Array, treatment: Array, screened: Array, smooth: bool, rng: Generator
    ) -> None:
        """New factors come from the `screened` features alone. `smooth` adds the smooth kinds."""
        self.last_kind = BUMP if smooth else BELOW
        self.screened: list[int] = screened.tolist()
        self.columns, self.treatment, self.rng = columns, treatment, rng
        self.arms = (BOTH, TREATED, CONTROL) if treatment.any() else (BOTH,)
        self.knots: list[Array] = []
        self.bins: list[Array] = []
        self.factors: list[Factor] = []
        for feature, x in enumerate(columns):
            ordered = np.sort(x)
            coarse, fine = (self._knots(ordered, levels) for levels in (_COARSE, _FINE))
            self.knots.append(fine)
            self.bins.append(np.searchsorted(fine, x).astype(np.int16))
            if feature not in screened:
                continue
            if len(fine) > 1:
                self.factors += [(feature, POWER, 1.0), (feature, POWER, 2.0)]
                self.factors += [(feature, ABOVE, float(knot)) for knot in coarse]
                self.factors += [(feature, RISE, float(knot)) for knot in coarse[1::2]]
                if smooth and len(fine) > 4:
                    self.factors += [(feature, SOFT_ABOVE, float(knot)) for knot in coarse[1::2]]
                    self.factors += [(feature, BUMP, float(knot)) for knot in coarse[1:-1]]
            elif len(fine):
                self.factors.append((feature, ABOVE, float(fine[0])))
        self.values = np.empty((len(self.factors), len(treatment)), np.float32)
        for row, factor in zip(self.values, self.factors, strict=True):
            values = factor_values(columns, factor).astype(np.float64)
            values -= values.mean()
            if factor[1] == RISE:
                # Score the bend alone: its straight part is usually in the model already.
                x = columns[factor[0]] - columns[factor[0]].mean()
                values -= x * (x @ values) / (x @ x)
            row[:] = values
        self.squares = self.values**2
        groups = np.array(
            [(BUMP + 1) * feature + kind for feature, kind, _ in self.factors], np.intp
        )
        self.groups = np.split(np.arange(len(groups)), np.flatnonzero(np.diff(groups)) + 1)

    @staticmethod
    def _knots(ordered: Array, levels: Array) -> Array:
        """Return cuts halfway between neighbouring values, near the given quantiles."""
        distinct = np.unique(ordered)
        below = np.searchsorted(distinct, ordered[(levels * len(ordered)).astype(np.intp)])
        below = np.unique(np.minimum(below, len(distinct) - 2)) if len(distinct) > 1 else below[:0]
        return (distinct[below] + distinct[below + 1]) / 2

    def costs(self, terms: list[Term], active: list[Term]) -> Array:
        """Return minus the log prior odds of each term. Features already in use are cheaper.

        A term that branches off an earlier one, as a tree's node does, pays for one factor only.
        """
        feature_costs = self._feature_costs(active).tolist()
        shared = {factors for arm, factors in active if arm == BOTH}
        # The rarer one-arm terms are so far, the more evidence the next one needs.
        one_arm = 0.7 + max(0, np.log(len(shared) / (len(active) - len(shared))))
        ranks = {term: rank for rank, term in enumerate(sorted(active, key=lambda t: len(t[1])))}
        stems: dict[frozenset[Factor], int] = {}
        for (_, factors), rank in ranks.items():
            cuts = frozenset(map(cut, factors))
            for stem in (cuts, *(cuts - {one} for one in cuts)):
                stems.setdefault(stem, rank)
        costs = np.empty(len(terms))
        for index, (arm, factors) in enumerate(terms):
            prices = [feature_costs[f[0]] + self._shape_cost(f) for f in factors]
            cost = sum(prices) - 1
            if len(factors) > 1:
                cuts, rank = frozenset(map(cut, factors)), ranks.get((arm, factors), len(ranks))
                for factor, price in zip(factors, prices, strict=True):
                    if stems.get(cuts - {cut(factor)}, rank) < rank:
                        cost = min(cost, price + _BRANCH_COST)
            if arm != BOTH:
                # What shapes the outcome is a likely modifier of the effect.
                cost = one_arm + (min(cost, 2.0) if factors in shared else cost)
            costs[index] = cost
        return costs

    def _feature_costs(self, active: list[Term]) -> Array:
        used = [factor[0] for _, factors in active for factor in factors]
        counts = np.minimum(np.bincount(used, minlength=len(self.columns)), 4) + 0.5
        return np.log(counts.sum() / counts)

    def _shape_cost(self, factor: Factor) -> float:
        feature, kind, knot = factor
        if kind == POWER:
            return knot - 0.5
        return 0.5 if len(self.knots[feature]) == 1 else 3.0 if kind <= BELOW else 2.5

    def extensions(self, active: list[Term], residual: Array, precision: Array) -> list[Term]:
        """Multiply many parents by every coarse factor, and keep the most promising."""
        if not self.factors:
            return []
        parents = self._parents(active)
        # A shortlist needs only single precision, which halves the time.
        values = term_values(self.columns, self.treatment, parents, np.float32)
        weights = values**2 * precision.astype(np.float32)
        totals = weights.sum(axis=1) + 1e-9
        pulls = values * (residual * precision).astype(np.float32)
        pulls -= weights * (pulls.sum(axis=1) / totals)[:, None]
        weights = weights.T
        squares = self.squares @ weights
        spreads = squares - (self.values @ weights) ** 2 / totals
        gains = (self.values @ pulls.T) ** 2 / (spreads + 1e-3 * squares + 1e-6)
        feature_costs = self._feature_costs(active)
        own = np.array([feature_costs[f[0]] + self._shape_cost(f) for f in self.factors])
        scores = gains / 2 - 0.5 * (own[:, None] + self.costs(parents, active))
        # Noise explores, and settles exact ties that rounding would otherwise decide.
        scores += 0.5 * self.rng.gumbel(size=scores.shape)
        best = np.array([scores[group].max(axis=0) for group in self.groups])
        proposed = []
        for position in np.sort(np.argsort(-best, axis=None)[:_SHORTLIST]):
            group, parent = divmod(int(position), len(parents))
            members = self.groups[group]
            feature, kind, knot = self.factors[members[scores[members, parent].argmax()]]
            proposed.append(times(parents[parent], (feature, kind, knot)))
            if kind == RISE or (kind in (ABOVE, SOFT_ABOVE) and parents[parent] != (BOTH, ())):
                proposed.append(times(parents[parent], (feature, MIRROR[kind], knot)))
        return proposed

    def _parents(self, active: list[Term]) -> list[Term]:
        related = [term for term in active if term[1]]
        related += [without(term, i) for term in related for i in range(len(term[1]))]
        related += [
            times(without(term, position), (feature, MIRROR[kind], knot))
            for term in related
            for position, (feature, kind, knot) in enumerate(term[1])
            if kind in (ABOVE, BELOW)
        ]
        related += [(TREATED, factors) for _, factors in related if TREATED in self.arms]
        related = [term for term in dict.fromkeys(related) if 0 < len(term[1]) < MAX_FACTORS]
        # Features with no effect of their own may still interact.
        plain: list[Term] = [(BOTH, ((feature, POWER, 1.0),)) for feature in self.screened]
        roots: list[Term] = [(arm, ()) for arm in self.arms]
        chosen = roots + self._some(related, _MAX_PARENTS) + self._some(plain, 16)
        return list(dict.fromkeys(chosen))

    def _some[Item](self, items: list[Item], most: int) -> list[Item]:
        return [items[index] for index in np.sort(self.rng.permutation(len(items))[:most])]

    def variations(
        self, active: list[Term], coefficients: Array, residual: Array, precision: Array
    ) -> list[Term]:
        """Vary current terms: their arms, and one factor's presence, shape and knot."""
        proposed: list[Term] = []
        sizes = dict(zip(active, coefficients, strict=True))
        for term in self._some([term for term in active if term[1]], _MAX_REVISED):
            proposed += [(arm, term[1]) for arm in self.arms]
            position = int(self.rng.integers(len(term[1])))
            parent, (feature, kind, knot) = without(term, position), term[1][position]
            if parent[1]:
                proposed += [parent, (term[0], (term[1][position],))]
            if len(self.knots[feature]) > 1:
                proposed.append(times(parent, (feature, POWER, float(self.rng.integers(1, 4)))))
                whole, rest = term_values(self.columns, self.treatment, [term, parent])
                target = residual + sizes[term] * whole
                new = int(self.rng.integers(RISE, self.last_kind + 1))
                for shape in (new,) if kind == POWER else (kind, new):
                    if shape > BELOW:
                        near = knot * (kind != POWER) + self.rng.normal(0, [0.1, 0.4])
                        knots = np.clip(near, *self.knots[feature][[0, -1]]).tolist()
                    else:
                        knots = self._likely_knots(feature, shape, rest, target, precision)
                        knots = knots[: 1 + (shape == kind)]
                    proposed += [times(parent, (feature, shape, k)) for k in knots]
            if kind in MIRROR and (parent != (BOTH, ()) or kind in (RISE, FALL)):
                proposed.append(times(parent, (feature, MIRROR[kind], knot)))
        return proposed

    def slide(
        self, active: list[Term], coefficients: Array, residual: Array, precision: Array
    ) -> list[Term]:
        """Redraw the thresholds of steps, each in all the terms that share it at once."""
        users: dict[Factor, list[tuple[int, Factor]]] = defaultdict(list)
        for index, (_, factors) in enumerate(active):
            for factor in factors:
                if factor[1] in (ABOVE, BELOW) and len(self.knots[factor[0]]) > 1:
                    users[cut(factor)].append((index, factor))
        for (feature, _, knot), uses in self._some(list(users.items()), _MAX_REVISED):
            rests = {i: without(active[i], active[i][1].index(factor)) for i, factor in uses}
            if len(rests) < len(uses):
                continue
            sizes = np.array([coefficients[i] * (1 if f[1] == ABOVE else -1) for i, f in uses])
            jump = sizes @ term_values(self.columns, self.treatment, list(rests.values()))
            x, knots = self.columns[feature], self.knots[feature]
            target = residual + jump * (x > knot)
            gains = precision * jump * (target - jump / 2)
            losses = np.bincount(self.bins[feature], gains, len(knots) + 1).cumsum()[:-1]
            new = float(knots[(self.rng.gumbel(size=len(knots)) - losses).argmax()])
            moved = list(active)
            for index, (_, kind, _) in uses:
                moved[index] = times(rests[index], (feature, kind, new))
            if len(set(moved)) == len(moved):
                active, residual = moved, target - jump * (x > new)
        return active

    def _likely_knots(
        self, feature: int, kind: int, parent: Array, target: Array, precision: Array
    ) -> list[float]:
        """Draw two knots in proportion to how well parent × factor then fits the target."""
        x, knots, bins = self.columns[feature], self.knots[feature], self.bins[feature]

        def side(values: Array) -> Array:
            sums = np.bincount(bins, values, len(knots) + 1).cumsum()
            return sums[-1] - sums[:-1] if kind in (RISE, ABOVE) else sums[:-1]

        total = precision.sum()
        mass = parent * precision
        pull, weight = mass * (target - precision @ target / total), mass * parent
        fit, size, level = side(pull), side(weight), side(mass)
        if kind in (RISE, FALL):
            fit, level = side(pull * x) - knots * fit, side(mass * x) - knots * level
            size = side(weight * x * x) - 2 * knots * side(weight * x) + knots**2 * size
        gains = fit**2 / (2 * np.maximum(size - level**2 / total, 0) + 1e-3)
        return knots[(gains + self.rng.gumbel(size=(2, len(knots)))).argmax(axis=1)].tolist()
