"""The trials that a suite asks for: first the tuning, then all that reuse its choices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from baselines.contract import traits_of
from benchmark.analysis.scores import RETRAINED, SEED_CONTROL, TEST_TIME
from benchmark.data.catalog import find_dataset
from benchmark.registry import entries, lookup
from benchmark.runner.jobs import Source
from benchmark.runner.perturbation import Perturbation
from benchmark.runner.trials import Trial
from benchmark.suites.search import configurations
from benchmark.suites.settings import Suite

ABLATIONS = ("ruad-no-fs-jmm", "ruad-no-fs", "ruad-no-jmm", "ruad-no-afd")
_DEFAULT_SEEDS = 5
_CONTROL_SEED_OFFSET = 1_000_000
type Cell = tuple[str, str, int]
"""A dataset, a method and a seed."""


@dataclass(frozen=True)
class Use:
    """One place where a trial's result appears. Several may share a trial."""

    experiment: str
    seed: int
    trial: Trial
    variant: Mapping[str, Any] = field(default_factory=dict)


class Plan:
    def __init__(self, suite: Suite, device: str) -> None:
        self.suite, self.device = suite, device
        self.datasets = {name: find_dataset(name) for name in suite.datasets}
        self.sources: dict[str, dict[int, Source]] = {
            name: {
                seed: dataset.source(seed, suite.for_dataset("rows", name))
                for seed in dataset.seeds(suite.for_dataset("seeds", name) or _DEFAULT_SEEDS)
            }
            for name, dataset in self.datasets.items()
        }
        self.configurations = {n: configurations(m, suite.budget) for n, m in suite.methods.items()}
        self.titles = {name: method.entry.title for name, method in suite.methods.items()}
        self.skipped = [
            [dataset.name, name]
            for dataset in self.datasets.values()
            for name, method in suite.methods.items()
            if dataset.outcome_kind not in traits_of(method.entry.load()).outcomes
        ]

    @cached_property
    def candidates(self) -> dict[Cell, list[Trial]]:
        """Every configuration, on each seed that is tuned."""
        return {
            cell: [self._trial(cell, params) for params in self.configurations[cell[1]]]
            for cell in self._cells()
            if self._tuned_on(cell) == cell
        }

    def uses(self, chosen: Mapping[Cell, int]) -> list[Use]:
        """Return the experiments' trials, given the chosen configuration of each tuned cell."""
        overall = {
            cell: self._trial(cell, self.configurations[cell[1]][chosen[self._tuned_on(cell)]])
            for cell in self._cells()
        }
        uses = [Use("overall", trial.seed, trial) for trial in overall.values()]
        for (dataset, method, seed), trial in overall.items():
            if method == "ruad" and "ablation" in self.suite.experiments:
                uses += self._ablations(trial)
            if self._is_perturbed(method):
                uses += self._perturbations(trial)
            if method in self.wrapped:
                ruad = self._around(trial, overall[dataset, "ruad", seed])
                uses += [Use("compatibility", seed, trial), Use("compatibility", seed, ruad)]
        return uses

    @cached_property
    def wrapped(self) -> dict[str, str]:
        """Each base net of the compatibility experiment, and the name of RUAD around it."""
        if "compatibility" not in self.suite.experiments or "ruad" not in self.suite.methods:
            return {}
        ruad, own_base = (
            self.suite.methods["ruad"],
            self.configurations["ruad"][0].get("base", "s-nn"),
        )
        names = {}
        for name, method in self.suite.methods.items():
            cls = method.entry.load()
            fits = getattr(getattr(cls, "network", None), "gives_responses", False)
            if fits and cls is not ruad.entry.load() and name in (self.suite.bases or [name]):
                names[name] = "ruad" if name == own_base else f"ruad-{name}"
                self.titles.setdefault(names[name], f"RUAD ({self.titles[name]})")
        return names

    def _cells(self) -> list[Cell]:
        return [
            (dataset, method, seed)
            for dataset, sources in self.sources.items()
            for method in self.suite.methods
            if [dataset, method] not in self.skipped
            for seed in sources
        ]

    def _tuned_on(self, cell: Cell) -> Cell:
        """Seeds that pose the same problem share the choice made on the first."""
        dataset, method, _ = cell
        alone = self.datasets[dataset].varies_by_seed or len(self.configurations[method]) == 1
        return cell if alone else (dataset, method, 0)

    def _trial(self, cell: Cell, params: Mapping[str, Any]) -> Trial:
        dataset, method, seed = cell
        noise = self.suite.robustness
        copies = range(noise.copies if self._is_perturbed(method) else 0)
        probes = tuple(Perturbation(seed, copy, level) for level in noise.levels for copy in copies)
        entry, source = self.suite.methods[method].entry, self.sources[dataset][seed]
        return Trial(method, entry, source, seed, params, device=self.device, probes=probes)

    def _is_perturbed(self, method: str) -> bool:
        asked = self.suite.robustness.methods
        return "robustness" in self.suite.experiments and (asked is None or method in asked)

    def _ablations(self, ruad: Trial) -> Iterator[Use]:
        for name in ABLATIONS:
            entry = lookup(name)
            self.titles[name] = entry.title
            params = {**ruad.params, **entry.preset}
            yield Use("ablation", ruad.seed, replace(ruad, method=name, params=params, probes=()))
        yield Use("ablation", ruad.seed, ruad)

    def _perturbations(self, clean: Trial) -> Iterator[Use]:
        retrain, seed = self.suite.robustness.retrain, clean.seed
        for probe, noise in enumerate(clean.probes):
            variant = {"level": noise.level, "copy": noise.copy}
            yield Use(
                "robustness", seed, clean, {"condition": TEST_TIME, "probe": probe, **variant}
            )
            if retrain:
                retrained = replace(clean, noise=noise, probes=())
                yield Use("robustness", seed, retrained, {"condition": RETRAINED, **variant})
        if retrain:
            reseeded = replace(clean, seed=seed + _CONTROL_SEED_OFFSET, probes=())
            yield Use("robustness", seed, reseeded, {"condition": SEED_CONTROL})

    def _around(self, base: Trial, ruad: Trial) -> Trial:
        """RUAD's own tuned parameters, around a base with that base's tuned configuration."""
        from baselines.engine.estimator import NetEstimator

        name = self.wrapped[base.method]
        if name == "ruad":
            return ruad
        shared = {parameter.name for parameter in fields(NetEstimator)} - {"seed", "device"}
        params = {**ruad.params, **{key: base.settings[key] for key in shared}}
        own = {key: value for key, value in base.params.items() if key not in shared}
        registered = base.method in entries() and lookup(base.method).load() is base.entry.load()
        params |= {"base": base.method if registered else base.entry.make(), "base_params": own}
        return replace(ruad, method=name, params=params, probes=())
