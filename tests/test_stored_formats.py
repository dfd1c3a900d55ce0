"""What a release stored must open in every later one. Never edit a sample: add a new one."""

import json
import shutil

import pandas as pd
import pytest

from benchmark import InputError
from benchmark.drift import check_drift, read_baseline
from benchmark.runner.store import Store
from tests.support import ROOT, command

SAMPLES = ROOT / "tests" / "samples"


@pytest.mark.parametrize("name", ["suite-1", "holdback-1", "holdback-suite-1"])
def test_a_stored_run_gives_all_its_metrics_again(name, tmp_path):
    folder = shutil.copytree(SAMPLES / name, tmp_path / name)
    done = command("report", folder)
    assert done.returncode == 0, done.stderr
    expected, found = (pd.read_csv(folder / f"{prefix}metrics.csv") for prefix in ("expected-", ""))
    matched = expected.merge(found, on=[column for column in expected if column != "value"])
    assert len(matched) == len(expected)
    assert matched["value_y"].tolist() == pytest.approx(matched["value_x"].tolist(), nan_ok=True)


def test_a_stored_baseline_still_gates():
    sample = SAMPLES / "drift-1"
    assert check_drift(sample / "suite.toml", sample / "baseline.json", jobs=1).passed


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    newer = json.dumps({"format": 99, "kind": "suite"})
    file = tmp_path / "store" / "run.json"
    file.parent.mkdir()
    file.write_text(newer)
    with pytest.raises(InputError, match="newer release"), Store(tmp_path, "suite"):
        pass
    with pytest.raises(InputError, match="newer release"):
        read_baseline(file)
    assert file.read_text() == newer
