"""Sixteen synthetic problems on which `auto` was not developed."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmark.data.world import Surface, World, correlated, sigmoid


def _nitrogen_plots(rng: Generator, rows: int) -> World:
    """Wheat grows up to its scarcest input, so nitrogen helps only until another runs out."""
    x = correlated(rng, rows, 9, 0.3)
    nitrogen, phosphorus = rng.gamma(5, 0.8, rows), rng.gamma(9, 0.7, rows)
    rain, acidity = rng.gamma(12, 45, rows), rng.normal(6.5, 0.6, rows)
    ceiling = np.minimum(rain / 90, phosphorus) * np.exp(-0.15 * (acidity - 6.5) ** 2)
    control = np.minimum(nitrogen, ceiling) + 0.4 * x[:, 0] - 0.2 * x[:, 3]
    effect = np.minimum(nitrogen + 2, ceiling) - np.minimum(nitrogen, ceiling)
    features = np.column_stack([nitrogen, phosphorus, rain, acidity, x])
    return World(features, control, effect, 0.5, rng.normal(0, 0.7, rows))


def _attic_insulation(rng: Generator, rows: int) -> World:
    """Owners of cold old houses insulate, and save a share of the heat that their roofs lose."""
    area, cold = rng.lognormal(4.8, 0.35, rows), rng.uniform(1.5, 4.5, rows)
    built, floors = rng.integers(1900, 2020, rows), rng.integers(1, 4, rows)
    fuel, x = rng.choice(["gas", "oil", "heat pump"], rows), rng.normal(size=(rows, 5))
    leak = 0.6 + 0.8 * sigmoid((1975 - built) / 8)
    heat = area * cold * leak * np.select([fuel == "oil", fuel == "gas"], [0.05, 0.04], 0.018)
    control = 6 + heat + np.exp(0.8 + 0.4 * x[:, 0])
    chance = 0.05 + 0.9 * sigmoid(2 * (leak - 1.2) + 0.5 * (cold - 3) + 0.6 * x[:, 0])
    table = pd.DataFrame(x).add_prefix("survey_").assign(area=area, cold=cold, built=built)
    noise = control * (rng.gamma(25, 0.04, rows) - 1)
    return World(table.assign(floors=floors, fuel=fuel), control, -heat / 2 / floors, chance, noise)


def _door_knock(rng: Generator, rows: int) -> World:
    """Canvassing raises the odds of voting, most for the young and hardly at all in flats."""
    age, habit = rng.integers(18, 91, rows), rng.beta(1.5, 1.5, rows)
    history = (rng.random((rows, 6)) < habit[:, None]).astype(float)
    flat, x = rng.random(rows) < 0.3, correlated(rng, rows, 8, 0.5)
    odds = -2.6 + history @ np.linspace(0.3, 1.1, 6) + 0.02 * (age - 50) + 0.3 * x[:, 0]
    lift = np.where(flat, 0.15, 1.3) * (1.2 - age / 150)
    features = np.column_stack([age, history, flat, x])
    return World(features, sigmoid(odds), sigmoid(odds + lift) - sigmoid(odds), 0.3, None)


def _seedling_shelters(rng: Generator, rows: int) -> World:
    """Foresters put tubes on seedlings near deer; tubes stop browsing but bake on sunny slopes."""
    deer, bearing = rng.gamma(2, 0.5, rows), rng.uniform(0, 360, rows)
    slope, x = rng.uniform(0, 35, rows), correlated(rng, rows, 7, 0.4)
    species = rng.choice(["oak", "ash", "birch", "spruce"], rows, p=[0.35, 0.2, 0.2, 0.25])
    taste = np.select([species == "spruce", species == "birch"], [0.1, 0.45], 0.9)
    sun = -np.cos(np.radians(bearing)) * slope / 35
    site = sigmoid(1.5 + 0.6 * x[:, 0] - 0.4 * x[:, 2] ** 2)
    bare, tubed = site * np.exp(-taste * deer), site * (1 - 0.6 * sigmoid(6 * (sun - 0.4)))
    table = pd.DataFrame(x).add_prefix("soil_").assign(deer=deer, bearing=bearing, slope=slope)
    chance = 0.05 + 0.9 * sigmoid(deer - 0.05 * slope + 0.4 * x[:, 0] - 0.3)
    return World(table.assign(species=species), bare, tubed - bare, chance, None)


def _query_cache(rng: Generator, rows: int) -> World:
    """A cache cuts log latency for services that mostly read and whose working set fits in it."""
    working, memory = rng.lognormal(1.8, 1, rows), 2.0 ** rng.integers(1, 6, rows)
    reads, load = rng.beta(4, 2, rows), rng.beta(2, 3, rows)
    counters = np.exp(0.7 * correlated(rng, rows, 18, 0.7))
    hits = reads * np.minimum(1, memory / working) ** 0.7
    control = 3 + 0.25 * np.log(working) - np.log(1 - 0.9 * load) + 0.3 * np.log(counters[:, 4])
    effect = np.log(1 - 0.8 * hits) + 0.2 * (1 - reads)
    features = np.column_stack([working, memory, reads, load, counters])
    return World(features, control, effect, 0.2, 0.35 * rng.standard_t(4, rows))


def _apprenticeship(rng: Generator, rows: int) -> World:
    """Young low earners take up apprenticeships, which pay most to those with little schooling."""
    age, school = rng.integers(18, 56, rows), rng.integers(8, 19, rows)
    x = correlated(rng, rows, 12, 0.35)
    earned = (rng.random(rows) > 0.25) * np.exp(2.8 + 0.07 * (school - 12) + 0.5 * x[:, 0])
    control = 8 + 0.55 * earned + 0.8 * (school - 12) + 5 - (age - 45) ** 2 / 120 + x[:, 3]
    effect = 0.7 * np.maximum(13 - school, 0) + 4 * np.exp((18 - age) / 12) + 2.5 * (earned == 0)
    chance = 0.04 + 0.9 * sigmoid(1 - 0.06 * earned - 0.06 * (age - 25) + 0.4 * x[:, 3])
    features = np.column_stack([age, school, earned, x[:, 1:]])
    return World(features, control, effect, chance, 8 * (rng.lognormal(-0.18, 0.6, rows) - 1))


def _gene_panel(rng: Generator, rows: int) -> World:
    """A drug's response adds up over many linked variants, and one recessive variant blunts it."""
    cut = np.linspace(0, 1.1, 46)
    alleles = np.sum([1.0 * (correlated(rng, rows, 46, 0.6) > cut) for _ in range(2)], axis=0)
    weight, age = rng.normal(80, 13, rows), rng.uniform(30, 80, rows)
    place = np.arange(46)
    control = 0.2 * alleles @ np.sin(place**2) + 0.03 * age + 0.015 * weight
    effect = 0.8 + 0.17 * alleles[:, ::2] @ np.cos(2.4 * place[:23]) - 0.7 * (alleles[:, 7] == 2)
    features = np.column_stack([alleles, weight, age])
    return World(features, control, effect, 2 / 3, rng.normal(0, 1, rows))


