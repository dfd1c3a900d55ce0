"""Each feature cut into a few groups of rows, which tests and tables then share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from baselines.data import Array
from baselines.encoding import MAX_LEVELS
from baselines.rivals import show_value

_MIN_LEVEL_ROWS = 10


@dataclass(frozen=True, eq=False)
class Groups:
    codes: Array
    labels: list[str]
    ordered: int
    """How many leading groups are ranges of a number. Text has none."""

    @classmethod
    def of(cls, column: pd.Series, ranges: int = 10) -> Self:
        blank = column.isna().to_numpy()
        present = column[~blank].infer_objects()
        is_number = present.dtype.kind in "biufmM"
        found, labels = _ranges(present, ranges) if is_number else _levels(present)
        codes = np.full(len(column), len(labels), np.uint8)
        codes[~blank] = found
        return cls(codes, labels + ["blank"] * bool(blank.any()), len(labels) * is_number)

    def patterns(self) -> list[tuple[float, Array]]:
        """Return ways in which something may vary over the groups, each (groups, contrasts).

        Each comes with its share of a test's error rate. The likeliest is first.
        """
        count = len(self.labels)
        each = np.eye(count)[:, : 1 if count == 2 else count]
        if self.ordered < 3:
            return [(1.0, each)]
        sizes = np.bincount(self.codes, minlength=count)[: self.ordered]
        trend = np.zeros((count, 1))
        trend[: self.ordered, 0] = (sizes.cumsum() - sizes / 2) / sizes.sum() - 0.5
        return [(0.6, trend), (0.2, trend**2), (0.2, each)]


def _ranges(column: pd.Series, count: int) -> tuple[Array, list[str]]:
    is_moment = column.dtype.kind in "mM"
    values = (column.astype("int64") if is_moment else column).to_numpy(np.float64)
    ranked = np.sort(values)
    tops = ranked[np.append(ranked[1:] != ranked[:-1], True)]
    if len(tops) > count:
        cuts = ranked[np.arange(1, count + 1) * len(ranked) // count - 1]
        # A value that fills a range, such as a spend of 0, gets a group of its own.
        starts = np.searchsorted(ranked, cuts)
        common = np.searchsorted(ranked, cuts, side="right") - starts >= len(ranked) / count
        tops = np.union1d(cuts, ranked[starts[common & (starts > 0)] - 1])
    bottoms = np.append(ranked[0], ranked[np.searchsorted(ranked, tops[:-1], side="right")])

    def show(value: float) -> str:
        return show_value(column.iloc[int(np.argmax(values == value))])

    labels = [
        show(top) if bottom == top else f"{show(bottom)} to {show(top)}"
        for bottom, top in zip(bottoms, tops, strict=True)
    ]
    return np.searchsorted(tops, values), labels


def _levels(column: pd.Series) -> tuple[Array, list[str]]:
    positions, levels = pd.factorize(column, sort=True)
    sizes = np.bincount(positions)
    common = np.sort(np.argsort(-sizes, kind="stable")[:MAX_LEVELS])
    common = common[sizes[common] >= _MIN_LEVEL_ROWS]
    codes = np.full(len(levels), len(common))
    codes[common] = np.arange(len(common))
    others = ["other values"] * (len(common) < len(levels))
    return codes[positions], [str(level) for level in levels[common]] + others
