"""One seed of the holdback suite. Its figures are stored as {method: {metric: value}}."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from baselines.data import UpliftData
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError
from baselines.holdback.estimators import Fitted, fit_estimators
from baselines.holdback.log import Log, design_of
from benchmark.holdback.hillstrom import confound
from benchmark.holdback.reach import find_unchecked
from benchmark.holdback.simulator import NEVER_RECOMMENDED, Recommender
from benchmark.runner.jobs import Result, Sample

type Figures = dict[str, dict[str, float]]
_TEST_ROWS = 5000
_TEST_SEED_SHIFT = 2**32


@dataclass(frozen=True)
class Scenario:
    name: str
    experiment: str
    """`designs` also measures cost and reach, and `predictions` the errors on new rows."""
    seeds: int
    methods: Sequence[str]
    system: Recommender | None
    """None for the real experiment."""
    logs_propensity: bool = True


def run_seeds(scenario: Scenario, seeds: range, samples: list[Sample]) -> list[Result]:
    results = []
    for seed in seeds:
        try:
            if scenario.system is None:
                figures = _real(scenario, samples[0].data, seed)
            else:
                figures = _simulated(scenario, scenario.system, seed)
            results.append(Result(facts={"seed": seed, "figures": figures}))
        except InputError as refusal:  # a tiny slice may hold no contrast, which is a finding
            results.append(Result(facts={"seed": seed, "refused": str(refusal)}))
    return results


def _real(scenario: Scenario, experiment: UpliftData, seed: int) -> Figures:
    data, truth = confound(experiment, seed)
    log = Log.of(data, FeatureEncoder().fit(data.features))
    return _estimates(fit_estimators(log, scenario.methods), rows=len(data), true_uplift=truth)


def _simulated(scenario: Scenario, system: Recommender, seed: int) -> Figures:
    simulation = system.simulate(seed)
    data = simulation.data
    if not scenario.logs_propensity:
        data = replace(data, propensity=None)
    encoder = FeatureEncoder().fit(data.features)
    log = Log.of(data, encoder)
    truth = simulation.true_effects()
    shared = {"rows": len(data), "true_beta": system.effect, "true_uplift": truth["identified"]}
    if scenario.experiment == "designs":
        segments = find_unchecked(data, log.contrast).segments
        flagged = any(segment.value == NEVER_RECOMMENDED for segment in segments)
        shared |= simulation.costs() | {"true_average": truth["average"], "flagged": flagged}
    fitted = fit_estimators(log, scenario.methods)
    figures = _estimates(fitted, **shared)
    if scenario.experiment == "predictions":
        for name, errors in _prediction_errors(fitted, encoder, system, seed).items():
            figures[name] |= errors
    return figures


def _estimates(fitted: dict[str, Fitted], **shared: float) -> Figures:
    figures = {}
    for name, fit in fitted.items():
        figures[name] = {**shared, "converged": fit.effect.converged}
        for scale, found in (("beta", fit.effect.link), ("uplift", fit.effect.outcome)):
            figures[name] |= {
                scale: found.estimate,
                f"{scale}_low": found.low,
                f"{scale}_high": found.high,
            }
    return figures


def _prediction_errors(
    fitted: dict[str, Fitted], encoder: FeatureEncoder, system: Recommender, seed: int
) -> Figures:
    """RMSE on new rows, under the system's decision (factual) and under the opposite one."""
    test = replace(system, rows=_TEST_ROWS).simulate(seed + _TEST_SEED_SHIFT)
    design, eligible = design_of(test.data.features, encoder), test.eligible.astype(np.float64)
    errors: Figures = {name: {} for name in fitted}
    for kind, treatment in (("factual", eligible), ("counterfactual", 1 - eligible)):
        truths = {"": test.knowable_mean(treatment), "_with_hidden": test.mean(treatment)}
        for name, fit in fitted.items():
            predicted = fit.predict(design, eligible, treatment)
            for suffix, truth in truths.items():
                errors[name][f"{kind}{suffix}"] = float(np.sqrt(np.mean((predicted - truth) ** 2)))
    return errors
