"""Deal the rows into four blocks. Each block is scored by models that saw only earlier ones."""

import numpy as np
import pandas as pd

from baselines.data import Array, UpliftData
from baselines.encoding import FeatureEncoder

BLOCKS = 4


def deal_blocks(data: UpliftData, seed: int) -> Array:
    """Return each row's block. Clusters stay whole, and every block gets its share of each arm."""
    units = np.arange(len(data)) if data.cluster is None else data.cluster
    # A cluster goes by the rarest arm that it holds, so that no block runs short of that arm.
    arm_rows = np.bincount(data.treatment)
    rarity = np.argsort(np.argsort(arm_rows, kind="stable"))
    stratum = np.full(units.max() + 1, len(arm_rows))
    np.minimum.at(stratum, units, rarity[data.treatment])
    order = np.random.default_rng(seed).permutation(len(stratum))
    order = order[np.argsort(stratum[order], kind="stable")]
    blocks = np.empty(len(order), np.int8)
    blocks[order] = np.arange(len(order)) % BLOCKS
    return blocks[units]


def encoded_width(features: pd.DataFrame) -> int:
    """Return about how many numbers a model sees per row: a text feature has one per level."""
    return len(FeatureEncoder().fit(features.iloc[:: -(-len(features) // 5000)]).owners())


def at_most(rows: Array, limit: int, treatment: Array, seed: int) -> Array:
    """Draw up to `limit` of the rows. Arms keep their shares, so that propensities still hold."""
    if len(rows) <= limit:
        return rows
    order = np.random.default_rng(seed).permutation(rows)
    order = order[np.argsort(treatment[order], kind="stable")]
    return np.sort(order[np.arange(limit) * len(rows) // limit])
