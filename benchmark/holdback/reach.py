"""Find the rows and segments that the randomisation never reached."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import pdtr

from baselines.data import MIN_ARM_ROWS, Array, UpliftData
from baselines.holdback.contrast import Contrast
from baselines.nuisance import PROPENSITY_CLIP

_MAX_NUMERIC_LEVELS = 20
_MAX_LISTED_LEVELS = 64
# How unlikely an empty range, or a nearly empty level, must be before it is more than luck.
_BY_CHANCE = 1e-4


@dataclass(frozen=True)
class Segment:
    feature: str
    value: str
    rows: int
    reason: str


@dataclass(frozen=True, eq=False)
class Reach:
    segments: list[Segment]
    """The unchecked segments, largest first. They may overlap."""
    unchecked: Array
    """Whether each row lies in one, or had no real chance of the other treatment."""


def find_unchecked(data: UpliftData, contrast: Contrast) -> Reach:
    """A segment is unchecked when the slice holds no treated or no untreated row from it."""
    assert data.eligible is not None
    eligible = data.eligible == 1
    open_rows = contrast.reached
    if contrast.weights is not None:
        open_rows = np.abs(contrast.chance - 0.5) <= 0.5 - PROPENSITY_CLIP
    arms = [contrast.rows[open_rows & (contrast.treatment == arm)] for arm in (0, 1)]

    unchecked = np.zeros(len(data), bool)
    unchecked[contrast.rows[~open_rows]] = True
    segments = []
    for flag, value, reason in ((False, "no", "never treated"), (True, "yes", "never held back")):
        rows = eligible == flag
        if rows.any() and not all(rows[arm].any() for arm in arms):
            segments.append(Segment("(eligible)", value, int(rows.sum()), f"{reason} at random"))
            unchecked |= rows
    for name, column in data.features.items():
        for value, rows in thin_segments(column, arms, data.features.shape[1]):
            reason = _reason(rows, eligible, contrast, arms)
            segments.append(Segment(str(name), value, int(rows.sum()), reason))
            unchecked |= rows
    return Reach(sorted(segments, key=lambda segment: -segment.rows), unchecked)


def thin_segments(
    column: pd.Series, arms: list[Array], features: int
) -> Iterator[tuple[str, Array]]:
    """Yield the label and rows of each level or range that one of the arms lacks."""
    is_measure = column.dtype.kind in "iufmM" and (
        column.iloc[:1000].nunique() > _MAX_NUMERIC_LEVELS or column.nunique() > _MAX_NUMERIC_LEVELS
    )
    if not is_measure:
        yield from _thin_levels(column, arms)
        return
    missing = column.isna().to_numpy()
    if missing.any() and not all(missing[arm].any() for arm in arms):
        yield "(missing)", missing
    yield from _empty_ranges(column.to_numpy(), missing, arms, _BY_CHANCE / features)


def _thin_levels(column: pd.Series, arms: list[Array]) -> Iterator[tuple[str, Array]]:
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    sizes = np.bincount(codes)
    thin = np.zeros(len(sizes), bool)
    for arm in arms:
        found = np.bincount(codes[arm], minlength=len(sizes))
        unlikely = pdtr(found, sizes * len(arm) / len(codes)) < _BY_CHANCE / len(sizes)
        thin |= (found == 0) | ((found < MIN_ARM_ROWS) & unlikely)
    ranked = np.flatnonzero(thin)[np.argsort(-sizes[thin], kind="stable")]
    for code in ranked[:_MAX_LISTED_LEVELS]:
        yield _label(levels[code]), codes == code
    if len(rest := ranked[_MAX_LISTED_LEVELS:]):
        yield f"({len(rest):,} rarer values)", np.isin(codes, rest)


def _empty_ranges(
    values: Array, missing: Array, arms: list[Array], by_chance: float
) -> Iterator[tuple[str, Array]]:
    ordered = np.sort(values[~missing])
    empty = np.zeros(len(ordered) + 2, np.int8)  # by rank, with a margin at each end
    for arm in arms:
        seen = np.sort(values[arm[~missing[arm]]])
        starts = np.append(0, np.searchsorted(ordered, seen, side="right"))
        stops = np.append(np.searchsorted(ordered, seen, side="left"), len(ordered))
        tries = np.full(len(starts), len(starts))
        tries[[0, -1]] = 2  # of many gaps one will be wide by luck, but there are only two tails
        wide = (stops - starts) * len(arm) / len(values) > np.log(tries / by_chance)
        for start, stop in zip(starts[wide], stops[wide], strict=True):
            empty[start + 1 : stop + 1] = 1
    for start, stop in np.flatnonzero(np.diff(empty)).reshape(-1, 2):
        low, high = ordered[start], ordered[stop - 1]
        label = _label(low) if low == high else f"{_label(low)} to {_label(high)}"
        yield label, (values >= low) & (values <= high)


def _label(value: object) -> str:
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, float | np.floating):
        return f"{value:.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return str(pd.Timestamp(value).floor("s")).removesuffix(" 00:00:00")
    return str(value)


def _reason(rows: Array, eligible: Array, contrast: Contrast, arms: list[Array]) -> str:
    untreated, treated = (int(rows[arm].sum()) for arm in arms)
    if not treated and not eligible[rows].any():
        return "never eligible"
    if not rows[contrast.rows].any():
        return "absent from the randomised slice"
    return f"{treated:,} treated and {untreated:,} untreated at random"
