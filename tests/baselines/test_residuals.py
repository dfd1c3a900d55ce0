import numpy as np
import pytest
from lightgbm import Dataset

from baselines.residuals import cross_fitted

SETTINGS = {"objective": "l2", "verbosity": -1, "num_threads": 1, "feature_pre_filter": False}


@pytest.mark.parametrize(
    ("signal", "most"),
    [(lambda x: 0 * x[:, 0], 0.1), (lambda x: x.sum(axis=1), 0.2), (lambda x: x[:, 0] ** 2, 0.5)],
)
def test_the_signal_is_found_and_the_noise_is_not(signal, most):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(3000, 20)).astype(np.float32), rng.normal(size=3000)
    binned = Dataset(x, np.zeros(len(x)), params=SETTINGS).construct()
    folds = [np.arange(fold, len(x), 3) for fold in range(3)]
    error = cross_fitted(x, binned, 50 + signal(x) + noise, folds, SETTINGS) - 50 - signal(x)
    assert np.sqrt(np.mean(error**2)) < most
    assert abs(np.mean(error * noise)) < 0.02
