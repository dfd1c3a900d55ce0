"""Make new rows look as the training rows did: the same names, types and spellings."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from baselines.errors import InputError, listing
from benchmark.tables.columns import match_name, to_numbers
from benchmark.tables.labels import TRUTH, as_text, is_text, key, present
from benchmark.tables.notation import Notation

Kind = Literal["number", "date", "duration", "text"]
_KEPT_LEVELS = 1_000


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Kind
    levels: list[str] = field(default_factory=list)
    """The commonest labels of a text feature, as they were spelled in training."""

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        name, column = str(column.name), column.infer_objects()
        if column.dtype.kind in "mM":
            return cls(name, "date" if column.dtype.kind == "M" else "duration")
        if not is_text(column):
            return cls(name, "number")
        counts = as_text(column).to_pandas().value_counts()
        # A label seen once says little to a model, and may name a person.
        return cls(name, "text", list(counts.index[counts > 1][:_KEPT_LEVELS]))

    def conform(self, column: pd.Series, notation: Notation) -> pd.Series:
        if self.kind == "text":
            return self._labels(column)
        title = f"The feature {self.name!r}"
        if self.kind == "number" and column.dtype.kind not in "mM":
            return pd.Series(to_numbers(column, title, notation), copy=False)
        moments = self._moments(column, notation)
        if moments is None:
            example = str(column.dropna().iloc[0])
            raise InputError(
                f"{title} held {self.kind}s in training, but not all of its values are such now; "
                f"the first is {example!r}. Correct or empty the others."
            )
        return moments.reset_index(drop=True)

    def _moments(self, column: pd.Series, notation: Notation) -> pd.Series | None:
        code = {"date": "M", "duration": "m"}.get(self.kind)
        if column.dtype.kind == code:
            return column
        if column.isna().all():
            return pd.Series(np.full(len(column), np.nan)).astype(f"{code}8[us]" if code else float)
        if code is None or not is_text(column):
            return None
        if self.kind == "date":
            return notation.dates(as_text(column), self.name)
        try:
            return pd.to_timedelta(present(as_text(column)).to_pandas())
        except ValueError:
            return None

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


def locate(features: list[Feature], names: list[str]) -> list[int]:
    """Return the position of each feature among a table's columns."""
    positions = {name: position for position, name in enumerate(names)}
    found = [f.name if f.name in positions else match_name(names, f.name) for f in features]
    if absent := [f.name for f, name in zip(features, found, strict=True) if name is None]:
        raise InputError(f"The model needs columns that are absent: {listing(absent)}.")
    return [positions[name] for name in found if name is not None]
