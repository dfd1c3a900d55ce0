"""`run --suite holdback`: check the settings, lay out the scenarios and run their seeds."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from baselines.errors import InputError, unknown_name
from baselines.holdback.contrast import NOISY_SCORE
from baselines.holdback.estimators import ESTIMATORS, checked_names
from baselines.holdback.glm import IDENTITY
from benchmark.data import catalog
from benchmark.holdback import hillstrom
from benchmark.holdback.simulator import DESIGNS, Recommender
from benchmark.holdback.trials import Scenario, run_seeds
from benchmark.runner.jobs import Job, Sample, Source, digest
from benchmark.runner.provenance import code_digest, provenance
from benchmark.runner.runner import Runner

_DATASETS = ("recommender", "hillstrom")
_DEFAULTS: dict[str, Any] = {
    "name": "holdback",
    "datasets": list(_DATASETS),
    "methods": list(ESTIMATORS),
    "seeds": 500,
    "rows": 100_000,
    "shares": [],
    "confounding": [],
}
_LIMITS = {"seeds": (1, 100_000), "rows": (1000, 10_000_000)}
_MANY_FEATURES, _MANY_FEATURES_SHARE = 100, 0.01


def run_holdback_suite(settings: dict[str, Any], runner: Runner) -> None:
    settings = _checked(settings)
    scenarios = _simulated(settings) if "recommender" in settings["datasets"] else []
    sources, notes = [], []
    if "hillstrom" in settings["datasets"]:
        try:
            experiment = catalog.load_dataset("hillstrom", rows=settings["rows"])
            sources.append(Source.of("hillstrom", Sample(experiment, [])))
            scenarios.append(
                Scenario("hillstrom", "real", settings["seeds"], settings["methods"], None)
            )
        except InputError as error:
            if not scenarios:
                raise
            notes.append(f"The Hillstrom case was left out. {error}")

    jobs = {s.name: _jobs(s, [] if s.system else sources) for s in scenarios}
    runner.run([job for batch in jobs.values() for job in batch])
    runner.store.describe(
        {
            "settings": settings,
            "scenarios": [
                asdict(s) | {"jobs": [job.key for job in jobs[s.name]]} for s in scenarios
            ],
            "hillstrom": {"months": hillstrom.RECENT_MONTHS, "share": hillstrom.SHARE},
            "notes": notes,
            "provenance": provenance(),
        }
    )


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    for key in given.keys() - _DEFAULTS.keys() - {"kind", "about"}:
        raise unknown_name("holdback suite setting", key, _DEFAULTS)
    settings = _DEFAULTS | given
    for key, (least, most) in _LIMITS.items():
        if type(settings[key]) is not int or not least <= settings[key] <= most:
            raise InputError(
                f"`{key}` must be a whole number from {least:,} to {most:,}, not {settings[key]!r}."
            )
    for key in ("datasets", "methods"):
        names = settings[key]
        if not (isinstance(names, list) and names and all(isinstance(n, str) for n in names)):
            raise InputError(f"`{key}` must be a list of names, such as {_DEFAULTS[key][:2]}.")
    for key in ("shares", "confounding"):
        values = settings[key]
        if not (isinstance(values, list) and all(type(v) in (int, float) for v in values)):
            raise InputError(f"`{key}` must be a list of numbers, not {values!r}.")
    for name in set(settings["datasets"]) - set(_DATASETS):
        raise unknown_name("holdback dataset", name, _DATASETS)
    return settings | {"methods": checked_names(settings["methods"])}


def _simulated(settings: dict[str, Any]) -> list[Scenario]:
    """The base case gets every seed; sweeps get two fifths, and the costly predictions a tenth."""
    seeds, methods = settings["seeds"], settings["methods"]
    some, few = (max(round(seeds * part), min(seeds, 10)) for part in (0.4, 0.1))
    base = Recommender(rows=settings["rows"])
    scenarios = [
        Scenario("base", "base", seeds, methods, base),
        Scenario("identity", "base", seeds, methods, replace(base, link=IDENTITY)),
    ]
    for field, key in (("share", "shares"), ("confounding", "confounding")):
        for value in sorted(set(settings[key]) - {getattr(base, field)}):
            system = replace(base, **{field: value})
            scenarios.append(Scenario(f"{field}-{value:g}", field, some, methods, system))

    wide = replace(base, features=_MANY_FEATURES, share=_MANY_FEATURES_SHARE)
    scenarios.append(Scenario("few-features", "predictions", few, methods, base))
    scenarios.append(Scenario("many-features", "predictions", few, methods, wide))

    best = methods[-1:]  # the designs differ, not the estimators
    for design in DESIGNS:
        scenarios.append(Scenario(design, "designs", some, best, replace(base, design=design)))
    unlogged = replace(base, design=NOISY_SCORE)
    scenarios.append(Scenario("noisy-score-unlogged", "designs", some, best, unlogged, False))
    return scenarios


def _jobs(scenario: Scenario, sources: list[Source]) -> list[Job]:
    """Batch seeds into jobs of a second or two. More seeds leave the full batches' keys alone."""
    system = scenario.system
    seconds = system.rows * (5 + system.features) * 1e-7 if system else 0.03
    size = int(np.clip(2 / seconds, 1, 100))
    identity = asdict(replace(scenario, seeds=0)), [source.key for source in sources]
    jobs = []
    for start in range(0, scenario.seeds, size):
        seeds = range(start, min(start + size, scenario.seeds))
        key = digest(code_digest("benchmark/holdback"), identity, seeds.start, seeds.stop)
        work = partial(run_seeds, scenario, seeds)
        jobs.append(Job(scenario.name, key, work, sources, len(seeds), seconds * len(seeds)))
    return jobs
