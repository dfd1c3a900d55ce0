import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from benchmark import make, run_suite
from benchmark.data.catalog import Dataset, find_dataset, load_dataset
from benchmark.runner.fitting import Recipe, run_recipes
from benchmark.runner.perturbation import Perturbation, continuous_scales
from benchmark.runner.provenance import resolve_device
from tests.support import metrics_without_times

METHODS = {
    "s-nn": {"epochs": 3},
    "ruad": {"epochs": 2},
    "t-learner": {},
    "causal-forest": {"n_estimators": 8},
}


def test_one_worker_and_two_give_the_same_metrics(suite_file, tmp_path):
    experiments = ["overall", "ablation", "robustness"]
    datasets = ["ihdp", "production-synthetic"]
    suite = suite_file(
        METHODS, datasets=datasets, rows=500, seeds=2, budget=2, experiments=experiments
    )
    for jobs in (1, 2):
        run_suite(suite, out=tmp_path / str(jobs), jobs=jobs)
    assert_frame_equal(*(metrics_without_times(tmp_path / jobs) for jobs in "12"))


def test_test_outcomes_and_true_effects_reach_no_fit_and_no_choice(
    suite_file, tmp_path, monkeypatch
):
    suite, sample = suite_file(METHODS, seeds=2, budget=3, select="dr_loss"), Dataset.sample

    def scrambled(dataset, seed, rows):
        honest = sample(dataset, seed, rows)
        outcome, test = honest.data.outcome.copy(), honest.splits[0].test
        outcome[test] = 100 - outcome[test]
        data = replace(honest.data, outcome=outcome, true_effect=-honest.data.true_effect)
        return replace(honest, data=data)

    honest = run_suite(suite, out=tmp_path / "a", jobs=1)
    monkeypatch.setattr(Dataset, "sample", scrambled)
    other = run_suite(suite, out=tmp_path / "b", jobs=1)
    assert honest.summary["chosen"] == other.summary["chosen"]
    assert honest.summary["results"] != other.summary["results"]
    compared = 0
    for file in (tmp_path / "a" / "store").glob("*.npz"):
        with np.load(file) as first, np.load(tmp_path / "b" / "store" / file.name) as second:
            if "0/test" in first:
                assert np.array_equal(first["0/test"], second["0/test"])
                compared += 1
    assert compared >= len(METHODS)


def test_tuning_picks_by_validation_rows(suite_file, tmp_path):
    suite = suite_file({"slope": {"scale": [-1.0, 1.0, 20.0]}}, budget=3, select="dr_loss")
    chosen = run_suite(suite, out=tmp_path / "run", jobs=1).summary["chosen"]
    assert [choice["params"]["scale"] for choice in chosen] == [1.0] * 3


def test_row_limits_and_outcome_kinds_show_in_the_table(suite_file, tmp_path):
    module = "tests.benchmark.runner.methods"
    suite = suite_file(
        {"a": {"method": f"{module}:Small"}, "b": {"method": f"{module}:BinaryOnly"}}
    )
    report = run_suite(suite, out=tmp_path / "run", jobs=1)
    assert not report.failed
    assert "a (subsampled to 150 rows)" in str(report)
    assert "b (skipped" in str(report)
    assert set(report.metrics.query("method == 'a'")["train_rows"]) == {150}


@pytest.mark.parametrize("name", METHODS)
def test_a_job_frees_its_rows_without_a_garbage_collection(name):
    recipe = Recipe(type(make(name)), METHODS[name], 0, 0, None, ())
    run_recipes([recipe], [find_dataset("ihdp").sample(0, None)])  # imports may hold a frame
    samples = [find_dataset("production-synthetic").sample(0, 500)]
    rows = weakref.ref(samples[0].data.features)
    gc.disable()
    try:
        assert not run_recipes([recipe], samples)[0].error
        samples.clear()
        assert rows() is None
    finally:
        gc.enable()


def test_a_gpu_is_used_only_on_request(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert list(map(resolve_device, ("auto", "cpu", "cuda"))) == ["cpu", "cpu", "cuda"]


def test_the_perturbation_is_the_papers():
    frame = load_dataset("production-synthetic", rows=5000).features
    scales = continuous_scales(frame)
    noise = (
        Perturbation(0, 0, 0.05).apply(frame, scales, 0)[scales.index] - frame[scales.index]
    ) / scales
    moved = noise.loc[:, noise.any()]
    assert (len(scales), moved.shape[1]) == (108, 32)
    assert moved.abs().to_numpy().max() < 0.1001
    assert moved.to_numpy().std() == pytest.approx(0.05 * 0.8796, rel=0.01)  # cut at two sd
    assert list(continuous_scales(find_dataset("ihdp").sample().data.features).index) == [
        f"x{n}" for n in range(1, 7)
    ]
