"""Awkward but ordinary input, all the way to the answer."""

import os
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest

from benchmark import InputError, load_model
from tests.support import COMMAND

PLUG_IN = """
import numpy as np
from benchmark import DeclarativeEstimator, Traits

class Lines(DeclarativeEstimator):
    traits = Traits(saveable=True)

    def _fit(self, data):
        x = self.encoder_.dense(data.features)
        arms = data.treatment == 0, data.treatment == 1
        fits = [np.polyfit(x[arm, 0], data.outcome[arm], 1) for arm in arms]
        self.line_ = fits[1] - fits[0]

    def _predict(self, features):
        return np.polyval(self.line_, self.encoder_.dense(features)[:, 0])
"""


def sloped(rows, noise=1.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    t = rng.integers(0, 2, rows)
    return frame.assign(t=t, y=t * (0.3 + 0.5 * frame.a) + noise * rng.normal(size=rows))


@pytest.mark.parametrize("row", [0, 17, 4000])
def test_one_wild_cell_changes_neither_the_gain_nor_the_saved_model(run, row):
    clean = sloped(8000)
    wild = clean.copy()
    wild.loc[row, "a"] = 999_999_999_999
    gains, shares = [], []
    for frame in (clean, wild):
        report = run(frame, methods=["hist-forest", "sparse-splines"], cost=0.3)
        gains.append(report.summary["policy"]["gain"]["over_nobody"])
        shares.append(np.mean(load_model(report.folder).best_arm(clean) == "1"))
    width = gains[0]["high"] - gains[0]["low"]
    assert gains[1]["estimate"] == pytest.approx(gains[0]["estimate"], abs=width / 4)
    assert gains[1]["high"] - gains[1]["low"] == pytest.approx(width, rel=0.1)
    assert shares == pytest.approx([0.5, 0.5], abs=0.06)


def test_a_polars_frame_gives_the_answer_of_a_pandas_one(run, trial):
    answers = [str(run(frame)) for frame in (trial(), pl.from_pandas(trial()).lazy())]
    assert answers[0] == answers[1]


def test_the_report_names_the_encoding_and_keeps_the_labels(run, trial, tmp_path):
    frame = trial()
    frame["member"] = np.where(frame.member, "Москва", "Казань")
    frame.to_csv(tmp_path / "trial.csv", index=False, encoding="cp1251")
    report = run(tmp_path / "trial.csv")
    assert "Windows-1251" in (report.folder / "report.md").read_text(encoding="utf-8")
    levels = {feature.name: feature.levels for feature in load_model(report.folder).features}
    assert set(levels["member"]) == {"Москва", "Казань"}
    with pytest.raises(InputError, match="not text in UTF-8"):
        run(tmp_path / "trial.csv", encoding="utf-8")


def test_the_first_screen_says_that_a_file_was_cut_off(run, trial, tmp_path):
    text = trial().to_csv(index=False)
    for content in (text, text[:-12]):
        (tmp_path / "trial.csv").write_text(content)
        assert ("is unfinished" in str(run(tmp_path / "trial.csv"))) == (content != text)


def test_a_stray_cell_among_prices_stops_the_comparison(run, trial):
    frame = trial().astype({"age": str})
    frame.loc[41, "age"] = "about 40"
    with pytest.raises(InputError, match="'about 40' in data row 42"):
        run(frame)


def test_an_import_path_is_a_method_and_any_terminal_gets_the_answer(tmp_path):
    (tmp_path / "mine.py").write_text(PLUG_IN)
    frame = sloped(2000, noise=0.3)
    frame.assign(y=-frame.y).rename(columns={"y": "доход"}).to_csv(tmp_path / "t.csv", index=False)
    options = ["--treatment=t", "--outcome=доход", "--methods=mine:Lines", "--jobs=2"]
    done = subprocess.run(
        [*COMMAND, "compare", "t.csv", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        encoding="cp1252",
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert ": -0.2" in done.stdout or ": -0.3" in done.stdout
    assert "mine:Lines did best" in done.stdout
    assert "mine:Lines cannot be saved" in done.stdout
