import numpy as np
import pandas as pd
import pytest

from baselines.errors import InputError
from benchmark.tables.columns import (
    check_labels,
    find_column,
    read_arms,
    read_flags,
    read_numbers,
)


def series(values):
    return pd.Series(values, name="c")


def test_a_column_is_found_whatever_its_case_and_spaces():
    frame = pd.DataFrame(columns=["Total Spend", "a", "A"])
    assert find_column(frame, " total  spend", "--outcome") == "Total Spend"
    assert find_column(frame, "A", "--outcome") == "A"
    with pytest.raises(InputError, match="could mean any"):
        find_column(frame, "a ", "--outcome")
    with pytest.raises(InputError, match=r"--outcome column 'spent'.*'Total Spend'"):
        find_column(frame, "spent", "--outcome")


@pytest.mark.parametrize(
    ("treated", "control", "labels"),
    [
        (1, 0, ["0", "1"]),
        (1.0, 0.0, ["0", "1"]),
        (0.2, 0.0, ["0", "0.2"]),
        (True, False, ["False", "True"]),
        ("TRUE", "FALSE", None),
        ("Y", "N", None),
        ("yes", "no", None),
        ("T", "C", None),
        ("T", "F", None),
        ("Treatment", "Control", None),
        ("banner", "hold-out", None),
        ("banner", "control_group", None),
        ("Mens E-Mail", "No E-Mail", None),
        ("10% off", "None", None),
    ],
)
def test_conventional_labels_need_no_control(treated, control, labels):
    arms = read_arms(series([treated, control, None, treated, control]), None)
    assert list(arms.codes) == [1, 0, -1, 1, 0]
    assert arms.labels == (labels or [control, treated])


@pytest.mark.parametrize(
    "labels",
    [
        ["blue", "green"],
        ["A", "B"],
        [1, 2],
        [-1, 0, 1],
        ["control", "holdout"],
        ["no fee", "fee"],
        ["yes", "no", "None"],
    ],
)
def test_sort_order_never_picks_the_control(labels):
    with pytest.raises(InputError, match="--control") as error:
        read_arms(series(labels * 3), None)
    assert all(repr(str(label)) in str(error.value) for label in labels)


def test_a_named_control_is_matched_loosely_and_spelled_as_in_the_file():
    arms = read_arms(series(["Green", "blue", "red", "green ", "Green"]), " GREEN")
    assert arms.labels == ["Green", "blue", "red"]
    assert list(arms.codes) == [0, 1, 2, 0, 0]
    assert read_arms(series([10, 2, 1]), "1.0").labels == ["1", "2", "10"]
    with pytest.raises(InputError, match=r"'pink' is not in 'c': 'blue', 'green'"):
        read_arms(series(["blue", "green"]), "pink")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0.01, 1.2, 0.9, 0.05], "looks continuous"),
        (np.arange(500) % 50, "looks continuous"),
        ([f"arm {n}" for n in range(21)], "limit is 20 arms"),
        ([1, 1, None], "holds only '1'"),
        ([None, None], "is empty"),
    ],
)
def test_a_column_that_is_no_set_of_arms_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        read_arms(series(values), None)


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, None],
        ["Yes", " no", "NA"],
        [True, False, None],
        ["1", "FALSE", ""],
        ["1.0", "0", "-"],
    ],
)
def test_a_missing_value_is_never_read_as_zero(values):
    for read in (read_numbers, read_flags):
        np.testing.assert_array_equal(read(series(values), "outcome"), [1, 0, np.nan])


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (read_numbers, ["1.5", "2", "12o", "x"], r"'12o' in data row 3 \(and 1 more\)"),
        (read_numbers, ["yes", "maybe", "no"], "'maybe' in data row 2"),
        (read_numbers, [1, np.inf], "'inf' in data row 2"),
        (read_numbers, ["$1", "€2"], "mixes currencies"),
        (read_numbers, pd.to_datetime(["2024-01-01"]), "holds dates"),
        (read_flags, [0, 1, 2], "'2' in data row 3"),
    ],
)
def test_a_stray_value_is_named_with_its_row(read, values, message):
    with pytest.raises(InputError, match=f"The outcome column 'c' .*{message}"):
        read(series(values), "outcome")


def test_features_that_would_silently_become_labels_are_refused():
    amounts = [f"{n}.5" for n in range(50)]
    with pytest.raises(InputError, match=r"'c' holds 'oops' in data row 51.*--exclude"):
        check_labels(series([*amounts, "oops"]))
    with pytest.raises(InputError, match="'01/02/2024' may have the day or the month first"):
        check_labels(series(["01/02/2024", "03/04/2024"]))
    with pytest.raises(InputError, match="'2024-02-30' in data row 29"):
        check_labels(series([f"2024-02-{day:02}" for day in range(2, 31)]))
    for labels in (["1", "2", "3+"], [*(f"0{n}" for n in range(100, 150)), "N1 9GU"]):
        check_labels(series(labels))
