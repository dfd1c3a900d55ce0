"""What a synthetic surface is made of."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from baselines.data import Array


@dataclass(frozen=True)
class World:
    """Features and the truth about each row, before anyone is treated."""

    features: Array | pd.DataFrame
    control: Array
    effect: Array | float
    propensity: Array | float
    """One number is a trial, and methods are told it. One per row is confounding, and is hidden."""
    noise: Array | None
    """None makes the outcome binary, with the responses as its chances."""


type Surface = Callable[[Generator, int], World]


def sigmoid(values: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(values / 2)


def correlated(rng: Generator, rows: int, width: int, correlation: float) -> Array:
    """Standard normal features, each correlated with the one before it."""
    x = rng.normal(size=(rows, width))
    for column in range(1, width):
        x[:, column] = correlation * x[:, column - 1] + np.sqrt(1 - correlation**2) * x[:, column]
    return x
