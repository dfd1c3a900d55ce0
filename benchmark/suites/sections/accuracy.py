"""The overall comparison: Table I, errors against the true effect, and times."""

from collections.abc import Iterator
from functools import partial

from benchmark.analysis.scores import PAPER_METRICS, SuiteResults
from benchmark.reports.document import Block, Heading, Paragraph, Plot, Table, Text
from benchmark.reports.formatting import ABSENT, number
from benchmark.suites.sections import plots
from benchmark.suites.sections.tables import BOLD_NOTE, metric_table


def table_one(results: SuiteResults) -> Iterator[Block]:
    yield Heading("Table I: overall comparison")
    yield Paragraph(
        "Qini coefficient q̂ and Kendall's ρ̂ on test rows, as mean ± sd over seeds; higher is "
        f"better. {BOLD_NOTE} The true effect and a random order show the range."
    )
    for dataset, about in results.datasets.items():
        yield Heading(about["title"], 3)
        yield metric_table(results, "overall", dataset, PAPER_METRICS)
        note = f"Seeds: {len(about['seeds'])}. Their spread covers {about['seeds_cover']}."
        if dataset == "production-synthetic":
            note += " The paper's figures are on its private data, on another scale."
        lacking = [
            (results.by_seed("overall", dataset, f"incomplete_bins{b}").stack().dropna() > 0)
            for b in (5, 10)
        ]
        if any(trials.any() for trials in lacking):
            note += (
                f" Some bin lacked an arm, and was left out of ρ̂, in {lacking[0].mean():.0%} of "
                f"trials at 5 bins and {lacking[1].mean():.0%} at 10."
            )
        yield Paragraph(note)


def effect_errors(results: SuiteResults) -> Iterator[Block]:
    yield Heading("Error and ranking without bins")
    yield Paragraph(
        "√PEHE and ATE error measure against the true effect, where it is known; lower is better. "
        "For Qini AUC and AUTOC higher is better. AUTOC alone corrects for confounding. The random "
        "row is the true effects, shuffled: the mean of ten orders."
    )
    for place, (dataset, about) in enumerate(results.datasets.items(), start=1):
        yield Heading(about["title"], 3)
        yield metric_table(
            results, "overall", dataset, ["root_pehe", "ate_error", "qini_auc", "autoc"]
        )
        if methods := list(results.by_seed("overall", dataset, "qini5")):
            yield Plot(
                f"qini-curves-{place}",
                f"Qini curves on {about['title']}, as the gain over a random order: the mean over "
                "seeds with its 95% band. The dashed line ranks by the true effect, where known.",
                partial(plots.qini_curves, results, dataset, methods),
                plots.grid_size(len(methods)),
            )


def timing(results: SuiteResults) -> Iterator[Block]:
    yield Heading("Time")
    yield Paragraph(
        "Mean seconds per trial of the chosen configuration, on one thread; predicting is for the "
        "test rows. Trials that train together as a stack share its time in proportion to the "
        "epochs that each ran, so a net fitted alone takes longer."
    )
    header, rows = ["Method", "Device"], []
    for about in results.datasets.values():
        header += [f"{about['title']}: fit", "predict"]
    means = [
        results.by_seed("overall", dataset, metric).mean()
        for dataset in results.datasets
        for metric in ("fit_seconds", "predict_seconds")
    ]
    for method in results.settings["methods"]:
        devices = {
            results.result(r).facts["device"] for r in results.records("overall", method=method)
        }
        cells: list[Text] = [number(mean.get(method)) for mean in means]
        rows.append([results.titles[method], ", ".join(sorted(devices)) or ABSENT, *cells])
    yield Table(header, rows, text_columns=2)
    for place, (dataset, about) in enumerate(results.datasets.items(), start=1):
        seconds, errors = (
            results.by_seed("overall", dataset, metric).mean().rename(results.titles)
            for metric in ("fit_seconds", results.main_metric(dataset))
        )
        label = (
            "√PEHE (lower is better)" if results.has_truth(dataset) else "AUTOC (higher is better)"
        )
        if len(errors) > 1:
            yield Plot(
                f"accuracy-and-time-{place}",
                f"Accuracy against time on {about['title']}.",
                partial(plots.against_time, seconds, errors, label),
                plots.ranking_size(len(errors)),
            )
