"""Find the table among a file's rows: its header, its names and the rows that hold no data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baselines.errors import InputError
from benchmark.tables.labels import MISSING, tidy
from benchmark.tables.limits import MAX_COLUMNS

HEAD_ROWS = 200
"""The delimiter and the header are looked for in this many rows."""
_BATCH_CELLS = 200_000
_UNNAMED = re.compile(r"(Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+)?")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)

type Row = Sequence[str]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())


def find_header(head: Sequence[Row], file: str) -> int:
    """Return the position of the first row that is nearly as full as the table is wide."""
    counts = [filled(row) for row in head]
    if not any(counts):
        raise InputError(f"{file} is empty.")
    tally = Counter(count for count in counts if count)
    # One overfull row, such as a title with commas in it, does not set the width.
    width = max((count for count, rows in tally.items() if rows > 1), default=max(tally))
    for position, (row, count) in enumerate(zip(head, counts, strict=True)):
        if not count or (row[0].startswith("#") and count != width and row[0].strip() != "#"):
            continue
        lacks_index_name = count == width - 1 and (not row[0].strip() or len(row) == count > 1)
        if count < 0.75 * width and not lacks_index_name:
            continue
        is_plain_header = count >= width and _is_wordy(row)
        if is_plain_header or not _starts_with_header(head[position + 1 :], width):
            _refuse_data_as_header(row, file)
            return position
    raise InputError(f"{file} has no header. Add a first row that names the columns.")


def _starts_with_header(rows: Sequence[Row], width: int) -> bool:
    """Whether a full row of distinct words stands over rows that all have numbers."""
    first, *rest = [row for row in rows if filled(row)] or [[]]
    names = {cell.strip() for cell in first} - set(MISSING)
    return len(names) == width and _is_wordy(first) and bool(rest) and not any(map(_is_wordy, rest))


def _is_wordy(row: Row) -> bool:
    return not any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _refuse_data_as_header(row: Row, file: str) -> None:
    numbers = [cell.strip() for cell in row if _NUMBER.fullmatch(cell.strip())]
    are_names = all(map(str.isdigit, numbers)) and len(set(numbers)) == len(numbers)
    if 2 * len(numbers) > filled(row) and not are_names:
        raise InputError(f"{file} has no header. Add a first row that names the columns.")


def column_names(header: Iterable[object]) -> list[str]:
    """Tidy the names. A column without a real name gets an empty one."""
    names = [tidy(str(name)) for name in header]
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}. Keep fewer."
        )
    names = ["" if _UNNAMED.fullmatch(name) else name for name in names]
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(f"{count} columns are named {name!r}. Rename or remove all but one.")
    return names


def as_batches(rows: Iterable[Row], width: int) -> Iterator[pa.RecordBatch]:
    """Turn rows of `width` cells into batches of text columns, in which an empty cell is null."""
    remaining = iter(rows)
    while block := list(islice(remaining, max(1, _BATCH_CELLS // width))):
        columns = [
            pa.array([cell or None for cell in cells], pa.string())
            for cells in zip(*block, strict=True)
        ]
        yield pa.record_batch(columns, names=[str(index) for index in range(width)])


def rows_equal_to(table: pa.Table, cells: Row) -> np.ndarray:
    """Mark the rows that hold just these cells, spaces aside. One column usually settles it."""
    equal = np.ones(len(table), bool)
    for column, cell in zip(table.columns, cells, strict=True):
        trimmed = pc.utf8_trim(column.fill_null(""), " \t\r\n\xa0\ufeff\x1a")
        equal &= pc.equal(trimmed, cell.strip()).to_numpy()
        if not equal.any():
            break
    return equal


def is_footer(row: Row) -> bool:
    """Whether a last row is a line of totals or a remark, rather than data."""
    first = row[0].strip()
    is_remark = len(row) > 2 and filled(row) == 1 and (" " in first or first.startswith(("#", "`")))
    return is_remark or bool(_TOTAL.fullmatch(first))
