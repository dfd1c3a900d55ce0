"""Give the cells of a workbook as text, so that they are typed as those of a CSV file are."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from baselines.errors import InputError
from benchmark.tables.layout import HEAD_ROWS, as_batches, filled, find_header


class Workbook:
    """The visible sheet with the most cells: the others tend to be notes and summaries."""

    delimiter = ","

    def __init__(self, path: Path, notes: list[str]) -> None:
        try:
            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
                sheets = [
                    book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    for sheet in book.sheets_metadata
                    if sheet.visible == SheetVisibleEnum.Visible
                ]
        except CalamineError:
            raise InputError(
                f"{path} cannot be opened as an Excel workbook: it is damaged, has a password "
                "or is another kind of archive. Save the table as CSV."
            ) from None
        self._sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        if sum(sheet.height > 0 for sheet in sheets) > 1:
            notes.append(f"Read the sheet {self._sheet.name!r}, the largest of {len(sheets)}.")
        head = [row for _, row in zip(range(HEAD_ROWS), self._rows(), strict=False)]
        self._position = find_header(head, str(path))
        self.titles = [row for row in head[: self._position] if filled(row)]
        self.header = head[self._position]

    def batches(self) -> Iterator[pa.RecordBatch]:
        body = (row for position, row in enumerate(self._rows()) if position > self._position)
        return as_batches(body, len(self.header))

    def _rows(self) -> Iterator[list[str]]:
        rows = self._sheet.iter_rows() if self._sheet.height else []
        return ([_text(cell) for cell in row] for row in rows)


def _text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
