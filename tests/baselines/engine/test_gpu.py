import os
import subprocess
import sys
from dataclasses import replace

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from baselines.nets.catalog import NETS
from tests.support import confounded, fit

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def mixed_rows(rows=300):
    data = replace(confounded(rows), propensity=None)
    return replace(data, features=data.features.assign(group=["a", "b", None] * (rows // 3)))


@pytest.mark.parametrize("name", [*NETS, "ruad", "ruad-dragonnet"])
def test_a_fit_agrees_with_the_cpus_and_predicts_on_either(name):
    data, many = mixed_rows(), mixed_rows(3000).features
    on_gpu, on_cpu = (fit(name, data, epochs=3, device=device) for device in ("cuda", "cpu"))
    expected = on_gpu.predict(many)
    assert_allclose(expected, on_cpu.predict(many), atol=0.02)
    assert_allclose(on_gpu.set_params(device="cpu").predict(many), expected, atol=1e-3)


def test_a_model_trained_here_predicts_in_a_process_without_a_gpu(tmp_path):
    model, features = fit("ruad", mixed_rows(), epochs=2, device="cuda"), mixed_rows(3000).features
    joblib.dump((model, features), tmp_path / "in")
    script = (
        "import sys, joblib, numpy, torch; assert not torch.cuda.is_available();"
        "model, features = joblib.load(sys.argv[1]); numpy.save(sys.argv[2], "
        "model.predict(features))"
    )
    arguments = [sys.executable, "-c", script, tmp_path / "in", tmp_path / "out.npy"]
    subprocess.run(arguments, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True)
    assert_allclose(np.load(tmp_path / "out.npy"), model.predict(features), atol=1e-3)
