"""Uplift metrics, as pure functions. Rows with equal scores always count as one block."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from baselines.data import Array, as_flags, as_numbers, as_propensity, is_binary
from baselines.errors import InputError


@dataclass(frozen=True)
class Bins:
    """Rows grouped by descending score."""

    treated: Array
    control: Array
    uplift: Array
    """Each bin's difference in arm means; NaN where the bin is not `complete`."""

    @property
    def complete(self) -> Array:
        """Whether each bin has rows of both arms."""
        return (self.treated > 0) & (self.control > 0)


class Ranking:
    """Running totals down a ranking, sorted once, from which every Qini figure follows."""

    def __init__(self, *, outcome: ArrayLike, treatment: ArrayLike, score: ArrayLike) -> None:
        y, t = _both_arms(outcome, treatment)
        order, edges = _blocks(as_numbers("score", score, len(y)))
        self.size = len(y)
        arms = np.zeros(self.size + 1, np.int8)
        t.take(order, out=arms[1:], mode="clip")
        # The arms' outcomes are the two parts of one complex number, so one pass sums both.
        sums = np.zeros(self.size + 1, complex)
        ranked = y.take(order)
        np.multiply(ranked, arms[1:], out=sums.real[1:])
        np.subtract(ranked, sums.real[1:], out=sums.imag[1:])
        np.cumsum(sums, out=sums)
        self.rows = np.flatnonzero(edges)
        ends = slice(None) if edges.all() else self.rows
        self.treated = np.cumsum(arms, dtype=np.int32)[ends]
        self.treated_sum, self.control_sum = sums.real[ends], sums.imag[ends]

    @cached_property
    def control(self) -> Array:
        return self.rows - self.treated

    @cached_property
    def gain(self) -> Array:
        """The treated rows' outcome, less what as many control rows gave; 0 for an empty arm."""
        expected = np.subtract(self.rows, self.treated, dtype=float)
        np.divide(self.control_sum, np.maximum(expected, 1, out=expected), out=expected)
        expected *= self.treated
        return np.subtract(self.treated_sum, expected, out=expected)

    @cached_property
    def _gain_per_treated(self) -> Array:
        # Above the first control row nothing is compared. Counting those rows' raw outcomes
        # would reward a ranking for the outcome's level, so the curve runs straight past them.
        known = (self.control > 0) | (self.rows == 0)
        gain = self.gain.copy()
        gain[~known] = self.gain[known][1] * self.rows[~known] / self.rows[known][1]
        return gain / self.treated[-1]

    def curve(self, shares: Array) -> Array:
        """Return the Qini curve at the given shares of the rows. It ends at the average effect."""
        return np.interp(shares, self.rows / self.size, self._gain_per_treated)

    def qini_auc(self) -> float:
        return _area_above_diagonal(self.rows / self.size, self._gain_per_treated)

    def qini(self, bins: int, treated_share: bool = False) -> float:
        edges = self._edges(bins)
        reached = self.treated / self.treated[-1] if treated_share else self.rows / self.size
        return _area_above_diagonal(reached[edges], self._gain_per_treated[edges])

    def bins(self, bins: int) -> Bins:
        edges = self._edges(bins)
        treated, control = (np.diff(arm[edges]).astype(int) for arm in (self.treated, self.control))
        with np.errstate(divide="ignore", invalid="ignore"):
            uplift = (
                np.diff(self.treated_sum[edges]) / treated
                - np.diff(self.control_sum[edges]) / control
            )
        return Bins(treated, control, np.where((treated > 0) & (control > 0), uplift, np.nan))

    def kendall(self, bins: int) -> float:
        grouped = self.bins(bins)
        uplift = grouped.uplift[grouped.complete]
        earlier, later = np.triu_indices(len(uplift), k=1)
        gaps = uplift[earlier] - uplift[later]
        # Running sums leave rounding error in uplifts that are equal; those are ties.
        noise = 1e-12 * max(np.abs(self.treated_sum).max(), np.abs(self.control_sum).max())
        signs = np.sign(gaps) * (np.abs(gaps) > noise)
        untied = np.count_nonzero(signs)
        return float(signs.sum() / np.sqrt(len(signs) * untied)) if untied else 0.0

    def _edges(self, bins: int) -> Array:
        """Return the running total at which each bin ends. A block goes by its last row."""
        if not isinstance(bins, int | np.integer) or not 2 <= bins <= 1000:
            raise InputError(f"`bins` must be a whole number from 2 to 1000, not {bins!r}.")
        limits = np.arange(bins + 1) * self.size // bins
        return np.unique(np.searchsorted(self.rows, limits, side="right") - 1)


def qini(
    *,
    outcome: ArrayLike,
    treatment: ArrayLike,
    score: ArrayLike,
    bins: int = 5,
    treated_share: bool = False,
) -> float:
    """Belbahri's Qini coefficient q̂ over `bins` bins, in the outcome's units.

    `treated_share` measures the bins by their treated rows, as the R package tools4uplift does.
    """
    return Ranking(outcome=outcome, treatment=treatment, score=score).qini(bins, treated_share)


def kendall(*, outcome: ArrayLike, treatment: ArrayLike, score: ArrayLike, bins: int = 5) -> float:
    """Kendall's ρ̂ between the bins' order and their observed uplift, over the complete bins."""
    return Ranking(outcome=outcome, treatment=treatment, score=score).kendall(bins)


