"""Open a file of any supported format and stream its rows, with their values untouched."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from baselines.errors import InputError, unknown_name
from benchmark.tables.delimited import DelimitedFile
from benchmark.tables.excel import Workbook
from benchmark.tables.layout import column_names, counted, filled, is_footer, rows_equal_to

_CHUNK_BYTES = 2**24
_CHUNK_ROWS = 32_768


class Source:
    """A table in a file. Parquet's columns keep their types; all other columns are text."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.notes: list[str] = []
        """What was skipped. It is complete once `chunks` has run to its end."""
        self._cells: DelimitedFile | Workbook | None = None
        self.rows: int | None = None
        """The number of rows, where the file states it."""
        with self._reading():
            with self.path.open("rb") as file:
                magic = file.read(4)
            if magic == b"PAR1":
                from pyarrow.parquet import ParquetFile

                self._parquet = ParquetFile(self.path, pre_buffer=False, buffer_size=2**16)
                self.rows = self._parquet.metadata.num_rows
                self.header: list[str] = self._parquet.schema_arrow.names
            else:
                self._cells = (
                    Workbook(self.path, self.notes)
                    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
                    else DelimitedFile(self.path, magic[:2] == b"\x1f\x8b", self.notes)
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
            raise InputError(f"{self.path} mixes text encodings. Save it as UTF-8.") from None
        except (OSError, csv.Error, pa.ArrowException) as error:
            reason = " ".join(str(getattr(error, "strerror", None) or error).split())
            raise InputError(f"Cannot read {self.path}: {reason}") from None


def stem_of(path: str | Path) -> str:
    """Name a file without its format: log.2024-05.csv.gz is log.2024-05."""
    return Path(Path(path).name.removesuffix(".gz")).stem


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
