import numpy as np
import pandas as pd
import pytest

from benchmark import make
from benchmark.models.saving import UpliftModel


@pytest.fixture(scope="session")
def customers():
    rng = np.random.default_rng(0)
    rows = 1200
    return pd.DataFrame(
        {
            "Spend": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows).round(2)),
            "city": rng.choice(["Köln", "New York", "Oslo"], rows),
            "zip": rng.choice(["01234", "7", "N1"], rows),
            "member": rng.choice(["yes", "no"], rows),
            "joined": pd.Timestamp(2024, 1, 1) + pd.to_timedelta(rng.integers(0, 360, rows), "D"),
        }
    )


@pytest.fixture(scope="session")
def forests(customers):
    """Two fitted estimators, each of which depends on every feature."""
    rng = np.random.default_rng(1)
    effect = (
        customers.Spend.fillna(0)
        + (customers.city == "Köln")
        + (customers.zip == "01234")
        + (customers.member == "yes")
        + customers.joined.dt.month / 4
        - 3
    )
    t = rng.integers(0, 2, len(customers))
    return [
        make("hist-forest", trees=16).fit(customers, treatment=t, outcome=t * sign * effect)
        for sign in (1, -1)
    ]


@pytest.fixture(scope="session")
def one_arm(customers, forests):
    return UpliftModel.build("hist-forest", "none", {"mail": forests[0]}, customers)


@pytest.fixture(scope="session")
def two_arms(customers, forests):
    estimators = {"mail": forests[0], "=call": forests[1]}
    return UpliftModel.build("hist-forest", "none", estimators, customers, {"mail": 0.5})
