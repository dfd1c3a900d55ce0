"""Training, validation and test rows. They depend on the dataset and the seed, never the method."""

import numpy as np

from baselines.data import Array, UpliftData, shuffled_by_group
from benchmark.runner.jobs import Sample, Split

VALIDATION_SHARE = 0.3
"""Of the rows that are not test rows, on real data."""


def stratified_choice(groups: Array, share: float, seed: int) -> Array:
    """Flag `share` of each group. How many are flagged depends on the number of rows alone."""
    by_group = shuffled_by_group(groups, np.random.default_rng([seed, len(groups)]))
    count = round(share * len(groups))
    chosen = np.zeros(len(groups), bool)
    chosen[by_group[((np.arange(count) + 0.5) * len(groups) / count).astype(int)]] = True
    return chosen


def split_real(data: UpliftData, test: Array, seed: int, rows: int | None) -> Sample:
    """Keep the given test rows, and divide the rest by `seed`."""
    if rows is not None and rows < len(data):
        kept = np.flatnonzero(stratified_choice(2 * test + data.treatment, rows / len(data), 0))
        data, test = data.take(kept), test[kept]
    rest = np.flatnonzero(~test)
    held = stratified_choice(data.treatment[rest], VALIDATION_SHARE, seed)
    return Sample(data, [Split(rest[~held], rest[held], np.flatnonzero(test))])


def split_synthetic(data: UpliftData) -> Sample:
    """60/20/20. Drawn rows are already in random order, and slices of them need no copy."""
    first, second = len(data) * 3 // 5, len(data) * 4 // 5
    return Sample(data, [Split(slice(0, first), slice(first, second), slice(second, len(data)))])
