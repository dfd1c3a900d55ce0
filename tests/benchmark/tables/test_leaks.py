import numpy as np
import pandas as pd
import pytest

from baselines.errors import InputError
from benchmark.tables.leaks import check_leaks

ROWS = 3000
RNG = np.random.default_rng(0)
BOUGHT = RNG.random(ROWS) < 0.02
AMOUNT = RNG.lognormal(3, size=ROWS)
SPEND = AMOUNT * BOUGHT


@pytest.mark.parametrize(
    ("outcome", "column"),
    [
        (BOUGHT, SPEND),
        (SPEND, BOUGHT),
        (BOUGHT, ~BOUGHT),
        (BOUGHT + 1, SPEND),
        (BOUGHT, np.where(BOUGHT, AMOUNT, np.nan)),
        (BOUGHT, np.where(BOUGHT, RNG.choice(["hat", "coat"], ROWS), None)),
        (BOUGHT, pd.Series(pd.date_range("2024-01-01", periods=ROWS)).where(BOUGHT)),
        (AMOUNT, np.log(AMOUNT)),
        (AMOUNT, (-0.9 * AMOUNT).round(2)),
    ],
)
def test_a_column_that_restates_the_outcome_is_named(outcome, column):
    features = pd.DataFrame({"age": np.arange(ROWS) % 60, "later": column})
    with pytest.raises(InputError, match=r"off 'later' in every row.*--exclude \"id,later\""):
        check_leaks(features, outcome.astype(float), "y", ["id"])


def test_earlier_measurements_pass_however_well_they_predict():
    rng = np.random.default_rng(1)
    features = pd.DataFrame(
        {
            "last_year": AMOUNT + rng.normal(0, 0.1, ROWS),
            "has_account": BOUGHT | (rng.random(ROWS) < 0.01),
            "large": AMOUNT > 20,
            "town": rng.integers(0, 2000, ROWS).astype(str),
        }
    )
    for outcome in (BOUGHT, AMOUNT, SPEND):
        assert check_leaks(features, outcome.astype(float), "y", []) is None
