"""Small simulated problems with a known effect, each hard in a different way."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from baselines.data import UpliftData
from baselines.errors import unknown_name
from benchmark.data.applied_surfaces import APPLIED_SURFACES
from benchmark.data.confirmation_surfaces import CONFIRMATION_SURFACES
from benchmark.data.world import Surface, World, correlated, sigmoid


def _no_effect(rng: Generator, rows: int) -> World:
    """A trial of a treatment that does nothing, on a curved baseline."""
    x = rng.normal(size=(rows, 10))
    control = x[:, 0] + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3]
    return World(x, control, 0.0, 0.5, rng.normal(size=rows))


def _constant_effect(rng: Generator, rows: int) -> World:
    """Nie and Wager's (2021) set-up C: a hard baseline, easy confounding, one effect for all."""
    x = rng.normal(size=(rows, 12))
    control = 2 * np.logaddexp(0, x[:, :3].sum(axis=1)) - 0.5
    return World(x, control, 1.0, sigmoid(-x[:, 1] - x[:, 2]), rng.normal(size=rows))


def _rare_outcome(rng: Generator, rows: int) -> World:
    """A trial in which about 4% of rows respond, and treatment moves the odds."""
    x = correlated(rng, rows, 12, 0.3)
    logit = -4 + 0.8 * x[:, 0] - 0.5 * x[:, 3] + 0.4 * np.abs(x[:, 5])
    lift = 0.3 + 0.6 * x[:, 1] - 0.5 * (x[:, 3] > 0)
    return World(x, sigmoid(logit), sigmoid(logit + lift) - sigmoid(logit), 0.5, None)


def _strong_confounding(rng: Generator, rows: int) -> World:
    """Rows that would do well anyway are far more often treated."""
    x = rng.uniform(size=(rows, 10))
    prognosis = np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3] + x[:, 4] / 2
    chance = np.clip(sigmoid(4 * (prognosis - 1.45)), 0.03, 0.97)
    return World(x, 3 * prognosis, x[:, 0] + x[:, 5] - 0.5, chance, rng.normal(size=rows))


def _steps(rng: Generator, rows: int) -> World:
    """Thresholds and their interactions, in the baseline, the effect and the assignment."""
    x = rng.normal(size=(rows, 15))
    control = 2.0 * (x[:, 0] > 0.3) - 1.5 * ((x[:, 1] < -0.4) & (x[:, 2] > 0)) + (x[:, 3] > 1)
    effect = 2.0 * ((x[:, 0] > -0.5) & (x[:, 4] > 0.2)) - 1.0 * (x[:, 5] < -0.7)
    return World(x, control, effect, 0.3 + 0.35 * (x[:, 0] > 0.3), rng.normal(size=rows))


def _smooth(rng: Generator, rows: int) -> World:
    """A trial whose effect is a smooth bump on a wave."""
    x = rng.uniform(-2, 2, size=(rows, 8))
    control = np.cos(x[:, 0] + x[:, 3]) + np.tanh(x[:, 4]) * x[:, 1]
    effect = 2 * np.exp(-(x[:, 0] ** 2 + x[:, 1] ** 2) / 2) + 0.7 * np.sin(1.5 * x[:, 2])
    return World(x, control, effect, 0.5, rng.normal(size=rows))


def _sparse_linear(rng: Generator, rows: int) -> World:
    """Eight of 60 correlated features matter, all linearly."""
    x = correlated(rng, rows, 60, 0.5)
    control = x[:, [0, 7, 19, 33, 48]] @ np.array([1.0, -0.8, 0.6, 0.4, -0.3])
    effect = 0.5 + x[:, [7, 12, 40, 55]] @ np.array([0.6, -0.5, 0.3, 0.2])
    chance = sigmoid(0.6 * x[:, 0] - 0.4 * x[:, 12])
    return World(x, control, effect, chance, rng.normal(size=rows))


def _unrelated_arms(rng: Generator, rows: int) -> World:
    """After Nie and Wager's (2021) set-up D: the two responses share nothing."""
    x = rng.normal(size=(rows, 10))
    treated, control = np.maximum(x[:, :3].sum(axis=1), 0), np.maximum(x[:, 3] + x[:, 4], 0)
    chance = 1 / (1 + np.exp(-x[:, 0]) + np.exp(-x[:, 1]))
    return World(x, control, treated - control, chance, rng.normal(size=rows))


def _customers(rng: Generator, rows: int) -> World:
    """Skewed spending with text and missing features, in a trial that treats one row in five."""
    history, visits = rng.lognormal(0, 0.8, rows), rng.poisson(3, rows)
    age, region = rng.uniform(18, 80, rows), rng.integers(6, size=rows)
    unknown = rng.uniform(size=rows) < 0.15
    frame = pd.DataFrame(
        {
            "history": history,
            "visits": visits,
            "age": np.where(unknown, np.nan, age),
            "region": np.array(list("ABCDEF"))[region],
            "device": rng.choice(["phone", "tablet", "desktop"], rows),
            "tenure": rng.exponential(2, rows),
        }
    )
    regional = np.array([0, 0.5, -0.3, 0.2, 1, 0])[region]
    control = 2 + 2 * np.log1p(history) + 0.2 * visits + regional
    effect = control * (0.1 + 0.25 * (region < 2)) - 0.8 * (~unknown & (age > 60))
    return World(frame, control, effect, 0.2, control * (rng.gamma(6, 1 / 6, rows) - 1))


