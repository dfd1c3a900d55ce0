"""Give a table's columns their roles: treatment, outcome, flags and features."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from baselines.data import Array, is_binary
from baselines.errors import InputError, listing, unknown_name
from benchmark.tables.dates import look_like_dates, stray_dates
from benchmark.tables.labels import TRUTH, as_text, is_text, key, merge_spellings, present
from benchmark.tables.notation import Notation
from benchmark.tables.numbers import number_cells, stray_cells

MAX_ARMS = 20
"""Control included."""
_UNTREATED = re.compile(
    r"(control|ctrl|ctl|hold ?out|hold ?back|placebo|baseline|untreated|unexposed)"
    r"( ?(group|arm|0))?|(group|arm) control|none|nothing|off|no|false"
    r"|(no|not|non) ?(treat(ed|ment)|exposed|e ?mail(ed)?|mail(ed|ing)?|sms|push|call(ed)?|ads?"
    r"|offer|discount|coupon|promo(tion)?|contact(ed)?|message|campaign|intervention|action)"
)


@dataclass(frozen=True, eq=False)
class Arms:
    codes: Array
    """0 for control, 1, 2, ... for the treated arms and -1 where the treatment is missing."""
    labels: list[str]
    """Control first, spelled as in the file."""


def match_name(names: Iterable[str], name: object) -> str | None:
    """Return the one name that is `name`, if need be ignoring letter case and stray spaces."""
    matches = [other for other in names if key(other) == key(name)]
    if len(matches) > 1 and name not in matches:
        raise InputError(f"{name!r} could mean any of the columns {listing(matches)}. Rename one.")
    return str(name) if name in matches else next(iter(matches), None)


def find_column(frame: pd.DataFrame, name: str, option: str) -> str:
    """Return the frame's own spelling of the column that `option` names."""
    found = match_name(frame.columns, name)
    if found is None:
        raise unknown_name(f"{option} column", name, frame.columns)
    return found


def find_columns(frame: pd.DataFrame, given: Iterable[str], option: str) -> list[str]:
    """Resolve lists such as "a,b". A comma within a column's name separates nothing."""
    keys, found = set(map(key, frame.columns)), []
    for text in given:
        parts = str(text).split(",")
        while parts:
            longest = min(len(parts), 1 + max(name.count(",") for name in keys))
            size = next((n for n in range(longest, 1, -1) if key(",".join(parts[:n])) in keys), 1)
            name, parts = ",".join(parts[:size]).strip(), parts[size:]
            found += [find_column(frame, name, option)] if name else []
    return list(dict.fromkeys(found))


def read_arms(column: pd.Series, control: str | None = None) -> Arms:
    """Code the arms. Without `control`, exactly one label must plainly mean untreated."""
    text, _ = merge_spellings(present(as_text(column)))
    positions, found = pd.factorize(text.to_pandas())
    title = f"The treatment column {column.name!r}"
    if len(found) < 2:
        held = f"holds only {found[0]!r}" if len(found) else "is empty"
        raise InputError(f"{title} {held}. It needs a control and at least one treated arm.")
    _refuse_doses(column, found, np.bincount(positions[positions >= 0]), title)
    labels = sorted(found, key=_natural_order)
    if control is None:
        candidates = _untreated(labels)
        problem = f"{title} holds {listing(labels, MAX_ARMS)}. Name the control with --control."
    else:
        candidates = _named(labels, control)
        problem = f"--control {control!r} is not in {column.name!r}: {listing(labels, MAX_ARMS)}."
    if len(candidates) != 1:
        raise InputError(problem)
    labels.sort(key=lambda label: label != candidates[0])
    codes = np.array([*map(labels.index, found), -1], np.int8)
    return Arms(codes[positions], labels)


def _refuse_doses(column: pd.Series, labels: pd.Index, counts: Array, title: str) -> None:
    # A few discounts such as 0, 0.1 and 0.2 are arms; values that hardly repeat are not.
    fractional = column.dtype.kind == "f" and (column.dropna() % 1 != 0).any()
    many = len(labels) > MAX_ARMS
    if (many and not is_text(column)) or (fractional and len(labels) > 2 and np.median(counts) < 2):
        raise InputError(
            f"{title} looks continuous: {listing(labels, 4)}. Group its values into a control "
            "and a few arms."
        )
    if many:
        raise InputError(
            f"{title} has {len(labels):,} labels; the limit is {MAX_ARMS} arms. Group them, or "
            "name another column."
        )


def _natural_order(label: str) -> tuple[float, str]:
    number = _number(label)
    return (np.inf if np.isnan(number) else number), key(label)


def _number(label: object) -> float:
    text = as_text(pd.Series([str(label)]))
    numbers = Notation().numbers(text, "")
    return np.nan if numbers is None else float(numbers[0])


