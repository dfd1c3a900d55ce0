"""`compare` and `evaluate`: from a table to a run folder with a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from baselines.errors import InputError, listing
from benchmark.decision.analysis import Analysis
from benchmark.decision.experiment import Experiment, Roles, read_experiment
from benchmark.decision.findings import gather_findings
from benchmark.decision.policy import Cost, Economics
from benchmark.decision.report import build_report
from benchmark.decision.roster import DEFAULT_METHODS, RIVALS, entries_of
from benchmark.models.saving import remove_model, save_model
from benchmark.registry import Entry
from benchmark.reports.writer import Report
from benchmark.runner.jobs import digest
from benchmark.runner.provenance import provenance
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store
from benchmark.tables.reading import Table, is_path
from benchmark.tables.source import stem_of

type Names = str | Sequence[str] | None
_LARGE_CELLS = 5_000_000
"""Above this, memory limits the last fits, which are the largest, to one at a time."""


def compare(
    data: Table,
    *,
    treatment: str,
    outcome: str,
    control: object = None,
    exclude: Names = None,
    propensity: str | Mapping[str, str] | None = None,
    observational: bool = False,
    cluster: str | None = None,
    methods: Names = None,
    cost: Cost = None,
    value: float | None = None,
    budget_share: float | None = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    time_limit: float | None = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Report:
    """Find out whether to target, with which model, and what that is worth.

    `data` is a file or a data frame, and the keywords are the command's options. The report and the
    chosen model are written to `out`. Print the result for the answer; `summary` has the figures.
    """
    entries = entries_of(DEFAULT_METHODS if methods is None else _names(methods))
    roles = Roles(treatment, outcome, control, _texts(exclude), propensity, cluster, observational)
    experiment = read_experiment(data, roles, encoding)
    if experiment.data.features.shape[1] == 0:
        reasons = (f"{name} ({why})" for name, why in experiment.columns_left_out.items())
        raise InputError(
            f"No column is left to target by: {listing(reasons)}. Add what was known about each "
            "row before treatment."
        )
    economics = Economics.of(experiment.arms, cost, value, budget_share)
    return _run("compare", data, experiment, entries, economics, seed, jobs, time_limit, out, quiet)


def evaluate(
    data: Table,
    *,
    treatment: str,
    outcome: str,
    score: str | Sequence[str],
    control: object = None,
    exclude: Names = None,
    propensity: str | Mapping[str, str] | None = None,
    observational: bool = False,
    cluster: str | None = None,
    cost: Cost = None,
    value: float | None = None,
    budget_share: float | None = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int | None = None,
    out: str | Path | None = None,
    quiet: bool = False,
) -> Report:
    """Give `compare`'s report for columns of scores, made by models that never saw these rows."""
    scores = _texts(score)
    if not scores:
        raise InputError("Name at least one column of scores with --score.")
    excluded = _texts(exclude)
    roles = Roles(treatment, outcome, control, excluded, propensity, cluster, observational, scores)
    experiment = read_experiment(data, roles, encoding)
    economics = Economics.of(experiment.arms, cost, value, budget_share)
    rivals = RIVALS if experiment.data.features.shape[1] else {}
    entries = {name: entry for name, entry in rivals.items() if name not in experiment.scores}
    return _run("evaluate", data, experiment, entries, economics, seed, jobs, None, out, quiet)


def _run(
    command: str,
    source: Table,
    experiment: Experiment,
    entries: Mapping[str, Entry],
    economics: Economics,
    seed: int,
    jobs: int | None,
    time_limit: float | None,
    out: str | Path | None,
    quiet: bool,
) -> Report:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31:
        raise InputError(f"--seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}.")
    analysis = Analysis(experiment, entries, int(seed))
    name = _name(source, experiment)
    default = Path("runs", name if command == "compare" else f"{name}-{command}")
    with Store(default if out is None else Path(out).expanduser(), command) as store:
        with Runner(store, jobs=jobs, time_limit=time_limit, quiet=quiet) as runner:
            analysis.run(runner)
            saved, fitted = None, None
            if command == "compare":
                if experiment.data.features.size > _LARGE_CELLS:
                    runner.use_one_worker()
                saved, fitted = analysis.refit_best(runner, economics) or (None, None)
        settings = {**vars(experiment.roles), "methods": list(entries), "seed": seed}
        about = {"command": command, "name": name, "settings": settings, "model": saved}
        findings = about | gather_findings(analysis, economics) | provenance()
        # Only now is an earlier run replaced, so that its report never stands beside a new model.
        if fitted is None:
            remove_model(store.folder / "model")
        else:
            save_model(fitted, store.folder / "model")
        store.describe(findings)
        report = build_report(store)
        report.write()
    return report


def _name(source: Table, experiment: Experiment) -> str:
    """A data frame is named by its content, so that one never replaces the results of another."""
    if is_path(source):
        return stem_of(source)
    data = experiment.data
    columns = [*data.features.columns, *experiment.columns_left_out]
    content = columns, data.treatment, data.outcome, experiment.scores
    return f"table-{digest(content)[:8]}"


def _names(given: Names) -> list[str]:
    if isinstance(given, str):
        return [name.strip() for name in given.split(",") if name.strip()]
    return _texts(given)


def _texts(given: Names) -> list[str]:
    if isinstance(given, str):
        return [given]
    return [] if given is None else list(given)
