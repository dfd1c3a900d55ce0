"""When two spellings are the same name or label, and which cells stand for no value."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from baselines.data import Array
from baselines.errors import InputError

MAX_MERGED_LEVELS = 1_000
"""Beyond this a column holds identifiers, in which letter case may carry meaning."""
MISSING: tuple[str, ...] = ("", "NA", "N/A", "N.A.", "NaN", "NaT", "<NA>", "null", "(null)", "\\N")
MISSING += ("?", ".", "-", "--", "–", "—", "#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y", "wahr", "ja", "vrai", "oui"), 1)
TRUTH |= dict.fromkeys(("0", "false", "f", "no", "n", "falsch", "nein", "faux", "non"), 0)
_INVISIBLE = "\u200b\u200e\u200f\ufeff"
_SPACES = f" \t\r\n\xa0\u202f\u3000{_INVISIBLE}"
_ARROW_TEXT = (pd.ArrowDtype(pa.string()), pd.ArrowDtype(pa.large_string()))

type Text = pa.ChunkedArray


def tidy(text: str) -> str:
    """Drop stray spaces, and spell accents in one way."""
    return " ".join(unicodedata.normalize("NFC", text).strip(_SPACES).split())


def key(text: object) -> str:
    """Return what is compared when names or labels are matched."""
    if isinstance(text, float) and text.is_integer():
        text = int(text)
    return tidy(unicodedata.normalize("NFKC", str(text))).casefold().removesuffix(".")


def is_text(column: pd.Series) -> bool:
    return column.dtype.kind not in "biufmM"


def is_stored_as_text(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.StringDtype) or column.dtype in _ARROW_TEXT


def distinct(column: pd.Series) -> tuple[Array, pd.Index]:
    """Return each row's position among the distinct values, -1 for a gap, and those values."""
    try:
        return pd.factorize(column)
    except TypeError:
        problem = f"Column {column.name!r} holds lists or records. Flatten or remove it."
        raise InputError(problem) from None


def label_of(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_text(column: pd.Series) -> Text:
    """Return any column as Arrow text, without a copy if it is that already."""
    if is_stored_as_text(column):
        text = pa.array(column, from_pandas=True)
    else:
        positions, values = distinct(column)
        labels = pa.array(list(map(label_of, values)), pa.large_string())
        text = labels.take(pa.array(positions, mask=positions < 0))
    return text if isinstance(text, pa.ChunkedArray) else pa.chunked_array([text])


def present(text: Text, missing: tuple[str, ...] = MISSING) -> Text:
    """Trim the cells, and make null those that stand for no value."""
    trimmed = pc.utf8_trim(text, _SPACES)
    spellings = {form for word in missing for form in (word, word.lower(), word.upper())}
    spellings |= {word.title() for word in missing}
    absent = pc.is_in(trimmed, pa.array(sorted(spellings), trimmed.type))
    return pc.if_else(absent, None, trimmed) if pc.any(absent).as_py() else trimmed


def every(text: Text, pattern: str) -> bool:
    """Whether all cells that have a value match. The first few usually settle a no."""
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in (text[:200], text)
    )


def holds_any(text: pa.Array, characters: bytes) -> bool:
    """Search the cells' shared buffer at once. Of a slice, it may see more than the slice."""
    buffer = text.buffers()[2]
    content = buffer.to_pybytes() if buffer else b""
    return any(character in content for character in characters)


def merge_spellings(text: Text) -> tuple[Text, int]:
    """Give each label its commonest spelling. Also return how many spellings that replaced."""
    if len(text[: 5 * MAX_MERGED_LEVELS].unique()) > 4 * MAX_MERGED_LEVELS:
        return text, 0
    tally = text.drop_null().value_counts()
    if len(tally) > 4 * MAX_MERGED_LEVELS:
        return text, 0
    spellings, counts = tally.field("values"), tally.field("counts").to_numpy()
    labels = spellings.to_pylist()
    chosen: dict[str, str] = {}
    for position in np.argsort(-counts, kind="stable"):
        chosen.setdefault(key(labels[position]), tidy(labels[position]))
    merged = [chosen[key(label)] for label in labels]
    if len(chosen) > MAX_MERGED_LEVELS or merged == labels:
        return text, 0
    positions = pc.index_in(text, spellings)
    return pc.take(pa.array(merged, text.type), positions), len(labels) - len(chosen)
