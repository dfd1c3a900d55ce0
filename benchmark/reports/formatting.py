"""Numbers, intervals and verdicts as text."""

from collections.abc import Iterable
from math import isfinite

import numpy as np

from benchmark.analysis.statistics import MOST_SEEDS, UNDECIDED, Judgement
from benchmark.reports.document import Strong, Text

ABSENT = "–"
JUDGEMENT_HEADER = ["Verdict", "Difference", "Interval"]


def number(value: float | None, digits: int = 3) -> str:
    """`digits` decimals, or two significant figures where those would show less."""
    if value is None or not isfinite(value):
        return ABSENT
    if 1e-9 < abs(value) < 10 ** (1 - digits):
        return np.format_float_positional(value, precision=2, fractional=False)
    return f"{value:z,.{digits}f}"


def interval(low: float | None, high: float | None, digits: int = 3) -> str:
    ends = number(low, digits), number(high, digits)
    return ABSENT if ABSENT in ends else " to ".join(ends)


def mean_and_spread(values: Iterable[float], digits: int = 3) -> str:
    known = np.array([value for value in values if isfinite(value)])
    if len(known) < 2:
        return f"{known[0]:z,.{digits}f}" if len(known) else ABSENT
    return f"{known.mean():z,.{digits}f} ± {known.std(ddof=1):,.{digits}f}"


def verdict_text(judgement: Judgement) -> Text:
    if judgement.verdict != UNDECIDED:
        return Strong(judgement.verdict)
    if not judgement.seeds:
        return f"{UNDECIDED} (trials failed)"
    if judgement.seeds < 2:
        return f"{UNDECIDED} (needs 2 or more seeds)"
    needed = f"{judgement.seeds_needed:,}" if judgement.seeds_needed else f"over {MOST_SEEDS:,}"
    return f"{UNDECIDED} (needs {needed} seeds)"


def judgement_cells(judgement: Judgement) -> list[Text]:
    ends = interval(judgement.low, judgement.high)
    return [verdict_text(judgement), number(judgement.difference), ends]
