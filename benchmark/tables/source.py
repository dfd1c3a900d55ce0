"""Open a file of any supported format and stream its rows, with their values untouched."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from baselines.errors import InputError, unknown_name
from benchmark.tables.delimited import DelimitedFile
from benchmark.tables.excel import Workbook
from benchmark.tables.layout import column_names, counted, filled, is_footer, rows_equal_to
from benchmark.tables.limits import check_expansion
from benchmark.tables.numbers import from_typed_cells
from benchmark.tables.text_file import TextFile, title_of

_CHUNK_BYTES = 2**24
_CHUNK_ROWS = 32_768


class Source:
    """A table in a file. Parquet's columns keep their types; all other columns are text."""

    def __init__(self, path: str | PathLike[str], encoding: str | None = None) -> None:
        self.path = Path(path).expanduser()
        self.notes: list[str] = []
        """What was skipped. It is complete once `chunks` has run to its end."""
        self.cautions: list[str] = []
        """What may make the figures wrong, and so belongs on the first screen."""
        self.encoding = "utf-8"
        self._cells: DelimitedFile | Workbook | None = None
        self.rows: int | None = None
        """The number of rows, where the file states it."""
        with self._reading():
            with self.path.open("rb") as file:
                magic = file.read(4)
            if magic == b"PAR1":
                from pyarrow.parquet import ParquetFile

                self._parquet = ParquetFile(self.path, pre_buffer=False, buffer_size=2**16)
                facts = self._parquet.metadata
                groups = map(facts.row_group, range(facts.num_row_groups))
                unpacked = sum(group.total_byte_size for group in groups)
                check_expansion(self.path, unpacked, self.path.stat().st_size)
                self.rows = facts.num_rows
                self.header: list[str] = self._parquet.schema_arrow.names
            else:
                self._cells = (
                    Workbook(self.path, self.notes)
                    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
                    else self._delimited(magic[:2] == b"\x1f\x8b", encoding)
                )
                self.header = self._cells.header
                if titles := self._cells.titles:
                    self.notes.append(f"Skipped {counted(len(titles), 'row')} above the header.")
        self.names = column_names(self.header)
        self.delimiter = self._cells.delimiter if self._cells else ","

    def chunks(self) -> Iterator[pa.Table]:
        """Yield the data rows in tables of bounded size: at least one, even if it is empty."""
        with self._reading():
            if self._cells is None:
                rows = min(_CHUNK_ROWS, _CHUNK_BYTES // (8 * max(1, len(self.names))))
                yield from _joined(self._parquet.iter_batches(rows), self._parquet.schema_arrow)
            else:
                schema = pa.schema([(str(i), pa.string()) for i in range(len(self.names))])
                yield from self._data_rows(_joined(self._cells.batches(), schema))

    def column(self, rows: pa.Table, position: int) -> pd.Series:
        """Return a column of rows from `chunks`. Numbers that the file typed stay numbers."""
        column = _to_series(rows[position], self.header[position])
        return from_typed_cells(column) if self._cells and position in self._cells.typed else column

    def _delimited(self, is_gzip: bool, encoding: str | None) -> DelimitedFile:
        text = TextFile(self.path, is_gzip, encoding)
        self.encoding = text.encoding
        if text.encoding != "utf-8":
            advice = " If its letters look wrong, give --encoding." * (encoding is None)
            self.notes.append(f"Read the text as {title_of(text.encoding)}.{advice}")
        if text.is_unfinished:
            self.cautions.append(
                f"The last line of {self.path.name} is unfinished: it has no line end. If the file "
                "was cut off, its last value is wrong and rows are missing."
            )
        return DelimitedFile(text, self.notes)

    def _data_rows(self, chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
        skipped = {"empty row": 0, "repeated header": 0}
        held = None  # the last chunk with data, kept back because it may end in a footer
        for chunk in chunks:
            for kind, cells in zip(skipped, ([""] * len(self.header), self.header), strict=True):
                if (found := rows_equal_to(chunk, cells)).any():
                    skipped[kind] += int(found.sum())
                    chunk = chunk.filter(~found)
            if held is not None and len(chunk):
                yield held
            if held is None or len(chunk):
                held = chunk
        assert held is not None
        self.notes += [f"Skipped {counted(n, kind)}." for kind, n in skipped.items() if n]
        while len(held) > 1:
            last = [column[-1].as_py() or "" for column in held.columns]
            # A first cell that other rows share is a label, even if it is "Total".
            if not is_footer(last) or pc.sum(pc.equal(held[0], last[0])).as_py() > 1:
                break
            kind = "totals" if filled(last) > 1 else "remark"
            self.notes.append(f"Skipped the {kind} under the table: {last[0].strip()!r}.")
            held = held.slice(0, len(held) - 1)
        yield held

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise _not_found(self.path) from None
        except IsADirectoryError:
            raise InputError(f"{self.path} is a folder. Name a file in it.") from None
        except UnicodeError:
            raise InputError(
                f"{self.path} is not text in {title_of(self.encoding)} throughout: it mixes text "
                "encodings, is in another, or was cut off. Give --encoding, or save it as UTF-8."
            ) from None
        except (OSError, csv.Error, pa.ArrowException) as error:
            reason = " ".join(str(getattr(error, "strerror", None) or error).split())
            raise InputError(f"Cannot read {self.path}: {reason}") from None


def stem_of(path: str | PathLike[str]) -> str:
    """Name a file without its format: log.2024-05.csv.gz is log.2024-05."""
    return Path(Path(path).name.removesuffix(".gz")).stem


def _to_series(column: pa.ChunkedArray, name: str) -> pd.Series:
    """Text is not copied. Whole numbers may travel as text, to keep every digit of an id."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("us"))
    if pa.types.is_decimal(column.type):
        digits = column.cast(pa.string())
        column = digits.cast(pa.float64()) if column.type.scale > 0 else digits
    if pa.types.is_integer(column.type) and column.null_count:
        column = column.cast(pa.string())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pd.Series(pd.arrays.ArrowExtensionArray(column), name=name)
    if pa.types.is_nested(column.type):
        return pd.Series(list(map(str, column.to_pylist())), name=name, dtype="str")
    return column.to_pandas().rename(name)


def _not_found(path: Path) -> InputError:
    suffix = f"*{path.suffix}"
    return unknown_name("file", str(path), path.parent.glob(suffix) if path.suffix else [])


def _joined(batches: Iterable[pa.RecordBatch], schema: pa.Schema) -> Iterator[pa.Table]:
    pending: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if rows >= _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield pa.Table.from_batches(pending, schema)
            pending, rows, size = [], 0, 0
        pending.append(batch)
        rows, size = rows + len(batch), size + batch.nbytes
    yield pa.Table.from_batches(pending, schema)
