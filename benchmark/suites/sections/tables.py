"""The table of methods by metrics that several sections share."""

import tomllib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from benchmark.analysis.scores import LOWER_IS_BETTER, SuiteResults
from benchmark.analysis.statistics import best_group
from benchmark.reports.document import Strong, Table, Text
from benchmark.reports.formatting import ABSENT, mean_and_spread

HEADINGS = {
    "qini5": "q̂ (5 bins)",
    "kendall5": "ρ̂ (5 bins)",
    "qini10": "q̂ (10 bins)",
    "kendall10": "ρ̂ (10 bins)",
    "qini_auc": "Qini AUC",
    "autoc": "AUTOC",
    "root_pehe": "√PEHE",
    "ate_error": "ATE error",
}
BOLD_NOTE = "Bold marks the best mean, and every method that it does not beat significantly."


def metric_table(
    results: SuiteResults, experiment: str, dataset: str, metrics: Sequence[str]
) -> Table:
    """Mean ± sd over seeds, with the paper's figure beside each that it reports."""
    published = _published().get(experiment, {}).get(dataset, {})
    header, columns = ["Method"], []
    methods = [*listed_methods(results, experiment, dataset)]
    methods += list(results.by_seed("reference", dataset, "qini5"))
    for metric in metrics:
        cells = metric_cells(results, experiment, dataset, metric)
        if not cells:
            continue
        header.append(HEADINGS[metric])
        columns.append([cells.get(method, ABSENT) for method in methods])
        if metric in _published()["metrics"] and published.keys() & methods:
            place = _published()["metrics"].index(metric)
            theirs = {m: "{:.4f} ± {:.4f}".format(*row[place]) for m, row in published.items()}
            header.append("Paper")
            columns.append([theirs.get(method, ABSENT) for method in methods])
    labels = [method_label(results, experiment, dataset, method) for method in methods]
    return Table(header, list(zip(labels, *columns, strict=True)))


def metric_cells(
    results: SuiteResults, experiment: str, dataset: str, metric: str
) -> dict[str, Text]:
    table = results.by_seed(experiment, dataset, metric)
    ranked = results.ranked(experiment, dataset, metric)
    best = best_group(-ranked if metric in LOWER_IS_BETTER else ranked) if len(table) > 1 else set()
    cells: dict[str, Text] = {}
    for method, values in (*table.items(), *results.by_seed("reference", dataset, metric).items()):
        text = mean_and_spread(values, 4 if results.outcome_sd(dataset) < 0.6 else 3)
        cells[method] = Strong(text) if method in best else text
    return cells


def listed_methods(results: SuiteResults, experiment: str, dataset: str) -> list[str]:
    if experiment == "overall":
        return list(results.settings["methods"])
    return results.planned(experiment, dataset)


def method_label(results: SuiteResults, experiment: str, dataset: str, method: str) -> str:
    """The method's title, with whatever makes its row unlike the others."""
    title, seeds = results.titles[method], len(results.datasets[dataset]["seeds"])
    if [dataset, method] in results.description["skipped"]:
        return f"{title} (skipped: not for this kind of outcome)"
    if method not in listed_methods(results, experiment, dataset):
        return title
    done = results.records(experiment, dataset=dataset, method=method)
    if len(done) < seeds:
        return f"{title} ({seeds - len(done)} of {seeds} failed)"
    facts = results.result(done[0]).facts
    if facts["train_rows"] < facts["available_rows"]:
        return f"{title} (subsampled to {facts['train_rows']:,} rows)"
    return title


@cache
def _published() -> dict[str, Any]:
    return tomllib.loads((files("benchmark.analysis") / "published.toml").read_text("utf-8"))
