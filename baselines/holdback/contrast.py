"""The randomised slice: which of its rows have a contrast, and how much each counts."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

from baselines.data import MIN_ARM_ROWS, Array
from baselines.errors import InputError
from baselines.nuisance import doubly_robust_scores

HOLDBACK, SUPPRESS_AND_EXPRESS, NOISY_SCORE = "holdback", "suppress-and-express", "noisy-score"
EXPRESS_ONLY = "express-only"


class Interval(NamedTuple):
    """An estimate with its 95% interval and standard error."""

    estimate: float
    low: float
    high: float
    error: float

    @classmethod
    def around(cls, estimate: float, variance: float, freedom: float) -> Self:
        error = float(np.sqrt(variance))
        margin = float(stdtrit(max(freedom, 1), 0.975)) * error
        return cls(float(estimate), float(estimate - margin), float(estimate + margin), error)


@dataclass(frozen=True, eq=False)
class Contrast:
    """Every array has one value per row of the slice."""

    rows: Array
    """The slice's positions in the log."""
    treatment: Array
    eligible: Array
    chance: Array
    """The probability of treatment."""
    target: Array
    """Each row's weight in the population whose effect is identified; 0 without a contrast."""
    weights: Array | None
    """Overlap weights, where the chance varies among rows of the same eligibility."""

    @classmethod
    def of(
        cls, treatment: Array, randomized: Array, eligible: Array, propensity: Array | None = None
    ) -> Self:
        """Find the contrast, or refuse and say why there is none."""
        rows = np.flatnonzero(randomized)
        if not len(rows):
            raise InputError(
                "No row is randomised, so there is no randomised contrast: the effect cannot be "
                "told apart from the system's choice of rows. Hold back a random slice first."
            )
        t, e = treatment[rows].astype(np.float64), eligible[rows].astype(np.float64)
        groups = [group for group in (e == 0, e == 1) if group.any()]
        logged = None if propensity is None else propensity[rows]
        weights = None
        if logged is not None and any(np.ptp(logged[group]) > 1e-6 for group in groups):
            chance, target = logged, logged * (1 - logged)
            weights = np.abs(t - chance) * (target > 0)
        else:
            chance, target = np.zeros((2, len(rows)))
            for group in groups:
                chance[group] = t[group].mean()
                target[group] = _smaller_arm(t[group]) >= MIN_ARM_ROWS
        if _smaller_arm(t[target > 0]) < MIN_ARM_ROWS:
            raise _no_contrast(t, e, by_propensity=weights is not None)
        if weights is not None:
            weights *= weights.sum() / (weights @ weights)  # now they sum to the effective rows
        return cls(rows, t, e, chance, target, weights)

    @property
    def reached(self) -> Array:
        """Whether each row could have gone either way."""
        return self.target > 0

    @property
    def design(self) -> str:
        if self.weights is not None:
            return NOISY_SCORE
        eligible = self.eligible[self.reached]
        if eligible.all():
            return HOLDBACK
        return SUPPRESS_AND_EXPRESS if eligible.any() else EXPRESS_ONLY

    @property
    def freedom(self) -> float:
        """Degrees of freedom for an interval, from the smaller arm's effective rows."""
        weights = self.reached if self.weights is None else self.weights
        return float(min(weights @ self.treatment, weights @ (1 - self.treatment))) - 1

    def average_effect(
        self,
        outcome: Array,
        control: Array,
        treated: Array,
        among: Array | None = None,
        inflation: float = 1.0,
    ) -> Interval:
        """Return the effect in the outcome's units, which holds whatever the modelled responses."""
        rows = self.reached if among is None else self.reached & among
        t, target = self.treatment[rows], self.target[rows]
        scores = doubly_robust_scores(
            outcome[rows], t, self.chance[rows], control[rows], treated[rows]
        )
        estimate = target @ scores / target.sum()
        variance = np.square(target * (scores - estimate)).sum() / target.sum() ** 2
        freedom = min(self.freedom, _smaller_arm(t) - 1)
        return Interval.around(
            estimate, variance * inflation if np.isfinite(inflation) else np.inf, freedom
        )


def _smaller_arm(treatment: Array) -> int:
    treated = int(np.count_nonzero(treatment))
    return min(treated, len(treatment) - treated)


def _no_contrast(treatment: Array, eligible: Array, by_propensity: bool) -> InputError:
    if by_propensity:
        return InputError(
            f"There is no randomised contrast: fewer than {MIN_ARM_ROWS} treated or untreated "
            "randomised rows have a propensity strictly between 0 and 1."
        )
    counts = np.bincount((2 * eligible + treatment).astype(np.intp), minlength=4)
    return InputError(
        f"There is no randomised contrast: in the slice, {counts[3]:,} eligible rows were treated "
        f"and {counts[2]:,} held back; {counts[1]:,} other rows were treated and {counts[0]:,} "
        f"not. One of the two groups needs at least {MIN_ARM_ROWS} rows each way, so flag "
        "the whole slice as randomised, whichever way each coin fell."
    )
