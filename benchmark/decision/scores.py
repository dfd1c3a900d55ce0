"""Doubly robust scores: an unbiased guess at each row's outcome under each arm, and their means."""

from typing import TypedDict

import numpy as np
from scipy import special

from baselines.data import Array, Rows, UpliftData
from baselines.nuisance import PROPENSITY_CLIP

ALL = slice(None)


class Interval(TypedDict):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


class Scores:
    """`responses` and `propensity` are (rows, arms), control first, and held out."""

    def __init__(self, data: UpliftData, responses: Array, propensity: Array) -> None:
        self.treatment, self.cluster = data.treatment, data.cluster
        received = np.eye(responses.shape[1], dtype=bool)[data.treatment]
        # A small holdout is no lack of overlap, so a rare arm has a lower floor.
        floor = np.minimum(PROPENSITY_CLIP, received.mean(axis=0) / 10)
        self.clipped = int(np.count_nonzero((propensity < floor).any(axis=1)))
        self._chance = np.maximum(propensity, floor)
        weights = received / self._chance
        residual = data.outcome - responses[received]
        self.outcomes = responses + weights / weights.mean(axis=0) * residual[:, None]
        squares = (residual / (scale := np.abs(residual).max() or 1.0)) ** 2
        self._large_square = scale**2 * (squares @ squares) / (squares.sum() or 1.0)

    def __len__(self) -> int:
        return len(self.outcomes)

    def effects(self, arm: int) -> Array:
        return self.outcomes[:, arm] - self.outcomes[:, 0]

    def precision(self, arm: int) -> Array:
        return 1 / (1 / self._chance[:, 0] + 1 / self._chance[:, arm])

    def contrast(self, arm: int) -> Array:
        """Return the weights with which `value` gives an arm's effect."""
        arms = np.eye(self.outcomes.shape[1])
        return arms[arm] - arms[0]

    def effect(self, arm: int, rows: Rows = ALL) -> Interval | None:
        """Return the average effect in some rows, or None if they lack the arm or the control."""
        if not all(np.count_nonzero(self.treatment[rows] == side) > 1 for side in (0, arm)):
            return None
        return self.value(self.contrast(arm), rows)

    def value(self, weights: Array, rows: Rows = ALL, less: Array | float = 0.0) -> Interval:
        """Estimate the mean, over `rows`, of the arms' outcomes times `weights`, minus `less`."""
        chance = self._chance[rows]
        weights = np.broadcast_to(weights, chance.shape)
        values = np.einsum("ij,ij->i", weights, self.outcomes[rows]) - less
        # Few rows of an arm may hold none of its rare or large outcomes, and so look certain.
        # One imagined large residual per arm prevents that, as in Agresti and Caffo's interval.
        expected_rows = np.einsum("ij,ij->j", weights != 0, chance)
        leverage = np.einsum("ij,ij->j", weights, weights / chance) / np.maximum(expected_rows, 1)
        return self.mean(values, rows, self._large_square * leverage)

    def mean(self, values: Array, rows: Rows = ALL, imagined: Array | None = None) -> Interval:
        """Return the mean of one value for each of `rows`, with a cluster-robust t interval."""
        estimate = float(values.mean())
        error, freedom = self.standard_error(values, rows, imagined)
        margin = float(special.stdtrit(freedom, 0.975)) * error
        return {"estimate": estimate, "low": estimate - margin, "high": estimate + margin}

    def standard_error(
        self, values: Array, rows: Rows = ALL, imagined: Array | None = None
    ) -> tuple[float, float]:
        """Return the mean's error and its degrees of freedom: few, if few units make the error."""
        totals = values - values.mean()
        if self.cluster is not None:
            clusters = self.cluster[rows]
            totals = np.bincount(clusters, totals)[np.bincount(clusters) > 0]
        spare = max(len(totals) - 1, 1)
        squares = np.append(totals**2 * len(totals) / spare, [] if imagined is None else imagined)
        if not (total := squares.sum()):
            return 0.0, spare
        shares = squares / total
        return float(np.sqrt(total) / len(values)), min(3 / float(shares @ shares), spare)