def _untreated(labels: list[str]) -> list[str]:
    words = {label: re.sub(r"[\W_]+", " ", key(label)).strip() for label in labels}
    if {TRUTH.get(key(label)) for label in labels} == {0, 1} and len(labels) == 2:
        return [label for label in labels if TRUTH[key(label)] == 0]
    if sorted(words.values()) == ["c", "t"]:
        return [label for label in labels if words[label] == "c"]
    numbers = np.array([_number(label) for label in labels])
    if (numbers < 0).any():
        return []  # in -1, 0, 1 either of the first two could be the control
    pairs = zip(labels, numbers, strict=True)
    return [label for label, number in pairs if number == 0 or _UNTREATED.fullmatch(words[label])]


def _named(labels: list[str], control: object) -> list[str]:
    spelled = [label for label in labels if key(label) == key(control)]
    return spelled or [label for label in labels if _number(label) == _number(control)]


def read_numbers(column: pd.Series, role: str) -> Array:
    """Return floats, NaN for gaps. Yes and true are 1; no and false are 0."""
    title = f"The {role} column {column.name!r}"
    if column.dtype.kind in "mM":
        raise InputError(f"{title} holds dates or durations, not numbers. Name another column.")
    numbers = to_numbers(column, title, Notation())
    if (infinite := np.isinf(numbers)).any():
        raise stray_value(column, infinite, title, "a finite number")
    return numbers


def read_flags(column: pd.Series, role: str) -> Array:
    """Return floats: 0, 1, or NaN for gaps."""
    numbers = read_numbers(column, role)
    if not is_binary(numbers[~np.isnan(numbers)]):
        wrong = ~(np.isin(numbers, (0, 1)) | np.isnan(numbers))
        raise stray_value(column, wrong, f"The {role} column {column.name!r}", "0/1 or yes/no")
    return numbers


def to_numbers(column: pd.Series, title: str, notation: Notation) -> Array:
    """Read a column that must hold numbers, or name the first cell that is none."""
    if not is_text(column):
        return column.to_numpy(np.float64, na_value=np.nan, copy=True)
    text = as_text(column)
    if (numbers := notation.numbers(text, str(column.name))) is not None:
        return np.require(numbers, requirements="W")
    cells = pc.utf8_lower(number_cells(text)).to_pandas()
    flags = cells.map(TRUTH).to_numpy(np.float64, copy=True)
    not_flags = np.isnan(flags) & cells.notna().to_numpy()
    if not not_flags.any():
        return flags
    not_numbers = stray_cells(text)
    if not not_numbers.any():
        raise InputError(f"{title} mixes currencies. Convert it to one.")
    if not_flags.sum() < not_numbers.sum():
        raise stray_value(column, not_flags, title, "yes or no")
    raise stray_value(column, not_numbers, title, "a number")


def stray_value(column: pd.Series, wrong: Array, title: str, expected: str) -> InputError:
    """Name the first wrong cell. Data rows count from 1, under the header."""
    position, others = int(wrong.argmax()), int(wrong.sum()) - 1
    row = column.index[position] if column.index.dtype.kind in "iu" else position
    rest = f" (and {others:,} more)" if others else ""
    return InputError(
        f"{title} holds {str(column.iloc[position])!r} in data row {row + 1:,}{rest}, "
        f"which is not {expected}. Correct or empty the cell."
    )


def check_labels(column: pd.Series, is_left_out: bool = False) -> None:
    """Refuse numbers and dates that could only be read as labels, and so would teach nothing."""
    try:
        _check_labels(column, f"The feature {column.name!r}", is_left_out)
    except InputError as error:
        raise InputError(f"{error} Or leave the column out with --exclude.") from None


def _check_labels(column: pd.Series, title: str, is_left_out: bool) -> None:
    text = as_text(column)
    if Notation().dates(text, str(column.name)) is not None:
        return
    cells = (text[:: max(1, len(text) // 20_000)] if is_left_out else text).drop_null()
    values = cells.unique()
    nearly_all, most = max(20, 0.9 * len(values)), max(5, 0.5 * len(values))
    if look_like_dates(values).sum() >= (most if is_left_out else nearly_all):
        raise stray_value(column, stray_dates(text), title, "a date like the others")
    is_stray = stray_cells(values)
    numbers = values.filter(~is_stray)
    fractional = pc.sum(pc.match_substring_regex(numbers, r"\d[.,]\d"), min_count=0).as_py() >= most
    # Postcodes, versions and product codes mix digits and other signs by design, in many rows.
    has_codes = pc.any(pc.match_substring_regex(values, r"^0\d\d+$")).as_py()
    strays = pc.sum(pc.is_in(cells, values.filter(is_stray)), min_count=0).as_py()
    are_rare = strays <= max(2, len(cells) / 200)
    if is_left_out:
        is_measured = fractional or (are_rare and len(numbers) >= most and not has_codes)
    else:
        many_numbers = len(numbers) >= nearly_all and not has_codes
        is_measured = many_numbers or (fractional and are_rare and strays > 0)
    if is_measured:
        to_numbers(column, title, Notation())
