"""Give the cells of a workbook as text, so that they are typed as those of a CSV file are."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from baselines.errors import InputError
from benchmark.tables.labels import label_of
from benchmark.tables.layout import HEAD_ROWS, as_batches, filled, find_header
from benchmark.tables.limits import MAX_COLUMNS, check_expansion

_STRAY = (
    "{} spans too many rows and columns, as when a stray cell lies far outside the table. Press "
    "Ctrl+End there to find that cell and delete it, or save the table as CSV."
)


@dataclass(frozen=True)
class _Sheet:
    cells: CalamineSheet
    filled: int
    used: frozenset[int]
    """The columns that hold anything."""
    typed: frozenset[int]

    @classmethod
    def of(cls, cells: CalamineSheet) -> Self:
        count, used, typed = 0, set(), set()
        for row in _filled_rows(cells):
            for position, cell in enumerate(row):
                if cell != "":
                    count += 1
                    used.add(position)
                    if isinstance(cell, float) and not cell.is_integer():
                        typed.add(position)
        return cls(cells, count, frozenset(used), frozenset(typed))


class Workbook:
    """The visible sheet with the most filled cells: the others tend to be notes and summaries."""

    delimiter = ","

    def __init__(self, path: Path, notes: list[str]) -> None:
        sheets = _visible_sheets(path)
        sheet = max(sheets, key=lambda sheet: sheet.filled)
        self._cells = sheet.cells
        if sum(sheet.filled > 0 for sheet in sheets) > 1:
            notes.append(f"Read the sheet {sheet.cells.name!r}, the fullest of {len(sheets)}.")
        if sheet.cells.width > MAX_COLUMNS >= len(sheet.used):
            raise InputError(_STRAY.format(f"The sheet {sheet.cells.name!r} of {path}"))
        self.typed = sheet.typed
        """The columns with cells that the workbook itself holds as fractional numbers."""
        head = list(islice(self._rows(), HEAD_ROWS))
        self._position = find_header(head, str(path))
        self.titles = [row for row in head[: self._position] if filled(row)]
        self.header = head[self._position]

    def batches(self) -> Iterator[pa.RecordBatch]:
        return as_batches(islice(self._rows(), self._position + 1, None), len(self.header))

    def _rows(self) -> Iterator[list[str]]:
        return ([_text(cell) for cell in row] for row in _filled_rows(self._cells))


def _visible_sheets(path: Path) -> list[_Sheet]:
    with suppress(BadZipFile), ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_expansion(path, unpacked, path.stat().st_size)
    name = None
    try:
        with path.open("rb") as file:
            book, sheets = CalamineWorkbook.from_filelike(file), []
            for sheet in book.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible:
                    name = sheet.name
                    sheets.append(_Sheet.of(book.get_sheet_by_name(name, load_merged_cells=False)))
    except CalamineError as error:
        if "limit" in str(error):
            raise InputError(_STRAY.format(f"The sheet {name!r} of {path}")) from None
        raise InputError(
            f"{path} cannot be opened as an Excel workbook: it is damaged, has a password "
            "or is another kind of archive. Save the table as CSV."
        ) from None
    if not sheets:
        raise InputError(f"Every sheet of {path} is hidden. Unhide the one with the table.")
    return sheets


def _filled_rows(cells: CalamineSheet) -> Iterator[list[Any]]:
    rows = cells.iter_rows() if cells.height else []
    return (row for row in rows if row.count("") < len(row))


def _text(cell: object) -> str:
    return str(cell).upper() if isinstance(cell, bool) else label_of(cell)
