"""hist-forest beside econml's forest, and its memory at full size."""

import subprocess
import sys
from time import perf_counter

import numpy as np
import pytest

from baselines.encoding import FeatureEncoder
from benchmark import make
from benchmark.data.production import draw_production

ROWS = 50_000


@pytest.mark.filterwarnings("ignore")
def test_twenty_times_faster_than_econml_and_no_less_accurate(benchmark):
    from econml.dml import CausalForestDML

    data = draw_production(ROWS + 10_000, seed=0)
    train, test = data.take(slice(ROWS)), data.take(slice(ROWS, None))

    def fit():
        model = make("hist-forest")
        return model.fit(train.features, treatment=train.treatment, outcome=train.outcome)

    def root_pehe(uplift):
        return float(np.sqrt(np.mean((np.ravel(uplift) - test.true_effect) ** 2)))

    ours = root_pehe(benchmark.pedantic(fit, rounds=3).predict(test.features))
    # econml takes numbers only. Codes keep the 123 columns; one-hot columns would slow it down.
    encoder = FeatureEncoder().fit(train.features)
    matrix, new = (encoder.dense(rows.features, one_hot=False) for rows in (train, test))
    start = perf_counter()
    peer = CausalForestDML(discrete_treatment=True, random_state=0)
    peer.fit(train.outcome, train.treatment, X=matrix)
    seconds = perf_counter() - start
    theirs = root_pehe(peer.effect(new))
    benchmark.extra_info.update(root_pehe=ours, econml_root_pehe=theirs, econml_seconds=seconds)
    assert seconds >= 20 * benchmark.stats["median"]
    assert ours <= theirs


FULL_SIZE = """
import resource, psutil
from benchmark import make
from benchmark.data.production import draw_production
data = draw_production(2_200_000, seed=0)
before = psutil.Process().memory_info().rss
make("hist-forest").fit(data.features, treatment=data.treatment, outcome=data.outcome)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's unit")
def test_full_size_needs_about_two_gigabytes_beyond_the_input(benchmark):
    command = [sys.executable, "-c", FULL_SIZE]
    extra = int(benchmark.pedantic(subprocess.check_output, (command,), rounds=1))
    benchmark.extra_info["extra_bytes"] = extra
    assert extra <= 2.25 * 2**30
