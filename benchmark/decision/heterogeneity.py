"""Whether an arm's effect differs between rows, with which features, and for whom it is largest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from baselines.data import Array
from baselines.rivals import show_value
from benchmark.decision.association import ScoreTest, holm, simes
from benchmark.decision.choice import Candidate
from benchmark.decision.groups import Groups
from benchmark.decision.scores import Scores

_SHOWN_FEATURES, _SHOWN_LEVELS, _SHOWN_RANGES = 6, 8, 4
_PROFILE_SHARE = 0.3


@dataclass(frozen=True)
class Evidence:
    p_value: float
    of_rankings: float
    """The p-value from the held-out rankings alone."""
    by_feature: dict[str, float]
    """Corrected for the number of features."""


def weigh_evidence(
    scores: Scores, arm: int, groups: Mapping[str, Groups], candidates: Iterable[Candidate]
) -> Evidence:
    """Test one effect for all against each feature, all features, and each held-out ranking.

    The first two use every row. The models find what those miss, such as an interaction.
    """
    test = ScoreTest(scores.effects(arm), scores.precision(arm), scores.cluster)
    features = test.varies_with(groups)
    singles = list(features.by_feature.values())
    p_values = [simes([test.rises_with(_standardised(c, arm)) for c in candidates])]
    if singles:
        p_values += [simes(singles), features.joint]
    return Evidence(simes(p_values), p_values[0], dict(zip(groups, holm(singles), strict=True)))


def _standardised(candidate: Candidate, arm: int) -> Array:
    """Centre each model's scores on their own, and trust those of later models more."""
    standard = np.zeros(len(candidate.score))
    for place, rows in enumerate(candidate.parts(), start=1):
        score = candidate.score[rows, arm - 1]
        score = score.clip(*np.quantile(score, [0.005, 0.995]))
        if np.ptp(score) > 0:
            standard[rows] = (score - score.mean()) / score.std() * np.sqrt(place)
    return standard


def drivers(
    scores: Scores, arm: int, features: pd.DataFrame, evidence: Evidence
) -> list[dict[str, Any]]:
    """Return the effect in each group of the features that it varies with beyond chance."""
    ranked = sorted(evidence.by_feature.items(), key=lambda item: item[1])[:_SHOWN_FEATURES]
    found = []
    for name, p_value in ranked:
        if p_value >= 0.05:
            break
        groups = Groups.of(features[name], _SHOWN_RANGES)
        largest = np.argsort(-np.bincount(groups.codes), kind="stable")[:_SHOWN_LEVELS]
        members = {groups.labels[code]: groups.codes == code for code in np.sort(largest)}
        found.append(
            {"feature": name, "p_value": p_value, "groups": group_effects(scores, arm, members)}
        )
    return found


def group_effects(scores: Scores, arm: int, members: Mapping[str, Array]) -> list[dict[str, Any]]:
    return [
        {"group": label, "share": rows.mean(), "effect": scores.effect(arm, rows)}
        for label, rows in members.items()
    ]


def profile(
    scores: Scores,
    arm: int,
    features: pd.DataFrame,
    groups: Mapping[str, Groups],
    winner: Candidate,
) -> dict[str, Any] | None:
    """Contrast the rows that the winner ranks highest with those that it ranks lowest."""
    ranks, scored = winner.ranks(arm), np.flatnonzero(winner.scored)
    low, high = np.quantile(ranks, [_PROFILE_SHARE, 1 - _PROFILE_SHARE])
    # A large tie belongs to one end at most.
    top = scored[(ranks >= high) & (ranks > 0.5 + 1e-9)]
    bottom = scored[(ranks <= low) & (ranks < 0.5 - 1e-9)]
    if not len(top) or not len(bottom):
        return None

    def shares(name: str) -> Array:
        codes, count = groups[name].codes, len(groups[name].labels)
        return np.array([np.bincount(codes[r], minlength=count) / len(r) for r in (top, bottom)])

    distances = {name: np.abs(np.subtract(*shares(name))).sum() / 2 for name in groups}
    traits = []
    for name in sorted(distances, key=lambda name: -distances[name])[:_SHOWN_FEATURES]:
        column = features[name]
        medians = [column.iloc[rows].dropna() for rows in (top, bottom)]
        if groups[name].ordered > 2 and all(map(len, medians)):
            values = [show_value(v.quantile(0.5, interpolation="lower")) for v in medians]
            traits.append({"trait": f"{name}, median", "top": values[0], "bottom": values[1]})
        else:
            both = shares(name)
            level = int(np.subtract(*both).argmax())
            values = [f"{share:.0%}" for share in both[:, level]]
            trait = f"{name} is {groups[name].labels[level]}"
            traits.append({"trait": trait, "top": values[0], "bottom": values[1]})
    ends = {
        end: {"share": len(rows) / len(scored), "effect": scores.effect(arm, rows)}
        for end, rows in (("top", top), ("bottom", bottom))
    }
    return ends | {"traits": traits}
