"""Read dates as people write them: 2024-03-31, 31.03.2024, 3/31/24 2:05 PM, 31 Mar 2024."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from baselines.data import Array
from benchmark.tables.labels import Text, every
from benchmark.tables.numbers import AmbiguousError, number_cells

LAST_YEAR = 2029
"""Two-digit years end here, as in Excel: 29 is 2029 and 30 is 1930, whatever the clock says."""
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:[ap]m))?(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?"
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?"
_YEAR_LAST = rf"\d\d?[-/]\d\d?[-/]{_YEAR}"
_DOTTED = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
_DAY = "|".join(
    (
        r"\d{4}[-/.]\d\d?[-/.]\d\d?",
        _YEAR_LAST,
        _DOTTED,
        rf"\d\d?[- ]{_MONTH},?[- ]{_YEAR}",
        rf"{_MONTH} \d\d?,? \d{{4}}",
    )
)
_DATE = rf"(?P<day>{_DAY})(?:(?:T|,? +)(?P<time>{_TIME}))?"
_SHORT_YEAR = r"^(\d\d?\D.*\D)(\d\d)$"
_ABOVE_12 = r"(?:1[3-9]|[23]\d)"
_PROOFS = {True: rf"^{_ABOVE_12}[-/]\d\d?[-/]", False: rf"^\d\d?[-/]{_ABOVE_12}[-/]"}


def date_orders(cells: Text) -> set[bool]:
    """Return the values of `day_first` that some cell, such as 31/01/2024, proves."""
    if not every(cells, _DATE):
        return set()
    return {
        day_first
        for day_first, pattern in _PROOFS.items()
        if pc.any(pc.match_substring_regex(cells, pattern)).as_py()
    }


def parse_dates(
    cells: Text, name: str, day_first: bool | None, last_year: int | None
) -> pd.Series | None:
    """Return moments, in UTC where a zone is given, or None if some cell is no date.

    `day_first` is the file's order, if known, and decides only where the column itself cannot.
    `last_year` is a saved model's rule for two-digit years. Without it `LAST_YEAR` holds, and years
    that it would tear apart, such as 26 and 31, are refused.
    """
    try:
        if every(cells, _ISO):
            return _moments(cells.to_pandas(), format="ISO8601")
        if not every(cells, _DATE) or len(orders := date_orders(cells)) > 1:
            return None
        day_first = orders.pop() if orders else day_first
        # Days and times of day are few, however many rows there are: parse each once.
        parts = pc.extract_regex(cells, f"^{_DATE}$")
        day_rows, days = pd.factorize(pc.struct_field(parts, "day").to_pandas())
        time_rows, times = pd.factorize(pc.struct_field(parts, "time").to_pandas())
        dates = _days(_with_centuries(pd.Series(days), name, last_year), name, day_first)
        clocks = _moments("2000-01-01 " + pd.Series(times), format="mixed") - pd.Timestamp(
            2000, 1, 1
        )
    except AmbiguousError:
        raise
    except ValueError, OverflowError, pa.ArrowInvalid:
        return None
    return pd.Series(
        dates.array.take(day_rows, allow_fill=True) + clocks.array.take(time_rows, allow_fill=True)
    )


def look_like_dates(cells: Text) -> Array:
    return np.asarray(pc.match_substring_regex(cells, f"^{_DATE}$").fill_null(False))


def stray_dates(text: Text) -> Array:
    """Mark the cells that keep a column from being dates."""
    cells = number_cells(text)
    if (stray := ~look_like_dates(cells) & np.asarray(cells.is_valid())).any():
        return stray
    values = cells.to_pandas()
    stray = (_moments(values, format="mixed", errors="coerce").isna() & values.notna()).to_numpy()
    return stray if stray.any() else values.str.match(_PROOFS[True], na=False).to_numpy()


def _with_centuries(days: pd.Series, name: str, last_year: int | None) -> pd.Series:
    parts = days.str.extract(_SHORT_YEAR).dropna()
    years, last = parts[1].astype(int), last_year or LAST_YEAR
    full = last - (last - years) % 100
    # Years on both sides of the turn that are far closer to each other than to the rest.
    ordered = np.unique(full)
    is_torn = len(ordered) > 1 and np.diff(ordered).max() > 2 * (100 - np.ptp(ordered))
    if is_torn and last_year is None:
        raise AmbiguousError(
            f"In column {name!r}, {days[full.idxmin()]!r} and {days[full.idxmax()]!r} may be "
            "in one century or in two. Write the years with four digits."
        )
    return (parts[0] + full.astype(str)).reindex(days.index).fillna(days)


def _days(days: pd.Series, name: str, day_first: bool | None) -> pd.Series:
    dotted, year_last = days.str.fullmatch(_DOTTED), days.str.fullmatch(_YEAR_LAST)
    dates = _moments(days, format="mixed")
    swapped = _moments(days.where(dotted | year_last), format="mixed", dayfirst=True)
    if day_first is None and (doubtful := year_last & (dates != swapped)).any():
        raise AmbiguousError(
            f"In column {name!r}, {days[doubtful].iloc[0]!r} may have the day or the month "
            "first. Write the dates as YYYY-MM-DD."
        )
    return dates.mask(dotted | (year_last & bool(day_first)), swapped)


def _moments(text: pd.Series, **options: object) -> pd.Series:
    return pd.to_datetime(text, utc=True, **options).dt.tz_localize(None).dt.as_unit("us")
