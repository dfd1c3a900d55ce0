"""A GPU beside one core of the same machine."""

from functools import partial

import pytest
import torch

from benchmark import make
from tests.speed.test_training import trials
from tests.speed.timing import note, seconds, speed_up

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("name", ["s-nn", "cfr-wass", "descn", "cite", "ruad"])
def test_a_gpu_beats_a_core_on_a_stack(benchmark, name):
    ((train, held),) = trials("production-synthetic", 1)

    def fit(device, members):
        settings = {"epochs": 1, "batch_size": 256, "device": device}
        estimators = [make(name, seed=seed, **settings) for seed in range(members)]
        estimators[0].fit_many(estimators, [train] * members, [held] * members)

    ratio = speed_up(benchmark, partial(fit, "cuda", 8), {"core": partial(fit, "cpu", 8)})
    alone = {device: seconds(partial(fit, device, 1), rounds=2) for device in ("cuda", "cpu")}
    note(benchmark, one_fit_gpu=alone["cuda"], one_fit_core=alone["cpu"])
    assert ratio > 1
