"""How one file writes its numbers and dates, as far as its cells prove it."""

from collections.abc import Iterable

import pandas as pd

from baselines.data import Array
from benchmark.tables.dates import date_orders, parse_dates
from benchmark.tables.labels import Text
from benchmark.tables.numbers import decimal_marks, number_cells, parse_numbers

_SAMPLE_ROWS = 500


class Notation:
    """Settles 1.234 and 01/02/2024 by the file's other cells. If none tells, it raises."""

    def __init__(self, delimiter: str = ",", last_year: int | None = None) -> None:
        self._delimiter, self._last_year = delimiter, last_year
        self._marks: set[str] = set()
        self._orders: set[bool] = set()

    def learn(self, columns: Iterable[Text]) -> None:
        for text in columns:
            sample = text[:_SAMPLE_ROWS]
            if len(marks := decimal_marks(sample)) == 1:
                self._marks.update(marks)
            elif not marks:
                self._orders |= date_orders(number_cells(text))

    @property
    def decimal(self) -> str | None:
        if len(self._marks) == 1:
            return next(iter(self._marks))
        return "." if self._delimiter == "," else None

    def numbers(self, text: Text, name: str) -> Array | None:
        return parse_numbers(text, name, self.decimal, point=self._delimiter != ";")

    def dates(self, text: Text, name: str) -> pd.Series | None:
        day_first = next(iter(self._orders)) if len(self._orders) == 1 else None
        return parse_dates(number_cells(text), name, day_first, self._last_year)
