"""The report of `holdback FILE`, from its run folder alone."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from benchmark.reports.document import (
    Block,
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Plot,
    Strong,
    Table,
    Text,
)
from benchmark.reports.formatting import interval, number
from benchmark.reports.writer import COLOURS, Report
from benchmark.runner.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PREDICTIONS = "predictions.csv"
type Facts = dict[str, Any]
_SHOWN_SEGMENTS = 20
_POPULATIONS = {
    "holdback": "the rows that the system wants to treat",
    "suppress-and-express": "all rows",
    "noisy-score": "the rows whose treatment was most in doubt (overlap weights)",
    "express-only": "the rows that the system does not want to treat",
}
_BASES = {
    "pooled": "naive: all rows alike",
    "upweighted": "still confounded: the slice weighted up",
    "randomized-only": "the slice, with features",
    "holdback": "the slice, without features",
    "offset": "the slice, given the pooled score",
    "co-training": "score outside the slice, effect inside",
}


def build_report(store: Store) -> Report:
    run = store.description
    (result,) = store.get(run["job"])
    summary = {key: value for key, value in run.items() if key not in ("job", "provenance")}
    summary |= run["provenance"]
    title = f"Holdback analysis of {run['name']}"
    if result.error:
        failure = [Paragraph(f"The fit failed. {result.error}")]
        summary |= {"effects": {}, "error": result.error}
        return Report(
            store.folder, Document(title, failure), failure, pd.DataFrame(), summary, True
        )

    facts = result.facts
    effects = facts["effects"]
    summary |= {
        "link": facts["link"],
        "effects": {name: _bounds(effect["link"]) for name, effect in effects.items()},
        "outcome_effects": {name: _bounds(effect["outcome"]) for name, effect in effects.items()},
        "converged": {name: effect["converged"] for name, effect in effects.items()},
        "check": facts["check"],
    }
    findings, table = _findings(run, facts), _effects_table(facts)
    blocks = [
        findings,
        Heading("The effect, six ways"),
        table,
        Plot(
            "effects",
            "Each estimate with its 95% interval.",
            partial(_draw_effects, effects),
            (6.5, 2.6),
        ),
        *_check(facts["check"]),
        *_unchecked(run),
        *_data(run),
    ]
    document = Document(title, blocks)
    return Report(store.folder, document, [findings, table], _metrics(run, effects), summary)


def _bounds(found: Facts) -> dict[str, float]:
    return {key: found[key] for key in ("estimate", "low", "high")}


def _cell(found: Facts) -> str:
    if not np.isfinite(found["error"]):
        return "too few rows"
    return f"{number(found['estimate'])} ({interval(found['low'], found['high'])})"


def _findings(run: Facts, facts: Facts) -> Bullets:
    effects, check = facts["effects"], facts["check"]
    corrected, naive = effects["co-training"]["outcome"], effects["pooled"]["outcome"]
    control, treated = run["arms"]
    outside = not corrected["low"] <= naive["estimate"] <= corrected["high"]
    unsure = " The interval includes zero." if corrected["low"] <= 0 <= corrected["high"] else ""
    items: list[Text] = [
        (
            Strong(f"Corrected effect: {_cell(corrected)}"),
            f" on {run['settings']['outcome']!r}, for {treated!r} against {control!r}, among "
            f"{_POPULATIONS[run['design']]}. This is co-training, with a 95% interval.{unsure}",
        ),
        f"Naive effect: {_cell(naive)}. "
        + (
            "It lies outside the corrected interval, a sign of confounding."
            if outside
            else "It lies inside the corrected interval, so the slice shows no confounding."
        ),
    ]
    if check is None:
        items.append("The slice is too small to check predictions on held-out rows.")
    else:
        verdicts = [
            f"the {name} predictions {'differ from' if p < 0.05 else 'are consistent with'} it "
            f"({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"
            for name, p in check["p_values"].items()
        ]
        items.append(f"Against the uplift in held-out randomised rows, {' and '.join(verdicts)}.")
    if run["unchecked_rows"]:
        named = "; ".join(f"{s['feature']}: {s['value']}" for s in run["unchecked"][:5])
        more = f"; and {len(run['unchecked']) - 5:,} more" if len(run["unchecked"]) > 5 else ""
        items.append(
            f"Unchecked: {run['unchecked_rows']:,} of {run['rows']:,} rows, which the "
            "randomisation did not reach. Base no decision on their predictions."
            + (f" Segments: {named}{more}." if named else "")
        )
    else:
        items.append("The randomisation reached every segment.")
    if gaps := run["rows_left_out"]:
        lost = "; ".join(f"{count:,} for {why}" for why, count in gaps.items())
        items.append(
            f"Rows were left out ({lost}), which can bias the effect. If a blank means 0, write "
            "the 0."
        )
    items += run.get("cautions", ())
    if unsettled := [name for name, effect in effects.items() if not effect["converged"]]:
        items.append(Strong(f"Not converged, so not to be trusted: {', '.join(unsettled)}."))
    return Bullets(items)


def _effects_table(facts: Facts) -> Table:
    scale = "Log odds ratio" if facts["link"] == "logit" else "Coefficient"
    rows: list[list[Text]] = [
        [Code(name), _BASES[name], _cell(effect["outcome"]), _cell(effect["link"])]
        for name, effect in facts["effects"].items()
    ]
    return Table(["Estimator", "Basis", "In the outcome's units", scale], rows, text_columns=2)


def _check(check: Facts | None) -> list[Block]:
    if check is None:
        return []
    rows = [
        [
            str(rank),
            f"{row['rows']:,}",
            number(row["naive"]),
            number(row["corrected"]),
            _cell(row["observed"]),
        ]
        for rank, row in enumerate(check["bins"], start=1)
    ]
    return [
        Heading("Predicted against observed uplift"),
        Paragraph(
            "Half of the slice was held out, and both models were fitted on all other rows. Bins "
            "run from the lowest corrected prediction to the highest. The corrected predictions "
            "share the error of the half that they learned from, and the test allows for that."
        ),
        Table(["Bin", "Rows", "Naive", "Corrected", "Observed"], rows),
        Plot(
            "check",
            "Uplift in held-out randomised rows, with 95% intervals.",
            partial(_draw_check, check["bins"]),
            (6.5, 3.0),
        ),
    ]


def _unchecked(run: Facts) -> list[Block]:
    segments = run["unchecked"]
    blocks: list[Block] = [
        Heading("Where nothing can be checked"),
        Paragraph(
            (
                "A prediction can be checked only where a coin chose the treatment. ",
                Code(PREDICTIONS),
                " gives each row's uplift from co-training with a feature-dependent effect, and "
                f"marks {run['unchecked_rows']:,} rows as unchecked.",
            )
        ),
    ]
    if segments:
        rows = [[s["feature"], s["value"], s["reason"], f"{s['rows']:,}"] for s in segments]
        blocks.append(Table(["Column", "Value", "Why", "Rows"], rows[:_SHOWN_SEGMENTS], 3))
    if len(segments) > _SHOWN_SEGMENTS:
        blocks.append(Paragraph((f"All {len(segments):,} are in ", Code("summary.json"), ".")))
    return blocks


def _data(run: Facts) -> list[Block]:
    part = run["slice"]
    items = [
        f"{run['rows']:,} rows were used. {part['rows']:,} ({part['rows'] / run['rows']:.1%}) are "
        f"randomised, as a {run['design']} design; the contrast is between {part['treated']:,} "
        f"treated and {part['untreated']:,} untreated rows. Rows count as independent.",
        "For an interval half as wide, randomise four times as many rows.",
        f"Features: {', '.join(run['features']) or 'none'}.",
    ]
    if part["exempt"]:
        items.append(
            f"{part['exempt']:,} rows flagged as randomised lie in a segment that was never held "
            "back, so they count as outside the slice."
        )
    if run["off_policy_rows"]:
        items.append(
            f"Outside the slice, {run['off_policy_rows']:,} rows have a treatment that differs "
            "from their eligibility. They inform the quality score alone."
        )
    items += [f"Left out {count:,} rows: {why}." for why, count in run["rows_left_out"].items()]
    items += [
        f"Left out the column {name!r}: {why}." for name, why in run["columns_left_out"].items()
    ]
    return [Heading("Data"), Bullets([*items, *run["notes"]])]


def _metrics(run: Facts, effects: Facts) -> pd.DataFrame:
    rows = [
        {"method": name, "metric": f"{metric}{suffix}", "value": effect[scale][key]}
        for name, effect in effects.items()
        for scale, metric in (("link", "beta"), ("outcome", "uplift"))
        for key, suffix in (("estimate", ""), ("low", "_low"), ("high", "_high"))
    ]
    return pd.DataFrame(rows).assign(
        experiment="holdback",
        dataset=run["name"],
        seed=run["settings"]["seed"],
        device="cpu",
        train_rows=run["rows"],
    )


def _draw_effects(effects: Facts, figure: Figure) -> None:
    axes = figure.subplots()
    for position, (name, effect) in enumerate(effects.items()):
        found, colour = effect["outcome"], COLOURS[name in ("pooled", "upweighted")]
        if np.isfinite(found["error"]):
            axes.plot([found["low"], found["high"]], [position] * 2, color=colour)
            axes.plot(found["estimate"], position, "o", color=colour)
    axes.axvline(0, color="0.7", linewidth=0.8)
    axes.set_yticks(range(len(effects)), list(effects))
    axes.invert_yaxis()
    axes.set_xlabel("Effect, in the outcome's units")


def _draw_check(bins: list[Facts], figure: Figure) -> None:
    axes, ranks = figure.subplots(), np.arange(1, len(bins) + 1)
    observed = pd.DataFrame([row["observed"] for row in bins])
    margins = observed["high"] - observed["estimate"]
    axes.errorbar(
        ranks, observed["estimate"], margins, fmt="o", color=COLOURS[-1], label="observed"
    )
    for name in ("corrected", "naive"):
        axes.plot(
            ranks,
            [row[name] for row in bins],
            "s-",
            markersize=4,
            label=name,
            color=COLOURS[name == "naive"],
        )
    axes.axhline(0, color="0.7", linewidth=0.8)
    axes.set(xticks=ranks, xlabel="Bin", ylabel="Uplift")
    figure.legend(loc="outside right upper")
