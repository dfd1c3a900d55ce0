"""Co-training's loop: quality from the rows outside the slice, the effect from those inside."""

from dataclasses import dataclass, replace

import numpy as np

from baselines.data import Array
from baselines.holdback.effects import Effect, slice_effect
from baselines.holdback.glm import LOGIT, Glm, combine
from baselines.holdback.log import Log
from baselines.holdback.quality import LinearQuality
from baselines.holdback.variation import Variation


@dataclass(frozen=True, eq=False)
class Alternation:
    effect: Effect
    coefficients: Array
    """Those of β(x), on a constant and the features."""
    slice_terms: Array
    """The slice's constant, βₑ and β."""
    rounds: int


def alternate(
    log: Log,
    quality: LinearQuality,
    *,
    varying: bool = False,
    ridge: float = 0.0,
    tolerance: float = 1e-5,
    max_rounds: int = 200,
) -> Alternation:
    """Alternate until a round moves the effect by less than `tolerance` standard errors."""
    contrast = log.contrast
    # A tenth of the slopes' penalty is enough to keep an arm without events finite.
    penalty = ridge / 10 if log.link == LOGIT else 0.0
    constant = Glm(log.slice_terms, log.slice_outcome, log.link, contrast.weights, penalty)
    effect = np.zeros(len(log.features))
    effect[0] = constant.fit()[-1]
    error = np.sqrt(constant.variances(np.eye(3)[-1:])[0])
    allowed = tolerance * error + 1e-12 * np.abs(log.slice_outcome).max()

    variation, pace, last_move, rounds, settled = None, 1.0, np.inf, 0, False
    while rounds < max_rounds and not settled:
        rounds += 1
        size = effect[0] if variation is None else combine(effect, log.features)
        score = quality.fit(size * log.treatment.astype(np.float64))
        if variation is None:
            proposal = np.append(constant.fit(score)[-1], effect[1:])
            variation = Variation(log, constant) if varying else None
        if variation is not None:
            proposal = variation.fit(score, effect)
        shift = combine(proposal - effect, log.slice_features)
        move = np.sqrt(np.average(shift**2, weights=contrast.target))
        settled = bool(move <= allowed) and rounds > 1
        # The two fits share no objective, so they can overshoot each other on a tiny slice.
        if rounds > 4 and move > last_move:
            pace = max(pace / 2, 0.1)
        effect, last_move = effect + pace * (proposal - effect), move

    if variation is not None:
        constant.fit(variation.offset(score, effect))
    found = slice_effect(constant, contrast)
    converged = settled and found.converged and quality.glm.converged
    return Alternation(replace(found, converged=converged), effect, constant.coefficients, rounds)
