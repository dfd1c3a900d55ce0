"""The report of `compare` and `evaluate`, from a run folder's findings alone."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from benchmark.decision.headline import headline
from benchmark.decision.plots import calibration_plot, qini_plot
from benchmark.decision.wording import (
    Findings,
    Unit,
    amount,
    arm_name,
    chance,
    contrast,
    level,
    series,
    share,
)
from benchmark.reports.document import Block, Bullets, Document, Heading, Paragraph, Table
from benchmark.reports.writer import Report
from benchmark.runner.store import Store

_DESIGNS = {
    "randomised": "Treated as a randomised trial: no feature predicts the arm beyond chance.",
    "known propensity": "Rows are weighted by the given propensity.",
    "observational": "Rows are weighted by a propensity that was estimated from the features.",
}


def build_report(store: Store) -> Report:
    findings = store.description
    first = headline(findings)
    parts = _responders, _budgets, _models, _data, _method
    blocks = [*first, *(block for part in parts for block in part(findings))]
    title = f"{findings['name']}: the effect of {findings['treatment']} on {findings['outcome']}"
    failed = any("error" in method for method in findings["methods"].values())
    metrics = pd.DataFrame(_metric_rows(findings))
    return Report(store.folder, Document(title, blocks), first, metrics, findings, failed)


def _responders(findings: Findings) -> Iterator[Block]:
    unit = Unit.of_outcome(findings)
    effect = f"Effect, {unit.name}" if unit.name else "Effect"
    yield Heading("Who responds")
    for label, arm in findings["arms"].items():
        yield Heading(contrast(findings, label), 3)
        if not (arm["rule"] or arm["drivers"] or arm["profile"]):
            yield Paragraph("No group stands out beyond chance.")
        if arm["rule"]:
            yield Paragraph(
                "The best simple rule. It was found on these rows, so its gaps may be overstated."
            )
            rows = [[g["group"], share(g["share"]), unit.cell(g["effect"])] for g in arm["rule"]]
            yield Table(["Group", "People", effect], rows)
        if arm["drivers"]:
            yield Paragraph(
                "The features that the effect varies with, strongest evidence first. Related "
                "features may tell the same story."
            )
            rows = [
                [
                    "" if place else f"{driver['feature']} ({chance(driver['p_value'])})",
                    *(group["group"], share(group["share"]), unit.cell(group["effect"])),
                ]
                for driver in arm["drivers"]
                for place, group in enumerate(driver["groups"])
            ]
            yield Table(["Feature", "Value", "People", effect], rows, text_columns=2)
        if profile := arm["profile"]:
            top, bottom = profile["top"], profile["bottom"]
            yield Paragraph("The held-out people that the winner ranks highest and lowest.")
            yield Table(
                ["", f"Highest {share(top['share'])}", f"Lowest {share(bottom['share'])}"],
                [
                    [effect, unit.cell(top["effect"]), unit.cell(bottom["effect"])],
                    *([t["trait"], t["top"], t["bottom"]] for t in profile["traits"]),
                ],
            )


def _budgets(findings: Findings) -> Iterator[Block]:
    policy, unit = findings["policy"], Unit.of_gain(findings)
    yield Heading("Other budgets")
    yield Paragraph(
        f"The gain in {unit.name} per 1,000 people if only a share can be treated. The random pick "
        f"gets {arm_name(findings, policy['best_single_arm'])}."
    )
    yield Table(
        ["Budget", "Treated", "Against a random pick", "Against treating nobody"],
        [
            [
                *(share(row[key]) for key in ("budget_share", "treated_share")),
                *(unit.cell(row[key]) for key in ("over_random", "over_nobody")),
            ]
            for row in policy["budgets"]
        ],
    )


def _models(findings: Findings) -> Iterator[Block]:
    unit, methods = Unit.of_outcome(findings), findings["methods"]
    squared, per_thousand = Unit(unit.scale**2), Unit(1000)
    fitted = {name: method for name, method in methods.items() if "error" not in method}

    def verdict(name: str) -> str:
        if name == findings["winner"]:
            return "best"
        return "not beaten" if name in findings["ties"] else "beaten"

    yield Heading("Models")
    yield Paragraph(
        "The winner removes the most squared error from the predicted effects, compared with one "
        f"effect for everyone{', in squared points' * bool(unit.name)}. Qini is the area between "
        "a curve below and its diagonal; 0 is a random order. These figures chose the winner, so "
        "they flatter it a little; the gains above do not."
    )
    yield Table(
        ["Model", "Verdict", "Error removed"]
        + [f"Qini: {contrast(findings, arm)}" for arm in findings["arms"]],
        [
            [name, verdict(name) + ", for reference" * (not m["ranked"])]
            + [squared.cell(m["improvement"])]
            + [per_thousand.cell(arm["qini"]) for arm in m["arms"].values()]
            for name, m in fitted.items()
        ],
        text_columns=2,
    )
    remarks = [f"{name} failed: {m['error']}" for name, m in methods.items() if "error" in m]
    remarks += [
        f"To save time, {name} was compared on at most {m['train_rows']:,} training rows per arm "
        "and its control, drawn at random."
        for name, m in fitted.items()
        if m.get("subsampled")
    ]
    if remarks:
        yield Bullets(remarks)
    yield qini_plot(findings)
    yield calibration_plot(findings)
    for label, arm in findings["arms"].items():
        if lacking := sum(not group["observed"] for group in arm["calibration"]):
            yield Paragraph(f"{contrast(findings, label)}: bins that lack an arm: {lacking}.")


def _data(findings: Findings) -> Iterator[Block]:
    data, control, unit = findings["data"], findings["control"], Unit.of_outcome(findings)

    def raw(arm: Findings) -> tuple[str, str]:
        return f"{arm['rows']:,}", level(findings, arm["mean"])

    def difference(arm: Findings) -> str:
        return unit.estimate({**arm["ate"], "estimate": arm["mean"] - control["mean"]})

    yield Heading("Data")
    yield Table(
        ["Arm", "Rows", f"Mean {findings['outcome']}", "Raw difference", "Adjusted effect"],
        [
            [f"{control['label']} (control)", *raw(control), "", ""],
            *(
                [label, *raw(arm), difference(arm), unit.cell(arm["ate"])]
                for label, arm in findings["arms"].items()
            ),
        ],
    )
    facts = [f"{findings['rows']:,} rows were used.", _DESIGNS[findings["design"]]]
    facts += [f"Rows left out for {why}: {n:,}." for why, n in data["rows_left_out"].items()]
    if data["cluster"]:
        facts.append(f"Intervals and tests allow for {data['clusters']:,} of {data['cluster']}.")
    if findings["design"] != "randomised":
        facts.append(f"Rows whose propensity was clipped: {data['clipped_rows']:,}.")
    if features := findings["features"]:
        facts.append(f"Features used: {series(features, len(features))}.")
    yield Bullets([*facts, *data["notes"]])
    yield Table(["Not a feature", "Why"], [*map(list, data["columns_left_out"].items())], 2)


def _method(findings: Findings) -> Iterator[Block]:
    leaders = list(dict.fromkeys(findings["leaders"]))
    yield Heading("Method")
    yield Paragraph(
        "The rows were dealt into four blocks at random. Each block was scored by models fitted, "
        "or outside scores calibrated, on earlier blocks alone. The gains come from "
        f"{amount(findings['policy']['rows'])} rows, each decided by the model that led before its "
        f"block was seen: {', then '.join(leaders)}. Effects are doubly robust estimates, and the "
        "p-values are corrected for the number of arms, features and models. Intervals cover the "
        f"chance in who was sampled and treated. Seed {findings['settings']['seed']}."
    )


def _metric_rows(findings: Findings) -> Iterator[dict[str, Any]]:
    for name, method in findings["methods"].items():
        if "error" in method:
            continue
        whole = {key: method[key] for key in ("fit_seconds", "predict_seconds") if key in method}
        figures = {"": {"dr_loss_removed": method["improvement"]["estimate"], **whole}}
        for label, arm in method["arms"].items():
            robust = {"dr_qini_auc": arm["qini"]["estimate"], "autoc": arm["autoc"]}
            figures[label] = arm.get("metrics", {}) | robust
        for label, values in figures.items():
            for metric, value in values.items():
                yield {
                    "experiment": "overall",
                    "dataset": findings["name"],
                    "method": name,
                    "seed": findings["settings"]["seed"],
                    "metric": metric,
                    "value": value,
                    "device": "cpu",
                    "train_rows": method.get("train_rows"),
                    "arm": label,
                    "control": findings["control"]["label"],
                }
