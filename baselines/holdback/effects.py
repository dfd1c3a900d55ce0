"""Read a fitted regression's effect on both scales. Its last column is the treatment."""

from dataclasses import dataclass

import numpy as np

from baselines.holdback.contrast import Contrast, Interval
from baselines.holdback.glm import LOGIT, Glm, combine, mean_of, slope_of

# A standard error of this many log-odds means that the outcomes were separated, not estimated.
_SEPARATED_ERROR = 20.0


@dataclass(frozen=True)
class Effect:
    link: Interval
    """β: a log odds ratio for a binary outcome, else a difference."""
    outcome: Interval
    """The mean effect in the outcome's units, among the rows that the randomisation reached."""
    converged: bool = True


def slice_effect(fit: Glm, contrast: Contrast) -> Effect:
    """The effect of a regression on the slice. Randomisation lets its offset count as fixed."""
    beta = fit.coefficients[-1]
    variance = fit.variances(np.eye(len(fit.design))[-1:])[0]
    if fit.link == LOGIT and variance > _SEPARATED_ERROR**2:
        variance = np.inf
    untreated = fit.predictor() - beta * contrast.treatment
    outcome = contrast.average_effect(
        fit.outcome,
        mean_of(fit.link, untreated),
        mean_of(fit.link, untreated + beta),
        # Each fitted column both shrinks the residuals and adds noise to the estimate.
        inflation=fit.overfit() ** 2 if np.isfinite(variance) else np.inf,
    )
    return Effect(Interval.around(beta, variance, contrast.freedom), outcome, fit.converged)


def modelled_effect(fit: Glm, contrast: Contrast) -> Effect:
    """The effect that a regression on all rows predicts, with no correction from the slice."""
    beta, share = fit.coefficients[-1], contrast.target / contrast.target.sum()
    features = fit.design[:-1, contrast.rows]
    untreated = combine(fit.coefficients[:-1], features)
    control, treated = mean_of(fit.link, untreated), mean_of(fit.link, untreated + beta)
    estimate = share @ (treated - control)

    steep_treated, steep_control = slope_of(fit.link, treated), slope_of(fit.link, control)
    gradients = np.zeros((2, len(fit.design)))
    gradients[:, -1] = 1, share @ steep_treated
    gradients[1, :-1] = features @ (share * (steep_treated - steep_control))
    on_link, on_outcome = fit.variances(gradients)
    on_outcome += np.square(share * (treated - control - estimate)).sum()
    freedom = len(fit.outcome) - len(fit.design)
    return Effect(
        Interval.around(beta, on_link, freedom),
        Interval.around(estimate, on_outcome, freedom),
        fit.converged,
    )
