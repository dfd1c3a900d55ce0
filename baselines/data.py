"""The one record in which rows travel, and the checks on its columns."""

from dataclasses import dataclass, fields, replace
from math import prod
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse, sparray, spmatrix

from baselines.errors import InputError, listing

type Array = NDArray[Any]
type Features = IntoFrame | sparray | spmatrix | ArrayLike
type Rows = slice | Array

MIN_ARM_ROWS = 5
MAX_CELLS = 1_000_000_000


@dataclass(frozen=True, eq=False)
class UpliftData:
    """Rows of an experiment. Every column but the first three is optional."""

    features: pd.DataFrame
    treatment: Array
    """0 for control and 1, 2, ... for the treated arms. Methods only ever see 0 and 1."""
    outcome: Array
    propensity: Array | None = None
    """The known chance of treatment; with several arms, one column per arm, control first."""
    true_effect: Array | None = None
    cluster: Array | None = None
    randomized: Array | None = None
    eligible: Array | None = None

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def has_binary_outcome(self) -> bool:
        return is_binary(self.outcome)

    @property
    def outcome_kind(self) -> str:
        return "binary" if self.has_binary_outcome else "continuous"

    def take(self, rows: Rows) -> Self:
        """Select rows by position. A slice copies nothing."""
        columns = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "features"}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, features=self.features.iloc[rows], **taken)

    def contrast(self, arm: int) -> Self:
        """Keep the control rows and those of one arm, as a 0/1 experiment."""
        kept = (self.treatment == 0) | (self.treatment == arm)
        data = self if kept.all() else self.take(np.flatnonzero(kept))
        chance = data.propensity
        if chance is not None and chance.ndim == 2:
            chance = chance[:, arm] / (chance[:, 0] + chance[:, arm])
        return replace(data, treatment=(data.treatment == arm).astype(np.int8), propensity=chance)


def is_binary(values: Array) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def has_names(table: object) -> bool:
    """Whether this is a data frame, of any library that narwhals knows."""
    return isinstance(table, pd.DataFrame) or isinstance(
        nw.from_native(table, pass_through=True), nw.DataFrame | nw.LazyFrame
    )


def to_pandas(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    wrapped = nw.from_native(frame)
    rows = wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped
    beyond_numpy = [name for name, kind in rows.schema.items() if kind in (nw.Int128, nw.UInt128)]
    return rows.with_columns(nw.col(n).cast(nw.Float64) for n in beyond_numpy).to_pandas()


def as_frame(features: Features) -> pd.DataFrame:
    """Return features as a DataFrame with distinct text names, without copying pandas or numpy."""
    features = to_pandas(features) if has_names(features) else _unnamed_frame(features)
    names = features.columns
    if names.inferred_type != "string":
        names = pd.Index([str(name) for name in names])
    if names.has_duplicates:
        raise InputError(f"Feature names must differ: {listing(names[names.duplicated()])}.")
    return features if names is features.columns else features.set_axis(names, axis=1)


def _unnamed_frame(matrix: Any) -> pd.DataFrame:
    if issparse(matrix):
        if prod(matrix.shape) > MAX_CELLS:
            raise InputError(
                f"X is sparse, of shape {matrix.shape}. Methods need it dense, and the limit is "
                f"{MAX_CELLS:,} cells. Keep fewer features or rows."
            )
        matrix = matrix.toarray()
    array = np.asarray(matrix)
    if array.ndim != 2:
        raise InputError(f"X must be a table of rows and features; its shape is {array.shape}.")
    return pd.DataFrame(array, copy=False).infer_objects()


def as_numbers(name: str, values: ArrayLike, rows: int | None = None) -> Array:
    """Return one finite number per row, or say what is wrong."""
    try:
        column = np.asarray(values)
        if column.dtype == object:
            column = np.where(pd.isna(column), np.nan, column)
        column = column.astype(np.float64, copy=False)
    except TypeError, ValueError:
        labels = listing(pd.unique(np.ravel(values)))
        raise InputError(f"The {name} must be numeric, but holds {labels}.") from None
    if column.ndim == 2 and column.shape[1] == 1:
        column = column[:, 0]
    if column.ndim != 1 or (rows is not None and len(column) != rows):
        expected = "one value per row" if rows is None else f"one value for each of {rows:,} rows"
        raise InputError(f"The {name} needs {expected}; its shape is {column.shape}.")
    if missing := len(column) - np.count_nonzero(np.isfinite(column)):
        raise InputError(
            f"The {name} is missing or infinite in {missing:,} of {len(column):,} rows."
        )
    return column


def as_flags(name: str, values: ArrayLike, rows: int | None = None) -> Array:
    """Return one 0 or 1 per row. Other labels are refused, so sort order never picks a control."""
    column = np.ravel(values)
    if column.dtype.kind in "biu" and len(column) == rows and is_binary(column):
        return column.astype(np.int8)
    labels = pd.unique(column[~pd.isna(column)]) if column.dtype.kind in "OUS" else []
    if any(isinstance(label, str) for label in labels):
        raise InputError(
            f"The {name} must be 0 or 1, but holds {listing(labels)}. "
            f"Say which label is 1, as in `column == {str(labels[0])!r}`."
        )
    numbers = as_numbers(name, values, rows)
    if not is_binary(numbers):
        levels = np.unique(numbers)
        reason = "looks continuous" if (levels % 1).any() else "has other values"
        raise InputError(f"The {name} must be 0 or 1, but {reason}: {listing(levels, 5)}.")
    return numbers.astype(np.int8)


def as_propensity(values: ArrayLike, rows: int) -> Array:
    """Return one probability per row; a single number stands for every row."""
    chance = as_numbers(
        "propensity", np.full(rows, values) if np.ndim(values) == 0 else values, rows
    )
    if outside := np.count_nonzero((chance < 0) | (chance > 1)):
        raise InputError(f"The propensity is outside 0 to 1 in {outside:,} rows.")
    return chance


def checked_data(
    features: Features,
    treatment: ArrayLike,
    outcome: ArrayLike,
    propensity: ArrayLike | None = None,
) -> UpliftData:
    """Check the arguments of `fit`, once, and return them as a record."""
    frame = as_frame(features)
    rows = len(frame)
    if frame.shape[1] == 0:
        raise InputError("X has no features.")
    flags = as_flags("treatment", treatment, rows)
    treated = int(np.count_nonzero(flags))
    if min(treated, rows - treated) < MIN_ARM_ROWS:
        raise InputError(
            f"Each arm needs at least {MIN_ARM_ROWS} rows; "
            f"there are {treated:,} treated and {rows - treated:,} control rows."
        )
    chance = None if propensity is None else as_propensity(propensity, rows)
    return UpliftData(frame, flags, as_numbers("outcome", outcome, rows), chance)


def shuffled_by_group(groups: Array, rng: np.random.Generator) -> Array:
    """Row positions, sorted by group and shuffled within it: any regular pick is stratified."""
    shuffled = rng.permutation(len(groups))
    return shuffled[np.argsort(groups[shuffled], kind="stable")]
