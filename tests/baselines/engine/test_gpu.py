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
from baselines.nets.simple import TNN, TNetwork
from benchmark import make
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


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("descn", {}),
        ("s-nn", {"lr_decay": 0.3, "max_grad_norm": 0.5, "batch_size": 8}),
        ("dragonnet", {"sgd_epochs": 8, "sgd_patience": 2}),
        ("cfr-wass", {"distance": "mmd-rbf"}),
        ("ruad", {"base": "cite", "steps": 2}),
    ],
)
def test_replaying_equals_running_each_step_while_members_stop(name, settings, monkeypatch):
    data = mixed_rows()

    def fit_stack():
        members = [
            make(name, seed=seed, lr=lr, epochs=8, patience=2, width=8, device="cuda", **settings)
            for seed, lr in enumerate([0, 0, 1e-3, 0, 3e-3, 0, 0])
        ]
        members[0].fit_many(members, [data] * len(members))
        return [m.epochs_ for m in members], [m.predict(data.features) for m in members]

    replays = []
    replay = torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    epochs, predictions = fit_stack()
    assert len(replays) > 20
    assert len(set(epochs)) > 1
    monkeypatch.setattr("baselines.engine.training.can_replay", lambda *_: False)
    expected_epochs, expected = fit_stack()
    assert epochs == expected_epochs
    assert_allclose(predictions, expected, atol=5e-3)


def test_a_plug_in_nets_python_runs_at_every_step():
    seen = []

    class Watching(TNetwork):
        def extra_loss(self, outputs, batch, read):
            seen.append(batch.outcome.sum().item())
            return 0.0

    class Watched(TNN):
        network = Watching

    data = confounded(400)
    model = Watched(epochs=2, batch_size=32, device="cuda")
    model.fit(data.features, treatment=data.treatment, outcome=data.outcome)
    assert len(set(seen)) == 2 * 320 // 32


def test_fitting_again_and_again_holds_no_more_memory():
    data, held = mixed_rows(), []
    for _ in range(6):
        fit("ruad", data, epochs=2, device="cuda")
        held.append(torch.cuda.memory_allocated())
    assert held[-1] <= held[1]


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
