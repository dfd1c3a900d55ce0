"""Stream a file through a model, a chunk of rows at a time."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import pyarrow as pa

from baselines.data import Array
from baselines.errors import InputError, listing
from benchmark.models.model import UpliftModel
from benchmark.models.schema import locate
from benchmark.tables.labels import as_text, is_text, key
from benchmark.tables.layout import counted
from benchmark.tables.notation import Notation
from benchmark.tables.numbers import AmbiguousError
from benchmark.tables.source import Source
from benchmark.tables.writing import write_table


@dataclass
class Scored:
    added: list[str]
    rows: int = 0
    notes: list[str] = field(default_factory=list)


def score_file(model: UpliftModel, file: Path, out: Path, encoding: str | None = None) -> Scored:
    """Copy `file` to `out`, with each row's uplift added. On any error `out` is as it was."""
    source, out = Source(file, encoding), out.expanduser()
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file in it.")
    if out.exists() and out.samefile(source.path):
        raise InputError(f"--out {out} is the input file. Name another.")
    several = len(model.arms) > 1
    added = [*(f"uplift_{arm}" for arm in model.arms), "best_arm"] if several else ["uplift"]
    if taken := [name for name in source.names if key(name) in map(key, added)]:
        raise InputError(f"{file} already has {listing(taken)}. Rename or remove that column.")

    positions = locate(model.features, source.names)
    scored = Scored(added, notes=source.notes)
    numeric = {p for p, f in zip(positions, model.features, strict=True) if f.kind != "text"}
    write_table(out, _scored_chunks(model, source, positions, scored), numeric)
    return scored


def _scored_chunks(
    model: UpliftModel, source: Source, positions: list[int], scored: Scored
) -> Iterator[pa.Table]:
    """Predict one chunk on a second thread while this one writes the last and reads the next."""
    pending: deque[Future[pa.Table]] = deque()
    with ThreadPoolExecutor(1) as worker:
        for chunk, features in _conformed_chunks(model, source, positions, scored):
            pending.append(worker.submit(_with_uplift, model, chunk, features, scored.added))
            if len(pending) > 1:
                yield pending.popleft().result()
        yield pending.popleft().result()


def _conformed_chunks(
    model: UpliftModel, source: Source, positions: list[int], scored: Scored
) -> Iterator[tuple[pa.Table, pd.DataFrame]]:
    notation, unseen = Notation(source.delimiter, model.last_year), UnseenLabels(model)
    for chunk in source.chunks():
        rows = pd.RangeIndex(scored.rows, scored.rows + len(chunk))
        columns = [
            source.column(chunk, p).rename(source.names[p]).set_axis(rows) for p in positions
        ]
        try:
            features = model.conform(columns, notation)
        except AmbiguousError:
            _learn_whole_file(notation, Source(source.path, source.encoding))
            features = model.conform(columns, notation)
        unseen.count(features)
        scored.rows += len(chunk)
        named = chunk.rename_columns(source.header)
        yield named.replace_schema_metadata(chunk.schema.metadata), features
    scored.notes += [*source.cautions, *unseen.notes()]
    if len(model.arms) == 1 and (threshold := model.thresholds.get(model.arms[0])):
        scored.notes.append(
            f"At this model's cost and budget, treat the rows whose uplift is above {threshold!r}."
        )


def _with_uplift(
    model: UpliftModel, chunk: pa.Table, features: pd.DataFrame, names: list[str]
) -> pa.Table:
    uplift = model.predict_conformed(features)
    columns: list[Array | pa.Array] = list(uplift.T)
    if len(model.arms) > 1:
        columns.append(pa.array(model.choose(uplift), pa.string()))
    for name, column in zip(names, columns, strict=True):
        chunk = chunk.append_column(name, [column])
    return chunk


def _learn_whole_file(notation: Notation, source: Source) -> None:
    """A file sorted by date may not reach a 13th until many chunks later."""
    for chunk in source.chunks():
        columns = (source.column(chunk, position) for position in range(chunk.num_columns))
        notation.learn(as_text(column) for column in columns if is_text(column))


class UnseenLabels:
    """Counts labels that training never saw, in features whose every label the model knows."""

    def __init__(self, model: UpliftModel) -> None:
        self._known = {f.name: f.levels for f in model.features if f.knows_every_label}
        self._rows = dict.fromkeys(self._known, 0)
        self._examples: dict[str, str] = {}

    def count(self, features: pd.DataFrame) -> None:
        for name, levels in self._known.items():
            column = features[name]
            if len(new := column[column.notna() & ~column.isin(levels)]):
                self._rows[name] += len(new)
                self._examples.setdefault(name, new.iloc[0])

    def notes(self) -> list[str]:
        return [
            f"{name!r} has labels that training did not, such as {example!r}, in "
            f"{counted(self._rows[name], 'row')}; they count as none of the known labels."
            for name, example in self._examples.items()
        ]
