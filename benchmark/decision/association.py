"""Score tests of whether a quantity varies with the features: for balance, and for the effect.

A sum's variance is the larger of two estimates. The sandwich is right whatever the noise, but
collapses in a small group where a rare event did not occur; the pooled one covers that case.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from baselines.data import Array
from benchmark.decision.groups import Groups

_CORRELATION_UNITS = 4000


@dataclass(frozen=True)
class Association:
    by_feature: dict[str, float]
    """P-values, not yet corrected for the number of features."""
    joint: float
    """The p-value of all features together, which finds many weak links."""


class ScoreTest:
    """Tests that `values` have one mean throughout. `weights` are their relative precisions."""

    def __init__(self, values: Array, weights: Array, cluster: Array | None) -> None:
        self._cluster, self._weights = cluster, weights
        self._terms = weights * (values - np.average(values, weights=weights))
        self._sizes = np.sqrt(weights)
        self._noise = self._squares(self._terms) / self._squares(self._sizes)

    def rises_with(self, score: Array) -> float:
        """Return the one-sided p-value of a score that was made without these values."""
        centred = score - np.average(score, weights=self._weights)
        terms = centred * self._terms
        variance = max(self._squares(terms), self._noise * self._squares(centred * self._sizes))
        return float(special.ndtr(-terms.sum() / np.sqrt(variance))) if variance > 0 else 1.0

    def varies_with(self, features: Mapping[str, Groups]) -> Association:
        by_feature, leading, samples = {}, [], []
        for name, groups in features.items():
            count = len(groups.labels)
            shares = np.bincount(groups.codes, self._weights, count) / self._weights.sum()
            sums = np.bincount(groups.codes, self._terms, count)
            sandwich, sample = self._products(groups, self._terms)
            pooled = self._noise * self._products(groups, self._sizes)[0]
            p_values: list[float] = []
            for share, pattern in groups.patterns():
                centred = pattern - shares @ pattern
                variance = np.maximum(
                    *(((v @ centred) * centred).sum(0) for v in (sandwich, pooled))
                )
                z = sums @ centred / np.sqrt(np.maximum(variance, 1e-300)) * (count > 1)
                if not p_values:
                    leading.append(z)
                    samples.append(sample @ centred)
                p_values.append(2 * special.ndtr(-np.abs(z).max()) * len(z) / share)
            by_feature[name] = float(min(1, *p_values))
        joint = _joint(np.concatenate(leading), np.hstack(samples)) if features else 1.0
        return Association(by_feature, joint)

    def _squares(self, terms: Array) -> float:
        totals = terms if self._cluster is None else np.bincount(self._cluster, terms)
        return float(totals @ totals)

    def _products(self, groups: Groups, terms: Array) -> tuple[Array, Array]:
        """Sum the terms by unit and group. Return the sums' products, and a sample of units."""
        count = len(groups.labels)
        if self._cluster is None:
            some = slice(None, None, -(-len(terms) // _CORRELATION_UNITS))
            sample = np.eye(count)[groups.codes[some]] * terms[some, None]
            return np.diag(np.bincount(groups.codes, terms**2, count)), sample
        shape = self._cluster.max() + 1, count
        totals = sparse.csr_array((terms, (self._cluster, groups.codes)), shape)
        step = -(-shape[0] // _CORRELATION_UNITS)
        return (totals.T @ totals).toarray(), totals[::step].toarray()


def _joint(z: Array, sample: Array) -> float:
    """Refer the sum of squared, correlated z to a chi-square of the same mean and variance."""
    lengths = np.linalg.norm(sample, axis=0)
    seen = lengths > 0
    if not seen.any():
        return 1.0
    unit = sample[:, seen] / lengths[seen]
    gram = unit.T @ unit if unit.shape[1] < len(unit) else unit @ unit.T
    scale = np.sum(gram**2) / seen.sum()
    return float(special.chdtrc(seen.sum() / scale, np.sum(z[seen] ** 2) / scale))


def simes(p_values: Sequence[float]) -> float:
    """Combine tests of one hypothesis. Tests that agree cost no more than one."""
    ranked = np.sort(p_values)
    return float(np.min(ranked * len(ranked) / np.arange(1, len(ranked) + 1), initial=1.0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values so that the chance of any false finding among them keeps its level."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return corrected.clip(max=1).tolist()
