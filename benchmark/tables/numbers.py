"""Read numbers as people write them: 1234.5, 1.234,5, $1,234.50, (12), 7%."""

import re
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from baselines.data import Array
from baselines.errors import InputError
from benchmark.tables.labels import (
    MISSING,
    Text,
    as_text,
    distinct,
    every,
    is_stored_as_text,
    is_text,
    label_of,
    present,
)

NO_NUMBER = (*MISSING, "None", "nil", "missing", "unknown", "(blank)")
"""Among numbers these are gaps too. Among labels they may be real: an offer of "None"."""
_EXPONENT = r"([eE][-+]?\d+)?"
_INFINITY = r"(?i:inf|infinity)"
_GROUPED = {".": r"[1-9]\d{0,2}(,\d\d\d?)*,\d{3}(\.\d*)?", ",": r"[1-9]\d{0,2}(\.\d{3})+(,\d*)?"}
_PATTERNS = {
    mark: rf"[-+]?((\d+[{mark}]?\d*|[{mark}]\d+){_EXPONENT}|{grouped}|{_INFINITY})"
    for mark, grouped in _GROUPED.items()
}
_CURRENCY = r"(?:US\$|R\$|[$€£¥₹]|USD|EUR|GBP|CHF)"
_GAP = "[ \xa0\u202f\u2009'’]"
_NUMBER_LIKE = rf"(?:{_CURRENCY}|{_INFINITY}|{_GAP}|[-−+()%\d.,eE])+"
_REWRITES = (
    (f"{_GAP}*{_CURRENCY}{_GAP}*|{_GAP}*%$|^'", ""),
    ("−", "-"),
    (r"^\(([\d.,].*)\)$|^([\d.,].*)-$", r"-\1\2"),
)
_OTHER_DIGIT = r"[^\P{Nd}0-9]|[！-～￠-￦]"
_SPACED = rf"[-+]?[1-9]\d{{0,2}}({_GAP}\d{{3}})+([.,]\d*)?"


class AmbiguousError(InputError):
    """A value has two readings, and nothing seen so far says which is meant."""


def number_cells(text: Text) -> Text:
    """Return cells ready to be read as numbers or dates: trimmed, gaps null, digits in ASCII."""
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        values = text.unique()
        if len(wide := values.filter(pc.match_substring_regex(values, _OTHER_DIGIT))):
            plain = pa.array(["".join(map(_plain_sign, v)) for v in wide.to_pylist()], text.type)
            text = pc.coalesce(pc.take(plain, pc.index_in(text, wide)), text)
    return present(text, NO_NUMBER)


def _plain_sign(sign: str) -> str:
    """Not all of NFKC, which would turn 10² into 102."""
    if sign.isdecimal():
        return str(int(sign))
    if unicodedata.east_asian_width(sign) == "F":
        return unicodedata.normalize("NFKC", sign)
    return {"\u066b": ".", "\u066c": ","}.get(sign, sign)  # Arabic separators


def keeping_types(column: pd.Series) -> pd.Series:
    """Keep the fractional numbers in a column of objects from being read as someone's text."""
    if not is_text(column) or is_stored_as_text(column):
        return column
    values = distinct(column)[1]
    typed = any(isinstance(v, float | np.floating | Decimal) and "." in label_of(v) for v in values)
    return from_typed_cells(column) if typed else column


def from_typed_cells(column: pd.Series) -> pd.Series:
    """Return numbers. Among text such as 7,5, a typed 1.234 becomes 1.2340, to have one reading."""
    text = as_text(column)
    if (numbers := _cast(present(text, NO_NUMBER))) is not None:
        return pd.Series(numbers, column.index, name=column.name)
    if "," not in decimal_marks(text):
        return column
    padded = pc.replace_substring_regex(text, r"^-?[1-9]\d?\d?\.\d{3}$", r"\00")
    return pd.Series(pd.arrays.ArrowExtensionArray(padded), column.index, name=column.name)


