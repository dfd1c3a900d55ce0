"""Turn numeric, text, date and missing values into numbers, by rules learned on training rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from pandas.api import types

from baselines.data import Array
from baselines.errors import InputError, listing

MAX_LEVELS = 64
"""Levels kept per text feature, most frequent first. The rest share code 0 with unseen ones."""
MAX_DEVIATIONS = 30.0
"""Standardised values are clipped here, so that one wild value cannot overflow a net."""
_WILD_GAP = 5.0
"""A value is wild if it is this many times as far from the median as the next one."""
_CODE_GAP = 100.0
"""The same for over a hundredth of the values, up to a tenth, such as a code for "unknown"."""
_MISSING_LEVEL = "\0missing"
_CHUNK_ROWS = 4_008
"""Columns a power of two apart would evict each other from the cache while rows are written."""


@dataclass(frozen=True)
class Encoded:
    numbers: Array
    """(rows, numeric + flagged): standardised values, then the was-missing flags."""
    codes: Array
    """uint8 (rows, text features): 0 for a rare or unseen level, else the level's rank."""


class FeatureEncoder:
    """Match features by name, standardise numbers, fill gaps with the mean and code text.

    Its state is lists and arrays alone, so that a saved model holds no code.
    """

    bounds_: dict[int, list[float]] = {}
    """Where the numeric features that had wild values in training are clipped, by position."""

    def fit(self, frame: pd.DataFrame) -> Self:
        self.names_: list[str] = frame.columns.tolist()
        dtypes = dict(zip(self.names_, frame.dtypes.tolist(), strict=True))
        others = [name for name in self.names_ if not _is_plain(dtypes[name])]
        self.dates_ = [name for name in others if _is_time(frame[name])]
        text = {name for name in others if name not in self.dates_ and not _is_numeric(frame[name])}
        self.numeric_ = [name for name in self.names_ if name not in text]
        self.text_ = [name for name in others if name in text]
        self.levels_ = [_frequent_levels(frame[name]) for name in self.text_]

        self.bounds_ = {}
        with np.errstate(over="ignore", invalid="ignore"):
            suspects = self._learn_scales(frame)
            for index in suspects:
                name = self.numeric_[index]
                column = frame[name]
                if name in others:
                    column = _to_numbers(column, is_date=name in self.dates_)
                values = column.to_numpy(np.float64)
                if bounds := _tame_range(values[np.isfinite(values)]):
                    self.bounds_[int(index)] = bounds
            if self.bounds_:
                self._learn_scales(frame)
        return self

    def _learn_scales(self, frame: pd.DataFrame) -> Array:
        """Also return the features that may have wild values: far out, or beside one heap."""
        # Sums about a value from the data, in chunks: exact for large offsets, with no full copy.
        width = len(self.numeric_)
        origin = np.full(width, np.nan)
        count, total, squares, lowest, highest = np.zeros((5, width))
        for block in self._blocks(frame):
            present = np.isfinite(block)
            if np.isnan(origin).any():
                first = block[present.argmax(axis=0), np.arange(width)]
                origin = np.where(np.isnan(origin) & np.isfinite(first), first, origin)
            block -= origin
            if not present.all():
                block[~present] = 0
            count += present.sum(axis=0)
            total += block.sum(axis=0)
            squares += np.einsum("ij,ij->j", block, block)
            lowest, highest = (
                np.fmin(lowest, block.min(axis=0)),
                np.fmax(highest, block.max(axis=0)),
            )
        shift = total / np.maximum(count, 1)
        spread = np.sqrt(np.maximum(squares / np.maximum(count, 1) - shift**2, 0))
        self.mean_ = np.nan_to_num(origin) + shift
        # A feature that never varied taught the model nothing, so it stays 0 whatever comes.
        self.scale_ = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        self.flagged_ = np.flatnonzero((count > 0) & (count < len(frame)))
        near, far = np.sort([highest - shift, shift - lowest], axis=0)
        return np.flatnonzero(
            (far > _WILD_GAP * spread) | (near < spread / 2.5) | ~np.isfinite(spread)
        )

    @property
    def level_counts(self) -> list[int]:
        """How many codes each text feature has, code 0 included."""
        return [len(levels) + 1 for levels in self.levels_]

    def transform(
        self, frame: pd.DataFrame, keep: Array | None = None, dtype: DTypeLike = np.float32
    ) -> Encoded:
        """Encode every row, or those where `keep` is true, without copying the frame."""
        codes = self._codes(frame)
        codes = codes if keep is None else codes[keep]
        numbers = np.empty((len(codes), len(self.numeric_) + len(self.flagged_)), dtype)
        self._write_numbers(frame, numbers, keep)
        return Encoded(numbers, codes)

    def dense(self, frame: pd.DataFrame, one_hot: bool = True) -> Array:
        """Return one float32 matrix: the numbers, then each text feature one-hot or as its code."""
        codes = self._codes(frame)
        start = len(self.numeric_) + len(self.flagged_)
        matrix = np.zeros((len(frame), len(self.owners(one_hot))), np.float32)
        self._write_numbers(frame, matrix[:, :start])
        if not one_hot:
            matrix[:, start:] = codes
            return matrix
        for column, levels in zip(codes.T, self.levels_, strict=True):
            known = np.flatnonzero(column)
            matrix[known, start + column[known].astype(np.intp) - 1] = 1
            start += len(levels)
        return matrix

    def owners(self, one_hot: bool = True) -> list[str]:
        """Name the feature behind each column of `dense`."""
        text = [
            name
            for name, levels in zip(self.text_, self.levels_, strict=True)
            for _ in range(len(levels) if one_hot else 1)
        ]
        return [*self.numeric_, *(self.numeric_[index] for index in self.flagged_), *text]

    def _codes(self, frame: pd.DataFrame) -> Array:
        given = set(frame.columns.tolist())
        if absent := [name for name in self.names_ if name not in given]:
            raise InputError(f"The model needs features that are absent: {listing(absent)}.")
        codes = np.empty((len(frame), len(self.text_)), np.uint8)
        for index, (name, levels) in enumerate(zip(self.text_, self.levels_, strict=True)):
            positions, labels = _labels(frame[name])
            ranks = {level: rank for rank, level in enumerate(levels, start=1)}
            codes[:, index] = np.array([ranks.get(label, 0) for label in labels])[positions]
        return codes

    def _write_numbers(self, frame: pd.DataFrame, out: Array, keep: Array | None = None) -> None:
        width, written = len(self.numeric_), 0
        for block in self._blocks(frame, keep):
            rows = out[written : written + len(block)]
            written += len(block)
            missing = ~np.isfinite(block)
            block -= self.mean_
            if missing.any():
                block[missing] = 0
            with np.errstate(over="ignore"):  # clipped below
                block *= self.scale_
            rows[:, :width] = np.clip(block, -MAX_DEVIATIONS, MAX_DEVIATIONS, out=block)
            rows[:, width:] = missing[:, self.flagged_]

    def _blocks(self, frame: pd.DataFrame, keep: Array | None = None) -> Iterator[Array]:
        """Yield the numeric columns in float64, a few rows at a time, with dates as seconds."""
        columns = frame if frame.columns.tolist() == self.numeric_ else frame[self.numeric_]
        dtypes = columns.dtypes.tolist()
        if others := [n for n, d in zip(self.numeric_, dtypes, strict=True) if not _is_plain(d)]:
            columns = columns.copy(deep=False)
            for name in others:
                columns[name] = _to_numbers(columns[name], is_date=name in self.dates_)
        for start in range(0, len(frame), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            part = columns.iloc[rows] if len(frame) > _CHUNK_ROWS else columns
            block = part.to_numpy(np.float64, copy=True)
            for index, (low, high) in self.bounds_.items():
                column = block[:, index]
                np.clip(column, low, high, out=column, where=np.isfinite(column))
            yield block if keep is None else block[keep[rows]]


def _tame_range(values: Array) -> list[float]:
    """Return bounds for values of which a few lie far beyond all others, or else nothing.

    One such cell would set the feature's scale, and squeeze the rest into a point. A long tail has
    no such gap, and is left alone. The bounds leave room, so that wild values still stand out.
    """
    ordered = np.sort(values)
    centre = float(ordered[(len(ordered) - 1) // 2] / 2 + ordered[len(ordered) // 2] / 2)
    below = ordered[: ordered.searchsorted(centre)]
    above = ordered[ordered.searchsorted(centre, "right") :]
    count = len(below) + len(above)
    most = min(max(count // 10, 5), count // 2)
    if not most:
        return []
    distances = np.append(centre - below[: most + 1], above[-most - 1 :] - centre)
    top = np.sort(distances)[-most - 1 :]
    are_few = np.arange(most, 0, -1) <= max(count // 100, 5)
    gaps = np.flatnonzero(top[1:] > np.where(are_few, _WILD_GAP, _CODE_GAP) * top[:-1])
    return [centre + side * float(top[gaps[0]]) for side in (-1.5, 1.5)] if len(gaps) else []


def _is_plain(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_numeric(column: pd.Series) -> bool:
    if column.dtype == object:
        numeric_kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
        return types.infer_dtype(column, skipna=True) in numeric_kinds
    return column.dtype.kind in "biuf"


def _is_time(column: pd.Series) -> bool:
    if column.dtype == object:
        return types.infer_dtype(column, skipna=True) in ("date", "datetime")
    return column.dtype.kind in "mM"


def _to_numbers(column: pd.Series, is_date: bool) -> pd.Series:
    try:
        if column.dtype.kind == "m":
            return column.dt.total_seconds()
        if is_date:
            moments = pd.to_datetime(column, utc=True, format="ISO8601")
            return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        if column.dtype.kind in "biuf":
            return pd.Series(column.to_numpy(np.float64, na_value=np.nan), column.index)
        return column.astype(object).where(column.notna(), np.nan).astype(np.float64)
    except (TypeError, ValueError) as error:
        kind = "dates" if is_date else "numbers"
        raise InputError(f"Feature {column.name!r} held {kind} in training: {error}") from None


def _labels(column: pd.Series) -> tuple[Array, list[str]]:
    """Return each row's position in a list of distinct labels, whose last entry is for missing."""
    try:
        positions, values = pd.factorize(column)
    except TypeError as error:
        raise InputError(f"Feature {column.name!r} must hold single values: {error}.") from None
    # A gap turns a column of integers into floats; 3.0 must still be the level 3.
    labels = [str(int(v)) if isinstance(v, float) and v.is_integer() else str(v) for v in values]
    return positions % (len(labels) + 1), [*labels, _MISSING_LEVEL]


def _frequent_levels(column: pd.Series) -> list[str]:
    positions, labels = _labels(column)
    counts = np.bincount(positions, minlength=len(labels))
    ranked = sorted((-count, label) for count, label in zip(counts, labels, strict=True) if count)
    return [label for _, label in ranked[:MAX_LEVELS]]