def _checkerboard(rng: Generator, rows: int) -> World:
    """The effect flips with the signs of two features, neither of which matters alone."""
    x = correlated(rng, rows, 14, 0.2)
    control = np.log1p(x[:, 0] ** 2) + np.minimum(x[:, 1], x[:, 2]) + 0.5 * x[:, 9]
    effect = 0.3 + 0.8 * np.sign(x[:, 4] * x[:, 11])
    chance = sigmoid(0.8 * x[:, 1] - 0.5 * np.abs(x[:, 4]))
    return World(x, control, effect, chance, rng.standard_t(5, size=rows))


def _ring(rng: Generator, rows: int) -> World:
    """A trial that helps rows at a certain distance from the centre, under uneven noise."""
    x = rng.normal(size=(rows, 9))
    radius = np.linalg.norm(x[:, :3], axis=1)
    control = x[:, 3] / (1 + x[:, 4] ** 2) + np.sqrt(np.abs(x[:, 5])) + 0.5 * radius
    noise = (0.4 + sigmoid(2 * x[:, 6])) * rng.normal(size=rows)
    return World(x, control, 2 * np.exp(-2 * (radius - 1.5) ** 2) - 0.5, 0.4, noise)


def _counts(rng: Generator, rows: int) -> World:
    """Confounded counts, multiplied by treatment, with 25 noisy readings of three hidden traits."""
    traits = rng.normal(size=(rows, 3))
    x = traits[:, np.arange(25) % 3] + 0.8 * rng.normal(size=(rows, 25))
    first, second, third = (x[:, start::3].mean(axis=1) for start in range(3))
    control = np.exp(0.8 + 0.4 * first - 0.3 * np.abs(second))
    treated = control * (0.7 + sigmoid(2 * third))
    # Poisson-like: the variance equals the untreated mean, whichever arm the row joins.
    noise = rng.poisson(control) - control
    return World(x, control, treated - control, sigmoid(first - 0.5 * third), noise)


def _churn(rng: Generator, rows: int) -> World:
    """A targeted offer keeps wavering subscribers, and reminds idle ones to leave."""
    usage, months = rng.gamma(2, 1, rows), rng.integers(1, 61, rows)
    plan, complaints = rng.integers(4, size=rows), rng.poisson(0.6, rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 6)), columns=[f"survey{k}" for k in range(1, 7)])
    frame = frame.assign(usage=usage, months=months, complaints=complaints)
    frame["plan"] = np.array(["basic", "family", "student", "premium"])[plan]
    logit = 0.6 - 0.5 * usage - 0.02 * months + 0.6 * complaints + 0.5 * (plan == 2)
    shift = np.where(usage < 0.8, 0.9, -1.3 * np.exp(-months / 30) - 0.5 * (complaints > 0))
    control = sigmoid(logit)
    return World(frame, control, sigmoid(logit + shift) - control, 0.15 + 0.7 * control, None)


def _deep_rules(rng: Generator, rows: int) -> World:
    """A trial whose effect is a decision tree four levels deep, on a fast wave."""
    x = rng.uniform(size=(rows, 20))
    left = np.where(x[:, 1] < 0.6, np.where(x[:, 2] < 0.5, 2.0 * (x[:, 3] < 0.7), -1), 0.5)
    right = np.where(x[:, 4] < 0.3, 1.5, np.where(x[:, 5] < 0.55, 0, 1 - 2.0 * (x[:, 6] < 0.4)))
    control = np.sin(12 * x[:, 7]) + 2 * x[:, [0, 8, 9]].max(axis=1)
    return World(x, control, np.where(x[:, 0] < 0.45, left, right), 0.5, rng.normal(size=rows))


SURFACES: dict[str, Surface] = {
    "no-effect": _no_effect,
    "constant-effect": _constant_effect,
    "rare-outcome": _rare_outcome,
    "strong-confounding": _strong_confounding,
    "steps": _steps,
    "smooth": _smooth,
    "sparse-linear": _sparse_linear,
    "unrelated-arms": _unrelated_arms,
    "customers": _customers,
    "checkerboard": _checkerboard,
    "ring": _ring,
    "counts": _counts,
    "churn": _churn,
    "deep-rules": _deep_rules,
    **APPLIED_SURFACES,
}
"""`auto` was developed on these."""


def draw_surface(name: str, rows: int, seed: int) -> UpliftData:
    """Draw fresh rows of the named surface, with their true effects."""
    surfaces = SURFACES | CONFIRMATION_SURFACES
    if name not in surfaces:
        raise unknown_name("surface", name, surfaces)
    rng = np.random.default_rng([seed, *name.encode()])
    world = surfaces[name](rng, rows)
    features = world.features
    if not isinstance(features, pd.DataFrame):
        features = pd.DataFrame(features).rename(columns=lambda column: f"x{column + 1}")
    treatment = (rng.uniform(size=rows) < world.propensity).astype(np.int8)
    mean = world.control + treatment * world.effect
    outcome = 1.0 * (rng.uniform(size=rows) < mean) if world.noise is None else mean + world.noise
    known = np.full(rows, world.propensity) if np.ndim(world.propensity) == 0 else None
    return UpliftData(features, treatment, outcome, known, np.zeros(rows) + world.effect)