def _speed_cameras(rng: Generator, rows: int) -> World:
    """Cameras go up on dangerous roads, and cut crashes in proportion where drivers speed."""
    traffic, limit = rng.lognormal(2, 0.6, rows), rng.choice([30, 50, 70, 90], rows)
    speed, junctions = limit * rng.normal(1.04, 0.12, rows), rng.poisson(2.5, rows)
    x = correlated(rng, rows, 7, 0.2)
    control = traffic**0.7 * (speed / limit) ** 2 * np.exp(0.1 * junctions + 0.2 * x[:, 0])
    effect = control * (np.minimum(1, limit / speed) ** 3 - 1 + 0.02 * junctions)
    chance = 0.04 + 0.9 * sigmoid(1.4 * np.log(control / 8) + 0.4 * x[:, 1])
    features = np.column_stack([traffic, limit, speed, junctions, x])
    return World(features, control, effect, chance, rng.poisson(control) - control)


def _loan_holiday(rng: Generator, rows: int) -> World:
    """A payment holiday averts default after a shock, but adds to it among the deep in debt."""
    x = correlated(rng, rows, 20, 0.45)
    debt, late = sigmoid(x[:, 0] - 0.4), rng.poisson(0.7, rows)
    unscored, shock = rng.random(rows) < 0.18, rng.random(rows) < 0.35
    rating = np.where(unscored, -0.6, x[:, 5])
    odds = -1.8 + 2 * (debt - 0.4) + 0.45 * late - 0.6 * rating + 1.1 * shock
    shift = -1.3 * shock * (debt < 0.6) + 0.5 * (debt >= 0.6) - 0.4 * unscored
    chance = 0.04 + 0.9 * sigmoid(-1.2 + 1.3 * shock + 0.4 * late + 0.4 * x[:, 9])
    score = np.where(unscored, np.nan, np.round(660 + 55 * rating))
    features = np.column_stack([debt, late, shock, score, x[:, 6:]])
    return World(features, sigmoid(odds), sigmoid(odds + shift) - sigmoid(odds), chance, None)


