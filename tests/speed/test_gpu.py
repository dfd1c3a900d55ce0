"""A GPU beside one core of the same machine."""

from functools import partial

import pytest
import torch

from benchmark import make
from tests.speed.test_training import trials
from tests.speed.timing import note, speed_up

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

WORK = {
    "100-ihdp-trials": (lambda: trials("ihdp", 100), 30),
    "one-fit": (lambda: trials("production-synthetic", 1, 100_000), 2),
    "16-fits": (lambda: trials("production-synthetic", 1, 100_000) * 16, 2),
}
"""Each trial's rows, and the epochs. The synthetic training part is 60,000 × 123."""


@pytest.mark.parametrize("work", WORK)
@pytest.mark.parametrize("name", ["s-nn", "cfr-wass", "ruad"])
def test_a_gpu_beats_a_core(benchmark, name, work):
    pairs, epochs = WORK[work][0](), WORK[work][1]

    def fit(device):
        settings = {"epochs": epochs, "patience": epochs, "device": device}
        estimators = [make(name, seed=seed, **settings) for seed in range(len(pairs))]
        estimators[0].fit_many(estimators, *zip(*pairs, strict=True))

    torch.cuda.reset_peak_memory_stats()
    ratio = speed_up(benchmark, partial(fit, "cuda"), {"core": partial(fit, "cpu")})
    note(benchmark, card_gigabytes=torch.cuda.max_memory_allocated() / 1e9)
    assert ratio > 1
