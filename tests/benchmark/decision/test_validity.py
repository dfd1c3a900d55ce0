"""Error rates over simulated experiments, through the pipeline that `compare` runs."""

from collections import Counter
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest

from baselines.errors import InputError
from benchmark.decision.analysis import Analysis
from benchmark.decision.experiment import Roles, read_experiment
from benchmark.decision.findings import gather_findings
from benchmark.decision.groups import Groups
from benchmark.decision.guards import check_experiment
from benchmark.decision.policy import Economics, Policy
from benchmark.decision.roster import RIVALS
from benchmark.registry import Entry
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store


class LinePerArm:
    """Cheap, overfitted, and wrong under curved confounding: a hard case for honest inference."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, X, *, treatment, outcome, propensity=None):
        design = np.column_stack([np.ones(len(X)), X])
        fits = [np.linalg.lstsq(design[treatment == t], outcome[treatment == t])[0] for t in (0, 1)]
        self.weights_ = fits[1] - fits[0]

    def predict(self, X):
        return self.weights_[0] + X.to_numpy() @ self.weights_[1:]


def features(rng, rows):
    return np.column_stack([rng.normal(size=(rows, 4)), rng.integers(0, 2, rows)])


# Each world gives features, arms, each arm's expected outcome, noise and the roles' options.
def trial(rng, rows=1000):
    x = features(rng, rows)
    base = x[:, 0] + np.sin(2 * x[:, 1])
    noise = rng.normal(size=rows) * (0.5 + np.abs(x[:, 2]))
    return x, rng.integers(0, 2, rows), base[:, None] + [0, 0.5], noise, {}


def rare_outcome_three_arms(rng, rows=3000):
    x = features(rng, rows)
    chance = 0.12 * expit(2 * x[:, [0]] - 1) + [0, 0.02, 0.02]
    return x, rng.choice(3, rows, p=[0.2, 0.4, 0.4]), chance, None, {}


def heavy_tails_small_control(rng, rows=1000):
    x = features(rng, rows)
    noise = np.exp(x[:, 0] / 2) * (rng.lognormal(0, 1.2, rows) - np.exp(0.72))
    return x, (rng.random(rows) < 0.9).astype(int), x[:, [0]] + [0, 1], noise, {}


def strongly_confounded(rng, rows=1500):
    """Those who would do well anyway are far more often treated, by a curved rule."""
    x = rng.uniform(size=(rows, 5))
    base = np.sin(np.pi * x[:, 0] * x[:, 1]) + 2 * (x[:, 2] - 0.5) ** 2 + x[:, 3]
    t = (rng.random(rows) < expit(4 * (base - 1.2)).clip(0.03, 0.97)).astype(int)
    return x, t, 3 * base[:, None] + [0, 1], rng.normal(size=rows), {"observational": True}


def confounded_and_varied(rng, rows=1500):
    x = features(rng, rows)
    t = rng.random(rows) < expit(0.8 * x[:, 0] - 0.5 * x[:, 1] + 0.3 * (x[:, 2] ** 2 - 1))
    base = 2 * x[:, 0] - x[:, 1] + 0.7 * x[:, 2] ** 2 + 0.5 * x[:, 0] * x[:, 4]
    means = base[:, None] + np.outer(1 + 0.5 * x[:, 0] + 0.5 * x[:, 3], [0, 1])
    return x, t.astype(int), means, rng.normal(size=rows), {"observational": True}


def schools(rng, count=40):
    school = np.repeat(np.arange(count), rng.integers(10, 50, count))
    x = features(rng, len(school))
    x[:, :2] = rng.normal(size=(count, 2))[school]
    noise = 0.7 * rng.normal(size=count)[school] + rng.normal(size=len(school))
    t = (rng.permutation(count) % 2)[school]
    return x, t, (x[:, [0]] + x[:, [2]]) / 2 + [0, 0.5], noise, {"cluster": school}


WORLDS = [
    trial,
    rare_outcome_three_arms,
    heavy_tails_small_control,
    strongly_confounded,
    confounded_and_varied,
    schools,
]


def simulate(world, seed):
    """Return which of one experiment's claims were wrong, or None if a guard stopped it."""
    rng = np.random.default_rng([WORLDS.index(world), seed])
    x, t, means, noise, options = world(rng)
    expected = means[np.arange(len(t)), t]
    y = rng.random(len(t)) < expected if noise is None else expected + noise
    frame = pd.DataFrame(x).add_prefix("x").assign(t=t, y=y.astype(float))
    if "cluster" in options:
        frame["school"], options = options["cluster"], {"cluster": "school"}
    experiment = read_experiment(frame, Roles("t", "y", **options))
    effects = means[:, 1:] - means[:, :1]
    # At a cost near the average effect, noise alone sways many of the model's decisions.
    economics = Economics.of(experiment.arms, effects.mean(), None, None)
    try:
        analysis = Analysis(experiment, {"lines": Entry(LinePerArm, "lines"), **RIVALS}, seed)
    except InputError:
        return None
    with (
        TemporaryDirectory() as folder,
        Store(folder, "compare") as store,
        Runner(store, jobs=1, quiet=True) as runner,
    ):
        analysis.run(runner)
    findings = gather_findings(analysis, economics)

    def missed(interval, truth):
        return not interval["low"] - 1e-9 <= truth <= interval["high"] + 1e-9

    policy = Policy(analysis.contest.chosen(), analysis.scores, economics)
    profits = (means - means[:, :1] - economics.costs)[policy.rows]
    profit, best = (policy.assignment * profits).sum(axis=1).mean(), profits.mean(axis=0)[1:].max()
    gain = findings["policy"]["gain"]
    wrong = {
        "average effect": missed(findings["arms"]["1"]["ate"], effects[:, 0].mean()),
        "gain over everyone": missed(gain["over_everyone"], profit - best),
        "gain over random": missed(gain["over_random"], profit - policy.share * best),
        "gain over nobody": missed(gain["over_nobody"], profit),
    }
    detected = any(arm["heterogeneity"]["detected"] for arm in findings["arms"].values())
    if np.ptp(effects) < 1e-9:
        wrong["false heterogeneity"] = detected
        wrong["false targeting"] = findings["policy"]["targeting_helps"]
    else:
        wrong["missed heterogeneity"] = not detected
    return wrong


