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


PRICES = [f"{100 + 7.13 * n:.2f}" for n in range(300)]
MOMENTS = [f"2024-03-{1 + n % 28:02} {n % 24:02}:{n % 59:02}" for n in range(300)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*PRICES, "about 4986.19"], "'about 4986.19' in data row 301"),
        ([*PRICES, *(f"ca. {price}" for price in PRICES[:90])], "'ca. 100.00' .*89 more"),
        ([*(str(n**3 + 5) for n in range(300)), "lots"], "'lots'"),
        ([*PRICES[:15] * 3001, "about 9.99"], "'about 9.99'"),
        ([*MOMENTS, "last week"], "'last week'.* a date"),
        ([*(f"${price}" for price in PRICES), "€5"], "mixes currencies"),
    ],
)
def test_a_stray_cell_does_not_turn_a_measurement_into_an_identifier(cells, message):
    frame = pd.DataFrame({"paid": cells})
    with pytest.raises(InputError, match=message):
        choose_features(frame, {})
    assert choose_features(frame, {}, ["paid"]).features.empty


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer", [*map(str, range(1000, 1300)), "TEST"]),
        ("user_id", [*(str(n**3) for n in range(300)), "A17"]),
        ("invoice", [f"{'C' * (n % 40 == 0)}{n**3}" for n in range(100, 400)]),
        ("phone", [f"555{'-' * (n % 3 == 0)}{n**3}" for n in range(100, 400)]),
    ],
)
def test_an_identifier_with_stray_cells_is_still_just_left_out(name, cells):
    assert choose_features(pd.DataFrame({name: cells}), {}).left_out == {name: "an identifier"}


def test_labels_that_often_look_like_numbers_stay_a_feature():
    versions = [f"2.{n}" for n in range(30)] + [f"2.{n}.1" for n in range(12)]
    assert not choose_features(pd.DataFrame({"version": versions * 15}), {}).left_out
