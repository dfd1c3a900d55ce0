import hashlib
import json
import os
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

from baselines.contract import Traits, UpliftEstimator, traits_of
from baselines.errors import InputError
from benchmark import load_model, make, registry, save_model
from benchmark.decision.roster import RIVALS

SAMPLES = Path(__file__).parents[2] / "samples"
EVERY_METHOD = ["model-1-methods/binary", "model-1-methods/continuous"]
SAVEABLE = [name for name, entry in registry.entries().items() if traits_of(entry.load()).saveable]


class Mean(UpliftEstimator):
    traits = Traits(saveable=True)

    def __init__(self, seed=0):
        self.seed = seed

    def _fit(self, data):
        self.mean_ = data.outcome.mean()

    def _predict(self, features):
        return np.full(len(features), self.mean_)


def fitted(estimator, rows):
    t = np.arange(len(rows)) % 2
    return estimator.fit(rows, treatment=t, outcome=t * rows.Spend.fillna(0) + (rows.zip == "7"))


@pytest.fixture
def saved(two_arms, tmp_path):
    save_model(two_arms, tmp_path / "model")
    return tmp_path / "model"


def edit_manifest(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_new_process_predicts_exactly_as_before(saved, two_arms, customers, tmp_path):
    customers.to_parquet(tmp_path / "rows.parquet")
    program = (
        "import numpy, pandas, benchmark;"
        "rows = pandas.read_parquet('rows.parquet');"
        "numpy.save('uplift', benchmark.load_model('.').predict(rows))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "uplift.npy"), two_arms.predict(customers))


def test_labels_and_thresholds_are_kept(saved, two_arms, customers):
    model = load_model(saved)
    assert (model.method, model.control, model.arms) == ("hist-forest", "none", ["mail", "=call"])
    assert_array_equal(model.best_arm(customers), two_arms.best_arm(customers))


@pytest.mark.parametrize("name", SAVEABLE)
def test_every_saveable_method_predicts_exactly_as_before(name, customers, tmp_path):
    quick = {"epochs": 2} if "epochs" in registry.lookup(name).parameters() else {}
    estimator = fitted(make(name, **quick), customers[:200])
    save_model(estimator, tmp_path)
    assert_array_equal(load_model(tmp_path).predict(customers), estimator.predict(customers))


def test_every_saveable_method_has_a_stored_sample():
    for name in EVERY_METHOD:
        assert {*SAVEABLE, *RIVALS} <= set(load_model(SAMPLES / name).arms)


@pytest.mark.parametrize("name", ["model-1", "model-1-formulas", *EVERY_METHOD])
def test_the_stored_sample_still_opens_and_predicts_the_same(name):
    rows = pd.read_csv(SAMPLES / name / "expected.csv", dtype={"best_arm": str})
    model = load_model(SAMPLES / name)
    expected = rows[[f"uplift_{arm}" for arm in model.arms]].squeeze(axis=1)
    # Another processor may round float32 products differently.
    assert_allclose(model.predict(rows), expected, atol=1e-5)
    assert list(model.best_arm(rows)) == list(rows.best_arm)


def test_saving_again_replaces_the_model_and_nothing_else(saved, one_arm):
    (saved / "notes.txt").write_text("mine")
    save_model(one_arm, saved)
    assert load_model(saved).arms == ["mail"]
    assert sorted(path.suffix for path in saved.iterdir()) == [".json", ".skops", ".txt"]


def test_another_programs_model_is_neither_overwritten_nor_loaded(one_arm, tmp_path):
    (tmp_path / "model.json").write_text('{"format": "layers"}')
    with pytest.raises(InputError, match="another program"):
        save_model(one_arm, tmp_path)
    with pytest.raises(InputError, match="not written by ruad-benchmark"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_manifest(folder, format=2), "format 2.*Upgrade"),
        (lambda folder: edit_manifest(folder, arms=["mail"]), "damaged"),
        (lambda folder: (folder / "model.json").write_text('{"kind": "ruad'), "damaged"),
        (lambda folder: os.truncate(next(folder.glob("*.skops")), 500), "checksum"),
        (lambda folder: next(folder.glob("*.skops")).unlink(), "damaged"),
        (shutil.rmtree, "no saved model"),
    ],
)
def test_a_newer_or_damaged_model_gets_a_clear_message(saved, damage, message):
    damage(saved)
    with pytest.raises(InputError, match=message):
        load_model(saved)


@pytest.mark.parametrize("foreign", [Fraction, json.JSONEncoder(), os.getcwd, np.sqrt])
def test_a_file_cannot_bring_its_own_types_or_functions(saved, foreign, monkeypatch):
    stored = skops.io.dumps([foreign, foreign])
    checksum = hashlib.sha256(stored).hexdigest()
    (saved / f"estimators-{checksum[:12]}.skops").write_bytes(stored)
    edit_manifest(saved, sha256=checksum)
    monkeypatch.setattr(skops.io, "loads", lambda *_, **__: pytest.fail("the file was built"))
    with pytest.raises(InputError, match="not allowed"):
        load_model(saved)


def test_a_method_of_ones_own_is_saved_once_it_is_registered(customers, tmp_path, monkeypatch):
    estimator = fitted(Mean(), customers)
    with pytest.raises(InputError, match="register the method"):
        save_model(estimator, tmp_path)
    assert not list(tmp_path.iterdir())
    monkeypatch.setitem(registry._ENTRIES, "mean", registry.Entry(Mean, "Mean"))
    save_model(estimator, tmp_path)
    assert_array_equal(load_model(tmp_path).predict(customers), estimator.predict(customers))


def test_what_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(InputError, match="without pickle"):
        save_model(UpliftEstimator(), tmp_path)
    with pytest.raises(InputError, match="Call `fit` first"):
        save_model(make("hist-forest"), tmp_path)