def _light_therapy(rng: Generator, rows: int) -> World:
    """Bright light moves sleep earlier or later, by its hour on the sleeper's own body clock."""
    hour, midsleep = rng.uniform(0, 24, rows), rng.normal(4, 1.4, rows)
    age, x = rng.integers(18, 75, rows), rng.normal(size=(rows, 4))
    phase = 2 * np.pi * (hour - midsleep) / 24
    control = 0.6 * (midsleep - 4) - 0.015 * (age - 45) + 0.3 * np.abs(x[:, 0])
    effect = -(1.4 * np.sin(phase) + 0.6 * np.sin(2 * phase)) * (1.5 - age / 90)
    features = np.column_stack([hour, midsleep, age, x])
    return World(features, control, effect, 0.5, rng.laplace(0, 0.55, rows))


def _ore_reagent(rng: Generator, rows: int) -> World:
    """Mill operators dose a reagent by eye; it depends on minerals seen only through a spectrum."""
    bands = np.linspace(0, 1, 36)
    peaks = np.exp(-(((bands - np.array([[0.15], [0.4], [0.55], [0.85]])) / 0.12) ** 2))
    x = rng.dirichlet([2, 2, 3, 1.5], rows) @ peaks + rng.normal(0, 0.03, (rows, 36))
    sulphide, oxide, quartz, clay = (x @ peaks.T / peaks.sum(axis=1)).T
    control = 70 + 35 * sulphide - 40 * clay + 12 * quartz
    effect = 1 + 9 * (oxide - sulphide) - 12 * oxide * clay
    chance = 0.05 + 0.9 * sigmoid(8 * (oxide - 0.3) + 7 * (clay - 0.15))
    return World(x, control, effect, chance, 2.5 * (np.euler_gamma - rng.gumbel(size=rows)))


def _parcel_lockers(rng: Generator, rows: int) -> World:
    """Offering a locker rescues first deliveries to people who are out and live close to one."""
    east, north = rng.uniform(-5, 5, (2, rows))
    lockers = [(-3, 2.5), (0, 0), (3, 3), (2.5, -3), (-2.5, -2.5)]
    walk = np.min([np.hypot(east - a, north - b) for a, b in lockers], axis=0)
    kilos, day = rng.lognormal(0.5, 0.9, rows), rng.integers(0, 7, rows)
    x = rng.normal(size=(rows, 2))
    control = sigmoid(-0.1 + 1.2 * (day >= 5) + 0.7 * x[:, 0] + 0.1 * east)
    effect = 0.9 * (1 - control) * sigmoid(2.5 * (1.9 - walk)) * (kilos < 6)
    return World(np.column_stack([east, north, kilos, day, x]), control, effect, 0.6, None)


