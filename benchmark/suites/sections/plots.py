"""The figures of a suite's report. Each function draws on the figure that it is given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from baselines.data import Array
from benchmark.analysis.scores import SuiteResults
from benchmark.metrics import Ranking
from benchmark.reports.writer import COLOURS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PANELS_PER_ROW = 5
_SHARES = np.linspace(0, 1, 51)
_GREY = "#b9c0ca"


def grid_size(panels: int) -> tuple[float, float]:
    return 8.0, 0.9 + 1.5 * -(-panels // _PANELS_PER_ROW)


def ranking_size(methods: int) -> tuple[float, float]:
    return 8.0, 0.9 + 0.21 * methods


def qini_curves(
    results: SuiteResults, dataset: str, methods: Sequence[str], figure: Figure
) -> None:
    def gain(seed: int, score: Array) -> Array:
        curve = _ranking(results, dataset, seed, score).curve(_SHARES)
        return curve - _SHARES * curve[-1]

    ideal = [
        gain(seed, np.asarray(results.reference(dataset, seed).true_effect))
        for seed in (results.datasets[dataset]["seeds"] if results.has_truth(dataset) else ())
    ]
    columns = min(len(methods), _PANELS_PER_ROW)
    axes = figure.subplots(-(-len(methods) // columns), columns, squeeze=False).ravel()
    limits = [0.0]
    for panel, method in zip(axes, methods, strict=False):
        records = results.records("overall", dataset=dataset, method=method)
        mean, margin = _mean_and_margin([gain(r["seed"], results.prediction(r)) for r in records])
        panel.fill_between(_SHARES, mean - margin, mean + margin, alpha=0.25, linewidth=0)
        panel.plot(_SHARES, mean)
        if ideal:
            panel.plot(_SHARES, np.mean(ideal, axis=0), "k--", linewidth=0.8)
        panel.axhline(0, color=_GREY, linewidth=0.8)
        panel.set(title=results.titles[method], xticks=[0, 0.5, 1])
        limits += panel.get_ylim()
    for place, panel in enumerate(axes):  # shared axes cost more to lay out than the rest together
        panel.set(ylim=(min(limits), max(limits)), visible=place < len(methods))
        panel.locator_params("y", nbins=3)
        panel.tick_params(labelleft=place % columns == 0)
    figure.supxlabel("Share of rows targeted", fontsize=9)
    figure.supylabel("Gain over random", fontsize=9)


def against_time(seconds: pd.Series, errors: pd.Series, label: str, figure: Figure) -> None:
    """One row per method, best first: its accuracy on the left, its time on the right."""
    order = errors.sort_values(ascending="higher" in label).index
    rows = np.arange(len(order))
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.barh(rows, errors[order], height=0.7)
    right.plot(seconds[order], rows, "o", color=COLOURS[1])
    right.set(xscale="log", xlabel="Seconds per fit", yticks=rows, yticklabels=[])
    right.xaxis.set_major_formatter("{x:g}")
    right.xaxis.set_minor_formatter("")
    right.set_xlim(10 ** np.floor(np.log10(seconds.min())), 10 ** np.ceil(np.log10(seconds.max())))
    right.grid(color="#e3e7ed")
    left.set(xlabel=label, yticks=rows, yticklabels=order)
    for panel in (left, right):
        panel.set_ylim(-0.6, len(rows) - 0.4)


def uplift_bars(
    results: SuiteResults, dataset: str, methods: Sequence[str], condition: str, figure: Figure
) -> None:
    noise = results.settings["robustness"]
    copies = min(noise["copies"], 3)
    axes = figure.subplots(len(methods), 1 + copies, sharey=True, squeeze=False)
    for row, method in zip(axes, methods, strict=True):
        match = {"dataset": dataset, "method": method, "seed": 0}
        noisy = results.records(
            "robustness", **match, condition=condition, level=noise["levels"][0]
        )
        for record in results.records("overall", **match) + [
            r for r in noisy if r["copy"] < copies
        ]:
            column = record.get("copy", -1) + 1
            uplift = _ranking(results, dataset, 0, results.prediction(record)).bins(5).uplift
            row[column].bar(1 + np.arange(len(uplift)), uplift, color=COLOURS[min(column, 1)])
            name = f"copy {column}" if column else "clean"
            row[column].set(title=f"{results.titles[method]}, {name}", xticks=range(1, 6))
    figure.supxlabel("Bin, from the highest predicted uplift", fontsize=9)
    figure.supylabel("Observed uplift", fontsize=9)


def noise_sweep(
    results: SuiteResults, dataset: str, methods: Sequence[str], condition: str, figure: Figure
) -> None:
    levels = sorted(results.settings["robustness"]["levels"])
    changes = pd.DataFrame(
        results.by_seed(
            "robustness", dataset, "top_fifth_change", condition=condition, level=level
        ).mean()
        for level in levels
    ).reindex(columns=methods)
    panel = figure.subplots()
    for method in methods:
        panel.plot(levels, changes[method], "o-", label=results.titles[method])
    panel.set(xlabel="Noise level", ylabel="Top fifth changed", ylim=(0, None))
    panel.legend()


def compatibility_bars(results: SuiteResults, dataset: str, figure: Figure) -> None:
    pairs = results.description["wrapped"]
    metrics = {"qini5": "q̂ at 5 bins (higher is better)"}
    metrics |= {"root_pehe": "√PEHE (lower is better)"} if results.has_truth(dataset) else {}
    places = np.arange(len(pairs))
    for panel, metric in zip(
        figure.subplots(1, len(metrics), squeeze=False)[0], metrics, strict=True
    ):
        table = results.by_seed("compatibility", dataset, metric)
        for side, label in enumerate(("Alone", "With RUAD")):
            mean, margin = _mean_and_margin(table.reindex(columns=[pair[side] for pair in pairs]))
            panel.bar(places + 0.36 * side - 0.18, mean, 0.34, yerr=margin, label=label)
        panel.set(title=metrics[metric])
        titles = [results.titles[base] for base, _ in pairs]
        panel.set_xticks(places, titles, rotation=0 if len(pairs) < 5 else 60)
    figure.legend(*panel.get_legend_handles_labels(), loc="outside lower center", ncols=2)


def importance_bars(mean: pd.Series, roles: pd.Series, figure: Figure) -> None:
    ranked = mean.sort_values(ascending=False)
    panel = figure.subplots()
    for role, colour in (("effect", COLOURS[1]), ("baseline only", COLOURS[0]), ("noise", _GREY)):
        places = np.flatnonzero(roles[ranked.index] == role)
        panel.bar(places + 1, ranked.iloc[places], color=colour, label=f"Planted role: {role}")
    panel.set(xlabel="Features, by falling importance", ylabel="Mean mask", xlim=(0, len(mean) + 1))
    figure.legend(loc="outside upper center", ncols=3)


def _ranking(results: SuiteResults, dataset: str, seed: int, score: Array) -> Ranking:
    rows = results.reference(dataset, seed)
    return Ranking(outcome=rows.outcome, treatment=rows.treatment, score=score)


def _mean_and_margin(by_seed: Sequence[Array] | pd.DataFrame) -> tuple[Array, Array]:
    """The mean over the first axis, and the half-width of its 95% t interval."""
    table = pd.DataFrame(by_seed)
    margin = stdtrit(np.maximum(table.count() - 1, 1), 0.975) * table.sem().fillna(0)
    return table.mean().to_numpy(), margin.to_numpy()