def uplift_by_bin(
    *, outcome: ArrayLike, treatment: ArrayLike, score: ArrayLike, bins: int = 5
) -> Bins:
    """Each bin's arm sizes and observed uplift, with the bins that lack an arm flagged."""
    return Ranking(outcome=outcome, treatment=treatment, score=score).bins(bins)


def qini_auc(
    *, outcome: ArrayLike, treatment: ArrayLike, score: ArrayLike, normalize: bool = False
) -> float:
    """The area between the Qini curve and the diagonal, per row, in the outcome's units.

    With `normalize` it is scikit-uplift's figure: a share of the perfect ranking's area.
    """
    outcome = as_numbers("outcome", outcome)
    ranking = Ranking(outcome=outcome, treatment=treatment, score=score)
    if not normalize:
        return ranking.qini_auc()
    if not is_binary(outcome):
        raise InputError("`normalize=True` needs an outcome of 0s and 1s.")
    # The perfect ranking has three blocks: treated responders, non-responders, control responders.
    first, last = ranking.treated_sum[-1], ranking.control_sum[-1]
    perfect = _area_above_diagonal(
        np.array([0, first, ranking.size - last, ranking.size]),
        np.array([0, first, first, ranking.gain[-1]]),
    )
    return _area_above_diagonal(ranking.rows, ranking.gain) / perfect if perfect else 0.0


def autoc(
    *,
    outcome: ArrayLike,
    treatment: ArrayLike,
    score: ArrayLike,
    propensity: ArrayLike | None = None,
) -> float:
    """The area under the targeting operator characteristic, from doubly robust scores.

    The responses are the arms' means. Without a `propensity` the treatment must be random.
    """
    from baselines.nuisance import clip_propensity, doubly_robust_scores

    y, t = _both_arms(outcome, treatment)
    if propensity is None:
        chance = np.asarray(t.mean())
    else:
        chance = clip_propensity(as_propensity(propensity, len(y)))
    effects = doubly_robust_scores(y, t, chance, y[t == 0].mean(), y[t == 1].mean())
    return autoc_of_effects(effects=effects, score=score)


def autoc_of_effects(*, effects: ArrayLike, score: ArrayLike) -> float:
    """AUTOC from one unbiased effect per row, such as a doubly robust score."""
    values = as_numbers("effects", effects)
    return float(np.mean(autoc_weights(as_numbers("score", score, len(values))) * values))


def autoc_weights(score: Array) -> Array:
    """Weights of mean zero, such that AUTOC is the mean of each row's weight times its effect."""
    order, edges = _blocks(score)
    starts = np.flatnonzero(edges)[:-1]
    # The row at rank i is in every top-k mean with k ≥ i.
    by_rank = np.cumsum(1 / np.arange(len(score), 0, -1))[::-1] - 1
    sizes = np.diff(starts, append=len(score))
    weights = np.zeros(len(score))
    if len(starts) > 1:
        weights[order] = np.repeat(np.add.reduceat(by_rank, starts) / sizes, sizes)
    return weights


def root_pehe(*, true_effect: ArrayLike, score: ArrayLike) -> float:
    """The root mean squared error of the predicted effects."""
    return float(np.sqrt(np.mean(_errors(true_effect, score) ** 2)))


def ate_error(*, true_effect: ArrayLike, score: ArrayLike) -> float:
    """The absolute error of the mean predicted effect."""
    return float(abs(np.mean(_errors(true_effect, score))))


def _both_arms(outcome: ArrayLike, treatment: ArrayLike) -> tuple[Array, Array]:
    y = as_numbers("outcome", outcome)
    t = as_flags("treatment", treatment, len(y))
    if not 0 < np.count_nonzero(t) < len(t):
        raise InputError("An uplift metric needs both treated and control rows.")
    return y, t


def _errors(true_effect: ArrayLike, score: ArrayLike) -> Array:
    truth = as_numbers("true effect", true_effect)
    return as_numbers("score", score, len(truth)) - truth


def _blocks(score: Array) -> tuple[Array, Array]:
    """Return the rows by descending score, and for 0 to n rows whether a block ends there."""
    # Sorting numbers is three times quicker than `argsort`. So each row's position replaces its
    # score's last bits, and only rows whose remaining bits agree are compared in full.
    # With `argsort`, Qini AUC on a million rows is not twice as fast as causalml's.
    low_bits = (1 << len(score).bit_length()) - 1
    keys = np.negative(score, dtype=np.float64)
    bits = keys.view(np.int64)
    bits &= ~low_bits
    bits |= np.arange(len(score), dtype=np.uint32)
    keys.sort()
    order = bits & low_bits
    bits ^= order
    edges = np.ones(len(score) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=edges[1:-1])
    close = np.flatnonzero(~(edges[:-1] & edges[1:]))
    exact = -score[order[close]]
    within = np.argsort(exact, kind="stable")
    order[close], exact = order[close][within], exact[within]
    edges[close[1:]] = exact[1:] != exact[:-1]
    return order, edges


def _area_above_diagonal(x: Array, y: Array) -> float:
    widths = np.subtract(x[1:], x[:-1], dtype=float)
    return float(widths @ y[1:] + widths @ y[:-1] - x[-1] * y[-1]) / 2
