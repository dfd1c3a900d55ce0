"""Make new rows look as the training rows did: the same names, types and spellings."""

from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
import pyarrow.compute as pc

from baselines.encoding import MAX_LEVELS, FeatureEncoder
from baselines.errors import InputError, listing
from benchmark.tables.columns import match_name, stray_value, to_numbers
from benchmark.tables.dates import stray_dates
from benchmark.tables.labels import TRUTH, as_text, key, present
from benchmark.tables.notation import Notation


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Literal["number", "date", "text"]
    levels: list[str] = field(default_factory=list)
    """The commonest labels of a text feature, as they were spelled in training."""

    @property
    def knows_every_label(self) -> bool:
        return self.kind == "text" and len(self.levels) < MAX_LEVELS - 1

    def conform(self, column: pd.Series, notation: Notation) -> pd.Series:
        """Return the column in this feature's type, indexed from 0."""
        if self.kind == "text":
            return self._labels(column)
        if self.kind == "date":
            return self._dates(column, notation)
        title = f"The feature {self.name!r}"
        if column.dtype.kind in "mM":
            raise InputError(f"{title} held numbers in training, but holds dates now.")
        return pd.Series(to_numbers(column, title, notation), copy=False)

    def _dates(self, column: pd.Series, notation: Notation) -> pd.Series:
        if column.dtype.kind in "mM":
            return column.reset_index(drop=True)
        text = as_text(column)
        if (dates := notation.dates(text, self.name)) is not None:
            return dates
        raise stray_value(column, stray_dates(text), f"The feature {self.name!r}", "a date")

    def _labels(self, column: pd.Series) -> pd.Series:
        text = as_text(column)
        values = text.drop_null().unique()
        exact, spellings = set(self.levels), self._spellings()
        labels = [
            value if value in exact else trimmed and spellings.get(key(trimmed), trimmed)
            for value, trimmed in zip(values.to_pylist(), present(values).to_pylist(), strict=True)
        ]
        positions = pc.index_in(text, values).fill_null(-1).to_numpy()
        return pd.Series(pd.array(labels, "str").take(positions, allow_fill=True))

    def _spellings(self) -> dict[str, str]:
        """Map what a label may turn into on its way through other tools back to the label."""
        spellings = {key(level): level for level in reversed(self.levels)}
        for level in self.levels:
            if level.isascii() and level.isdigit():
                spellings.setdefault(level.lstrip("0") or "0", level)
                spellings.setdefault(f"{level.lstrip('0') or '0'}.0", level)
        truths = {TRUTH.get(key(level)): level for level in self.levels}
        if truths.keys() == {0, 1}:
            spellings = {word: truths[value] for word, value in TRUTH.items()} | spellings
        return spellings


def features_of(encoder: FeatureEncoder) -> list[Feature]:
    levels = dict(zip(encoder.text_, encoder.levels_, strict=True))
    return [
        Feature(name, "text", [level for level in levels[name] if not level.startswith("\0")])
        if name in levels
        else Feature(name, "date" if name in encoder.dates_ else "number")
        for name in encoder.names_
    ]


def locate(features: list[Feature], names: list[str]) -> list[int]:
    """Return the position of each feature among a table's columns."""
    positions = {name: position for position, name in enumerate(names)}
    found = [f.name if f.name in positions else match_name(names, f.name) for f in features]
    # A column that is one feature to the letter cannot also stand in for another.
    exact = {feature.name for feature in features}
    pairs = zip(features, found, strict=True)
    if absent := [
        f.name for f, name in pairs if name is None or (name != f.name and name in exact)
    ]:
        raise InputError(f"The model needs columns that are absent: {listing(absent)}.")
    return [positions[name] for name in found if name is not None]
