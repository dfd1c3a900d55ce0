"""The paper's slight noise on a share of the continuous features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

FEATURE_SHARE = 0.3
_TRUNCATE_AT = 2.0
"""In standard deviations of the noise: the paper's 0.05 is truncated at 0.1."""


@dataclass(frozen=True)
class Perturbation:
    """One noisy copy. Copies of one seed and number differ across levels by scale alone."""

    seed: int
    copy: int
    level: float

    def apply(self, frame: pd.DataFrame, scales: pd.Series, part: int) -> pd.DataFrame:
        """Add noise to `frame`. `part` tells training, validation and test rows apart."""
        choice = np.random.default_rng([self.seed, self.copy])
        count = min(len(scales), max(1, round(FEATURE_SHARE * len(scales))))
        rng = np.random.default_rng([self.seed, self.copy, part + 1])
        noisy = frame.copy(deep=False)
        for name in scales.index[choice.permutation(len(scales))[:count]]:
            noise = ndtri(rng.uniform(ndtr(-_TRUNCATE_AT), ndtr(_TRUNCATE_AT), len(frame)))
            noisy[name] = frame[name] + (self.level * scales[name] * noise).astype(np.float32)
        return noisy


def continuous_scales(train: pd.DataFrame) -> pd.Series:
    """Return the standard deviation of each numeric feature that has more than two values."""
    numeric = train.select_dtypes("number", exclude="timedelta")
    return pd.Series(
        {
            name: float(column.std())
            for name, column in numeric.items()
            if (column.gt(column.min()) & column.lt(column.max())).any()
        },
        dtype=float,
    )
