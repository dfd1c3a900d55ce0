"""Rules that rank fitted models on validation rows. Each returns a loss: lower is better."""

from collections.abc import Callable

import numpy as np

from benchmark import metrics
from benchmark.runner.jobs import Result
from benchmark.runner.references import Reference


def _qini(rows: Reference, result: Result) -> float:
    score = result.arrays["validation"]
    return -metrics.qini(outcome=rows.outcome, treatment=rows.treatment, score=score, bins=5)


def _autoc(rows: Reference, result: Result) -> float:
    return -metrics.autoc_of_effects(effects=rows.effects, score=result.arrays["validation"])


def _r_loss(rows: Reference, result: Result) -> float:
    expected = rows.control + rows.propensity * (rows.treated - rows.control)
    explained = (rows.treatment - rows.propensity) * result.arrays["validation"]
    return float(np.mean((rows.outcome - expected - explained) ** 2))


def _dr_loss(rows: Reference, result: Result) -> float:
    return float(np.mean((rows.effects - result.arrays["validation"]) ** 2))


def _factual_loss(rows: Reference, result: Result) -> float:
    """Infinite for a method that models no responses."""
    if (responses := result.arrays.get("validation_responses")) is None:
        return np.inf
    observed = np.where(rows.treatment == 1, responses[:, 1], responses[:, 0])
    return float(np.mean((rows.outcome - observed) ** 2))


RULES: dict[str, Callable[[Reference, Result], float]] = {
    "qini5": _qini,
    "autoc": _autoc,
    "r_loss": _r_loss,
    "dr_loss": _dr_loss,
    "factual_loss": _factual_loss,
}
RULE_TITLES = {
    "qini5": "Qini (5 bins)",
    "autoc": "AUTOC",
    "r_loss": "R-loss",
    "dr_loss": "DR-loss",
    "factual_loss": "factual loss",
}


def choose(rule: str, rows: Reference, candidates: list[Result]) -> int:
    """Return the position of the best candidate that did not fail; ties go to the earliest."""
    working = [index for index, result in enumerate(candidates) if not result.error]
    return min(working, key=lambda index: RULES[rule](rows, candidates[index]), default=0)
