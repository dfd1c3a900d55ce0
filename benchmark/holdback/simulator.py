"""A news recommender whose logs are confounded, with every true effect known.

A story's outcome follows link(E y) = base + relevance + confounding · hidden + effect · treatment.
The system ranks stories by relevance and the hidden feature; the log holds only the first.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from baselines.data import Array, UpliftData
from baselines.errors import InputError, unknown_name
from baselines.holdback.contrast import HOLDBACK, NOISY_SCORE, SUPPRESS_AND_EXPRESS
from baselines.holdback.glm import IDENTITY, LOGIT, mean_of

DESIGNS = (HOLDBACK, SUPPRESS_AND_EXPRESS, NOISY_SCORE)
NEVER_RECOMMENDED = "commerce"
ELIGIBLE_SHARE = 0.3
_TOPICS = ("politics", "sport", NEVER_RECOMMENDED)
_DULL_SHARE, _DULL_QUALITY, _DULL_EFFECT = 0.1, -1.0, 0.2
_BASE = -1.5
_SCORE_NOISE = 0.5  # as a share of the score's standard deviation
_QUADRATURE_POINTS = 64


@dataclass(frozen=True)
class Recommender:
    rows: int = 100_000
    share: float = 0.02
    """The share of rows in the randomised slice."""
    confounding: float = 1.0
    """The hidden feature's coefficient. The visible features together have 1."""
    effect: float = 0.5
    """β, on the link scale. The never-recommended topic has a fifth of it."""
    features: int = 1
    """Numeric features, besides the topic."""
    link: str = LOGIT
    design: str = HOLDBACK

    def __post_init__(self) -> None:
        for name, valid in (("link", (LOGIT, IDENTITY)), ("design", DESIGNS)):
            if getattr(self, name) not in valid:
                raise unknown_name(name, getattr(self, name), valid)
        if not 0 < self.share <= 1:
            raise InputError(f"The randomised share must be above 0 and at most 1: {self.share}.")
        if self.confounding < 0 or min(self.rows, self.features) < 1:
            raise InputError("Confounding cannot be negative, nor rows or features below 1.")

    @property
    def spread(self) -> float:
        """The standard deviation of the system's score."""
        return float(np.hypot(1, self.confounding))

    @property
    def threshold(self) -> float:
        return float(-ndtri(ELIGIBLE_SHARE / (1 - _DULL_SHARE)) * self.spread)

    def simulate(self, seed: int) -> Simulation:
        """Draw a log. One seed gives the same stories and luck under every share and design."""
        rng = np.random.default_rng(seed)
        visible = rng.standard_normal((self.features, self.rows), np.float32)
        relevance = visible.sum(axis=0, dtype=np.float64) / np.sqrt(self.features)
        score = relevance + self.confounding * rng.standard_normal(self.rows)
        subject, place, coin, luck = rng.random((4, self.rows))
        dull = subject < _DULL_SHARE
        eligible = (score > self.threshold) & ~dull
        randomized = place < self.share

        chance = eligible.astype(np.float64)
        chance[randomized] = self.chance(score[randomized], eligible[randomized], dull[randomized])
        treatment = coin < chance
        level, effect = _BASE + _DULL_QUALITY * dull, self.effect * np.where(dull, _DULL_EFFECT, 1)
        control = mean_of(self.link, level + score)
        treated = mean_of(self.link, level + score + effect)
        mean, uplift = np.where(treatment, treated, control), treated - control
        outcome = (luck < mean).astype(np.float64) if self.link == LOGIT else mean + ndtri(luck)

        frame = pd.DataFrame(visible.T, columns=[f"x{i + 1}" for i in range(self.features)])
        codes = np.where(dull, 2, subject > (1 + _DULL_SHARE) / 2)
        frame["topic"] = pd.Categorical.from_codes(codes, _TOPICS)
        data = UpliftData(
            frame,
            treatment.astype(np.int8),
            outcome,
            propensity=chance,
            true_effect=uplift,
            randomized=randomized.astype(np.int8),
            eligible=eligible.astype(np.int8),
        )
        return Simulation(self, data, eligible, dull, relevance, score, level, effect, uplift)

    def chance(self, score: Array, eligible: Array, dull: Array) -> Array:
        """The slice's chance of treatment. The two-way designs fill the usual number of slots."""
        if self.design == HOLDBACK:
            return eligible / 2
        if self.design == SUPPRESS_AND_EXPRESS:
            return np.full(len(score), ELIGIBLE_SHARE)
        threshold = self.threshold * np.hypot(1, _SCORE_NOISE)
        return ndtr((score - threshold) / (_SCORE_NOISE * self.spread)) * ~dull


@dataclass(frozen=True, eq=False)
class Simulation:
    """A log, and what only the simulator knows about its rows."""

    system: Recommender
    data: UpliftData
    eligible: Array
    dull: Array
    relevance: Array
    score: Array
    level: Array
    effect: Array
    uplift: Array
    """The effect in the outcome's units; `effect` is on the link scale."""

    @cached_property
    def chance(self) -> Array:
        """Each row's chance of treatment, had it been in the slice."""
        return self.system.chance(self.score, self.eligible, self.dull)

    def mean(self, treatment: Array) -> Array:
        """Each row's expected outcome under the given treatment."""
        return mean_of(self.system.link, self.level + self.score + self.effect * treatment)

    def knowable_mean(self, treatment: Array) -> Array:
        """The best prediction from what is logged: `mean`, averaged over the hidden feature."""
        system = self.system
        visible = self.level + self.relevance + self.effect * treatment
        if system.confounding == 0:
            return mean_of(system.link, visible)
        # Eligibility says on which side of a cut the hidden feature lies; for a dull row, nothing.
        side = np.where(self.eligible, -1.0, 1.0)
        cut = (system.threshold - self.relevance) / system.confounding
        mass = np.where(self.dull, 1, ndtr(side * cut))
        quantiles = (np.arange(_QUADRATURE_POINTS)[:, None] + 0.5) / _QUADRATURE_POINTS
        hidden = side * ndtri(quantiles * mass)
        return np.mean(mean_of(system.link, visible + system.confounding * hidden), axis=0)

    def true_effects(self) -> dict[str, float]:
        """The mean uplift in the three populations that the designs identify."""
        overlap = self.chance * (1 - self.chance)
        return {
            "treated": float(self.uplift[self.eligible].mean()),
            "average": float(self.uplift.mean()),
            "identified": float(overlap @ self.uplift / overlap.sum()),
        }

    def costs(self) -> dict[str, float]:
        """What the design changes, per row of the slice, against the system's own decisions."""
        change = self.chance - self.eligible
        return {
            "changed": float(np.abs(change).mean()),
            "treatments": float(change.mean()),
            "lost": float(-change @ self.uplift / len(change)),
        }
