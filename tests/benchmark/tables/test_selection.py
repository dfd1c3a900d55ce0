import numpy as np
import pandas as pd
import pytest

from baselines.errors import InputError
from benchmark.tables.selection import (
    EXCLUDED,
    IDENTIFIER,
    SCATTERED,
    choose_features,
    choose_rows,
)

ROWS = 2000


def test_identifiers_and_constants_are_left_out_with_reasons():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "row": rng.permutation(ROWS) + 1000,
            "customerID": rng.choice(10**12, ROWS, replace=False),
            "household_id": np.arange(ROWS) // 4,
            "email": [f"{i}@example.org" for i in range(ROWS)],
            "street": [f"street {i // 2}" for i in range(ROWS)],
            "country": "NZ",
            "rate": 0.5,
            "blank": np.nan,
            "y": rng.normal(size=ROWS),
            "later": rng.normal(size=ROWS),
        }
    )
    chosen = choose_features(frame, {"y": "the outcome"}, exclude=["later"])
    assert chosen.features.shape == (ROWS, 0)
    assert chosen.left_out == {
        **dict.fromkeys(["row", "customerID", "household_id", "email"], IDENTIFIER),
        "street": SCATTERED,
        **dict.fromkeys(["country", "rate"], "the same in every row"),
        "blank": "empty",
        "y": "the outcome",
        "later": EXCLUDED,
    }


@pytest.mark.parametrize("name", ["userid", "CUSTOMERID", "Account No.", "policy_number"])
def test_long_numbers_are_identifiers_by_their_name(name):
    numbers = np.random.default_rng(0).choice(10**12, ROWS, replace=False)
    chosen = choose_features(pd.DataFrame({name: numbers, "paid": numbers}), {})
    assert chosen.left_out == {name: IDENTIFIER}


def test_measurements_stay_even_when_all_differ():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "income": np.sort(rng.choice(10**7, ROWS, replace=False)),
            "paid": rng.normal(size=ROWS),
            "price_index": rng.integers(80, 200, ROWS),
            "store_id": rng.integers(0, 12, ROWS),
            "joined": pd.date_range("2020-01-01", periods=ROWS),
            "city": rng.integers(0, 200, ROWS).astype(str),
            "ticked": np.where(rng.random(ROWS) < 0.3, "x", None),
        }
    )
    assert choose_features(frame, {}).left_out == {}


def test_a_row_is_counted_under_its_first_gap():
    chosen = choose_rows({"t": np.array([1, 0, 0, 0], bool), "y": np.array([1, 1, 1, 0], bool)})
    assert chosen.kept.tolist() == [False, False, False, True]
    assert chosen.left_out == {"no value in 't'": 1, "no value in 'y'": 2}
    with pytest.raises(InputError, match="No row has a value"):
        choose_rows({"y": np.ones(3, bool)})
