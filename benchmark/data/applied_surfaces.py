"""Eight synthetic problems with a known effect, modelled on applied studies."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmark.data.world import Surface, World, correlated, sigmoid


def _blood_pressure(rng: Generator, rows: int) -> World:
    """A drug, given more to the sicker, lowers pressure by a saturating curve in dose per kilo."""
    z = correlated(rng, rows, 12, 0.35)
    age, pressure, weight = 60 + 10 * z[:, 0], 150 + 15 * z[:, 1], 78 * np.exp(0.2 * z[:, 2])
    kidney, carrier = 80 * np.exp(-0.15 * z[:, 0] + 0.25 * z[:, 3]), rng.random(rows) < 0.25
    exposure = (78 / weight) * (80 / kidney) * np.where(carrier, 0.5, 1.0)
    control = 30 + 0.75 * pressure + 0.15 * age + 4 * np.tanh(z[:, 5]) + 200 / kidney
    effect = -0.4 * np.maximum(pressure - 110, 0) * exposure**2 / (0.8 + exposure**2)
    propensity = 0.07 + 0.86 * sigmoid(0.9 * z[:, 1] + 0.4 * z[:, 0] + 0.5 * z[:, 5] - 0.3)
    features = np.column_stack([age, pressure, weight, kidney, carrier, z[:, 4:]])
    return World(features, control, effect, propensity, rng.normal(0, 0.065 * control))


def _price_cut(rng: Generator, rows: int) -> World:
    """A randomised 20% price cut multiplies skewed revenue by each product's price elasticity."""
    z, aisle = correlated(rng, rows, 7, 0.2), rng.choice(5, rows, p=[0.35, 0.25, 0.2, 0.12, 0.08])
    week, rivals = rng.integers(1, 53, rows), rng.poisson(3, rows)
    frame = pd.DataFrame(np.exp(0.5 * z), columns=["price", "traffic", *"abcde"])
    names = np.array(["grocery", "home", "clothing", "toys", "luxury"])
    frame = frame.assign(aisle=names[aisle], week=week, rivals=rivals)
    control = 50 * np.exp(0.15 * z[:, 0] + 0.4 * z[:, 1] + 0.2 * np.cos(2 * np.pi * week / 52))
    elasticity = np.array([0.8, 1.4, 2.0, 2.3, 0.2])[aisle] + 0.7 * np.log((1 + rivals) / 3)
    effect = control * (0.8 ** (1 - np.maximum(elasticity + 0.35 * z[:, 0], 0)) - 1)
    return World(frame, control, effect, 0.3, control * (rng.gamma(10, 0.1, rows) - 1))


def _tutoring(rng: Generator, rows: int) -> World:
    """Self-chosen tutoring helps regular attenders a little below average; scores have gaps."""
    scores = 0.8 * rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, 6))
    scores[:, 1:][rng.random((rows, 5)) < 0.15] = np.nan
    level, gaps = np.nanmean(scores, axis=1), np.isnan(scores).sum(axis=1)
    attendance, survey = rng.beta(4, 1.5, rows), rng.integers(1, 6, (rows, 13))
    control = 50 + 16 * np.tanh(level / 1.5) + 8 * attendance + 0.9 * survey[:, 0] - 0.7 * gaps
    effect = 9 * attendance * np.exp(-((level + 0.4) ** 2) / 1.1) - 0.6 * (survey[:, 1] - 2)
    propensity = 0.06 + 0.85 * sigmoid(-0.8 - 0.9 * level + 0.4 * (survey[:, 0] - 3))
    features = np.column_stack([scores, attendance, survey])
    return World(features, control, effect, propensity, rng.logistic(0, 3.2, rows))


def _reminder_email(rng: Generator, rows: int) -> World:
    """A randomised email wins purchases from lapsed and keen shoppers but tires the over-mailed."""
    days, orders = rng.exponential(60, rows), rng.negative_binomial(2, 0.35, rows)
    mailed, mobile = rng.poisson(3, rows), rng.random(rows) < 0.55
    interests = correlated(rng, rows, 24, 0.5) > 0.6
    logit = -1.5 + 0.5 * np.log1p(orders) - 0.009 * days + 0.4 * interests[:, 9] - 0.2 * mobile
    lift = 1.1 * ((days > 30) & (orders >= 2)) + 0.7 * interests[:, 2] + 0.4 * mobile
    control = sigmoid(logit)
    effect = sigmoid(logit + lift - 0.45 * np.maximum(mailed - 2, 0)) - control
    features = np.column_stack([days, orders, mailed, mobile, interests])
    return World(features, control, effect, 0.7, None)


