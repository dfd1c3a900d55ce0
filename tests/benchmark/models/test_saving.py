import copy
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction
from pathlib import Path
from zipfile import ZipFile

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal

from baselines.contract import Traits, UpliftEstimator, traits_of
from baselines.errors import InputError
from benchmark import load_model, make, registry, save_model
from benchmark.decision.roster import RIVALS
from benchmark.models.boosters import is_sound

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


def tamper(folder, change):
    """Change the members of the archive, and renew its checksum."""
    with ZipFile(next(folder.glob("*.skops"))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(stored := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, change(content))
    checksum = hashlib.sha256(stored.getvalue()).hexdigest()
    (folder / f"estimators-{checksum[:12]}.skops").write_bytes(stored.getvalue())
    edit_manifest(folder, sha256=checksum)


@pytest.mark.parametrize("name", ["t-learner", "boosted-trees"])
@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (rb"left_child=\d ", b"left_child=9 "),
        (rb"left_child=\d ", b"left_child=0 "),
        (rb"right_child=-?\d", b"right_child=99999999"),
        (rb"split_feature=\d \d ", b"split_feature=999 "),
        (rb"decision_type=\d ", b"decision_type=1 "),
        (rb"num_leaves=\d", b"num_leaves=9"),
        (rb"shrinkage=\d", b"shrinkage=x"),
        (rb"tree_sizes=", b"tree_sizes=9"),
        (rb"num_tree_per_iteration=1", b"num_tree_per_iteration=0"),
    ],
)
def test_a_broken_lightgbm_tree_is_refused(name, pattern, replacement, customers, tmp_path):
    save_model(fitted(make(name), customers), tmp_path)
    tamper(tmp_path, lambda content: re.sub(pattern, replacement, content, count=1))
    with pytest.raises(InputError, match=r"damaged.*trees is broken"):
        load_model(tmp_path)


@pytest.mark.parametrize("child", [0, 999, -200])
def test_a_broken_tree_of_our_own_is_refused(forests, child, tmp_path):
    broken = copy.deepcopy(forests[0])
    broken.forest_.joined.children[0, 0] = child
    save_model(broken, tmp_path)
    with pytest.raises(InputError, match=r"damaged.*trees is broken"):
        load_model(tmp_path)


def test_other_broken_state_is_an_error_when_predicting(customers, forests, tmp_path):
    net, forest = fitted(make("efin", epochs=1), customers), copy.deepcopy(forests[0])
    net.weights_["query.weight"] = net.weights_["query.weight"][:, :3]
    forest.forest_.joined.feature[0] = 999
    for broken in (net, forest):
        save_model(broken, tmp_path)
        with pytest.raises(InputError, match="damaged"):
            load_model(tmp_path).predict(customers)


@pytest.mark.parametrize(
    "settings",
    [
        {"linear_tree": True},
        {"min_data_per_group": 5},
        {"min_child_samples": 500},
        {"objective": "multiclass", "num_class": 3},
    ],
)
def test_every_kind_of_sound_lightgbm_tree_passes(settings):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.integers(0, 40, 600), rng.normal(size=600)])
    rows = lightgbm.Dataset(x, (x[:, 0] % 2 + (x[:, 1] > 0)), categorical_feature=[0])
    assert is_sound(lightgbm.train(settings | {"verbose": -1}, rows, 4).model_to_string())


def test_a_model_reads_two_digit_years_by_the_rule_it_was_trained_with(tmp_path):
    born = pd.DataFrame({"born": pd.date_range("1950", "2000", 400)})
    t = np.arange(400) % 2
    save_model(make("co-training").fit(born, treatment=t, outcome=t * born.index), tmp_path)

    def reads_as(year):
        spelled = pd.DataFrame({"born": ["1/15/70"]}), pd.DataFrame({"born": [f"{year}-01-15"]})
        return np.array_equal(*map(load_model(tmp_path).predict, spelled))

    assert (reads_as(1970), reads_as(2070)) == (True, False)
    manifest = json.loads((tmp_path / "model.json").read_text())
    assert manifest.pop("last_year") == 2029
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    assert (reads_as(1970), reads_as(2070)) == (False, True), "as the release that saved it did"
