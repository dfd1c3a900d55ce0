"""Reading and scoring a million rows of 50 columns, in a process of their own."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import csv

from benchmark import make, save_model
from benchmark.models.saving import UpliftModel

ROWS = 1_000_000
# VmHWM starts afresh with the program; ru_maxrss would inherit the peak of this test's process.
PEAK = (
    "import atexit, re; atexit.register(lambda: "
    "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]))"
)
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")


@pytest.fixture(scope="module")
def customers(tmp_path_factory):
    rng = np.random.default_rng(0)
    columns = {f"x{n}": rng.normal(size=ROWS).round(4) for n in range(35)}
    columns |= {f"count{n}": rng.poisson(5, ROWS) for n in range(9)}
    labels = pd.array([f"level {n}" for n in range(12)], "str")
    columns |= {f"label{n}": labels.take(rng.integers(0, 12, ROWS)) for n in range(5)}
    columns["x0"][rng.random(ROWS) < 0.1] = np.nan
    frame = pd.DataFrame({"id": np.arange(ROWS), **columns})
    path = tmp_path_factory.mktemp("score") / "customers.csv"
    csv.write_csv(pa.Table.from_pandas(frame), path)
    return path, frame.iloc[:20_000, 1:].copy()


def measure(benchmark, program, *arguments):
    command = [sys.executable, "-c", f"{PEAK}\n{program}", *map(str, arguments)]
    output = benchmark.pedantic(subprocess.check_output, (command,), rounds=1)
    benchmark.extra_info["peak_bytes"] = peak = int(output.split()[-1]) * 1024
    return benchmark.stats["median"], peak


@pytest.mark.parametrize("method", ["hist-forest", "t-learner", "dr-learner", "ruad"])
def test_score_takes_15_seconds_and_1_gigabyte(benchmark, customers, method, tmp_path):
    path, rows = customers
    rng = np.random.default_rng(1)
    t = rng.integers(0, 2, len(rows))
    y = rows.x1 + t * (rows.x2 + rows.x3 * rows.x4) + rng.normal(size=len(rows))
    estimator = make(method).fit(rows, treatment=t, outcome=y)
    save_model(UpliftModel.build(method, "0", {"1": estimator}, rows), tmp_path)
    program = "from benchmark.cli import main; main()"
    seconds, peak = measure(
        benchmark, program, "score", tmp_path, path, "--out", tmp_path / "o.csv"
    )
    assert seconds <= 15
    assert peak <= 10**9


@pytest.mark.benchmark(group="reading")
@pytest.mark.parametrize(
    "reader",
    ["benchmark.tables.reading import read_table", "pandas import read_csv"],
    ids=["read_table", "pandas"],
)
def test_reading_takes_seconds(benchmark, customers, reader):
    program = f"import sys; from {reader} as read; read(sys.argv[1])"
    seconds, peak = measure(benchmark, program, customers[0])
    assert seconds <= 15
    assert peak <= 1.5 * 10**9
