import json
import os
import runpy
from dataclasses import field
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

from baselines.entry import Entry
from benchmark import InputError, check_method, make, register, registry, run_suite, wrap
from benchmark.data.catalog import find_dataset
from benchmark.runner import provenance
from benchmark.runner.trials import Trial
from tests.benchmark.runner.methods import Slope
from tests.support import ROOT, command

EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_ENTRIES", dict(registry._ENTRIES))


@pytest.mark.parametrize(("name", "most_lines"), [("two-ridges", 15), ("offset-net", 30)])
def test_the_documented_examples_are_short_and_keep_the_contract(name, most_lines):
    file = EXAMPLES / f"{name.replace('-', '_')}.py"
    assert len(file.read_text().splitlines()) <= most_lines
    assert file.read_text() in (ROOT / "docs" / "adding-a-method.md").read_text()
    runpy.run_path(str(file))
    check_method(name)


def test_the_documented_suite_gives_plug_ins_every_experiment_in_workers(tmp_path):
    done = command("run", "--suite", EXAMPLES / "mine.toml", "--jobs=2", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "runs" / "mine" / "metrics.csv")
    methods = table.groupby("experiment")["method"].agg(set)
    assert {"two-ridges", "offset-net"} <= methods["overall"] & methods["robustness"]
    assert "ruad-offset-net" in methods["compatibility"]


def test_a_class_defined_in_a_script_reaches_the_workers(tmp_path):
    @register("plain")
    class Plain:
        def __init__(self, seed=0):
            self.seed = seed

        def fit(self, X, *, treatment, outcome, propensity=None):
            self.effect_ = outcome[treatment == 1].mean() - outcome[treatment == 0].mean()
            return self

        def predict(self, X):
            return [self.effect_] * len(X)

    report = run_suite("paper", methods=["plain"], datasets=["ihdp"], seeds=2, jobs=2, out=tmp_path)
    assert not report.failed
    assert report.summary["results"]["ihdp"]["plain"]["qini5"] == 0


def test_entry_points_load_and_a_broken_one_stops_no_other(tmp_path):
    info = tmp_path / "plug-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1.0\n")
    points = "good = tests.benchmark.runner.methods:Slope\nbad = explodes:Method\n"
    (info / "entry_points.txt").write_text(f"[ruad_benchmark.methods]\n{points}")
    (tmp_path / "explodes.py").write_text("raise RuntimeError('no licence')")
    options = [
        "--suite=paper",
        "--methods=bad,good",
        "--datasets=ihdp",
        "--seeds=2",
        "--device=cpu",
    ]
    env = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}"}
    done = command("run", *options, "--jobs=2", "--out", tmp_path / "run", env=env)
    assert done.returncode == 1
    assert "no licence" in done.stdout
    assert "Traceback" not in done.stderr
    assert list(json.loads((tmp_path / "run" / "summary.json").read_text())["results"]["ihdp"]) == [
        "good"
    ]


def test_editing_a_plug_in_is_never_served_a_stale_result(suite_file, tmp_path):
    suite, source = suite_file({"mine": {"method": "edited:Mine"}}, seeds=1), tmp_path / "edited.py"
    values = []
    for body in ("scale: float = 1.0", "def _predict(self, X): return -super()._predict(X)"):
        source.write_text(f"from {Slope.__module__} import Slope\nclass Mine(Slope):\n    {body}\n")
        command(
            "run", "--suite", suite, "--jobs=1", "--device=cpu", "--out", tmp_path / "run", cwd=ROOT
        )
        summary = json.loads((tmp_path / "run" / "summary.json").read_text())
        values.append(summary["results"]["ihdp"]["mine"]["autoc"])
    assert values[0] > 0 > values[1]


def test_code_inside_a_setting_is_part_of_a_trials_key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "inner.py").write_text("from knobs import SCALE\nclass Inner: fit = SCALE\n")
    keys = set()
    for scale in (1, 2):
        (tmp_path / "knobs.py").write_text(f"SCALE = {scale}")
        provenance._module_digest.cache_clear()
        entry = Entry(wrap(import_module("inner").Inner()), "wrapped")
        keys.add(Trial("wrapped", entry, find_dataset("ihdp").source(0), 0).key)
    assert len(keys) == 2


def test_odd_declarations_work_or_are_reported(tmp_path):
    @register("odd")
    class Odd(Slope):
        search_space = {"scale": np.logspace(-1, 0, 2)}
        sizes: list = field(default_factory=lambda: [1])
        link: object = lambda value: value

        def _predict(self, features):
            return super()._predict(features) * len(self.sizes)

    @register("scalar")
    class Scalar(Slope):
        search_space = {"scale": 3}

    @register("demanding")
    class Demanding(Slope):
        needed: float

    methods = ["odd", "scalar", "demanding"]
    report = run_suite("paper", methods=methods, datasets=["ihdp"], seeds=1, jobs=2, out=tmp_path)
    assert [failure["method"] for failure in report.summary["failures"]] == methods[1:]


def test_the_registry_refuses_clashes_and_typos():
    with pytest.raises(InputError, match="is taken"):
        register("ruad")(Slope)
    with pytest.raises(InputError, match="needs a `seed`"):
        register("seedless")(type("Seedless", (), {"fit": None, "predict": None}))
    with pytest.raises(InputError, match="Did you mean 'cfr-wass'"):
        make("CFR_wass")
