"""The commands on suites: `run`, `report`, `check` and `list`."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated

import typer

from baselines.errors import InputError, unknown_name
from benchmark.cli.options import Device, Jobs, Methods, Out, names, resumable

if TYPE_CHECKING:
    from benchmark.reports.writer import Report

# Each kind of run folder, and the function that turns its store into a report.
_REPORTERS = {
    "suite": "benchmark.suites.report:build_report",
    "compare": "benchmark.decision.report:build_report",
    "evaluate": "benchmark.decision.report:build_report",
    "holdback": "benchmark.holdback.log_report:build_report",
    "holdback suite": "benchmark.holdback.suite_report:build_report",
}


def run(
    suite: Annotated[
        str, typer.Option(metavar="NAME|FILE.toml", help="A built-in suite, or a suite file.")
    ],
    methods: Methods = None,
    datasets: Annotated[
        str | None, typer.Option(metavar="a,b", help="Only these datasets.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(metavar="N", help="Seeds per dataset.")] = None,
    rows: Annotated[
        int | None, typer.Option(metavar="N", help="Size synthetic data, subsample public data.")
    ] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", help="Configurations tried per method.")
    ] = None,
    experiments: Annotated[
        str | None, typer.Option(metavar="a,b", help="Only these experiments.")
    ] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Fail a trial that takes longer.")
    ] = None,
    out: Out = None,
) -> None:
    """Run a suite of seeded trials and write its report. A rerun resumes."""
    with resumable():
        from benchmark.suites.run import run_suite

        finished = run_suite(
            suite,
            methods=names(methods),
            datasets=names(datasets),
            seeds=seeds,
            rows=rows,
            budget=budget,
            experiments=names(experiments),
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            time_limit=time_limit,
            out=out,
        )
    show(finished)


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Write a run's reports again from its stored predictions, without fitting."""
    from benchmark.runner.store import Store

    with Store(folder) as store:
        if store.kind not in _REPORTERS:
            raise InputError(f"{folder} holds a {store.kind} run, which this release cannot read.")
        rebuilt = resolve_name(_REPORTERS[store.kind])(store)
        rebuilt.write()
    show(rebuilt)


def check(
    update: Annotated[bool, typer.Option("--update", help="Rewrite the baseline.")] = False,
    suite: Annotated[
        str, typer.Option(metavar="NAME|FILE.toml", help="The suite to gate.")
    ] = "drift",
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: results/<suite>.json]")
    ] = None,
    methods: Methods = None,
    jobs: Jobs = None,
) -> None:
    """Refit a suite and exit with status 1 if a metric has left its baseline."""
    from benchmark.drift import check_drift
    from benchmark.reports.markdown import to_text

    verdict = check_drift(suite, baseline, update=update, methods=names(methods), jobs=jobs)
    print(to_text(verdict.blocks))
    raise typer.Exit(0 if verdict.passed else 1)


def list_names(
    kind: Annotated[str | None, typer.Argument(metavar="[methods|datasets|suites]")] = None,
) -> None:
    """List the methods, datasets and suites."""
    from benchmark.listing import LISTINGS
    from benchmark.reports.markdown import to_text

    if kind is not None and kind not in LISTINGS:
        raise unknown_name("list", kind, LISTINGS)
    print(to_text(LISTINGS[name]() for name in ([kind] if kind else LISTINGS)))


def show(finished: Report) -> None:
    """Print a report's findings, and exit with status 1 if any of its trials failed."""
    print(finished)
    print(f"Report: {finished.folder / 'report.html'}", file=sys.stderr)
    raise typer.Exit(1 if finished.failed else 0)
