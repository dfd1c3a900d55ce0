"""The verdicts on the paper's claims."""

from collections.abc import Iterator, Sequence

from benchmark.analysis.claims import Claim
from benchmark.analysis.scores import SuiteResults
from benchmark.reports.document import Block, Heading, Paragraph, Table, Text
from benchmark.reports.formatting import ABSENT, judgement_cells, verdict_text

_STAND_IN = (
    "Production is private, so a synthetic stand-in of the same shape takes its place. Its "
    "numbers cannot be compared with the paper's; only orderings can."
)


def overview(results: SuiteResults, claims: Sequence[Claim]) -> Iterator[Block]:
    if not claims:
        return
    yield Heading("Verdicts on the paper's claims")
    yield Paragraph(
        "Each claim is judged on the paper's metric, q̂ at 5 bins, with the verdict on √PEHE "
        "beside it. A difference is paired over seeds, and positive where it supports the claim. "
        "The intervals of a dataset hold together at 95%. A claim of several comparisons holds if "
        "all do and is contradicted if one is; the deciding one is shown."
    )
    for dataset, about in results.datasets.items():
        rows: list[list[Text]] = []
        for claim in (claim for claim in claims if claim.dataset == dataset):
            label, judgement = claim.qini.deciding
            verdict, *figures = judgement_cells(judgement)
            on_pehe = verdict_text(claim.root_pehe.deciding[1]) if claim.root_pehe else ABSENT
            rows.append([claim.text, verdict, on_pehe, label, *figures])
        if rows:
            yield Heading(about["title"], 3)
            header = [
                "Claim",
                "On q̂",
                "On √PEHE",
                "Deciding comparison",
                "q̂ difference",
                "Interval",
            ]
            yield Table(header, rows, text_columns=4)
    if "production-synthetic" in results.datasets:
        yield Paragraph(_STAND_IN)


def comparisons(results: SuiteResults, claims: Sequence[Claim]) -> Iterator[Block]:
    if not claims:
        return
    yield Heading("Every comparison behind the verdicts")
    yield Paragraph(
        "Intervals are paired t intervals, Bonferroni-corrected for all the rows of a table. The "
        "seeds that an undecided one needs assume that its difference and spread stay as they are."
    )
    for dataset, about in results.datasets.items():
        rows: list[list[Text]] = []
        for claim in (claim for claim in claims if claim.dataset == dataset):
            for label, judgement in claim.qini.comparisons.items():
                pehe = claim.root_pehe and judgement_cells(claim.root_pehe.comparisons[label])
                rows.append(
                    [claim.text, label, *judgement_cells(judgement), *(pehe or [ABSENT] * 3)]
                )
        if rows:
            yield Heading(about["title"], 3)
            header = ["Claim", "Comparison", "On q̂", "Difference", "Interval"]
            yield Table([*header, "On √PEHE", "Difference", "Interval"], rows, text_columns=2)
