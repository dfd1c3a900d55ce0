"""Whom to treat and with which arm, and what that is worth against the plain alternatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from baselines.data import Array
from baselines.errors import InputError
from benchmark.decision.choice import Candidate
from benchmark.decision.experiment import by_arm
from benchmark.decision.scores import Interval, Scores

type Cost = float | str | Mapping[str, float] | None
BUDGET_SHARES = (0.1, 0.3, 0.5)


@dataclass(frozen=True, eq=False)
class Economics:
    costs: Array
    """Of treating one row with each arm, control first."""
    value: float = 1.0
    """Of one unit of the outcome."""
    budget_share: float | None = None

    @classmethod
    def of(
        cls, arms: Sequence[str], cost: Cost, value: float | None, budget_share: float | None
    ) -> Self:
        try:
            costs = np.array([0, *by_arm(0 if cost is None else cost, arms, "--cost")], float)
        except InputError:
            raise
        except TypeError, ValueError:
            raise InputError(f"--cost must be a number, or ARM=number,...; not {cost!r}.") from None
        if not np.all(np.isfinite(costs) & (costs >= 0)):
            raise InputError(f"--cost must be 0 or more, not {cost!r}.")
        if value is not None and not 0 < value < np.inf:
            raise InputError(
                f"--value must be above 0, not {value}. For an outcome that you want less of, "
                "give its opposite, such as `retained` for `churned`."
            )
        if budget_share is not None and not 0 < budget_share <= 1:
            raise InputError(f"--budget-share must be above 0 and at most 1, not {budget_share}.")
        return cls(costs, value or 1.0, None if budget_share == 1 else budget_share)

    @property
    def break_even(self) -> Array:
        """The uplift at which each treated arm pays for itself."""
        return self.costs[1:] / self.value

    def thresholds(self, effect: Array) -> Array:
        """Return the uplift that each arm must exceed, for rows like these to fit the budget."""
        return self.break_even + self._cutoff((effect - self.break_even).max(axis=1))

    def assign(self, effect: Array) -> Array:
        """Return (rows, arms): each row's chance of each arm. Ties at the budget's edge share."""
        margins = effect - self.break_even
        margin = margins.max(axis=1)
        cutoff = self._cutoff(margin)
        treated = (margin > cutoff).astype(float)
        if cutoff > 0 and self.budget_share is not None:
            tied = margin == cutoff
            treated[tied] = (self.budget_share * len(margin) - treated.sum()) / tied.sum()
        policy = np.eye(len(self.costs))[margins.argmax(axis=1) + 1] * treated[:, None]
        policy[:, 0] = 1 - treated
        return policy

    def _cutoff(self, margin: Array) -> float:
        if self.budget_share is None:
            return 0.0
        return max(float(np.sort(margin)[::-1][int(self.budget_share * len(margin))]), 0.0)


class Policy:
    """The chosen model's decisions on the rows that test it."""

    def __init__(self, chosen: Candidate, scores: Scores, economics: Economics) -> None:
        self._scores, self._economics = scores, economics
        self.rows = ~np.isnan(chosen.effect[:, 0])
        effect, scales = chosen.effect[self.rows], chosen.scales[self.rows]
        self.assignment = np.empty((len(effect), len(economics.costs)))
        for scale in np.unique(scales):
            self.assignment[scales == scale] = economics.assign(effect[scales == scale])
        self._arms = np.eye(len(economics.costs))
        profits = economics.value * scores.outcomes.mean(axis=0) - economics.costs
        self.best_arm = int(profits[1:].argmax()) + 1
        self.share = float(1 - self.assignment[:, 0].mean())

    def over_everyone(self, arm: int) -> Interval:
        """Return the gain per row over giving all rows one arm; arm 0 is treating nobody."""
        return self._profit(self.assignment - self._arms[arm])

    def over_random(self, arm: int) -> Interval:
        """Return the gain per row over giving one arm to as many rows, picked at random."""
        random = self.share * self._arms[arm] + (1 - self.share) * self._arms[0]
        # Both treat as many rows, so the average effect cancels and must add no variance.
        economics = self._economics
        average = economics.value * self._scores.effects(arm)[self.rows].mean()
        surplus = 1 - self.assignment[:, 0] - self.share
        return self._profit(self.assignment - random, surplus * (average - economics.costs[arm]))

    def blanket(self, arm: int) -> Interval:
        """Return the gain per row from giving everyone one arm, estimated on all rows."""
        economics = self._economics
        weights = economics.value * self._scores.contrast(arm)
        return self._scores.value(weights, less=economics.costs[arm])

    def beats_every_plain_choice(self) -> bool:
        """Each comparison must hold, so together they need no correction."""
        limited = self._economics.budget_share is not None
        rival = self.over_random if limited else self.over_everyone
        gains = [self.over_everyone(0), *map(rival, range(1, len(self._arms)))]
        return all(gain["low"] > 0 for gain in gains)

    def _profit(self, weights: Array, less: Array | float = 0.0) -> Interval:
        costs = weights @ self._economics.costs
        return self._scores.value(self._economics.value * weights, self.rows, costs + less)


def policy_findings(
    chosen: Candidate, scores: Scores, economics: Economics, arms: Sequence[str]
) -> dict[str, Any]:
    policy = Policy(chosen, scores, economics)
    best = policy.best_arm
    limited = [
        (share, Policy(chosen, scores, replace(economics, budget_share=share)))
        for share in BUDGET_SHARES
    ]
    return {
        "cost": dict(zip(arms[1:], economics.costs[1:], strict=True)),
        "value": economics.value,
        "budget_share": economics.budget_share,
        "rows": int(policy.rows.sum()),
        "shares": dict(zip(arms, policy.assignment.mean(axis=0), strict=True)),
        "best_single_arm": arms[best],
        "everyone": {arm: policy.blanket(index) for index, arm in enumerate(arms) if index},
        "gain": {
            "over_nobody": policy.over_everyone(0),
            "over_everyone": policy.over_everyone(best),
            "over_random": policy.over_random(best),
        },
        "targeting_helps": policy.beats_every_plain_choice(),
        "budgets": [
            {
                "budget_share": share,
                "treated_share": other.share,
                "over_nobody": other.over_everyone(0),
                "over_random": other.over_random(best),
            }
            for share, other in limited
        ],
    }
