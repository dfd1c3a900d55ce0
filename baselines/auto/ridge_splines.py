"""Ridge splines: sparse splines that may also bend along directions across the axes."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.random import Generator

from baselines.auto.directions import Net
from baselines.auto.family import SMALL_TABLE_ROWS, Family, Sample, blocks
from baselines.auto.splines import SparseSplines
from baselines.data import Array

_SEARCH_ROWS = 6000
_MAX_ROWS = 400_000


class RidgeSplines(Family):
    """A tiny net finds weighted sums of the features, and splines get them as extra features.

    The net is good at directions and poor at shapes; the splines are the reverse.
    """

    name = "ridge-splines"
    members_: list[tuple[Net, SparseSplines]]

    @staticmethod
    def suits(sample: Sample) -> bool:
        return len(sample) > SMALL_TABLE_ROWS

    def fit(self, sample: Sample, rng: Generator, earlier: Sequence[Self] = ()) -> Self:
        sample = sample.at_most(_MAX_ROWS, rng)
        starts = [(copy(net), [splines]) for fit in earlier for net, splines in fit.members_]
        self.members_ = []
        for net, start in starts or [(Net().search(sample.at_most(_SEARCH_ROWS, rng), rng), [])]:
            if earlier or len(sample) > _SEARCH_ROWS:
                net.improve(sample, warm_up=0, steps=12 if len(sample) <= _SEARCH_ROWS else 4)
            widened = replace(sample, x=_widen(net, sample.x))
            splines = SparseSplines(shares=len(earlier), smooth=True).fit(widened, rng, start)
            self.members_.append((net, splines))
        return self

    def effect(self, x: Array) -> Array:
        effects = [splines.effect(_widen(net, x)) for net, splines in self.members_]
        return np.asarray(np.mean(effects, axis=0))

    def mean(self, x: Array, propensity: Array) -> Array:
        means = [splines.mean(_widen(net, x), propensity) for net, splines in self.members_]
        return np.asarray(np.mean(means, axis=0))


def _widen(net: Net, x: Array) -> Array:
    return np.vstack([np.hstack([x[b], net.indices(x[b])], dtype=x.dtype) for b in blocks(len(x))])