def _dairy_feed(rng: Generator, rows: int) -> World:
    """Each of 24 herds has its own taste for a feed additive, and its own response to it."""
    herd, days = rng.integers(0, 24, rows), rng.integers(5, 306, rows)
    calvings, x = 1 + rng.poisson(1.4, rows), correlated(rng, rows, 8, 0.5)
    curve = (days / 55) ** 0.25 * np.exp(0.25 - days / 220)
    control = (32 + 3 * np.sin(herd**2) - 5 * (calvings == 1)) * curve + 1.5 * x[:, 0]
    effect = 1 + 1.7 * np.cos(2.1 * herd) + 3 * np.exp(-days / 70) - 0.6 * x[:, 1]
    chance = 0.05 + 0.9 * sigmoid(1.2 * np.sin(herd**2 + 0.5) + (150 - days) / 130)
    x[:, 5:][rng.random((rows, 3)) < 0.25] = np.nan
    table = pd.DataFrame(x).add_prefix("test_").assign(days=days, calvings=calvings)
    table["herd"] = [f"herd {number}" for number in herd]
    return World(table, control, effect, chance, rng.normal(0, 0.11 * control))


def _twisted_saddle(rng: Generator, rows: int) -> World:
    """The effect is a saddle over two oblique directions, on top of an additive baseline."""
    x = rng.uniform(-1.7, 1.7, (rows, 12))
    u, v = x[:, :4] @ [0.6, 0.5, -0.5, 0.4], x[:, 2:6] @ [0.4, 0.5, 0.6, -0.5]
    control = np.sin(2 * x[:, 0]) + 0.6 * x[:, 6] + 0.4 * x[:, 7] ** 2
    effect = 0.3 + 0.9 * u * v + 0.3 * u
    chance = 0.05 + 0.9 * sigmoid(0.8 * x[:, 6] + 0.7 * x[:, 0] * x[:, 7])
    return World(x, control, effect, chance, rng.logistic(0, 0.5, rows))


def _quorum(rng: Generator, rows: int) -> World:
    """Treatment works once four of seven switches are on, unless a veto switch is on too."""
    x = (correlated(rng, rows, 28, 0.25) > 0).astype(float)
    control = x[:, 4:16] @ np.linspace(0.8, -0.5, 12) + x[:, 0] * x[:, 20]
    effect = 1.7 * (x[:, :14:2].sum(axis=1) >= 4) * (1 - x[:, 17]) - 0.3
    return World(x, control, effect, 0.4, rng.exponential(0.9, rows) - 0.9)


def _faint_tilt(rng: Generator, rows: int) -> World:
    """A slight linear effect sits under a large rippled baseline, with rare gross errors."""
    x = correlated(rng, rows, 5, -0.4)
    control = 2 * np.sin(x[:, 0] * x[:, 1]) + np.logaddexp(0, 2 * x[:, 2]) + np.round(x[:, 3])
    effect = 0.5 + 0.3 * x[:, 1] - 0.2 * x[:, 2]
    noise = rng.normal(0, np.where(rng.random(rows) < 0.04, 3.5, 0.6))
    return World(x, control, effect, 0.5, noise)


CONFIRMATION_SURFACES: dict[str, Surface] = {
    "nitrogen-plots": _nitrogen_plots,
    "attic-insulation": _attic_insulation,
    "door-knock": _door_knock,
    "seedling-shelters": _seedling_shelters,
    "query-cache": _query_cache,
    "apprenticeship": _apprenticeship,
    "gene-panel": _gene_panel,
    "speed-cameras": _speed_cameras,
    "loan-holiday": _loan_holiday,
    "light-therapy": _light_therapy,
    "ore-reagent": _ore_reagent,
    "parcel-lockers": _parcel_lockers,
    "dairy-feed": _dairy_feed,
    "twisted-saddle": _twisted_saddle,
    "quorum": _quorum,
    "faint-tilt": _faint_tilt,
}
"""Written after `auto` was frozen, without sight of it. Tuning a method on these spoils them."""
