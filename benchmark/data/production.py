"""A synthetic stand-in for the paper's private Production data, of the same shape."""

import numpy as np
import pandas as pd
from scipy.special import expit

from baselines.data import Array, UpliftData

CONTINUOUS = [f"x{index:03}" for index in range(108)]
CATEGORICAL = [f"c{index:02}" for index in range(15)]
EFFECT_FEATURES = ("x000", "x001", "x002", "x003", "c00")
BASELINE_FEATURES = ("x000", *CONTINUOUS[4:14], "c01", "c02")

_LEVEL_COUNTS = (4, 8, 5, 2, 2, 3, 3, 4, 6, 7, 10, 12, 20, 31, 50)
_FACTORS = 12
_NOISE_SD = 0.45
_CHUNK_ROWS = 50_000
_POPULATION_SEED = 20231007


def draw_production(rows: int, seed: int) -> UpliftData:
    """Draw fresh users from one fixed population. The outcome is weekly viewing hours."""
    population = np.random.default_rng(_POPULATION_SEED)
    loadings = population.normal(size=(_FACTORS, len(CONTINUOUS)))
    loadings *= population.random(loadings.shape) < 0.25
    loadings *= np.sqrt(0.4) / np.maximum(np.linalg.norm(loadings, axis=0), 1e-9)
    own_noise = np.sqrt(1 - (loadings**2).sum(axis=0))
    skew = population.uniform(0.3, 0.8, len(CONTINUOUS)) * (np.arange(len(CONTINUOUS)) % 3 != 1)
    skewed = np.flatnonzero(skew)

    rng = np.random.default_rng([seed, _POPULATION_SEED])
    numbers = np.empty((rows, len(CONTINUOUS)), np.float32)
    codes = np.empty((len(CATEGORICAL), rows), np.int8)
    control, effect = np.empty((2, rows))
    for start in range(0, rows, _CHUNK_ROWS):
        part = slice(start, min(start + _CHUNK_ROWS, rows))
        size = part.stop - start
        factors = rng.standard_normal((size, _FACTORS))
        latent = factors @ loadings + own_noise * rng.standard_normal((size, len(CONTINUOUS)))
        for index, count in enumerate(_LEVEL_COUNTS):
            # Level sizes fall off as 1 / rank, and each category leans on one shared factor.
            shares = np.cumsum(1 / np.arange(1, count + 1))
            position = expit(
                1.7 * (0.5 * factors[:, index % _FACTORS] + 0.87 * rng.normal(size=size))
            )
            codes[index, part] = np.searchsorted(shares[:-1] / shares[-1], position)
        control[part], effect[part] = _responses(latent, codes[:, part])
        latent[:, skewed] = np.exp(skew[skewed] * latent[:, skewed])
        numbers[part] = latent

    features = pd.DataFrame(numbers, columns=CONTINUOUS, copy=False)
    levels = {
        name: pd.Categorical.from_codes(column, [f"level {level}" for level in range(count)])
        for name, column, count in zip(CATEGORICAL, codes, _LEVEL_COUNTS, strict=True)
    }
    for name, column in levels.items():
        features[name] = column
    treatment = (rng.random(rows) < 0.5).astype(np.int8)
    noise = rng.lognormal(-(_NOISE_SD**2) / 2, _NOISE_SD, rows)  # of mean 1
    outcome = (control + treatment * effect) * noise
    return UpliftData(features, treatment, outcome, np.full(rows, 0.5), true_effect=effect)


def _responses(latent: Array, codes: Array) -> tuple[Array, Array]:
    """Return the expected hours without treatment, and the effect."""
    z = latent.T
    activity = (
        0.25 * z[0]
        + np.array([0.2, -0.15, 0.12, 0.1, -0.08, 0.06]) @ z[4:10]
        + 0.2 * np.tanh(z[10] * z[11])
        + 0.15 * np.abs(z[12])
        + 0.15 * (z[13] > 0.5)
        + np.linspace(-0.1, 0.25, _LEVEL_COUNTS[1])[codes[1]]
        + np.array([0.0, 0.1, -0.15, 0.2, -0.05])[codes[2]]
    )
    control = 3 + 7 * np.exp(activity)
    effect = (
        0.6
        + 1.2 * np.tanh(z[0])
        + 1.2 * (z[1] > 0.3) * expit(2 * z[2])
        - 0.9 * np.exp(-(z[3] ** 2))
        + np.array([0.0, 0.7, -0.5, 0.3])[codes[0]]
    )
    return control, effect
