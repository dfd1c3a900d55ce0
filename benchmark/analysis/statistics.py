"""Paired comparisons over seeds, corrected for how many are made."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from math import nan, sqrt

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import stdtrit

LEVEL = 0.05
MOST_SEEDS = 100_000
HOLDS, CONTRADICTED, UNDECIDED = "holds", "contradicted", "undecided"


@dataclass(frozen=True)
class Judgement:
    verdict: str
    difference: float
    low: float
    high: float
    seeds: int
    seeds_needed: int | None = None
    """For an undecided one: the seeds that settle it if this difference and spread persist."""


def judge(differences: ArrayLike, comparisons: int = 1) -> Judgement:
    """Judge paired differences, positive where they support a claim: a Bonferroni t interval."""
    values = np.asarray(differences, dtype=float)
    values = values[np.isfinite(values)]
    seeds = len(values)
    if seeds < 2:
        return Judgement(UNDECIDED, float(values[0]) if seeds else nan, nan, nan, seeds)
    mean, spread = float(values.mean()), float(values.std(ddof=1))

    def half_width(count: int) -> float:
        return float(stdtrit(count - 1, 1 - LEVEL / 2 / max(comparisons, 1))) * spread / sqrt(count)

    low, high = mean - half_width(seeds), mean + half_width(seeds)
    if low > 0 or high < 0:
        return Judgement(HOLDS if low > 0 else CONTRADICTED, mean, low, high, seeds)
    counts = range(seeds + 1, MOST_SEEDS + 1)
    enough = bisect_left(counts, True, key=lambda count: half_width(count) < abs(mean))
    return Judgement(
        UNDECIDED, mean, low, high, seeds, counts[enough] if enough < len(counts) else None
    )


def deciding(parts: Sequence[Judgement]) -> int:
    """Return the part that decides a claim which needs all of its parts to hold.

    That is the clearest contradiction; else the undecided part that would settle the claim;
    else the narrowest win.
    """

    def order(index: int) -> tuple[int, float]:
        part = parts[index]
        needed = part.seeds_needed or MOST_SEEDS + 1
        if part.verdict == CONTRADICTED:
            return 0, part.high
        if part.verdict == UNDECIDED:
            return (1, needed) if part.difference < 0 else (2, -needed)
        return 3, part.low

    return min(range(len(parts)), key=order)


def best_group(table: pd.DataFrame) -> set[str]:
    """The leader of a seeds × methods table (higher is better), and all that it does not beat."""
    table = table.dropna(axis=1, how="all")
    if table.empty:
        return set()
    leader = table[table.mean().idxmax()]
    rivals = table.shape[1] - 1
    return {name for name in table if judge(leader - table[name], rivals).verdict != HOLDS}
