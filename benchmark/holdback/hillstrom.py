"""Turn a real experiment into a confounded log whose true effect is known."""

from dataclasses import replace

import numpy as np

from baselines.data import UpliftData

HIDDEN = "recency"
RECENT_MONTHS = 4
SHARE = 0.05


def confound(experiment: UpliftData, seed: int) -> tuple[UpliftData, float]:
    """Return the log of a system that mails recent buyers, and the experiment's effect on them.

    Rows that disagree with that system are dropped, except the held-back ones in a random slice.
    """
    eligible = experiment.features[HIDDEN].to_numpy() <= RECENT_MONTHS
    treated, outcome = experiment.treatment == 1, experiment.outcome
    truth = outcome[eligible & treated].mean() - outcome[eligible & ~treated].mean()

    # Both arms of the eligible rows feed the slice, so half the rate gives them the same share.
    luck = np.random.default_rng(seed).random(len(experiment))
    randomized = luck < np.where(eligible, SHARE / 2, SHARE)
    kept = (treated == eligible) | (randomized & eligible)
    log = replace(
        experiment,
        features=experiment.features.drop(columns=HIDDEN),
        propensity=None,
        randomized=randomized.astype(np.int8),
        eligible=eligible.astype(np.int8),
    )
    return log.take(np.flatnonzero(kept)), float(truth)
