"""`compare` and `evaluate` as commands, on two workers, with the memory of all their processes."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv

from tests.speed.timing import note, peak_gigabytes
from tests.support import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs proportional set sizes")


def write_experiment(path, rows=1_000_000):
    """Write 50 columns: numbers with gaps, counts, text, a treatment and a binary outcome."""
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=rows).round(4) for n in range(35)}
    columns |= {f"count{n}": rng.poisson(5, rows) for n in range(8)}
    labels = pd.array([f"level {n}" for n in range(12)], "str")
    columns |= {f"label{n}": labels.take(rng.integers(0, 12, rows)) for n in range(5)}
    columns["x0"][rng.random(rows) < 0.1] = np.nan
    t = rng.integers(0, 2, rows)
    logit = (
        -2
        + columns["x1"] / 2
        + t * (0.1 + 0.3 * columns["x2"] + 0.2 * columns["x3"] * columns["x4"])
    )
    y = (rng.logistic(size=rows) < logit).astype(int)
    csv.write_csv(pa.Table.from_pandas(pd.DataFrame({**columns, "t": t, "y": y})), path)
    return path


def measure(benchmark, out, *arguments):
    command = [*COMMAND, *arguments, "--jobs", 2, "--out", out]
    peak = benchmark.pedantic(peak_gigabytes, (command,), rounds=1)
    note(benchmark, seconds=benchmark.stats["median"], gigabytes=peak)
    return benchmark.stats["median"], peak, json.loads((out / "summary.json").read_text())


@pytest.fixture(scope="module")
def million_rows(tmp_path_factory):
    return write_experiment(tmp_path_factory.mktemp("compare") / "experiment.csv")


def test_hillstrom_takes_a_minute(benchmark, tmp_path):
    file = Path(os.environ.get("RUAD_BENCHMARK_DATA", ""), "hillstrom", "hillstrom.csv")
    if not file.exists():
        pytest.skip("RUAD_BENCHMARK_DATA does not name a folder with hillstrom/hillstrom.csv")
    roles = "--treatment", "segment", "--outcome", "visit", "--exclude", "conversion,spend"
    seconds, _, summary = measure(benchmark, tmp_path, "compare", file, *roles)
    assert summary["arms"]["Womens E-Mail"]["heterogeneity"]["detected"]
    assert seconds <= 60


@pytest.mark.parametrize("command", ["compare", "evaluate --score x2"])
def test_a_million_rows_take_10_minutes_and_4_gigabytes(benchmark, million_rows, command, tmp_path):
    roles = "--treatment", "t", "--outcome", "y"
    seconds, peak, summary = measure(benchmark, tmp_path, *command.split(), million_rows, *roles)
    assert summary["policy"]["targeting_helps"]
    assert seconds <= 600
    assert peak <= 4
