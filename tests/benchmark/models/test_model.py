import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from baselines.errors import InputError


def test_each_arm_gets_its_own_estimators_predictions(customers, forests, one_arm, two_arms):
    expected = np.column_stack([forest.predict(customers) for forest in forests])
    assert_array_equal(one_arm.predict(customers), expected[:, 0], strict=True)
    assert_array_equal(two_arms.predict(customers), expected, strict=True)
    assert_array_equal(two_arms.predict(customers.to_numpy()), expected)
    assert two_arms.predict(customers[:0]).shape == (0, 2)


def test_the_best_arm_must_clear_its_threshold(customers, one_arm, two_arms):
    uplift = np.array([[0.4, -1], [0.5, 0], [0.6, 0.2], [0.9, 0.2], [-1, -1]])
    assert list(two_arms.choose(uplift)) == ["none", "none", "=call", "mail", "none"]
    assert_array_equal(one_arm.best_arm(customers) == "mail", one_arm.predict(customers) > 0)


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows[rows.columns[::-1]].assign(extra=1),
        lambda rows: rows.rename(columns=lambda name: f" {name.upper()}"),
        lambda rows: rows.set_axis([7] * len(rows)),
        lambda rows: rows.assign(city=" " + rows.city.str.upper()),
        lambda rows: rows.assign(city=rows.city.astype("category")),
        lambda rows: rows.assign(member=rows.member == "yes"),
        lambda rows: rows.assign(Spend=rows.Spend.map(str).str.replace(".", ",")),
        lambda rows: rows.assign(joined=rows.joined.dt.strftime("%d/%m/%Y")),
    ],
)
def test_rows_that_only_look_different_get_the_same_predictions(customers, one_arm, change):
    assert_array_equal(one_arm.predict(change(customers)), one_arm.predict(customers))


def test_labels_that_another_tool_made_numbers_keep_their_meaning(customers, one_arm):
    rows = customers[customers.zip != "N1"]
    assert_array_equal(one_arm.predict(rows.astype({"zip": float})), one_arm.predict(rows))


@pytest.mark.parametrize("name", ["Spend", "city", "joined"])
def test_a_column_of_gaps_keeps_its_training_type(customers, forests, one_arm, name):
    gaps = customers.assign(**{name: customers[name].where(np.zeros(len(customers), bool))})
    for gap in (np.nan, None, "NA"):
        assert_array_equal(one_arm.predict(gaps.assign(**{name: gap})), forests[0].predict(gaps))


def test_every_new_label_is_treated_alike(customers, one_arm):
    first, second = (one_arm.predict(customers.assign(city=city)) for city in ("Rome", "Lima"))
    assert np.isfinite(first).all()
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="city"), "absent: 'city'"),
        (lambda rows: rows.assign(Spend=["1", "lots"]), "'Spend' holds 'lots' in data row 2"),
        (lambda rows: rows.assign(joined=["2024-01-01", "soon"]), "'soon' in data row 2"),
        (lambda rows: rows.assign(joined="01/02/2024"), "day or the month"),
        (lambda rows: rows.assign(Spend=pd.Timestamp(2024, 1, 1)), "holds dates now"),
        (lambda rows: np.zeros((2, 3)), "3 features; the model has 5"),
    ],
)
def test_rows_that_cannot_be_scored_are_refused_by_name(customers, one_arm, change, message):
    with pytest.raises(InputError, match=message):
        one_arm.predict(change(customers[:2]))
