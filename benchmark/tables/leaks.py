"""Refuse a feature that restates the outcome, such as the amount of the purchase to be explained.

A model would explain the outcome by it, and find an effect of 0 with a narrow interval. Tests of
balance miss such a column when the effect is small or the randomised rows are few. Only exact
agreement counts here, so an earlier measurement passes however well it predicts.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from baselines.data import Array, Rows
from baselines.errors import InputError, listing
from benchmark.tables.labels import is_text

_MIN_ROWS, _MIN_VALUES = 10, 10
_SCREENED_ROWS = 500


def check_leaks(features: pd.DataFrame, outcome: Array, name: str, excluded: Sequence[str]) -> None:
    happened = outcome != (0 if (outcome == 0).any() else outcome.min())
    sides = [np.flatnonzero(side) for side in (happened, ~happened)]
    few = np.concatenate([rows[:: -(-len(rows) // _SCREENED_ROWS)] for rows in sides])

    def restates(column: pd.Series, rows: Rows) -> bool:
        part = column.iloc[rows]
        return _marks(part, happened[rows]) or _rescales(part, outcome[rows])

    # A few rows clear almost every feature.
    leaks = [str(n) for n, c in features.items() if restates(c, few) and restates(c, slice(None))]
    if leaks:
        raise InputError(
            f"The outcome {name!r} can be read off {listing(leaks)} in every row, which would hide "
            f'any effect. Add --exclude "{",".join([*excluded, *leaks])}".'
        )


def _marks(column: pd.Series, happened: Array) -> bool:
    """Whether the column tells the rows with some outcome from those with none."""
    if min(happened.sum(), (~happened).sum()) < _MIN_ROWS:
        return False
    if is_text(column):
        codes = pd.factorize(column)[0]
        some, none = np.unique(codes[happened]), np.unique(codes[~happened])
        return min(len(some), len(none)) == 1 and not np.isin(some, none).any()
    values = _numbers(column)
    some, none = values[happened], values[~happened]
    return bool(some.min() > none.max() or none.min() > some.max())


def _rescales(column: pd.Series, outcome: Array) -> bool:
    """Whether the column is the outcome in other units, rounded or on another scale."""
    if is_text(column):
        return False
    known = column.notna().to_numpy()
    values, outcome = _numbers(column)[known], outcome[known]
    counts = len(np.unique(values)), len(np.unique(outcome))
    if min(counts) < max(_MIN_VALUES, max(counts) / 2):
        return False
    ordered = (signed[np.lexsort((signed, outcome))] for signed in (values, -values))
    return any((run[1:] >= run[:-1]).all() for run in ordered)


def _numbers(column: pd.Series) -> Array:
    """A blank counts as less than any value."""
    values = column.to_numpy()
    numbers = (values.view(np.int64) if values.dtype.kind in "mM" else values).astype(np.float64)
    return np.where(column.isna(), -np.inf, numbers)
