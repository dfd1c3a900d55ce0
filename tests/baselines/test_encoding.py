import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from baselines.encoding import MAX_LEVELS, FeatureEncoder
from benchmark import InputError, make


@given(st.integers(0, 999), st.floats(-1e9, 1e9), st.integers(3, 9000))
def test_numbers_are_standardised_as_scikit_learn_does(seed, offset, rows):
    rng = np.random.default_rng(seed)
    values = offset + rng.normal(size=(rows, 2)) * [1, 50]
    values[2:, 1][rng.random(rows - 2) < 0.2] = np.nan
    frame = pd.DataFrame(values, columns=["a", "b"])
    encoded = FeatureEncoder().fit(frame).dense(frame)
    assert_allclose(
        encoded[:, :2], np.nan_to_num(StandardScaler().fit_transform(values)), atol=1e-3
    )


def test_gaps_take_the_training_mean_and_are_flagged():
    encoder = FeatureEncoder().fit(pd.DataFrame({"a": [1.0, 3.0, np.nan]}))
    assert_array_equal(encoder.dense(pd.DataFrame({"a": [np.nan, 5.0]})), [[0, 1], [3, 0]])


def test_an_unseen_level_is_like_no_level_and_missing_is_one_of_its_own():
    encoder = FeatureEncoder().fit(pd.DataFrame({"g": ["a", "a", "a", "b", "b", None]}))
    encoded = encoder.dense(pd.DataFrame({"g": ["new", "b", None]}))
    assert_array_equal(encoded, [[0, 0, 0], [0, 1, 0], [0, 0, 1]])


def test_many_levels_are_capped():
    frame = pd.DataFrame({"id": [f"u{n}" for n in range(500)]})
    assert FeatureEncoder().fit(frame).dense(frame).shape == (500, MAX_LEVELS)


def test_column_types_that_mean_the_same_encode_the_same():
    plain = pd.DataFrame({"n": [1.0, 2.0, np.nan, 7.0], "f": [1.0, 0, 0, 1], "g": list("abba")})
    typed = pd.DataFrame(
        {
            "n": pd.array([1, 2, None, 7], "Int64"),
            "f": [True, False, False, True],
            "g": pd.Categorical(list("abba"), categories=["z", "b", "a"]),
        }
    )
    expected = FeatureEncoder().fit(plain).dense(plain)
    for frame in (typed, plain.astype(object)):
        assert_array_equal(FeatureEncoder().fit(frame).dense(frame), expected)
        assert_array_equal(FeatureEncoder().fit(plain).dense(frame), expected)


def test_dates_count_as_time():
    frame = pd.DataFrame({"day": pd.to_datetime(["2024-01-01", "2024-01-03"])})
    later = pd.DataFrame({"day": ["2024-01-05"]})
    assert FeatureEncoder().fit(frame).dense(later)[0, 0] == pytest.approx(3)


def test_text_in_a_numeric_feature_is_an_error_that_names_it():
    encoder = FeatureEncoder().fit(pd.DataFrame({"age": [1.0, 2.0]}))
    with pytest.raises(InputError, match="'age' held numbers"):
        encoder.dense(pd.DataFrame({"age": ["old"]}))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": ["blue", "green"] * 100}, "'blue', 'green'"),
        ({"treatment": [0.01, 1.2, 0.9, 0.05] * 50}, "looks continuous"),
        ({"treatment": [1] * 198 + [0] * 2}, "198 treated and 2 control"),
        ({"outcome": [np.nan] * 3 + [1.0] * 197}, "in 3 of 200 rows"),
        ({"outcome": [1.0] * 7}, "each of 200 rows"),
        ({"propensity": [1.5] * 200}, "outside 0 to 1"),
    ],
)
@pytest.mark.parametrize("method", ["s-nn", "t-learner"])
def test_bad_arguments_to_fit_are_named(method, change, message):
    arguments = {"treatment": [0, 1] * 100, "outcome": np.arange(200.0)} | change
    with pytest.raises(InputError, match=message):
        make(method).fit(np.ones((200, 2)), **arguments)


@pytest.mark.parametrize("wild", [[999_999_999_999], [-9999], [1e300, -1e300], [99_999] * 20])
@pytest.mark.parametrize("kind", ["normal", "flag", "mostly zero"])
def test_wild_cells_hardly_move_the_other_rows(kind, wild):
    rng = np.random.default_rng(0)
    values = rng.normal(size=8000)
    values = {"normal": values, "flag": values > 0, "mostly zero": (values - 0.5).clip(0)}[kind]
    clean, dirty = pd.DataFrame({"x": values * 1.0}), pd.DataFrame({"x": [*wild, *values * 1.0]})
    before, after = (FeatureEncoder().fit(frame).dense(clean) for frame in (clean, dirty))
    assert after.std() == pytest.approx(before.std(), rel=0.1)
    beyond = FeatureEncoder().fit(dirty).dense(dirty)
    assert not after.min() <= beyond[0, 0] <= after.max(), "a tree can still tell them apart"


@pytest.mark.parametrize("share", [0.02, 0.08])
def test_a_common_code_for_unknown_leaves_the_other_rows_apart(share):
    values = np.random.default_rng(0).normal(size=3000)
    frame = pd.DataFrame({"x": np.where(np.arange(3000) < share * 3000, -9999, values)})
    assert FeatureEncoder().fit(frame).dense(frame)[300:].std() > 0.5


def test_a_long_tail_is_not_wild():
    spend = np.random.default_rng(0).lognormal(0, 1.5, 20_000)
    encoded = FeatureEncoder().fit(frame := pd.DataFrame({"x": spend})).dense(frame)[:, 0]
    np.testing.assert_allclose(
        encoded, ((spend - spend.mean()) / spend.std()).clip(max=30), atol=1e-5
    )