def check_error_rates(world, runs):
    outcomes = [wrong for seed in range(runs) if (wrong := simulate(world, seed)) is not None]
    counts = Counter()
    for wrong in outcomes:
        counts.update({claim: int(is_wrong) for claim, is_wrong in wrong.items()})
    print(f"{world.__name__}: {len(outcomes)} of {runs} runs went ahead; wrong: {dict(counts)}")
    assert binomtest(runs - len(outcomes), runs, 0.01, "greater").pvalue > 0.01
    for claim, count in counts.items():
        assert binomtest(count, len(outcomes), 0.05, "greater").pvalue > 0.01, claim


@pytest.mark.parametrize("world", [trial, strongly_confounded])
def test_error_rates_quickly(world):
    check_error_rates(world, 20)


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_error_rates(world):
    check_error_rates(world, 400)


def is_stopped(seed):
    """Guard a clean trial of random size and split, with skewed, rare and related features."""
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([400, 1500, 6000]))
    shares = [[0.5, 0.5], [0.1, 0.9], [0.2, 0.3, 0.5]][seed % 3]
    shared = rng.normal(size=(rows, 1))
    frame = pd.DataFrame(shared + rng.normal(size=(rows, 6))).add_prefix("x")
    frame = frame.assign(
        spend=rng.lognormal(0, 2, rows) * (rng.random(rows) < 0.05),
        rare=rng.random(rows) < 0.01,
        age=np.where(rng.random(rows) < 0.1, np.nan, rng.integers(18, 90, rows)),
        city=[f"city {n}" for n in rng.zipf(1.5, rows).clip(max=80)],
        household_id=rng.integers(0, rows // 2, rows),
        t=rng.choice(len(shares), rows, p=shares),
        y=rng.normal(size=rows),
    )
    experiment = read_experiment(frame, Roles("t", "y"))
    groups = {name: Groups.of(column) for name, column in experiment.data.features.items()}
    try:
        check_experiment(experiment, groups)
    except InputError:
        return True
    return False


@pytest.mark.parametrize("runs", [60, pytest.param(2000, marks=pytest.mark.slow)])
def test_a_clean_trial_is_seldom_stopped(runs):
    stopped = sum(map(is_stopped, range(runs)))
    print(f"stopped {stopped} of {runs}")
    assert stopped <= max(0.01 * runs, 1)
