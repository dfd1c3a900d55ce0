"""The report's two figures, each with a panel per treated arm."""

from functools import partial
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmark.decision.wording import RULE, Findings, Unit, contrast
from benchmark.reports.document import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CURVES = 4


def qini_plot(findings: Findings) -> Plot:
    caption = (
        "Qini curves on held-out rows: the gain from treating the highest scores first. "
        "The further above the dashed line of a random pick, the better the ranking."
    )
    return Plot("qini", caption, partial(_draw_qini, findings), _size(findings))


def calibration_plot(findings: Findings) -> Plot:
    caption = (
        "Calibration: held-out rows in up to five bins by the winner's score, with each "
        "bin's observed effect and its 95% interval. On the dashed line, scores are true effects."
    )
    return Plot("calibration", caption, partial(_draw_calibration, findings), _size(findings))


def _size(findings: Findings) -> tuple[float, float]:
    return 8.0, 3.3 * -(-len(findings["arms"]) // 2)


def _panels(findings: Findings, figure: Figure) -> list[tuple[str, Any]]:
    arms = findings["arms"]
    grid = -(-len(arms) // 2), min(len(arms), 2)
    panels = [(arm, figure.add_subplot(*grid, place)) for place, arm in enumerate(arms, start=1)]
    for arm, axes in panels:
        axes.set_title(_label(contrast(findings, arm), 52))
    return panels


def _label(text: str, width: int) -> str:
    return shorten(text, width, placeholder="…") if " " in text[:width] else text[:width]


def _draw_qini(findings: Findings, figure: Figure) -> None:
    methods = {name: m for name, m in findings["methods"].items() if "error" not in m}
    shown = list(dict.fromkeys([*list(methods)[:_CURVES], *methods.keys() & {RULE}]))
    for place, (arm, axes) in enumerate(_panels(findings, figure)):
        lines = []
        for name in shown:
            curve = 1000 * np.array(methods[name]["arms"][arm]["curve"])
            width = 2.2 if name == findings["winner"] else 1.1
            lines += axes.plot(np.linspace(0, 100, len(curve)), curve, linewidth=width)
        end = 1000 * methods[findings["winner"]]["arms"][arm]["curve"][-1]
        axes.plot([0, 100], [0, end], "--", color="grey", linewidth=1)
        axes.set_xlabel("People treated, %")
        axes.set_ylabel(f"Extra {_label(findings['outcome'], 20)} per 1,000 people")
        if place == 0:
            axes.legend(lines, [_label(name, 30) for name in shown])


def _draw_calibration(findings: Findings, figure: Figure) -> None:
    unit = Unit.of_outcome(findings)
    suffix = f", {unit.name}" * bool(unit.name)
    outside = findings["command"] == "evaluate"
    for arm, axes in _panels(findings, figure):
        bins = [b for b in findings["arms"][arm]["calibration"] if b["observed"]]
        scale = 1 if outside else unit.scale
        predicted = np.array([b["predicted"] for b in bins])
        observed, high = (
            unit.scale * np.array([b["observed"][key] for b in bins])
            for key in ("estimate", "high")
        )
        axes.errorbar(scale * predicted, observed, high - observed, fmt="o", capsize=3)
        if bins:
            limits = axes.get_ylim()  # a score on another scale must not flatten the plot
            ends = np.array(axes.get_xlim())
            axes.plot(ends, ends * unit.scale / scale, "--", color="grey", linewidth=1)
            axes.set_ylim(limits)
        axes.set_xlabel("Score" if outside else f"Predicted effect{suffix}")
        axes.set_ylabel(f"Observed effect{suffix}")