def decimal_marks(text: Text) -> list[str]:
    """Return the decimal marks under which every cell is a number."""
    if _cast(text) is not None:
        return [".", ","] if every(text, _PATTERNS[","]) else ["."]
    bare = _bare(number_cells(text))
    return [mark for mark, pattern in _PATTERNS.items() if every(bare, pattern)]


def parse_numbers(text: Text, name: str, decimal: str | None, point: bool = True) -> Array | None:
    """Return floats, NaN for gaps, or None if some cell is no number.

    `decimal` is the file's mark, if known, and decides only where the column itself cannot.
    Without it, `point` says whether a bare 1.234 may be taken at face value.
    """
    trusts_point = decimal == "." or (decimal is None and point)
    if trusts_point and (plain := _cast(text)) is not None:
        return plain
    cells = number_cells(text)
    if trusts_point and (plain := _cast(cells)) is not None:
        return plain
    if not every(cells[:200], _NUMBER_LIKE):
        return None
    bare = cells
    marks = [mark for mark, pattern in _PATTERNS.items() if every(bare, pattern)]
    if not marks and len(_currencies(cells)) <= 1:
        bare = _bare(cells)
        marks = [mark for mark, pattern in _PATTERNS.items() if every(bare, pattern)]
    if not marks:
        return None
    if len(marks) > 1 and decimal is None:
        doubtful = cells.filter(pc.match_substring_regex(bare, "," if point else "[.,]"))
        if len(doubtful):
            raise AmbiguousError(
                f"In column {name!r}, {doubtful[0].as_py()!r} may have a decimal mark or a "
                "thousands separator. Save the numbers without separators, or with other than "
                "three decimals."
            )
    if (decimal if len(marks) > 1 else marks[0]) == ",":
        digits = pc.replace_substring(pc.replace_substring(bare, ".", ""), ",", ".")
    else:
        digits = pc.replace_substring(bare, ",", "")
    numbers = _cast(digits)
    if numbers is None or bare is cells:
        return numbers
    return np.where(pc.ends_with(cells, "%").fill_null(False).to_numpy(), numbers / 100, numbers)


def stray_cells(text: Text) -> Array:
    """Mark the cells that are no numbers, under the decimal mark that suits most of them."""
    bare = _bare(number_cells(text))
    matches = (pc.match_substring_regex(bare, f"^(?:{p})$") for p in _PATTERNS.values())
    return min((~np.asarray(match.fill_null(True)) for match in matches), key=np.sum)


def are_codes(text: Text, numbers: Array) -> bool:
    """Whether digits would lose something as numbers: leading zeros, or the last of many."""
    largest = np.fmax.reduce(np.abs(numbers), initial=0)
    if largest < 100 or not np.array_equal(numbers, np.floor(numbers), equal_nan=True):
        return False
    cells = number_cells(text)
    # A few numbers of many digits are wild values, such as a database's largest integer.
    are_long = np.count_nonzero(np.abs(numbers) >= 2**53) > 0.1 * (len(cells) - cells.null_count)
    zeroed = cells.filter(pc.starts_with(cells, "0"))
    return (are_long or not every(zeroed, "0")) and every(cells, r"-?\d+")


def _bare(cells: Text) -> Text:
    """Strip currencies, per cent signs and grouping spaces, and put a minus in front."""
    for pattern, replacement in _REWRITES:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    spaced = pc.match_substring_regex(cells, f"^{_SPACED}$")
    if not pc.any(spaced).as_py():
        return cells
    return pc.if_else(spaced, pc.replace_substring_regex(cells, _GAP, ""), cells)


def _currencies(cells: Text) -> set[str]:
    signs = pc.replace_substring_regex(cells, r"[\d.,]+", "").unique().drop_null()
    return set(re.findall(_CURRENCY, " ".join(signs.to_pylist())))


def _cast(text: Text) -> Array | None:
    try:
        text[:200].cast(pa.float64())  # a failing cast is slow, so fail on a few cells
        return text.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
