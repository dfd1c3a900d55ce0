"""Another tool's scores as candidates. They may be on any scale, so long as higher means more."""

from collections.abc import Mapping, Sequence

import numpy as np

from baselines.data import Array
from benchmark.decision.blocks import BLOCKS
from benchmark.decision.choice import Candidate
from benchmark.decision.scores import Scores

_LEAST_SLOPE = 1e-3
"""In standard deviations. A useless score keeps its order, and is never turned upside down."""


def by_model(columns: Mapping[str, Array], arms: Sequence[str]) -> dict[str, Array]:
    """Return (rows, treated arms) for each model.

    Columns named `<model>_<arm>` for every treated arm are one model. Any other ranks for all arms.
    """
    treated, models, left = arms[1:], {}, dict(columns)
    for name in columns:
        model = name.removesuffix(f"_{treated[0]}")
        own = [f"{model}_{arm}" for arm in treated]
        if len(treated) > 1 and model not in columns and all(column in left for column in own):
            models[model] = np.column_stack([left.pop(column) for column in own])
    return models | {name: np.tile(score[:, None], len(treated)) for name, score in left.items()}


def calibrated(score: Array, scores: Scores, blocks: Array) -> Candidate:
    """Turn each block's scores into effects by a rising line, fitted on the earlier blocks."""
    effect = np.full(score.shape, np.nan)
    for column, values in enumerate(score.T):
        observed, precision = scores.effects(column + 1), scores.precision(column + 1)
        values = values.clip(*np.quantile(values, [0.001, 0.999]))
        standard = (values - values.mean()) / values.std() if np.ptp(values) else 0 * values
        for block in range(1, BLOCKS):
            seen = blocks < block
            x, y, weights = standard[seen], observed[seen], precision[seen]
            centre, level = np.average(x, weights=weights), np.average(y, weights=weights)
            slope = 0.0
            if np.ptp(x):
                fitted = (weights * (x - centre)) @ (y - level) / (weights @ (x - centre) ** 2)
                slope = max(fitted, _LEAST_SLOPE * y.std())
            effect[blocks == block, column] = level + slope * (standard[blocks == block] - centre)
    return Candidate(effect, score, np.zeros(len(blocks), np.int8))
