"""The columns that formulas read: features, logs of the skewed ones, and level codes."""

from typing import Self

import numpy as np

from baselines.auto.formulas.layout import MAX_COLUMNS
from baselines.auto.terms import Ranges
from baselines.data import Array

_MIN_SKEW = 0.7
_SHIFTS = np.geomspace(0.01, 3, 12)


class Inputs:
    """After `fit`, `levels_` has 2 for a flag, the count for a column of codes, and otherwise 0."""

    def fit(self, x: Array, kept: Array) -> Self:
        self.kept_, self.ranges_ = kept, Ranges().fit(x[:, kept])
        raw = self.ranges_.columns(x[:, kept])
        distinct = [np.unique(column) for column in raw]
        counts = np.array([len(values) for values in distinct])
        self.logged_ = np.flatnonzero((_skew(raw) > _MIN_SKEW) & (counts > 4))
        heights = raw[self.logged_] - self.ranges_.low_[self.logged_, None]
        shifts = _SHIFTS[:, None] * heights.std(axis=1)
        skews = [np.abs(_skew(np.log(heights + shift[:, None]))) for shift in shifts]
        self.shifts_ = shifts[np.argmin(skews, axis=0), np.arange(len(heights))]
        self.few_ = np.flatnonzero((counts > 2) & (counts <= 8))
        self.edges_ = [(distinct[j][1:] + distinct[j][:-1]) / 2 for j in self.few_]
        self.groups_ = _one_hot_groups(raw, counts == 2)

        numbers = self._numbers(raw)
        self.centre_, self.spread_ = numbers.mean(axis=1), np.maximum(numbers.std(axis=1), 1e-6)
        tables = [int(codes.max()) + 1 for codes in self._codes(raw)]
        self.levels_ = np.array([*2 * (counts == 2), *[0] * len(heights), *tables], np.int64)
        # A feature shares its chance of being chosen with its other forms.
        shares = 1.0 * (counts > 1)
        shares[self.logged_] *= 0.6
        for group in self.groups_:
            shares[group] = 1 / len(group)
        self.shares_ = np.concatenate(
            [shares, [0.6] * len(heights), [0.25] * len(self.few_), [1.0] * len(self.groups_)]
        )
        return self

    def columns(self, x: Array) -> Array:
        """Return (columns, rows), with a last column of zeros for the caller to fill."""
        raw = self.ranges_.columns(x[:, self.kept_])
        numbers = (self._numbers(raw) - self.centre_[:, None]) / self.spread_[:, None]
        return np.vstack([numbers, *self._codes(raw), np.zeros(len(x))], dtype=np.float32)

    def _numbers(self, raw: Array) -> Array:
        floors = self.ranges_.low_[self.logged_] - self.shifts_
        return np.vstack([raw, np.log(raw[self.logged_] - floors[:, None])])

    def _codes(self, raw: Array) -> list[Array]:
        codes = [np.searchsorted(e, raw[j]) for j, e in zip(self.few_, self.edges_, strict=True)]
        for group in self.groups_:
            # Rows of none of the group's levels join its last and rarest one.
            marks = raw[group] > self.ranges_.low_[group, None]
            marks[-1] = True
            codes.append(marks.argmax(axis=0))
        return codes


def _skew(columns: Array) -> Array:
    centred = columns - columns.mean(axis=1, keepdims=True)
    squares = centred * centred
    return np.asarray((squares * centred).mean(axis=1) / (squares.mean(axis=1) ** 1.5 + 1e-12))


def _one_hot_groups(raw: Array, is_flag: Array) -> list[Array]:
    """Find runs of three or more flags of which no row has two."""
    runs: list[list[int]] = []
    taken = np.ones(raw.shape[1], bool)
    for index in np.flatnonzero(is_flag).tolist():
        marked = raw[index] > raw[index].min()
        if (marked & taken).any():
            runs.append([])
            taken[:] = False
        runs[-1].append(index)
        taken |= marked
    return [np.array(run[:MAX_COLUMNS]) for run in runs if len(run) > 2]
