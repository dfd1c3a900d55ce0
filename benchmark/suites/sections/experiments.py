"""The paper's other experiments: ablations, robustness, compatibility, and what the mask picks."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmark.analysis.scores import (
    PAPER_METRICS,
    RETRAINED,
    SEED_CONTROL,
    TEST_TIME,
    SuiteResults,
)
from benchmark.reports.document import Block, Heading, Paragraph, Plot, Table, Text
from benchmark.reports.formatting import ABSENT, mean_and_spread, number
from benchmark.runner.perturbation import FEATURE_SHARE
from benchmark.suites.sections import plots
from benchmark.suites.sections.tables import metric_table

_CHANGES = {
    "qini5_change": "Change in q̂",
    "rank_correlation": "Rank correlation",
    "top_fifth_change": "Top fifth changed",
}
_MOST_BAR_ROWS = 6


def _datasets(results: SuiteResults, experiment: str) -> list[tuple[int, str, str]]:
    return [
        (place, dataset, about["title"])
        for place, (dataset, about) in enumerate(results.datasets.items(), start=1)
        if results.records(experiment, dataset=dataset)
    ]


def ablation(results: SuiteResults) -> Iterator[Block]:
    if not (datasets := _datasets(results, "ablation")):
        return
    yield Heading("Table II: ablations")
    yield Paragraph(
        "Each variant reuses the configuration tuned for RUAD. Without FS the mask is all ones, "
        "without JMM the transformed outcome has no weight, and without AFD there is no adversary."
    )
    for _, dataset, title in datasets:
        yield Heading(title, 3)
        yield metric_table(results, "ablation", dataset, [*PAPER_METRICS, "root_pehe"])


def robustness(results: SuiteResults) -> Iterator[Block]:
    if not (datasets := _datasets(results, "robustness")):
        return
    noise = results.settings["robustness"]
    yield Heading("Robustness (Figures 1 and 3)")
    yield Paragraph(
        f"Each of {noise['copies']} copies adds Gaussian noise to {FEATURE_SHARE:.0%} of the "
        "continuous features; the level is its sd on the standardised scale, and it is cut at "
        "twice that. All methods see the same copies and keep their tuned configuration. "
        "Retraining on a copy, as the paper does, keeps the seed. At test time only the test rows "
        "of the clean model are perturbed. The seed control retrains on clean data with another "
        "seed, and a method counts as sensitive if noise moves it more than that does. Changes are "
        "absolute, against the clean model. A constant model is perfectly stable, so read them "
        "beside the accuracy."
    )
    for place, dataset, title in datasets:
        yield Heading(title, 3)
        yield _robustness_table(results, dataset)
        methods = list(results.by_seed("robustness", dataset, "qini5"))[:_MOST_BAR_ROWS]
        condition = RETRAINED if noise["retrain"] else TEST_TIME
        yield Plot(
            f"uplift-bars-{place}",
            f"Observed uplift in five bins of falling predicted uplift on {title}, first seed: "
            f"clean, and on each perturbed copy ({condition}). A missing bar is a bin that lacks "
            "an arm.",
            partial(plots.uplift_bars, results, dataset, methods, condition),
            (8.0, 0.7 + 1.5 * len(methods)),
        )
        if len(noise["levels"]) > 1:
            yield Plot(
                f"noise-sweep-{place}",
                f"The share of the top fifth that changes as the noise grows, on {title}.",
                partial(plots.noise_sweep, results, dataset, methods, condition),
            )


def _robustness_table(results: SuiteResults, dataset: str) -> Table:
    levels = results.settings["robustness"]["levels"]
    variants = [
        {"condition": c, "level": level} for c in (RETRAINED, TEST_TIME) for level in levels
    ]
    metrics = ["qini5", "root_pehe", *_CHANGES]
    tables = {"clean": [results.by_seed("overall", dataset, metric) for metric in metrics]}
    for variant in (*variants, {"condition": SEED_CONTROL}):
        name = ", noise ".join(map(str, variant.values()))
        tables[name] = [results.by_seed("robustness", dataset, m, **variant) for m in metrics]
    rows: list[list[Text]] = []
    for method in results.by_seed("robustness", dataset, "qini5"):
        for name, by_metric in tables.items():
            values = [table.get(method, pd.Series(dtype=float)) for table in by_metric]
            if len(values[0]):
                accuracy = [mean_and_spread(column) for column in values[:2]]
                changes = [
                    number(column.mean()) if len(column) else ABSENT for column in values[2:]
                ]
                rows.append([results.titles[method], name, *accuracy, *changes])
    return Table(["Method", "Condition", "q̂ (5 bins)", "√PEHE", *_CHANGES.values()], rows, 2)


def compatibility(results: SuiteResults) -> Iterator[Block]:
    if not (datasets := _datasets(results, "compatibility")):
        return
    yield Heading("Compatibility (Figure 4)")
    yield Paragraph(
        "RUAD around its own base is the RUAD of Table I. Around another, it takes that base's "
        "tuned configuration and RUAD's own tuned κ, α, β, ε and steps."
    )
    for place, dataset, title in datasets:
        yield Heading(title, 3)
        yield metric_table(results, "compatibility", dataset, [*PAPER_METRICS, "root_pehe"])
        yield Plot(
            f"compatibility-{place}",
            f"Each base alone and inside RUAD on {title}: means with 95% intervals over seeds.",
            partial(plots.compatibility_bars, results, dataset),
            (8.0, 3.0),
        )


def importances(results: SuiteResults) -> Iterator[Block]:
    for place, (dataset, about) in enumerate(results.datasets.items(), start=1):
        records = results.records("overall", dataset=dataset, method="ruad")
        masks = [results.result(record).arrays.get("importances") for record in records]
        if not about["planted"] or not masks or masks[0] is None:
            continue
        planted = about["planted"]
        mean = pd.Series(np.mean(masks, axis=0), planted["names"])  # type: ignore[arg-type]
        roles = pd.Series("noise", mean.index)
        roles[planted["baseline"]] = "baseline only"
        roles[planted["effect"]] = "effect"
        by_role = mean.groupby(roles).mean()
        yield Heading(f"What RUAD's mask selects on {about['title']}")
        yield Paragraph(
            f"The mean mask is {by_role['effect']:.3f} on the features that drive the effect, "
            f"{by_role['baseline only']:.3f} on those that drive only the baseline, and "
            f"{by_role['noise']:.3f} on the rest."
        )
        yield Plot(
            f"importances-{place}",
            "RUAD's mean mask for each feature, over seeds, coloured by the feature's planted "
            "role.",
            partial(plots.importance_bars, mean, roles),
            (8.0, 2.8),
        )
