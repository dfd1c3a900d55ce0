"""A system's log, checked and laid out once for every estimator."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from baselines.data import Array, UpliftData, as_flags
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError
from baselines.holdback.contrast import Contrast
from baselines.holdback.glm import IDENTITY, LOGIT

MAX_COLUMNS = 5000
"""Encoded features. A fit holds and solves a square matrix of this side."""
_CHUNK_ROWS = 131_072


@dataclass(frozen=True, eq=False)
class Log:
    design: Array
    """float32 (columns, rows): a constant, the encoded features, then the treatment."""
    outcome: Array
    link: str
    contrast: Contrast

    @classmethod
    def of(cls, data: UpliftData, encoder: FeatureEncoder) -> Self:
        """Without its two flags, the data is one experiment: all rows eligible and randomised."""
        everyone = np.ones(len(data), np.int8)
        contrast = Contrast.of(
            data.treatment,
            everyone if data.randomized is None else data.randomized,
            everyone if data.eligible is None else data.eligible,
            data.propensity,
        )
        design = design_of(data.features, encoder, data.treatment)
        link = LOGIT if data.has_binary_outcome else IDENTITY
        return cls(design, data.outcome.astype(np.float64, copy=False), link, contrast)

    @property
    def features(self) -> Array:
        """The design without the treatment."""
        return self.design[:-1]

    @property
    def treatment(self) -> Array:
        return self.design[-1]

    @cached_property
    def slice_features(self) -> Array:
        return self.features[:, self.contrast.rows]

    @cached_property
    def slice_outcome(self) -> Array:
        return self.outcome[self.contrast.rows]

    @property
    def slice_terms(self) -> Array:
        """What the slice estimates: a constant, eligibility and the treatment, in that order."""
        contrast = self.contrast
        return np.stack([np.ones(len(contrast.rows)), contrast.eligible, contrast.treatment])


def design_of(frame: pd.DataFrame, encoder: FeatureEncoder, *more: Array) -> Array:
    """Return a constant, the encoded features and any further columns, as (columns, rows)."""
    width = len(encoder.owners())
    if width > MAX_COLUMNS:
        raise InputError(
            f"The features encode to {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Leave some out."
        )
    design = np.ones((1 + width + len(more), len(frame)), np.float32)
    for start in range(0, len(frame), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        design[1 : 1 + width, rows] = encoder.dense(frame.iloc[rows]).T
    for position, column in enumerate(more, start=1 + width):
        design[position] = column
    return design


def with_flags(
    data: UpliftData, randomized: ArrayLike | None, eligible: ArrayLike | None
) -> UpliftData:
    """Check the two holdback flags and add them to the record."""
    if randomized is None and eligible is None:
        return data
    if randomized is None or eligible is None:
        raise InputError(
            "Give both `randomized` and `eligible`, or neither if every row was randomised."
        )
    return replace(
        data,
        randomized=as_flags("randomized flag", randomized, len(data)),
        eligible=as_flags("eligible flag", eligible, len(data)),
    )
