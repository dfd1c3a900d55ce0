"""Log splines: sparse splines for outcomes whose causes multiply, such as counts and spending."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.random import Generator

from baselines.auto.family import Sample
from baselines.auto.splines import SparseSplines

_MIN_SKEW = 0.5
_MAX_ROWS = 400_000


class LogSplines(SparseSplines):
    """The terms add up to the log of the mean's height above the outcome's floor."""

    name = "log-splines"

    def __init__(self) -> None:
        super().__init__(smooth=True)

    @staticmethod
    def suits(sample: Sample) -> bool:
        return not sample.binary and float(np.mean(sample.outcome**3)) > _MIN_SKEW

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        if not sample.binary:
            sample = replace(sample, floor=min(float(np.quantile(sample.outcome, 0.01)), -0.01))
        return super().fit(sample, rng, earlier)
