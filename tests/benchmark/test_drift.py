import json
from dataclasses import replace

import numpy as np
import pytest

from baselines.engine import batches
from baselines.nets import cfr, cite, dragonnet
from benchmark import InputError, metrics
from benchmark.drift import TOLERANCES, check_drift, compare_values
from benchmark.reports.markdown import to_text
from benchmark.runner import fitting
from ruad import network as ruad_network
from tests.support import command


def leak_test_rows(patch):
    honest = fitting.split_parts

    def leaky(sample, split, max_rows=None):
        rows, parts = np.arange(len(sample.data)), sample.splits[split]
        train = np.concatenate([rows[parts.train], rows[parts.test]])
        return honest(replace(sample, splits=[replace(parts, train=train)]), 0, max_rows)

    patch.setattr("benchmark.runner.fitting.split_parts", leaky)


def flip_transformed_outcome(patch):
    honest = batches.transformed_outcome
    patch.setattr(batches, "transformed_outcome", lambda *columns: -honest(*columns))


def replacing(owner, name, value):
    return lambda patch: patch.setattr(owner, name, value)


def nothing(*arguments):
    return 0.0


FAULTS = {
    "CFR's balance term dropped": (
        ["cfr-wass", "cfr-mmd"],
        replacing(cfr.CFRNetwork, "extra_loss", nothing),
    ),
    "Dragonnet's targeted term dropped": (
        ["dragonnet"],
        replacing(dragonnet.DragonNetwork, "targeted_loss", nothing),
    ),
    "CITE's contrastive term dropped": (["cite"], replacing(cite, "contrastive_loss", nothing)),
    "RUAD's adversary disabled": (["ruad"], replacing(ruad_network, "adversarial_loss", nothing)),
    "the sign of y* flipped": (["to-nn", "ruad"], flip_transformed_outcome),
    "test rows leaked into training": (["s-nn", "t-learner"], leak_test_rows),
    "Qini's arm weighting removed": (
        ["s-nn"],
        replacing(metrics.Ranking, "gain", property(lambda r: r.treated_sum - r.control_sum)),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_committed_baseline_catches_a_planted_fault(fault, monkeypatch):
    methods, plant = FAULTS[fault]
    assert check_drift(methods=methods, jobs=1).passed
    plant(monkeypatch)
    verdict = check_drift(methods=methods, jobs=1)
    assert not verdict.passed
    assert set(methods) <= {row[0] for row in verdict.blocks[0].rows}
    assert "DRIFT" in to_text(verdict.blocks)


@pytest.mark.parametrize("now", [1.1, 0.9, float("nan"), None])
def test_a_move_either_way_or_a_nan_is_drift(now):
    before, after = ({"m": {"overall d": {"autoc": value}}} for value in (1.0, now))
    assert compare_values(before, after, TOLERANCES, {"d": 1.0})
    assert not compare_values(before, before, TOLERANCES, {"d": 1.0})


def test_users_gate_a_suite_of_their_own(suite_file, tmp_path):
    log, baseline = tmp_path / "log", tmp_path / "baseline.json"
    suite = suite_file({"slope": {"log": str(log)}, "slope-2": {"scale": 2.0}})
    with pytest.raises(InputError, match="--update"):
        check_drift(suite, baseline)
    assert check_drift(suite, baseline, update=True, jobs=1).passed
    assert check_drift(suite, baseline, jobs=1).passed
    assert len(log.read_text().split()) == 6, "every check refits"

    stored = json.loads(baseline.read_text())
    stored["libraries"]["numpy"] = "0.1"
    baseline.write_text(json.dumps(stored))
    suite = suite_file({"slope": {"scale": 1.1}})
    done = command("check", "--suite", suite, "--baseline", baseline, "--jobs=1")
    assert done.returncode == 1
    for expected in ("slope-2", "missing", "root_pehe", "numpy: 0.1 to"):
        assert expected in done.stdout

    failing = suite_file({"slope": {"fault": "nan"}})
    assert not check_drift(failing, baseline, update=True, jobs=1).passed
    assert json.loads(baseline.read_text()) == stored


def test_a_part_of_a_suite_is_checked_with_its_ablations_and_never_empty(suite_file, tmp_path):
    methods, baseline = {"ruad": {"epochs": 1}, "slope": {}}, tmp_path / "baseline.json"
    suite = suite_file(methods, experiments=["ablation"], seeds=1)
    check_drift(suite, baseline, update=True, jobs=1)
    assert "5 methods match" in to_text(
        check_drift(suite, baseline, methods=["ruad"], jobs=1).blocks
    )
    with pytest.raises(InputError, match="no method"):
        check_drift(suite, baseline, methods=[])
