"""The report of `run --suite holdback`, from its run folder alone."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

from benchmark.holdback.claims import judge_claims
from benchmark.holdback.results import Results
from benchmark.reports.document import (
    Block,
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Plot,
    Table,
    Text,
)
from benchmark.reports.formatting import JUDGEMENT_HEADER, judgement_cells, number
from benchmark.reports.writer import Report
from benchmark.runner.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ACCURACY = ["Bias", "Spread", "RMSE", "Coverage"]
_SWEEPS = {"share": "Randomised share", "confounding": "Confounding"}
_DESIGNS = {
    "holdback": "the effect on the treated",
    "suppress-and-express": "the average effect",
    "noisy-score": "the effect near the threshold",
    "noisy-score-unlogged": "nothing: no propensity is logged",
}


def build_report(store: Store) -> Report:
    results = Results(store)
    run, judged = results.run, judge_claims(results)
    rows = [[claim.text, claim.measure, *judgement_cells(found)] for claim, found in judged]
    verdicts = [Table(["Claim", "Measure", *JUDGEMENT_HEADER], rows, 3)] if rows else []
    notes = [Bullets(items)] if (items := _notes(results)) else []
    blocks: list[Block] = [
        Heading("Verdicts"),
        Paragraph(
            "The claims are those of the post “Causality in machine learning”. A positive "
            "difference supports a claim. Intervals cover the variation between seeds, and are "
            f"corrected for {len(judged)} comparisons."
        ),
        *verdicts,
        *notes,
        *_base(results),
        *(block for field in _SWEEPS for block in _sweep(results, field)),
        *_predictions(results),
        *_designs(results),
        *_real(results),
    ]
    summary = {
        "settings": run["settings"],
        "claims": [{"claim": c.text, "measure": c.measure, **asdict(found)} for c, found in judged],
        "scenarios": results.summary(),
        "refused_seeds": results.refusals,
        "failures": results.failures,
        "notes": run["notes"],
        **run["provenance"],
    }
    short = [[claim.text, found.verdict] for claim, found in judged]
    headline: list[Block] = [Table(["Claim", "Verdict"], short, 2), *notes]
    document = Document(f"Holdbacks and co-training: the {run['settings']['name']} suite", blocks)
    return Report(
        store.folder, document, headline, results.metrics(), summary, bool(results.failures)
    )


def _notes(results: Results) -> list[Text]:
    items: list[Text] = [*results.run["notes"], *(f"Failed: {f}" for f in results.failures)]
    for scenario, count in results.refusals.items():
        items.append(f"{scenario}: {count:,} seeds had no randomised contrast and are left out.")
    for (scenario, method), table in results.tables.items():
        if count := int((table["converged"] == 0).sum()):
            items.append(f"{scenario}: {method} did not converge on {count:,} seeds.")
    return items


def _accuracy_cells(results: Results, scenario: str, method: str, scale: str) -> list[str]:
    found = results.accuracy(scenario, method, scale)
    return [*(number(found[key]) for key in ("bias", "spread", "rmse")), f"{found['coverage']:.1%}"]


def _accuracy_table(results: Results, scenario: str, scale: str) -> Table:
    rows: list[list[Text]] = [
        [Code(method), *_accuracy_cells(results, scenario, method, scale)]
        for method in results.methods(scenario)
    ]
    return Table(["Estimator", *_ACCURACY], rows)


def _base(results: Results) -> list[Block]:
    if not results.methods("base"):
        return []
    base = results.scenarios["base"]
    system = base["system"]
    return [
        Heading("The base case"),
        Paragraph(
            f"A simulated recommender logs {system['rows']:,} rows and randomises "
            f"{system['share']:.0%} of them, holding back half of the eligible ones there. It "
            f"sees a feature that the log lacks. β is {system['effect']:g}. Over {base['seeds']:,} "
            "seeds, bias is the mean error, spread its standard deviation, and coverage the share "
            "of 95% intervals that hold the truth."
        ),
        Heading("Binary outcome: β, in log odds", 3),
        _accuracy_table(results, "base", "beta"),
        Heading("Binary outcome: the effect on the treated, in probability", 3),
        _accuracy_table(results, "base", "uplift"),
        Heading("Continuous outcome: β", 3),
        _accuracy_table(results, "identity", "beta"),
    ]


def _sweep(results: Results, field: str) -> list[Block]:
    points = sorted(
        (scenario["system"][field], name)
        for name, scenario in results.scenarios.items()
        if (name == "base" or scenario["experiment"] == field) and results.methods(name)
    )
    if len(points) < 2:
        return []
    rows: list[list[Text]] = [
        [
            _setting(field, value),
            Code(method),
            *_accuracy_cells(results, name, method, "beta"),
            *_accuracy_cells(results, name, method, "uplift")[::3],
        ]
        for value, name in points
        for method in results.methods(name)
    ]
    seeds = min(results.scenarios[name]["seeds"] for _, name in points)
    caption = f"β in log odds, over at least {seeds:,} seeds a point."
    header = [_SWEEPS[field], "Estimator", *_ACCURACY, "Uplift bias", "Uplift coverage"]
    return [
        Heading(_SWEEPS[field]),
        Plot(field, caption, partial(_draw_sweep, results, field, points), (8.0, 5.0)),
        Table(header, rows, 2),
    ]


def _setting(field: str, value: float) -> str:
    return f"{100 * value:g}%" if field == "share" else f"{value:g}"


def _draw_sweep(
    results: Results, field: str, points: list[tuple[float, str]], figure: Figure
) -> None:
    values = [value for value, _ in points]
    panels = figure.subplots(2, 2, sharex=True)
    for axes, title in zip(panels.flat, _ACCURACY, strict=True):
        for method, marker in zip(results.methods(points[0][1]), "os^vD.", strict=False):
            found = [results.accuracy(name, method, "beta")[title.lower()] for _, name in points]
            axes.plot(values, found, marker=marker, markersize=4, linewidth=1, label=method)
        axes.axhline(0.95 if title == "Coverage" else 0, color="0.7", linewidth=0.8, zorder=0)
        axes.set(title=title, xscale="log" if field == "share" else "linear")
        axes.set_xticks(values, [_setting(field, value) for value in values])
        axes.minorticks_off()
    for axes in panels[1]:
        axes.set_xlabel(_SWEEPS[field])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)


def _predictions(results: Results) -> list[Block]:
    blocks: list[Block] = []
    columns = ["factual", "counterfactual", "factual_with_hidden", "counterfactual_with_hidden"]
    header = ["Factual", "Counterfactual", "Factual, full truth", "Counterfactual, full truth"]
    for name in filter(results.methods, ("few-features", "many-features")):
        scenario = results.scenarios[name]
        system = scenario["system"]
        rows: list[list[Text]] = [
            [Code(method), *map(number, results.tables[name, method][columns].mean())]
            for method in results.methods(name)
        ]
        features = "One feature" if system["features"] == 1 else f"{system['features']} features"
        title = f"{features}, {system['share']:.0%} randomised, {scenario['seeds']:,} seeds"
        blocks += [Heading(title, 3), Table(["Estimator", *header], rows)]
    if not blocks:
        return []
    introduction = Paragraph(
        "RMSE of the predicted probability on new rows, under the system's decision (factual) and "
        "the opposite one (counterfactual). The first two columns compare with the best possible "
        "prediction from the logged features and eligibility. The full truth also holds the "
        "hidden feature, which adds an error that no estimator can remove."
    )
    return [Heading("Factual and counterfactual predictions"), introduction, *blocks]


def _designs(results: Results) -> list[Block]:
    found: list[list[Text]] = []
    costs: list[list[Text]] = []
    for name in filter(results.methods, _DESIGNS):
        (method,) = results.methods(name)
        means = results.tables[name, method].mean()
        truths = number(means["true_uplift"]), number(means["uplift"])
        spread, _, coverage = _accuracy_cells(results, name, method, "uplift")[1:]
        found.append([name, _DESIGNS[name], *truths, spread, coverage])
        if results.scenarios[name]["logs_propensity"]:
            counts = [
                f"{round(1000 * means[key], 1) + 0:.1f}"
                for key in ("changed", "treatments", "lost")
            ]
            costs.append([name, *counts, f"{means['flagged']:.0%}"])
    if not found:
        return []
    return [
        Heading("Designs"),
        Paragraph(
            f"Uplift in probability, as {method} estimates it over "
            f"{results.scenarios[name]['seeds']:,} seeds. The average effect over all rows is "
            f"{number(means['true_average'])}. The two-way designs fill the usual number of slots."
        ),
        Table(["Design", "Identifies", "Truth", "Estimate", "Spread", "Coverage"], found, 2),
        Paragraph(
            "Costs are per 1,000 randomised rows, against the system's own decisions. The last "
            "column is the share of seeds in which the never-recommended topic is flagged."
        ),
        Table(
            ["Design", "Decisions changed", "Treatments added", "Outcome lost", "Topic unchecked"],
            costs,
        ),
    ]


def _real(results: Results) -> list[Block]:
    if not (methods := results.methods("hillstrom")):
        return []
    table, case = results.tables["hillstrom", methods[0]], results.run["hillstrom"]
    return [
        Heading("Real data: Hillstrom, confounded"),
        Paragraph(
            "From Kevin Hillstrom's MineThatData e-mail experiment (the women's e-mail against "
            "none; the outcome is a visit), rows are dropped until the log looks like that of a "
            f"system that mails whoever bought in the last {case['months']} months. Recency is "
            f"then hidden. About {table['rows'].mean():,.0f} rows remain, {case['share']:.0%} of "
            "them randomised. The truth is the full experiment's effect on those buyers, "
            f"{number(table['true_uplift'].mean())}. Each of {len(table):,} seeds draws a new "
            "slice of the same experiment, so the spread covers that draw alone."
        ),
        _accuracy_table(results, "hillstrom", "uplift"),
    ]
