"""How loud each row's noise is, and how heavy its tails are."""

import numpy as np

from baselines.data import Array

_SCREEN_ROWS = 20_000
_LOUD_FEATURES = 4
_CORNER = 1.5
"""The squared standardised residual at which the robust loss turns from a parabola to a line."""


def noise_variance(residual: Array, fitted: Array, treatment: Array, x: Array) -> Array:
    """Model the noise by arm, fitted level and features, so that loud rows do not pass for signal.

    Weights that depend on the row's own residual would bias the mean of a skewed outcome.
    """
    squares = residual**2 + 1e-6
    level = bounded_level(fitted)
    design = np.array([treatment, level, level**2])
    design -= design.mean(axis=1, keepdims=True)
    excess = squares / squares.mean() - 1
    gram = design @ design.T + np.eye(3)
    slopes = np.linalg.solve(gram, design @ excess)
    # James-Stein shrinkage: unless the evidence is clear, every row has the same variance.
    evidence = slopes @ gram @ slopes / (excess.var() + 1e-12)
    loudness = np.clip(max(0, 1 - 8 / (evidence + 1e-12)) * slopes @ design, -1.5, 1.5)
    shape = np.exp(np.clip(_add_loud_features(loudness, squares, x), -2, 2))
    return shape * np.mean(squares / shape)


def bounded_level(fitted: Array) -> Array:
    """Say how high each fitted value is among the others, from −1 to 1."""
    return np.asarray(np.tanh((fitted - fitted.mean()) / (2 * fitted.std() + 1e-6)))


def _add_loud_features(loudness: Array, squares: Array, x: Array) -> Array:
    """Add to the log variance, one by one, the features that clearly predict a residual's size."""
    rows = slice(None, None, 1 + len(x) // _SCREEN_ROWS)
    seen = np.clip(x[rows], -2, 2)
    centres = seen.mean(axis=0)
    seen -= centres
    norms = np.einsum("ij,ij->j", seen, seen) + 1e-9
    for _ in range(_LOUD_FEATURES):
        sizes = np.sqrt(squares[rows] / np.exp(loudness[rows]))
        sizes = np.minimum(sizes / sizes.mean(), 5).astype(seen.dtype)
        slopes = (sizes - sizes.mean()) @ seen / norms
        best = np.argmax(slopes**2 * norms)
        if slopes[best] ** 2 * norms[best] <= sizes.var() * (12 + 2 * np.log(len(norms))) + 1e-6:
            break
        change = 2 * slopes[best] * (np.clip(x[:, best], -2, 2) - centres[best])
        loudness = np.clip(loudness + change, -4, 4)
    return loudness


def tail_weights(residual: Array, precision: Array) -> tuple[Array | float, float]:
    """Return factors for the residuals and their precision that give a pseudo-Huber loss.

    Both are 1 unless that loss is clearly the more efficient and the noise looks symmetric.
    """
    scaled = residual * np.sqrt(precision)
    weights = 1 / np.sqrt(1 + scaled**2 / _CORNER)
    weights /= np.mean(weights * weights**2)
    tamed = weights * scaled
    gain, shift = (scaled @ scaled) / (tamed @ tamed + 1e-12), tamed - scaled
    if gain < 1.08 or len(shift) * shift.mean() ** 2 > 6 * shift.var():
        return 1.0, 1.0
    return weights, float(gain)
