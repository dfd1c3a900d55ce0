"""How well held-out scores order the rows: Qini curves and areas, and calibration by bin."""

from typing import Any

import numpy as np

from baselines.data import Array, UpliftData
from benchmark import metrics
from benchmark.decision.choice import Candidate
from benchmark.decision.scores import Scores

_CURVE_POINTS = 51
_BINS = 5


def ranking_findings(candidate: Candidate, scores: Scores, arm: int) -> dict[str, Any]:
    """Doubly robust figures, which also hold where treatment was not random."""
    ranks, rows = candidate.ranks(arm), candidate.scored
    effects = scores.effects(arm)[rows]
    height = ranks - 0.5
    weights = height[:, None] * scores.contrast(arm)
    return {
        "qini": scores.value(weights, rows, less=height * effects.mean()),
        "autoc": metrics.autoc_of_effects(effects=effects, score=ranks),
        "curve": _curve(ranks, effects),
    }


def _curve(ranks: Array, effects: Array) -> list[float]:
    """Return the gain per row at even steps of the share treated, highest ranks first."""
    _, which, sizes = np.unique(-ranks, return_inverse=True, return_counts=True)
    reached, gained = (np.append(0, v.cumsum()) for v in (sizes, np.bincount(which, effects)))
    gains = np.interp(np.linspace(0, len(ranks), _CURVE_POINTS), reached, gained) / len(ranks)
    return [float(f"{gain:.5g}") for gain in gains]


def trial_metrics(candidate: Candidate, data: UpliftData, arm: int) -> dict[str, float]:
    """The suites' metrics. They compare raw means, so they hold in a randomised trial alone."""
    treatment, outcome = data.treatment[candidate.scored], data.outcome[candidate.scored]
    rows = (treatment == 0) | (treatment == arm)
    ranking = metrics.Ranking(
        outcome=outcome[rows], treatment=treatment[rows] == arm, score=candidate.ranks(arm)[rows]
    )
    binned = {f"qini{bins}": ranking.qini(bins) for bins in (5, 10)}
    binned |= {f"kendall{bins}": ranking.kendall(bins) for bins in (5, 10)}
    return binned | {"qini_auc": ranking.qini_auc()}


def calibration(winner: Candidate, scores: Scores, arm: int) -> list[dict[str, Any]]:
    """Set each bin's mean score beside its observed effect, which is None if it lacks an arm."""
    scored = np.flatnonzero(winner.scored)
    bins = ((1 - winner.ranks(arm)) * _BINS).astype(int)
    members = [scored[bins == number] for number in np.unique(bins)]
    return [
        {
            "rows": len(rows),
            "predicted": winner.score[rows, arm - 1].mean(),
            "observed": scores.effect(arm, rows),
        }
        for rows in members
    ]
