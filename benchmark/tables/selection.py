"""Which rows and columns of a user's table are used, and why the others are not."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from baselines.data import Array
from baselines.encoding import MAX_LEVELS
from baselines.errors import InputError, listing
from benchmark.tables.columns import check_labels
from benchmark.tables.labels import as_text, every, is_text
from benchmark.tables.notation import Notation
from benchmark.tables.numbers import stray_cells

IDENTIFIER = "an identifier"
SCATTERED = "text with too many different values"
EXCLUDED = "named in --exclude"
_IDENTIFIER_WORDS = {"id", "uuid", "guid", "key", "index", "idx", "unnamed", "number", "no", "nr"}
_JOINED_ID = re.compile(
    r"(account|client|cust|customer|device|household|member|order|patient|person|row|school"
    r"|session|store|student|subject|user|visitor)id"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True, eq=False)
class ChosenRows:
    kept: Array
    """Whether each row is used."""
    left_out: dict[str, int]
    """Rows by reason. A row counts under its first reason alone."""


@dataclass(frozen=True, eq=False)
class ChosenFeatures:
    features: pd.DataFrame
    left_out: dict[str, str]
    """Every other column, with its role or the reason."""


def choose_rows(missing: Mapping[str, Array]) -> ChosenRows:
    """Keep the rows that have every required value. `missing` flags the gaps, by column name."""
    kept = np.ones(len(next(iter(missing.values()))), bool)
    left_out = {}
    for name, gaps in missing.items():
        if count := int(np.count_nonzero(kept & gaps)):
            left_out[f"no value in {name!r}"] = count
        kept &= ~np.asarray(gaps)
    if not kept.any():
        raise InputError(f"No row has a value in each of {listing(missing)}.")
    return ChosenRows(kept, left_out)


def choose_features(
    frame: pd.DataFrame, roles: Mapping[str, str], exclude: Iterable[str] = ()
) -> ChosenFeatures:
    """Keep the columns that a model can learn from, if any, and stop at a stray cell in one.

    `roles` maps a column to its part, such as "the outcome". Names must be the frame's own.
    """
    named = dict.fromkeys(exclude, EXCLUDED) | dict(roles)
    reasons = {name: named.get(name) or _why_unusable(name, frame[name]) for name in frame.columns}
    left_out = {name: reason for name, reason in reasons.items() if reason}
    for name, reason in reasons.items():
        is_doubtful = reason in (IDENTIFIER, SCATTERED) and _may_be_measured(name, frame[name])
        if is_doubtful or (reason is None and is_text(frame[name])):
            check_labels(frame[name], is_left_out=is_doubtful)
    features = frame.drop(columns=list(left_out))
    for name, column in features.items():
        if is_text(column) and every(as_text(column), "(?i:true|false)"):
            features[name] = _booleans(column)
    return ChosenFeatures(features, left_out)


def _booleans(words: pd.Series) -> pd.Series:
    """Give true and false the type that they have in a DataFrame or a Parquet file."""
    flags = (words.str.lower() == "true").astype(bool)
    return flags.astype(np.float64).mask(words.isna()) if words.hasnans else flags


def _why_unusable(name: str, column: pd.Series) -> str | None:
    present = column.dropna()
    if present.empty:
        return "empty"
    if present.dtype.kind == "f" and (present.iloc[:100] % 1 > 0).any() and _varies(present):
        return None  # a measurement: no need to count its values
    try:
        counts = present.value_counts().to_numpy()
    except TypeError, NotImplementedError:
        return "holds lists or other nested values"
    distinct = int(np.count_nonzero(counts))
    if distinct == 1:
        # A mark or a blank, as in a ticked box, is a feature of two values.
        return "the same in every row" if len(present) == len(column) else None
    if present.dtype.kind in "bmM":
        return None
    present = present.infer_objects()
    words, named = _words(name), _is_named_as_identifier(name)
    if present.dtype.kind in "iuf":
        return IDENTIFIER if _numbers_identify(present, distinct, named, words) else None
    if distinct > 0.9 * len(present) or (named and distinct > MAX_LEVELS):
        return IDENTIFIER
    return SCATTERED if counts[:MAX_LEVELS].sum() < 0.1 * len(present) else None


def _words(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    return [*words, "id"] if words and _JOINED_ID.fullmatch(words[-1]) else words


def _is_named_as_identifier(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _IDENTIFIER_WORDS or words[0] == "id")


def _may_be_measured(name: str, column: pd.Series) -> bool:
    """Whether text that is left out would be a feature, were it not for some stray cells."""
    if not is_text(column):
        return False
    text = as_text(column.dropna())
    if stray_cells(text[:: max(1, len(text) // 1000)]).mean() > 0.5:
        return not _is_named_as_identifier(name)  # it may be dates
    numbers = Notation().numbers(text.filter(~stray_cells(text)), name)
    return numbers is None or _why_unusable(name, pd.Series(numbers)) is None


def _varies(values: pd.Series) -> bool:
    return bool(values.min() < values.max())


def _numbers_identify(values: pd.Series, distinct: int, named: bool, words: list[str]) -> bool:
    """Whole numbers may all differ by chance, as incomes do, so it takes a second sign."""
    if (values % 1 != 0).any():
        return False
    if named and "id" in words and distinct > MAX_LEVELS:
        return True
    if distinct < len(values):
        return False
    span = float(values.max()) - float(values.min())
    # Random draws from a range this narrow would almost surely repeat a value.
    too_dense = span < len(values) ** 2 / 20
    return named or too_dense
