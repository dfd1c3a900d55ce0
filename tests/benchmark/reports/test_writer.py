import html

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from benchmark.reports.document import Bullets, Document, Heading, Paragraph, Plot, Strong, Table
from benchmark.reports.markdown import to_markdown
from benchmark.reports.writer import Report

HOSTILE = "=<script>alert(1)</script> | [a](b) $\\frac$"
PIECES = st.sampled_from([*"*_`|<>[]()#-+=!&\\~1. a", "http://a.b", "&amp;", "<b>"])


@given(st.lists(PIECES, min_size=1, max_size=8).map("".join).map(str.strip).filter(bool))
def test_any_text_stays_text_in_markdown(text):
    document = Document("t", [Paragraph(text), Table(["h"], [[text]])])
    page = MarkdownIt().enable(["table", "strikethrough"]).render(to_markdown(document))
    escaped = html.escape(text, quote=False)
    assert f"<p>{escaped}</p>" in page
    assert f">{escaped}</td>" in page


def test_hostile_text_stays_text_in_the_page_the_plots_and_the_csv(tmp_path):
    plot = Plot("plot", HOSTILE, lambda figure: figure.subplots().set_title(HOSTILE))
    blocks = [Heading(HOSTILE), Bullets([Strong(HOSTILE)]), Table([HOSTILE], [[HOSTILE]]), plot]
    metrics = pd.DataFrame({"method": [HOSTILE], "value": [-1.0]})
    Report(tmp_path, Document(HOSTILE, blocks), [], metrics, {"value": float("nan")}).write()
    assert "<script" not in (tmp_path / "report.html").read_text()
    row = pd.read_csv(tmp_path / "metrics.csv").iloc[0]
    assert (row["method"], row["value"]) == (f"'{HOSTILE}", -1)
    assert '"value": null' in (tmp_path / "summary.json").read_text()
