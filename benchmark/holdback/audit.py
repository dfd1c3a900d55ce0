"""Check that a log's slice really is an experiment, before any estimate rests on it."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from baselines.data import Array, UpliftData
from baselines.encoding import FeatureEncoder
from baselines.errors import InputError
from baselines.holdback.contrast import Contrast
from baselines.holdback.glm import blocks, combine
from baselines.holdback.log import design_of
from benchmark.holdback.reach import thin_segments

# The chance that a sound experiment is refused.
_FALSE_ALARM = 1e-4
_DECISIVE_LOG_ODDS = 3.0


def contrast_of(data: UpliftData) -> Contrast:
    assert data.randomized is not None
    assert data.eligible is not None
    return Contrast.of(data.treatment, data.randomized, data.eligible, data.propensity)


def without_exempt_rows(data: UpliftData) -> UpliftData:
    """Unflag eligible segments that are in the slice but were spared its coin.

    A column recorded after treatment also has values that no held-back row has. Their number
    tells the two apart: a spared segment keeps its usual share of the slice's eligible rows,
    while such a value keeps its share of the treated ones, and is left for `check_slice`.
    """
    assert data.randomized is not None
    contrast = contrast_of(data)
    inside, eligible = data.randomized == 1, data.eligible == 1
    held, treated = (np.flatnonzero(inside & eligible & (data.treatment == t)) for t in (0, 1))
    outside = eligible & ~inside
    if contrast.weights is not None or not (outside.any() and len(held) and len(treated)):
        return data
    randomized = data.randomized.copy()
    growth = 1 + len(held) / len(treated)
    for _, column in data.features.items():
        for _, rows in thin_segments(column, [held, treated], data.features.shape[1]):
            found, if_later = rows[treated].sum(), rows[outside].mean() * len(treated)
            evidence = found * np.log(growth) - if_later * (growth - 1)
            never_held = not rows[held].any() and found * np.log(growth) > -np.log(_FALSE_ALARM)
            if never_held and evidence > _DECISIVE_LOG_ODDS:
                randomized[rows & eligible] = 0
    return replace(data, randomized=randomized)


def check_slice(data: UpliftData, contrast: Contrast) -> None:
    """Refuse a slice whose treatment was not left to chance, or whose odds ratio is infinite."""
    treatment, chance = contrast.treatment, contrast.chance
    if impossible := np.count_nonzero(chance == 1 - treatment):
        raise InputError(
            f"{impossible:,} randomised rows got a treatment to which --propensity gives no "
            "chance. It must be the probability of being treated."
        )
    if data.has_binary_outcome:
        for arm, name in enumerate(("untreated", "treated")):
            outcomes = data.outcome[contrast.rows[contrast.reached & (treatment == arm)]]
            if np.ptp(outcomes) == 0:
                raise InputError(
                    f"All {len(outcomes):,} rows that were {name} at random have the outcome "
                    f"{outcomes[0]:g}, so the odds ratio has no estimate. Randomise more rows; "
                    "`plan` says how many."
                )
    _check_balance(data, contrast)


def _check_balance(data: UpliftData, contrast: Contrast) -> None:
    reached = contrast.reached
    frame = data.features.iloc[contrast.rows[reached]]
    encoder = FeatureEncoder().fit(frame)
    design = design_of(frame, encoder, np.zeros(len(frame)))
    treatment, chance = contrast.treatment[reached], contrast.chance[reached]
    eligible = contrast.eligible[reached] == 1
    groups = [group for group in (eligible, ~eligible) if group.any()]
    means = [design[:, group].mean(axis=1, dtype=np.float64) for group in groups]
    for group, mean in zip(groups, means, strict=True):
        design[1:, group] -= mean[1:, None].astype(np.float32)
    # Many weak features can hide a dependence that their sum, along eligibility, shows.
    design[-1] = combine(means[0] - means[-1], design)

    z = _imbalance(design, treatment, chance)
    worst = int(np.abs(z).argmax())
    if abs(z[worst]) < -ndtri(_FALSE_ALARM / 2 / len(z)):
        return
    if worst == 0:
        raise InputError(
            f"--propensity averages {chance.mean():.1%} in the slice, but {treatment.mean():.1%} "
            "of those rows were treated. It must be the probability of being treated."
        )
    cause = [*map(repr, encoder.owners()), "the features"][worst - 1]
    raise InputError(
        f"In the randomised slice, treatment still depends on {cause} (z = {abs(z[worst]):.1f}), "
        "so it is no fair contrast. Give each row's true chance of treatment with --propensity, "
        "or --exclude a column that was recorded after treatment."
    )


def _imbalance(design: Array, treatment: Array, chance: Array) -> Array:
    """Return each column's z-score against the treatment's departure from its chance."""
    surprise = treatment - chance
    total, expected, observed = np.zeros((3, len(design)))
    for rows, block in blocks(design):
        total += block @ surprise[rows]
        block *= block
        expected += block @ (chance * (1 - chance))[rows]
        observed += block @ np.square(surprise[rows])
    # The larger variance keeps rare levels and heavy tails from raising an alarm.
    return np.asarray(total / np.sqrt(np.maximum(expected, observed) + 1e-6))
