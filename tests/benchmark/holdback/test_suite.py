import json

import numpy as np
import pandas as pd
import pytest

from baselines.data import UpliftData
from baselines.errors import InputError
from benchmark.data import catalog
from benchmark.holdback import suite
from benchmark.holdback.hillstrom import confound
from benchmark.holdback.suite_report import build_report
from benchmark.holdback.trials import Scenario, run_seeds
from benchmark.runner.runner import Runner
from benchmark.runner.store import Store


def experiment(rows=40_000):
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"recency": rng.integers(1, 13, rows), "spend": rng.normal(size=rows)})
    treatment = rng.integers(0, 2, rows)
    chance = 0.4 - 0.03 * features["recency"].to_numpy() + 0.05 * treatment
    return UpliftData(features, treatment, (rng.random(rows) < chance).astype(float))


def run(folder, **settings):
    with Store(folder, "holdback suite") as store, Runner(store, jobs=1, quiet=True) as runner:
        suite.run_holdback_suite(settings, runner)
        return build_report(store)


def test_a_small_run_writes_every_part(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "load_dataset", lambda name, rows: experiment())
    run(tmp_path, seeds=10, rows=15_000, shares=[0.1], confounding=[0]).write()
    summary = json.loads((tmp_path / "summary.json").read_text())
    verdicts = {claim["claim"]: claim["verdict"] for claim in summary["claims"]}
    assert len(verdicts) == 16
    assert verdicts["Pooling the log overstates the effect"] == "holds"
    scenarios = summary["scenarios"]
    assert abs(scenarios["confounding-0"]["pooled"]["beta"]["bias"]) < 0.1
    assert scenarios["holdback"]["co-training"]["flagged"] == 1
    assert scenarios["suppress-and-express"]["co-training"]["flagged"] == 0
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        "share.png",
        "confounding.png",
    }


def test_missing_data_and_empty_slices_are_reported(tmp_path, monkeypatch):
    def absent(name, rows):
        raise InputError("Cannot download it.")

    monkeypatch.setattr(catalog, "load_dataset", absent)
    report = run(tmp_path, seeds=1, rows=1000, methods=["pooled"], shares=[0.001])
    report.write()
    assert "The Hillstrom case was left out. Cannot download it." in repr(report)
    assert report.summary["refused_seeds"]["share-0.001"] == 1
    assert not report.failed


def test_confounding_an_experiment_hides_the_feature_and_keeps_a_fair_slice():
    full = experiment()
    log, truth = confound(full, 0)
    outside = log.randomized == 0
    assert list(log.features) == ["spend"]
    np.testing.assert_array_equal(log.treatment[outside], log.eligible[outside])
    assert log.randomized.mean() == pytest.approx(0.05, abs=0.005)
    assert log.treatment[~outside & (log.eligible == 1)].mean() == pytest.approx(0.5, abs=0.07)
    assert truth == pytest.approx(0.05, abs=0.025)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seed": 3}, "Did you mean 'seeds'"),
        ({"seeds": 0}, "`seeds` must be"),
        ({"methods": ["ruad"]}, "Unknown holdback estimator"),
        ({"datasets": ["ihdp"]}, "Unknown holdback dataset"),
        ({"shares": 0.1}, "list of numbers"),
        ({"shares": [5]}, "share must be"),
    ],
)
def test_bad_settings_are_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run(tmp_path, **settings)


@pytest.mark.slow
def test_co_training_halves_the_counterfactual_error():
    rivals = ["pooled", "upweighted", "randomized-only"]
    system = suite.Recommender(features=100, share=0.01)
    scenario = Scenario("wide", "predictions", 50, [*rivals, "co-training"], system)
    results = run_seeds(scenario, range(50), [])
    errors = {
        name: np.mean([result.facts["figures"][name]["counterfactual"] for result in results])
        for name in scenario.methods
    }
    assert errors["co-training"] <= min(errors[name] for name in rivals) / 2
