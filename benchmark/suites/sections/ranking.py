"""The leaderboard over many datasets, and the study of selection rules."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from benchmark.analysis.leaderboard import ERROR_FLOOR, ROBUST_METRIC
from benchmark.analysis.scores import SuiteResults
from benchmark.analysis.selection import RULE_TITLES
from benchmark.reports.document import Block, Heading, Paragraph, Plot, Table, Text
from benchmark.reports.formatting import ABSENT, interval, number
from benchmark.suites.sections import plots
from benchmark.suites.sections.tables import BOLD_NOTE, HEADINGS, method_label, metric_cells

_DATASETS_PER_TABLE = 6


def standings(results: SuiteResults, table: pd.DataFrame) -> Iterator[Block]:
    yield Heading("Leaderboard")
    yield Paragraph(
        "On each dataset methods are ranked by mean test √PEHE where the true effect is known, and "
        "by AUTOC elsewhere. The interval of a mean rank resamples seeds within datasets, so it "
        "does not cover other datasets. Relative error is √PEHE over the dataset's best, with "
        f"errors under {ERROR_FLOOR} outcome sd as ties. Fit time and relative error are geometric "
        "means over datasets. The last column is the share of the top fifth that changes under "
        "slight noise in the test rows. A method that misses a dataset is listed last."
    )
    rows: list[list[Text]] = [
        [
            results.titles[method],
            number(row["rank"], 1),
            interval(row["rank_low"], row["rank_high"], 1),
            number(row["relative_error"], 2),
            number(row["worst_relative_error"], 2),
            f"{row['datasets']:.0f}",
            number(row["fit_seconds"], 2),
            number(row[ROBUST_METRIC]),
        ]
        for method, row in table.iterrows()
    ]
    header = ["Method", "Mean rank", "95% interval", "Relative error", "Worst", "Datasets"]
    yield Table([*header, "Fit (s)", "Top fifth changed"], rows)
    plotted = table[table["datasets"] == table["datasets"].max()].dropna(subset="relative_error")
    if len(plotted) > 1:
        plotted = plotted.rename(results.titles)
        label = "Error relative to the best (lower is better)"
        yield Plot(
            "accuracy-and-time",
            "Accuracy against time, over all datasets.",
            partial(plots.against_time, plotted["fit_seconds"], plotted["relative_error"], label),
            plots.ranking_size(len(plotted)),
        )


def selection(results: SuiteResults, regrets: pd.DataFrame) -> Iterator[Block]:
    if regrets.empty:
        return
    yield Heading("Which selection rule works")
    yield Paragraph(
        "On each tuned seed, each rule picks one of all the methods' configurations from "
        "validation rows alone. Regret is how far the pick's test √PEHE lies above the best one's, "
        "as a geometric mean. Factual loss can pick only among methods that model both responses."
    )
    titles = {name: about["title"] for name, about in results.datasets.items()}
    rows = [
        [titles.get(dataset, "All datasets"), *(f"{value:.0%}" for value in row)]
        for dataset, row in regrets.iterrows()
    ]
    yield Table(["Dataset", *(RULE_TITLES[rule] for rule in regrets)], rows)
    yield Paragraph(
        f"The least regret overall comes from {RULE_TITLES[regrets.iloc[-1].idxmin()]}."
    )


def by_dataset(results: SuiteResults) -> Iterator[Block]:
    yield Heading("Results by dataset")
    yield Paragraph(
        f"Mean ± sd over seeds, on test rows. {BOLD_NOTE} With few seeds and many methods that "
        "test separates little, so lean on the leaderboard."
    )
    names = list(results.datasets)
    for start in range(0, len(names), _DATASETS_PER_TABLE):
        header, columns = ["Method"], []
        for dataset in names[start : start + _DATASETS_PER_TABLE]:
            metric = results.main_metric(dataset)
            header.append(f"{results.datasets[dataset]['title']}: {HEADINGS[metric]}")
            cells = metric_cells(results, "overall", dataset, metric)
            columns.append([cells.get(method, ABSENT) for method in results.settings["methods"]])
        labels = [results.titles[method] for method in results.settings["methods"]]
        yield Table(header, list(zip(labels, *columns, strict=True)))
    unlike: dict[str, list[str]] = {}
    for dataset, about in results.datasets.items():
        for method in results.settings["methods"]:
            if (label := method_label(results, "overall", dataset, method)) != results.titles[
                method
            ]:
                unlike.setdefault(label, []).append(about["title"])
    for label, titles in unlike.items():
        yield Paragraph(f"{label} on {', '.join(titles)}.")
