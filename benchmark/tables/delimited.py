"""Split a CSV or TSV file into text cells."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import csv as arrow_csv

from baselines.errors import InputError
from benchmark.tables.labels import holds_any
from benchmark.tables.layout import HEAD_ROWS, Row, as_batches, counted, filled, find_header
from benchmark.tables.limits import MAX_CELL_CHARACTERS
from benchmark.tables.text_file import TextFile

_DELIMITERS = "\t;|,"  # a tie goes to the earlier: commas are the likeliest to be part of values
_BLOCK_BYTES = 2**20


class DelimitedFile:
    typed: frozenset[int] = frozenset()

    def __init__(self, file: TextFile, notes: list[str]) -> None:
        self.path = path = file.path
        self._file, self.notes = file, notes
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
        with file.text() as text:
            lines = list(islice(io.StringIO(text.read(MAX_CELL_CHARACTERS), newline=""), HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise InputError(
                f"{path} holds NUL characters, so it is not a CSV, TSV, Parquet or Excel file. "
                "Remove them or, if the text is UTF-16, give --encoding utf-16-le."
            )
        self.delimiter = max(_DELIMITERS, key=lambda mark: _regular_rows(lines, mark))
        self._space_before_quotes = any(f'{self.delimiter} "' in line for line in lines)

        reader = self._reader(lines, strict=False)
        head, line_numbers = zip(*[(row, reader.line_num) for row in reader], ([], 0), strict=True)
        position = find_header(head, str(path))
        self.titles = [row for row in head[:position] if filled(row)]
        self.header = list(head[position])
        self._lines_above = line_numbers[position]
        body = [row for row in head[position + 1 :] if filled(row)]
        if _starts_with_row_names(body, len(self.header)):
            self.header.insert(0, "")

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Read with Arrow while the rows are regular, and from there on with a careful reader."""
        done = 0
        if not self._space_before_quotes:
            try:
                with self._file.bytes() as stream:
                    for batch in self._arrow_reader(stream):
                        if any(holds_any(column, b"\r\n") for column in batch.columns):
                            break  # perhaps an unclosed quote, which Arrow lets swallow rows
                        done += len(batch)
                        yield batch
                    else:
                        return
            except pa.ArrowInvalid:
                pass
        yield from as_batches(islice(self._checked_rows(), done, None), len(self.header))

    def _arrow_reader(self, stream: pa.NativeFile) -> arrow_csv.CSVStreamingReader:
        names = [str(index) for index in range(len(self.header))]
        return arrow_csv.open_csv(
            stream,
            arrow_csv.ReadOptions(
                column_names=names,
                skip_rows=self._lines_above,
                encoding=self._file.encoding,
                block_size=_BLOCK_BYTES,
                use_threads=False,
            ),
            arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )

    def _checked_rows(self) -> Iterator[Row]:
        width, short, line, last_short = len(self.header), 0, self._lines_above, 0
        with self._file.text() as text:
            reader = self._reader(islice(text, self._lines_above, None), strict=True)
            try:
                for row in reader:
                    line = self._lines_above + reader.line_num
                    if len(row) > width and filled(row[width:]):
                        raise InputError(
                            f"Line {line:,} of {self.path} has {len(row)} cells, but the header "
                            f"has {width}. Put values that hold {self.delimiter!r} in quotes."
                        )
                    if len(row) < width and filled(row) > 1:
                        short, last_short = short + 1, line
                    if row:
                        yield row[:width] + [""] * (width - len(row))
            except csv.Error as error:
                if "limit" in str(error):
                    raise InputError(
                        f"Line {line + 1:,} of {self.path} has a cell past the limit of "
                        f"{MAX_CELL_CHARACTERS:,} characters. Shorten it, or close its quote."
                    ) from None
                raise InputError(
                    f"Line {line + 1:,} of {self.path} has a stray or unclosed quote. Put the "
                    "value in quotes, and double any quote inside it."
                ) from None
        # Some programs drop the empty cells at the end of every row. One such row is damage.
        if short == 1:
            raise InputError(
                f"Line {last_short:,} of {self.path} has fewer cells than the header's {width}. "
                "Complete or remove it, and check that the file was not cut short."
            )
        if short:
            self.notes.append(f"{counted(short, 'row')} ended early; the rest was read as missing.")

    def _reader(self, lines: Iterator[str] | list[str], strict: bool) -> Any:
        spaced = self._space_before_quotes
        return csv.reader(
            lines, delimiter=self.delimiter, skipinitialspace=spaced, strict=strict and not spaced
        )


def _regular_rows(lines: list[str], delimiter: str) -> float:
    """Count the lines that a delimiter splits into the commonest number of cells."""
    rows = (next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines)
    widths = Counter(len(row) for row in rows if filled(row))
    split = {width: count for width, count in widths.items() if width > 1}
    if 4 * sum(split.values()) <= widths[1]:
        return 0.5 * (delimiter == ",")
    return (max(split.values()) + sum(split.values())) / 2


def _starts_with_row_names(body: list[Row], width: int) -> bool:
    """R's `write.table` starts each row with its number, for which the header has no cell."""
    if len(body) < 2 or any(len(row) != width + 1 or not row[0].isdigit() for row in body):
        return False
    return len({row[0] for row in body}) == len(body) and any(row[-1] for row in body)
