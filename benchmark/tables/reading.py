"""Read a user's table into typed, clean columns, and say what was skipped or interpreted."""

from collections import defaultdict
from dataclasses import dataclass
from os import PathLike
from typing import TypeIs

import numpy as np
import pandas as pd
import pyarrow as pa
from narwhals.typing import IntoFrame

from baselines.data import Array, has_names, to_pandas
from baselines.errors import InputError, listing
from benchmark.tables.columns import MAX_ARMS
from benchmark.tables.labels import Text, as_text, is_text, key, merge_spellings, present
from benchmark.tables.layout import column_names, counted
from benchmark.tables.limits import check_size
from benchmark.tables.notation import Notation
from benchmark.tables.numbers import AmbiguousError, are_codes, keeping_types
from benchmark.tables.source import Source

type Table = str | PathLike[str] | IntoFrame
_REMARKS = {
    "dates": "Read as dates: {}.",
    "codes": "Read as labels, to keep leading zeros or every digit: {}.",
    "merged": "Labels that differ only in letter case or spaces were merged in {}.",
}


@dataclass(frozen=True, eq=False)
class UserTable:
    frame: pd.DataFrame
    """Numbers, dates and text, with gaps as NA, indexed from 0."""
    notes: list[str]
    cautions: list[str]


def is_path(source: Table) -> TypeIs[str | PathLike[str]]:
    return isinstance(source, str | PathLike)


def read_table(source: Table, encoding: str | None = None) -> UserTable:
    """Read a CSV, TSV, gzip, Parquet or Excel file, or clean a data frame without changing it."""
    notes: list[str] = []
    cautions: list[str] = []
    if is_path(source):
        file = Source(source, encoding)
        names, notation, columns = file.names, Notation(file.delimiter), _whole_columns(file)
        notes, cautions = file.notes, file.cautions
    elif has_names(source):
        frame = to_pandas(source)
        check_size(*frame.shape)
        names, notation = column_names(frame.columns), Notation()
        columns = [keeping_types(column.reset_index(drop=True)) for _, column in frame.items()]
    else:
        raise InputError(f"Give a file's path or a data frame, not a {type(source).__name__}.")
    named = _name_columns(names, columns, notes)
    del columns  # each column's text is freed as soon as it is typed

    notation.learn(as_text(column) for column in named.values() if is_text(column))
    if notation.decimal == ",":
        notes.append("Numbers were read with a decimal comma.")
    remarks: defaultdict[str, list[str]] = defaultdict(list)
    for name in named:
        if is_text(named[name]):
            named[name], remark = _typed(as_text(named[name]), name, notation)
            remarks[remark].append(name)
        else:
            named[name] = _plain(named[name])
    pa.default_memory_pool().release_unused()
    notes += [text.format(listing(remarks[k])) for k, text in _REMARKS.items() if remarks[k]]
    return UserTable(_without_empty_rows(pd.DataFrame(named, copy=False), notes), notes, cautions)


def _whole_columns(file: Source) -> list[pd.Series]:
    check_size(file.rows or 0, len(file.names))
    chunks, rows = [], 0
    for chunk in file.chunks():
        rows += len(chunk)
        check_size(rows, len(file.names))
        chunks.append(chunk)
    whole = pa.concat_tables(chunks)
    return [file.column(whole, position) for position in range(len(file.names))]


def _name_columns(
    names: list[str], columns: list[pd.Series], notes: list[str]
) -> dict[str, pd.Series]:
    """Drop a saved index and empty margins, and name other unnamed columns by position."""
    named: dict[str, pd.Series] = {}
    for position, (name, column) in enumerate(zip(names, columns, strict=True), start=1):
        if name:
            named[name] = column
        elif present(as_text(column)).null_count == len(column):
            notes.append(f"Skipped column {position}, which is empty and has no name.")
        elif not named or str(column.name).startswith("__index_level_"):
            notes.append(f"Skipped column {position}, a saved index without a name.")
        else:
            named[f"(column {position})"] = column
            notes.append(f"Column {position} has no name; it is called '(column {position})'.")
    return named


def _typed(text: Text, name: str, notation: Notation) -> tuple[pd.Series, str]:
    numbers = notation.numbers(text, name)
    if numbers is not None and _are_offers(text, numbers):
        numbers = None
    if numbers is not None and not are_codes(text, numbers):
        whole = (np.abs(numbers) < 2**53).all() and (numbers == np.floor(numbers)).all()
        return pd.Series(numbers.astype(np.int64 if whole else np.float64), copy=False), ""
    try:
        if numbers is None and (dates := notation.dates(text, name)) is not None:
            return dates, "dates"
    except AmbiguousError:
        pass  # left as text: `check_features` objects if the column is used
    labels, merged = merge_spellings(present(text))
    remark = "codes" if numbers is not None else "merged" if merged else ""
    return labels.to_pandas(), remark


def _are_offers(text: Text, numbers: Array) -> bool:
    """Among a few amounts without a zero, such as 10% and 20%, "None" is a label and no gap."""
    gaps = np.isnan(numbers)
    if not gaps.any() or (numbers == 0).any() or len(pd.unique(numbers[:1000])) > MAX_ARMS:
        return False
    words = text.filter(gaps).drop_null().unique().to_pylist()
    return "none" in map(key, words) and not gaps.all() and len(pd.unique(numbers)) <= MAX_ARMS


def _plain(column: pd.Series) -> pd.Series:
    """Give nullable and zoned columns numpy's own types, as a file's columns have."""
    if isinstance(column.dtype, np.dtype):
        return column
    if column.dtype.kind == "M":
        return pd.to_datetime(column.astype(object), utc=True).dt.tz_localize(None)
    if column.dtype.kind == "m":
        return column.astype("timedelta64[us]")
    if not column.hasnans:
        return pd.Series(column.to_numpy())
    return pd.Series(column.to_numpy(np.float64, na_value=np.nan))


def _without_empty_rows(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    empty = np.ones(len(frame), bool)
    for _, column in frame.items():
        empty &= column.isna().to_numpy()
        if not empty.any():
            break
    if empty.all():
        raise InputError("The table has no rows of data.")
    if not empty.any():
        return frame
    notes.append(f"Skipped {counted(int(empty.sum()), 'row')} in which every value is missing.")
    return frame[~empty].reset_index(drop=True)
