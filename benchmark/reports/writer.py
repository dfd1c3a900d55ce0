"""Write a run's files: the two reports, their figures, `metrics.csv` and `summary.json`."""

import json
import math
import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmark.files import write_atomically
from benchmark.reports.document import Block, Document, Plot, spans
from benchmark.reports.markdown import FIGURE_FOLDER, to_markdown, to_text

SUMMARY_FORMAT = 1
METRIC_COLUMNS = [
    "experiment",
    "dataset",
    "method",
    "seed",
    "metric",
    "value",
    "device",
    "train_rows",
]
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"]
_PLOT_STYLE = {
    "axes.prop_cycle": f"cycler('color', {[colour[1:] for colour in COLOURS]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a label with dollar signs is text, not a formula
}


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A finished run. Printing it gives its findings."""

    folder: Path
    document: Document
    headline: Sequence[Block]
    """The blocks that go to standard output."""
    metrics: pd.DataFrame
    """The rows of `metrics.csv`: at least `METRIC_COLUMNS`."""
    summary: dict[str, Any]
    failed: bool = False
    """Whether any trial failed."""

    def __repr__(self) -> str:
        return to_text(self.headline)

    def write(self, redraw: bool = True) -> None:
        """Without `redraw`, figures are kept if the folder already has this very report."""
        folder, metrics = self.folder, self.metrics
        text, previous = to_markdown(self.document), _previous_report(folder)
        columns = METRIC_COLUMNS + [name for name in metrics if name not in METRIC_COLUMNS]
        table = metrics.reindex(columns=columns)
        for name in table.select_dtypes(exclude="number"):
            table[name] = table[name].map(spreadsheet_text)
        write_atomically(folder / "metrics.csv", table.to_csv(index=False, lineterminator="\n"))
        summary = {"format": SUMMARY_FORMAT, **self.summary}
        write_atomically(folder / "summary.json", to_json(summary))

        plots = [block for block in self.document.blocks if isinstance(block, Plot)]
        files = {plot.name: folder / FIGURE_FOLDER / f"{plot.name}.png" for plot in plots}
        if not redraw and text == previous and all(file.exists() for file in files.values()):
            images = {name: file.read_bytes() for name, file in files.items()}
        else:
            images = {plot.name: _png(plot) for plot in plots}
        for old in (folder / FIGURE_FOLDER).glob("*.png"):
            if old.stem not in images and f"/{old.name})" in previous:
                old.unlink()
        for name, image in images.items():
            write_atomically(files[name], image)
        write_atomically(folder / "report.md", text)
        write_atomically(folder / "report.html", _page(self.document, images))


def spreadsheet_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ")[:1] in tuple("=+-@\t\r")
    return f"'{value}" if risky else value


def to_json(value: Any) -> str:
    return json.dumps(_plain_data(value), indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def _previous_report(folder: Path) -> str:
    report = folder / "report.md"
    return report.read_text(encoding="utf-8", errors="replace") if report.exists() else ""


def _plain_data(value: Any) -> Any:
    """Convert to what strict JSON holds: NaN becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain_data(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _png(plot: Plot) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    image = BytesIO()
    # From the defaults, since importing causalml restyles every plot.
    with style.context(_PLOT_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=plot.size, layout="constrained")
        plot.draw(figure)
        figure.savefig(image, format="png", dpi=120, metadata={"Software": None})
    return image.getvalue()


def _page(document: Document, images: Mapping[str, bytes]) -> str:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("benchmark.reports", ".")
    template = Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(
        "page.html"
    )
    return template.render(
        document=document,
        images={name: b64encode(image).decode() for name, image in images.items()},
        spans=spans,
        kind=lambda block: type(block).__name__,
    )
