"""The records that pass through the runner: data in, a unit of work, results out."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pickle import PicklingError
from typing import Any
from uuid import uuid4

import numpy as np
import pandas as pd

from baselines.data import Array, Rows, UpliftData

NO_ROWS = slice(0, 0)
_THIS_PROCESS = uuid4().hex


@dataclass(frozen=True, eq=False)
class Split:
    """The rows of a trial, and its contrast: `arm` against control."""

    train: Rows
    validation: Rows
    test: Rows
    arm: int = 1


@dataclass(frozen=True, eq=False)
class Sample:
    data: UpliftData
    splits: Sequence[Split]


@dataclass(frozen=True, eq=False)
class Source:
    """A sample by name. It is loaded only if a job that needs it has no stored result."""

    name: str
    """The dataset. Trials on sources of one name may share a stack."""
    key: str
    """Changes whenever the data or its splits do."""
    rows: int
    features: int
    load: Callable[[], Sample]

    @classmethod
    def of(cls, name: str, sample: Sample) -> Source:
        """Describe a sample that is already in memory, keyed on its content."""
        frame = sample.data.features
        content = [pd.util.hash_pandas_object(frame, index=False).to_numpy()]
        content += [getattr(sample.data, column.name) for column in fields(sample.data)[1:]]
        content += [getattr(split, part.name) for split in sample.splits for part in fields(split)]
        key = digest(list(frame.columns), list(frame.dtypes.astype(str)), content)
        return cls(name, key, len(frame), frame.shape[1], lambda: sample)


@dataclass(frozen=True, eq=False)
class Result:
    """What one trial leaves behind: numeric arrays and JSON facts, or why it failed."""

    arrays: dict[str, Array] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @classmethod
    def failure(cls, error: BaseException) -> Result:
        return cls(error=" ".join(f"{type(error).__name__}: {error}".split())[:500])


@dataclass(frozen=True, eq=False)
class Job:
    """Work that runs in one piece, and is stored whole or not at all."""

    label: str
    key: str
    """A digest of everything that the results depend on."""
    work: Callable[[list[Sample]], list[Result]]
    """Called in a worker with the samples of `sources`; returns `size` results."""
    sources: Sequence[Source] = ()
    size: int = 1
    cost: float = 1.0
    """Rough seconds. Long jobs start first."""
    libraries: Sequence[str] = ()
    """Modules to import first, so that the thread limit reaches them and timings exclude them."""
    on_gpu: bool = False


def first_error(results: Sequence[Result]) -> str | None:
    return next((result.error for result in results if result.error), None)


def digest(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=_describe)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _describe(value: object) -> object:
    if isinstance(value, np.ndarray):
        content = pd.util.hash_array(value.ravel()) if value.dtype == object else value
        return [value.shape, str(value.dtype), hashlib.sha256(content.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, slice | type):
        return repr(value)
    from joblib import hash as content_hash  # a repr may leave out settings, or hold an address

    try:
        return content_hash(value)
    except PicklingError, TypeError, AttributeError:
        return _THIS_PROCESS, id(value)  # such as a lambda: never mistaken for a stored one
