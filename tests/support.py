"""Small builders that tests of several packages share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from baselines.data import UpliftData
from baselines.engine.batches import StackRows
from baselines.engine.preparation import prepare
from baselines.engine.stack import Stack
from benchmark import make

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "benchmark"]
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def command(*arguments, **options):
    arguments = [*COMMAND, *map(str, arguments)]
    return subprocess.run(arguments, capture_output=True, text=True, check=False, **options)


def confounded(rows=400, features=6, seed=0, binary=False):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    chance = 0.1 + 0.8 / (1 + np.exp(-2 * x[:, 1]))
    treatment = (rng.random(rows) < chance).astype(np.int8)
    effect = 1 + x[:, 0]
    outcome = x[:, 1] + treatment * effect + 0.3 * rng.normal(size=rows)
    outcome = (outcome > 0.5).astype(float) if binary else outcome
    frame = pd.DataFrame(x).rename(columns="x{}".format)
    return UpliftData(frame, treatment, outcome, chance, true_effect=effect)


def fit(name, data, **params):
    return make(name, **params).fit(
        data.features, treatment=data.treatment, outcome=data.outcome, propensity=data.propensity
    )


def untrained(name, rows=48, binary=False, **params):
    """A one-member net with random weights, ready to train, and a batch of its rows."""
    data = confounded(rows=200, binary=binary)
    estimator = make(name, **{"width": 8, "init_scale": 1.5, "batch_size": rows, **params})
    ready = prepare(data, data, 0, True)
    stack = Stack([estimator], ready.layout)
    source = StackRows(stack, [ready.train])
    network = estimator.network(stack)
    network.prepare(source)
    return network, source.take(torch.arange(rows)[None])


def array(tensor):
    """The only member's values, in double precision."""
    return tensor.detach().double().numpy()[0]


def metrics_without_times(folder):
    table = pd.read_csv(Path(folder) / "metrics.csv", dtype=str)
    return table[~table["metric"].str.endswith("_seconds")].reset_index(drop=True)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
