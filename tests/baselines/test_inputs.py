"""Every kind of X means the same to a method."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from benchmark import InputError, UpliftEstimator, load_model, make, save_model

ROWS = 400
RNG = np.random.default_rng(0)
COLUMNS = {
    "a": RNG.normal(size=ROWS).tolist(),
    "b": [None, *RNG.integers(0, 5, ROWS - 1).tolist()],
    "city": RNG.choice(["Lima", "Oslo"], ROWS).tolist(),
    "day": [date(2024, 1, 1) + timedelta(day) for day in range(ROWS)],
}
PANDAS = pd.DataFrame(COLUMNS).astype({"day": "datetime64[us]"})
T = np.arange(ROWS) % 2
Y = T * (PANDAS.a + np.arange(ROWS) / 100)


def fitted(X, name="hist-forest"):
    return make(name, **{"hist-forest": {"trees": 8}}.get(name, {})).fit(X, treatment=T, outcome=Y)


@pytest.mark.parametrize("name", ["hist-forest", "s-nn", "co-training"])
@pytest.mark.parametrize("frame", [pl.DataFrame, pl.LazyFrame, pa.table, pd.DataFrame])
def test_any_librarys_frame_is_matched_by_name(frame, name, tmp_path):
    expected, model = fitted(PANDAS, name).predict(PANDAS), fitted(frame(COLUMNS), name)
    save_model(model, tmp_path)
    backwards = frame(dict(reversed(COLUMNS.items())))
    for each in (model, load_model(tmp_path)):
        assert_array_equal(each.predict(backwards), expected)
        with pytest.raises(InputError, match="absent: 'a'"):
            each.predict(
                frame({key.replace("a", "z", key == "a"): COLUMNS[key] for key in COLUMNS})
            )


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_is_its_dense_twin(kind):
    dense = np.column_stack([PANDAS.a.clip(0), PANDAS.b == 1])
    assert_array_equal(fitted(kind(dense)).predict(kind(dense)), fitted(dense).predict(dense))


def test_a_sparse_matrix_too_large_to_be_dense_is_refused():
    with pytest.raises(InputError, match="limit is 1,000,000,000 cells"):
        fitted(sparse.csr_array((ROWS, 10**7)))


@pytest.mark.parametrize("shape", [(ROWS, 2), (2 * ROWS,), (ROWS - 1,), ()])
def test_a_prediction_of_the_wrong_length_is_an_error(shape):
    class Wrong(UpliftEstimator):
        def _fit(self, data):
            pass

        def _predict(self, features):
            return np.zeros(shape)

    with pytest.raises(InputError, match=rf"not \({ROWS},\)"):
        Wrong().fit(PANDAS, treatment=T, outcome=Y).predict(PANDAS)
