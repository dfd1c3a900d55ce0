"""Every metric, and Qini AUC beside scikit-uplift and causalml."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from benchmark import metrics
from tests.speed.timing import note, speed_up


def experiment(rows):
    rng = np.random.default_rng(rows)
    score, treatment = rng.normal(size=rows), rng.integers(2, size=rows)
    outcome = (rng.random(rows) < 0.2 + 0.1 * treatment * (score > 0)).astype(int)
    return {"outcome": outcome, "treatment": treatment, "score": score}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("rows", [1000, 1_000_000])
def test_qini_auc_is_twice_as_fast_as_the_peers(benchmark, rows):
    from causalml.metrics import qini_score
    from sklift.metrics import qini_auc_score

    data = experiment(rows)
    y, t, score = data.values()
    peers = {
        "sklift": partial(qini_auc_score, y, score, t),
        "causalml": partial(qini_score, pd.DataFrame({"y": y, "w": t, "model": score})),
    }
    assert speed_up(benchmark, partial(metrics.qini_auc, **data, normalize=True), peers, 5, 5) >= 2


@pytest.mark.parametrize("rows", [1000, 1_000_000])
@pytest.mark.parametrize("name", ["qini", "kendall", "autoc", "root_pehe", "ate_error"])
def test_a_metric_takes_under_half_a_second(benchmark, name, rows):
    data = experiment(rows)
    if name in ("root_pehe", "ate_error"):
        data = {"true_effect": data["outcome"], "score": data["score"]}
    benchmark.pedantic(getattr(metrics, name), kwargs=data, rounds=3)
    note(benchmark, seconds=benchmark.stats["min"])
    assert benchmark.stats["min"] < 0.5
