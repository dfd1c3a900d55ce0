import numpy as np
import pandas as pd
import pytest

from benchmark import compare


@pytest.fixture
def trial():
    """Make a trial whose effect is 2 for members and -1 for the rest."""

    def make(rows=2000, seed=0, treated=0.5):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {
                "age": rng.normal(40, 10, rows),
                "member": rng.integers(0, 2, rows),
                "region": rng.choice(["north", "south", "west"], rows),
                "t": (rng.permutation(rows) < treated * rows).astype(int),
            }
        )
        effect = 3 * frame["member"] - 1
        return frame.assign(y=frame["age"] / 10 + frame["t"] * effect + rng.normal(size=rows))

    return make


@pytest.fixture
def run(tmp_path):
    """Call `compare` with the two rivals alone, unless told otherwise."""

    def call(data, **options):
        defaults = {"treatment": "t", "outcome": "y", "methods": [], "out": tmp_path / "run"}
        return compare(data, **(defaults | options), jobs=1, quiet=True)

    return call
