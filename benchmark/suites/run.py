"""Run a suite: tune, run the experiments, describe the run in its store, and report."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from baselines.errors import InputError, unknown_name
from benchmark.analysis.selection import choose
from benchmark.reports.writer import Report
from benchmark.runner.provenance import provenance, resolve_device
from benchmark.runner.references import Reference, reference_job
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store
from benchmark.runner.trials import TrialJobs
from benchmark.suites.plan import Cell, Plan, Use
from benchmark.suites.report import build_report
from benchmark.suites.settings import build_suite, read_suite_file


def run_suite(
    suite: str | Path,
    *,
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    seeds: int | None = None,
    rows: int | None = None,
    budget: int | None = None,
    experiments: Sequence[str] | None = None,
    device: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    time_limit: float | None = None,
    out: str | Path | None = None,
) -> Report:
    """Run a built-in suite or a suite file, as `run` does, and return its written report."""
    lists = {"methods": methods, "datasets": datasets, "experiments": experiments}
    overrides: dict[str, Any] = {k: list(names) for k, names in lists.items() if names is not None}
    counts = {"seeds": seeds, "rows": rows, "budget": budget}
    overrides |= {key: count for key, count in counts.items() if count is not None}
    keys = read_suite_file(suite)
    folder = Path(out or Path("runs", keys["name"]))
    where: dict[str, Any] = {"jobs": jobs, "scheduler": scheduler, "time_limit": time_limit}

    kind = keys.pop("kind", "methods")
    if kind == "holdback":
        from benchmark.holdback import suite_report
        from benchmark.holdback.suite import run_holdback_suite

        resolve_device(device)
        with Store(folder, "holdback suite") as store:
            with Runner(store, **where) as runner:
                run_holdback_suite(keys | overrides, runner)
            return _written(suite_report.build_report(store))
    if kind != "methods":
        raise unknown_name("suite kind", kind, ("methods", "holdback"))

    settings = build_suite(keys, overrides)
    # A cluster's GPUs are not this machine's, so there the device is taken as given.
    plan = Plan(settings, device if scheduler and device == "cuda" else resolve_device(device))
    for dataset in plan.datasets.values():
        dataset.fetch()
    with Store(folder, "suite") as store:
        with Runner(store, **where) as runner:
            execute(plan, runner)
        return _written(build_report(store))


def _written(report: Report) -> Report:
    report.write(redraw=False)  # drawing is most of a rerun that has nothing to fit
    return report


def execute(plan: Plan, runner: Runner) -> None:
    """Fit all of a plan's trials, and describe in the store where each result belongs."""
    for name, error in plan.suite.broken.items():
        runner.progress.say(f"{name} is left out. {error}")
    references = {
        (name, seed): reference_job(source, plan.datasets[name].randomised_test)
        for name, sources in plan.sources.items()
        for seed, source in sources.items()
    }
    tuning = TrialJobs(trial for trials in plan.candidates.values() for trial in trials)

    def following(chosen: Mapping[Cell, int]) -> tuple[list[Use], TrialJobs]:
        uses = plan.uses(chosen)
        return uses, TrialJobs(use.trial for use in uses if use.trial not in tuning)

    _, expected = following(dict.fromkeys(plan.candidates, 0))
    results = runner.run([*references.values(), *tuning.jobs], later=expected.jobs)
    for (name, _), job in references.items():
        if reason := results[job.key][0].error:
            raise InputError(f"The reference models on {name} could not be fitted. {reason}")

    chosen = {}
    for (name, method, seed), trials in plan.candidates.items():
        rows = Reference.of(results[references[name, seed].key][0], "validation")
        fitted = [tuning.result(trial, results) for trial in trials]
        chosen[name, method, seed] = choose(plan.suite.select, rows, fitted)
    uses, experiments = following(chosen)
    runner.run(experiments.jobs)

    def record(use: Use) -> dict[str, Any]:
        trial = use.trial
        job, position = (tuning if trial in tuning else experiments).place(trial)
        named = {"experiment": use.experiment, "dataset": trial.source.name, "method": trial.method}
        stored = {"job": job, "position": position}
        return {**named, "seed": use.seed, "params": dict(trial.params), **use.variant, **stored}

    tried = [Use("tuning", t.seed, t) for trials in plan.candidates.values() for t in trials]
    keys = {cell: job.key for cell, job in references.items()}
    records = [record(use) for use in (*tried, *uses)]
    runner.store.describe(_description(plan, keys) | {"records": records})


def _description(plan: Plan, references: Mapping[tuple[str, int], str]) -> dict[str, Any]:
    suite = plan.suite
    settings = {key: value for key, value in vars(suite).items() if key != "broken"}
    settings |= {"methods": plan.configurations, "robustness": asdict(suite.robustness)}
    datasets = {
        name: {
            "title": dataset.title,
            "about": dataset.about,
            "credit": dataset.manifest and dataset.manifest.credit,
            "rows": plan.sources[name][0].rows,
            "seeds": list(plan.sources[name]),
            "seeds_cover": dataset.seeds_cover,
            "tuned_per_seed": dataset.varies_by_seed,
            "planted": dataset.planted,
            "references": {seed: references[name, seed] for seed in plan.sources[name]},
        }
        for name, dataset in plan.datasets.items()
    }
    return {
        "settings": settings | {"device": plan.device},
        "datasets": datasets,
        "titles": plan.titles,
        "wrapped": list(plan.wrapped.items()),
        "skipped": plan.skipped,
        "broken": suite.broken,
        **provenance(plan.device),
    }
