"""Compare predicted with observed uplift, by bin, on randomised rows that no fit has seen."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from baselines.data import Array, UpliftData
from baselines.holdback.co_training import CoTraining
from baselines.holdback.contrast import Contrast
from baselines.holdback.estimators import Estimators
from baselines.holdback.log import Log, design_of
from benchmark.holdback.audit import contrast_of

MIN_BIN_ROWS = 20
"""Held-out rows of the smaller arm, per bin."""
_MAX_BINS = 5


def check_predictions(data: UpliftData, seed: int) -> dict[str, Any] | None:
    """Hold out half of the slice. Return the bins and two p-values, or None if it is too small."""
    whole = contrast_of(data)
    if whole.freedom + 1 < 2 * MIN_BIN_ROWS:
        return None
    is_held = np.zeros(len(data), bool)
    is_held[_half(whole, seed)] = True
    train, held = data.take(np.flatnonzero(~is_held)), data.take(np.flatnonzero(is_held))
    contrast = contrast_of(held)

    model = fit_co_training(train, seed)
    responses = model.predict_logged(held.features, eligible=contrast.eligible)
    pooled = Estimators(Log.of(train, model.encoder_)).pooled()
    design = design_of(held.features, model.encoder_)
    untreated, treated = (pooled.predict(design, contrast.eligible, np.array(t)) for t in (0, 1))
    predicted = {"corrected": responses[:, 1] - responses[:, 0], "naive": treated - untreated}

    # One baseline for both arms lowers the noise, and tells the observed uplift nothing.
    baseline = responses.mean(axis=1)
    bins = []
    for rows in _bins(predicted["corrected"], contrast):
        observed = contrast.average_effect(held.outcome, baseline, baseline, among=rows)
        means = {
            name: float(np.average(uplift[rows], weights=contrast.target[rows]))
            for name, uplift in predicted.items()
        }
        bins.append({"rows": int(rows.sum()), **means, "observed": observed._asdict()})
    # The corrected level was itself estimated from the other half, which shifts all bins alike.
    shared = {"corrected": model.average_uplift_["error"], "naive": 0.0}
    return {"bins": bins, "p_values": {n: _agreement(bins, n, shared[n]) for n in predicted}}


def fit_co_training(data: UpliftData, seed: int) -> CoTraining:
    return CoTraining(seed=seed).fit(
        data.features,
        treatment=data.treatment,
        outcome=data.outcome,
        propensity=data.propensity,
        randomized=data.randomized,
        eligible=data.eligible,
    )


def _half(contrast: Contrast, seed: int) -> Array:
    """Return every other row of the shuffled slice, so that each group is split evenly."""
    luck = np.random.default_rng(seed).random(len(contrast.rows))
    order = np.lexsort((luck, contrast.treatment, contrast.eligible, contrast.reached))
    return contrast.rows[order[::2]]


def _bins(score: Array, contrast: Contrast) -> list[Array]:
    """Group the reached rows by rising score. Ties stay together, and every bin has both arms."""
    score = score.round(12)
    for count in range(min(int(contrast.freedom + 1) // MIN_BIN_ROWS, _MAX_BINS), 1, -1):
        shares = np.arange(1, count) / count
        edges = np.quantile(score, shares, weights=contrast.target, method="inverted_cdf")
        codes = np.searchsorted(edges, score)
        bins = [(codes == code) & contrast.reached for code in np.unique(codes[contrast.reached])]
        arms = [np.count_nonzero(contrast.treatment[rows] == t) for rows in bins for t in (0, 1)]
        if min(arms) >= MIN_BIN_ROWS // 2:
            return bins
    return [contrast.reached]


def _agreement(bins: list[dict[str, Any]], name: str, shared_error: float) -> float:
    """Return the p-value of a chi-squared test that the predictions match what was observed."""
    gaps = np.array([row[name] - row["observed"]["estimate"] for row in bins])
    covariance = np.diag([row["observed"]["error"] ** 2 for row in bins]) + shared_error**2
    if not np.isfinite(covariance).all():
        return 1.0
    return float(chdtrc(len(gaps), gaps @ np.linalg.pinv(covariance) @ gaps))