def _surgery(rng: Generator, rows: int) -> World:
    """Surgery, offered more to the fit, cuts deaths from disease but adds a risk for the frail."""
    z, stage = correlated(rng, rows, 7, 0.45), rng.choice(4, rows, p=[0.25, 0.35, 0.25, 0.15])
    age, size, smoker = 66 + 9 * z[:, 0], 3 * np.exp(0.45 * z[:, 4]), rng.random(rows) < 0.3
    frailty = 0.7 * z[:, 0] + 0.5 * z[:, 1] + 0.6 * smoker
    disease, other = 0.2 * 1.6**stage * (size / 3) ** 0.8, 0.07 * np.exp(0.5 * frailty)
    control = 1 - np.exp(-disease - other)
    survival = np.exp(-np.where(stage == 3, 0.8, 0.3) * disease - other)
    effect = 1 - survival * (1 - 0.6 * sigmoid(1.6 * frailty - 2.6)) - control
    propensity = 0.08 + 0.84 * sigmoid(0.3 - 0.9 * frailty + 0.7 * z[:, 4] - (stage == 3))
    features = np.column_stack([age, size, stage, smoker, z[:, [1, 2, 3, 5, 6]]])
    return World(features, control, effect, propensity, None)


def _diffuse_index(rng: Generator, rows: int) -> World:
    """A trial whose effect is a gently bent sum of small parts from fifty correlated features."""
    x, position = correlated(rng, rows, 50, 0.6), np.arange(50)
    index = x @ (np.cos(0.45 * position) * 0.97**position) / 4.5
    control = x @ (np.sin(0.8 * position + 1) / np.sqrt(1 + position)) + 0.5 * x[:, 7] * x[:, 30]
    effect = 0.2 + 0.45 * index + 0.5 * np.logaddexp(0, 2 * index - 1)
    return World(x, control, effect, 0.5, rng.normal(0, 1.8, rows))


def _bottleneck(rng: Generator, rows: int) -> World:
    """A seldom-given treatment pays by the scarcer of two inputs, less a wavy cost; low noise."""
    x = rng.random((rows, 5))
    control = 3 * np.sqrt(x[:, 0] * x[:, 3]) + np.sin(5 * x[:, 1] + 2 * x[:, 4]) + x[:, 2] ** 2
    supply = np.minimum(x[:, 0], 0.6 * x[:, 1] + 0.4 * x[:, 2])
    effect = 3 * supply - 0.8 - 0.7 * x[:, 4] * np.sin(7 * x[:, 3])
    return World(x, control, effect, 0.15, rng.uniform(-1, 1, rows))


def _blurred_groups(rng: Generator, rows: int) -> World:
    """Four overlapping clusters differ in uptake, effect and slope, under heavy-tailed noise."""
    centres = 1.3 * np.cos(np.outer(np.arange(1, 5), np.arange(16) + 0.5) * np.pi / 8)
    centres[:, 8:] = 0
    x = centres[rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])] + rng.normal(size=(rows, 16))
    closeness = np.exp(-((x[:, None, :] - centres) ** 2).sum(axis=2) / 3)
    share = closeness / closeness.sum(axis=1, keepdims=True)
    control = share @ [0.0, 2.0, -1.5, 1.0] + np.abs(x[:, 9]) + 0.7 * x[:, 2] - 0.5 * x[:, 12]
    effect = share @ [0.2, 1.5, -0.8, 2.2] + (share @ [0.7, 0.0, -0.5, 0.0]) * x[:, 10]
    propensity = 0.05 + 0.9 * sigmoid(share @ [0.2, 1.5, -1.0, 0.0] + 0.6 * (np.abs(x[:, 9]) - 0.8))
    return World(x, control, effect, propensity, 1.3 * rng.standard_t(4, rows))


APPLIED_SURFACES: dict[str, Surface] = {
    "blood-pressure": _blood_pressure,
    "price-cut": _price_cut,
    "tutoring": _tutoring,
    "reminder-email": _reminder_email,
    "surgery": _surgery,
    "diffuse-index": _diffuse_index,
    "bottleneck": _bottleneck,
    "blurred-groups": _blurred_groups,
}
