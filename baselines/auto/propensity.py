"""The chance of treatment, where the user does not know it."""

import numpy as np
from numpy.random import Generator

from baselines.auto.family import Sample, some_rows
from baselines.auto.splines import SparseSplines
from baselines.data import Array
from baselines.nuisance import LogisticPropensity, clip_propensity

_MAX_ROWS = 20_000


def estimate_propensity(x: Array, treatment: Array, rng: Generator) -> Array:
    """Average a logistic model, which sums many weak causes, and splines, which find sharp ones.

    Both are sparing enough to be used on the rows that they were fitted to.
    """
    rows = some_rows(treatment, _MAX_ROWS, rng)
    linear = LogisticPropensity().fit(
        x[rows].astype(np.float64), treatment[rows], int(rng.integers(2**31))
    )
    nobody = np.zeros(len(x))
    splines = SparseSplines().fit(Sample(x, nobody, treatment, nobody, True).take(rows), rng)
    return clip_propensity((linear.predict(x) + splines.mean(x, nobody)) / 2)
