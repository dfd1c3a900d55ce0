"""The claims of "Causality in machine learning", each as paired differences over seeds."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmark.analysis.statistics import Judgement, judge
from benchmark.holdback.results import Results

_NEGLIGIBLE_BIAS = 0.1  # as a share of the true effect
_UNITS = {"beta": "β", "uplift": "uplift"}


@dataclass(frozen=True)
class Claim:
    text: str
    measure: str
    differences: Callable[[Results], pd.Series]
    """Positive where a seed supports the claim."""


def _overstates(text: str, scenario: str, method: str, scale: str) -> Claim:
    return Claim(text, f"{_UNITS[scale]} − truth", lambda r: r.errors(scenario, method, scale))


def _unbiased(text: str, scenario: str, method: str, scale: str) -> Claim:
    def margins(results: Results) -> pd.Series:
        errors = results.errors(scenario, method, scale)
        truth = results.tables[scenario, method][f"true_{scale}"]
        return _NEGLIGIBLE_BIAS * truth.abs() - np.sign(errors.mean()) * errors

    return Claim(text, f"a tenth of the true {_UNITS[scale]} − |bias|", margins)


def _steadier(text: str, scenario: str, method: str, rival: str, scale: str) -> Claim:
    def gains(results: Results) -> pd.Series:
        ours, theirs = (results.errors(scenario, name, scale) for name in (method, rival))
        ours, theirs = (ours - ours.mean()) ** 2, (theirs - theirs.mean()) ** 2
        return (theirs - ours) / theirs.mean()

    return Claim(text, f"share of the variance of {_UNITS[scale]} removed", gains)


def _closer(text: str, scenario: str, method: str, rival: str) -> Claim:
    def gains(results: Results) -> pd.Series:
        ours, theirs = (results.errors(scenario, name, "uplift").abs() for name in (method, rival))
        return theirs - ours

    return Claim(text, "fall in the uplift's absolute error", gains)


def _predicts_better(rival: str) -> Claim:
    def gains(results: Results) -> pd.Series:
        ours, theirs = (results.tables["many-features", name] for name in ("co-training", rival))
        return theirs["counterfactual"] - ours["counterfactual"]

    text = f"With 100 features, co-training predicts counterfactuals better than {rival}"
    return Claim(text, "fall in RMSE", gains)


def _counterfactuals_harder(results: Results) -> pd.Series:
    table = results.tables["few-features", "pooled"]
    return table["counterfactual"] - table["factual"]


def _above_average(results: Results) -> pd.Series:
    table = results.tables["holdback", "co-training"]
    return table["uplift"] - table["true_average"]


CLAIMS = [
    _overstates("Pooling the log overstates the effect", "base", "pooled", "beta"),
    Claim(
        "The pooled model predicts counterfactuals worse than facts",
        "rise in RMSE",
        _counterfactuals_harder,
    ),
    _overstates("Upweighting the slice leaves a bias", "base", "upweighted", "beta"),
    _unbiased("The holdback estimate is unbiased, in log odds", "base", "holdback", "beta"),
    _unbiased("The holdback estimate is unbiased, in probability", "base", "holdback", "uplift"),
    _unbiased("Co-training is unbiased, in log odds", "base", "co-training", "beta"),
    _steadier("The offset lowers variance, in log odds", "base", "offset", "holdback", "beta"),
    _steadier("The offset lowers variance, in probability", "base", "offset", "holdback", "uplift"),
    _steadier(
        "The offset lowers variance, with the identity link",
        "identity",
        "offset",
        "holdback",
        "beta",
    ),
    *map(_predicts_better, ("pooled", "upweighted", "randomized-only", "offset")),
    Claim("A holdback overstates the average effect", "uplift − average effect", _above_average),
    _unbiased(
        "Suppress-and-express finds the average effect",
        "suppress-and-express",
        "co-training",
        "uplift",
    ),
    _closer(
        "On Hillstrom, co-training is closer than pooled", "hillstrom", "co-training", "pooled"
    ),
]


def judge_claims(results: Results) -> list[tuple[Claim, Judgement]]:
    """Judge the claims whose scenarios and estimators were run, corrected for their number."""
    measured = []
    for claim in CLAIMS:
        with suppress(KeyError):
            measured.append((claim, claim.differences(results).dropna().to_numpy()))
    return [(claim, judge(differences, len(measured))) for claim, differences in measured]
