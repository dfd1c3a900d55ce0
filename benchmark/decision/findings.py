"""Everything that the report says, as plain JSON: aggregates alone, and no row of the input.

A run folder keeps this, and later releases must be able to read it. Add keys; change none.
"""

from typing import Any

import numpy as np

from benchmark.decision.analysis import Analysis
from benchmark.decision.association import holm
from benchmark.decision.choice import Candidate
from benchmark.decision.heterogeneity import (
    Evidence,
    drivers,
    group_effects,
    profile,
    weigh_evidence,
)
from benchmark.decision.policy import Economics, policy_findings
from benchmark.decision.rankings import calibration, ranking_findings, trial_metrics
from benchmark.decision.roster import RULE

_LEVEL = 0.05


def gather_findings(analysis: Analysis, economics: Economics) -> dict[str, Any]:
    experiment, contest, scores = analysis.experiment, analysis.contest, analysis.scores
    data, labels, winner = experiment.data, experiment.arms, contest.ranking()[0]
    evidence = [
        weigh_evidence(scores, arm, analysis.groups, contest.candidates.values())
        for arm in range(1, len(labels))
    ]
    # Of outside scores the question is whether they find a difference, not whether there is one.
    p_values = holm([e.of_rankings if experiment.scores else e.p_value for e in evidence])
    arms = {
        labels[arm]: _arm(analysis, arm, contest.candidates[winner], found, p_value)
        for arm, (found, p_value) in enumerate(zip(evidence, p_values, strict=True), start=1)
    }
    policy = policy_findings(contest.chosen(), scores, economics, labels)
    # With one effect for all, no targeting can help: a gain that seems to is chance.
    policy["targeting_helps"] &= min(p_values) < _LEVEL
    return {
        "treatment": experiment.roles.treatment,
        "outcome": experiment.roles.outcome,
        "binary_outcome": data.has_binary_outcome,
        "design": experiment.design,
        "rows": len(data),
        "features": list(data.features.columns),
        "control": {"label": labels[0], **_raw(analysis, 0)},
        "arms": arms,
        "winner": winner,
        "ties": contest.ties(),
        "leaders": list(contest.leaders.values()),
        "methods": _methods(analysis),
        "policy": policy,
        "data": {
            "notes": experiment.notes,
            "cautions": experiment.cautions,
            "rows_left_out": experiment.rows_left_out,
            "lost_by_arm": dict(zip(labels, experiment.lost_by_arm, strict=True)),
            "columns_left_out": experiment.columns_left_out,
            "cluster": experiment.roles.cluster,
            "clusters": None if data.cluster is None else int(data.cluster.max()) + 1,
            "clipped_rows": scores.clipped,
            **vars(analysis.checks),
        },
    }


def _raw(analysis: Analysis, arm: int) -> dict[str, Any]:
    data = analysis.experiment.data
    outcome = data.outcome[data.treatment == arm]
    return {"rows": len(outcome), "mean": float(np.mean(outcome))}


def _arm(
    analysis: Analysis, arm: int, winner: Candidate, evidence: Evidence, p_value: float
) -> dict[str, Any]:
    scores, features = analysis.scores, analysis.experiment.data.features
    detected = p_value < _LEVEL
    has_rule = detected and RULE in analysis.contest.measured.keys() - analysis.experiment.scores
    rule = analysis.rule(arm) if has_rule else {}
    return {
        **_raw(analysis, arm),
        "ate": scores.effect(arm),
        "heterogeneity": {"p_value": p_value, "detected": detected},
        "drivers": drivers(scores, arm, features, evidence) if evidence.p_value < _LEVEL else [],
        "rule": group_effects(scores, arm, rule) if len(rule) > 1 else [],
        "profile": profile(scores, arm, features, analysis.groups, winner) if detected else None,
        "calibration": calibration(winner, scores, arm),
    }


def _methods(analysis: Analysis) -> dict[str, dict[str, Any]]:
    """Return each method's figures: the ranked ones best first, then references and failures."""
    contest, experiment = analysis.contest, analysis.experiment
    improvements = contest.improvements()
    order = dict.fromkeys([*contest.ranking(), *contest.measured, *analysis.entrants])
    methods = {name: dict(analysis.entrants[name].facts) for name in order}
    for name, candidate in contest.measured.items():
        by_arm = {}
        for arm, label in enumerate(experiment.arms[1:], start=1):
            by_arm[label] = ranking_findings(candidate, analysis.scores, arm)
            if experiment.design == "randomised":
                by_arm[label]["metrics"] = trial_metrics(candidate, experiment.data, arm)
        ranked = name in contest.candidates
        methods[name] |= {"ranked": ranked, "improvement": improvements[name], "arms": by_arm}
    return methods
