"""From checked rows to what a net trains on: a validation split, encoding and outcome scaling."""

from dataclasses import dataclass

import numpy as np

from baselines.data import Array, UpliftData, shuffled_by_group
from baselines.encoding import FeatureEncoder
from baselines.engine.batches import EncodedRows
from baselines.engine.stack import Layout
from baselines.nuisance import clip_propensity

VALIDATION_SHARE = 0.2
_HALF_PRECISION_CELLS = 100_000_000
"""Above this, standardised features are stored to three digits, in half the memory."""


@dataclass(frozen=True, eq=False)
class Prepared:
    encoder: FeatureEncoder
    layout: Layout
    outcome_shift: float
    outcome_scale: float
    knows_propensity: bool
    train: EncodedRows
    validation: EncodedRows


def prepare(
    data: UpliftData, validation: UpliftData | None, seed: int, scale_outcome: bool
) -> Prepared:
    """Without `validation`, a fifth of each arm is held out, chosen by `seed`."""
    encoder = FeatureEncoder().fit(data.features)
    binary = data.has_binary_outcome
    mean = float(data.outcome.mean())
    standardise = scale_outcome and not binary
    shift, scale = (mean, float(data.outcome.std()) or 1.0) if standardise else (0.0, 1.0)
    known = all(part.propensity is not None for part in (data, validation) if part is not None)
    storage = np.float16 if data.features.size > _HALF_PRECISION_CELLS else np.float32

    def encode(part: UpliftData, rows: Array | None = None) -> EncodedRows:
        targets = np.full((len(part), 4), np.nan, np.float32)
        targets[:, 0] = part.treatment
        targets[:, 1] = (part.outcome - shift) / scale
        targets[:, 2] = (part.outcome - mean) / scale
        if known and part.propensity is not None:
            targets[:, 3] = clip_propensity(part.propensity)
        features = encoder.transform(part.features, rows, storage)
        return EncodedRows(features, targets if rows is None else targets[rows])

    if validation is None:
        held = _held_out(data.treatment, seed)
        train, checking = encode(data, ~held), encode(data, held)
    else:
        train, checking = encode(data), encode(validation)
    flagged = tuple(encoder.flagged_.tolist())
    layout = Layout(len(encoder.numeric_), flagged, tuple(encoder.level_counts), binary)
    return Prepared(encoder, layout, shift, scale, known, train, checking)


def _held_out(treatment: Array, seed: int) -> Array:
    """Every fifth row of a shuffle sorted by arm: stratified, and of a size set by the rows."""
    by_arm = shuffled_by_group(treatment, np.random.default_rng(seed))
    held = np.zeros(len(treatment), bool)
    held[by_arm[:: round(1 / VALIDATION_SHARE)]] = True
    return held
