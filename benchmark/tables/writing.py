"""Write a table chunk by chunk, as CSV, TSV or Parquet."""

import gzip
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from baselines.errors import InputError
from benchmark.files import replacing
from benchmark.reports.writer import spreadsheet_text
from benchmark.tables.labels import holds_any
from benchmark.tables.numbers import stray_cells

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}


def write_table(path: Path, chunks: Iterator[pa.Table], numeric: Collection[int] = ()) -> None:
    """Write all chunks or nothing. Columns listed in `numeric` are known to hold no formula."""
    name = path.name.lower()
    delimiter = _DELIMITERS.get(Path(name.removesuffix(".gz")).suffix)
    if delimiter is None and not name.endswith(".parquet"):
        raise InputError(f"Cannot write {path}. End its name in .csv, .tsv, .csv.gz or .parquet.")
    first = next(chunks)
    header, schema = first.column_names, first.schema
    chunks = chain([first], chunks)
    del first
    try:
        with replacing(path) as partial:
            if delimiter is None:
                from pyarrow.parquet import ParquetWriter

                with ParquetWriter(partial, schema) as writer:
                    for chunk in chunks:
                        writer.write_table(chunk)
                return
            compress = name.endswith(".gz")
            with gzip.open(partial, "wb", 1) if compress else partial.open("wb") as file:
                file.write(_lines([pa.array([cell]) for cell in header], delimiter, ()))
                for batch in (batch for chunk in chunks for batch in chunk.to_batches()):
                    file.write(_lines(batch.columns, delimiter, numeric))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _lines(columns: list[pa.Array], delimiter: str, numeric: Collection[int]) -> pa.Buffer:
    """Join cells into lines. Arrow's own writer would quote every cell of a text column."""
    cells = []
    for position, column in enumerate(columns):
        text = _text(column)
        if position not in numeric and not pa.types.is_primitive(column.type):
            text = _defused(text)
        cells.append(_quoted(text, delimiter))
    cells[-1] = pc.binary_join_element_wise(cells[-1], "\n", "", null_handling="replace")
    lines = pc.binary_join_element_wise(*cells, delimiter, null_handling="replace")
    size = pc.sum(pc.binary_length(lines), min_count=0).as_py()
    return lines.buffers()[2][:size] if size else pa.py_buffer(b"")


def _text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes
        return pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())


def _defused(text: pa.Array) -> pa.Array:
    """Keep text from running as a formula, and leave signed numbers as they are."""
    if not holds_any(text, b"=+-@\t\r"):
        return text
    signed = pc.match_substring_regex(text, r"^ *[=+\-@\t\r]").fill_null(False)
    signed = pc.and_not(signed, pc.match_substring_regex(text, r"^-[\d.,]+$").fill_null(False))
    suspects = text.filter(signed)
    if not len(suspects):
        return text
    stray = np.asarray(stray_cells(pa.chunked_array([suspects])))
    pairs = zip(suspects.to_pylist(), stray, strict=True)
    safe = [spreadsheet_text(cell) if is_text else cell for cell, is_text in pairs]
    return pc.replace_with_mask(text, signed, pa.array(safe, pa.string()))


def _quoted(text: pa.Array, delimiter: str) -> pa.Array:
    # A semicolon too: where it is the list separator, a spreadsheet would start a cell there.
    special = f'";\r\n{delimiter}'
    if not holds_any(text, special.encode()):
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f"[{special}]"), quoted, text)
