import json
import sys

import numpy as np
import pandas as pd
import pytest

from benchmark.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    x, t = rng.normal(size=1500), rng.integers(0, 2, 1500)
    y = t * (1 + x) + rng.normal(size=1500)
    frame = pd.DataFrame({"x": x, "group": np.where(t, "treatment", "control"), "y": y})
    frame.assign(later=y + t).to_csv(tmp_path / "test.csv", index=False)
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["ruad-benchmark", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


def test_from_a_stop_to_a_decision_and_scores(command, tmp_path):
    roles = "--treatment group --outcome y --jobs 1"
    status, out, error = command(f"compare test.csv {roles} --methods simple-rule")
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert '--exclude "later"' in error

    roles += " --exclude later --cost 1 --budget-share 0.2"
    status, out, _ = command(f"compare test.csv {roles} --methods simple-rule")
    assert status == 0
    assert out.startswith("Targeting helps.")
    assert "20% get treatment" in out
    assert command("report runs/test")[:2] == (0, out)

    assert command("score runs/test/model test.csv --out scored.csv")[0] in (0, None)
    assert command(f"evaluate scored.csv {roles} --score uplift --score x")[0] == 0
    summary = json.loads((tmp_path / "runs/scored-evaluate/summary.json").read_text())
    assert summary["winner"] == "x"
