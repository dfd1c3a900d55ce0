import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from baselines.errors import InputError
from baselines.holdback.estimators import ESTIMATORS
from benchmark import analyze_holdback, estimate_effects
from benchmark.cli import app
from benchmark.holdback.simulator import Recommender

ROLES = {"treatment": "shown", "outcome": "read", "randomized": "in_slice", "eligible": "wanted"}


def table(**options):
    data = Recommender(**{"rows": 12_000, "share": 0.2} | options).simulate(0).data
    frame = data.features.assign(**{name: getattr(data, role) for role, name in ROLES.items()})
    if options.get("design") == "noisy-score":
        frame["chance"] = np.where(data.randomized, data.propensity, np.nan)
    return frame


def test_the_command_reports_both_effects_and_what_is_unchecked(tmp_path):
    frame, out = table(), tmp_path / "run"
    messy = frame.assign(
        shown=frame["shown"].map({0: "control", 1: "<b>banner</b>"}),
        wanted=frame["wanted"].map({0: "no", 1: "Yes"}),
        read=frame["read"].where(frame.index >= 3),
        user_id=[f"u{row}" for row in frame.index],
    )
    messy.to_csv(tmp_path / "log.csv", index=False, sep=";", decimal=",")
    options = [part for role, name in ROLES.items() for part in (f"--{role}", name.upper())]
    done = CliRunner().invoke(
        app, ["holdback", str(tmp_path / "log.csv"), *options, "--out", str(out)]
    )
    assert done.exit_code == 0, done.output
    assert "a sign of confounding" in done.stdout
    assert "topic: commerce" in done.stdout
    assert "Rows were left out (3 for no value in 'read')" in done.stdout

    summary, used = json.loads((out / "summary.json").read_text()), frame.iloc[3:]
    expected = estimate_effects(used[["x1", "topic"]], **{r: used[n] for r, n in ROLES.items()})
    assert list(summary["effects"]) == list(ESTIMATORS)
    for name, effect in summary["effects"].items():
        bounds = dict(zip(("estimate", "low", "high"), expected[name].link, strict=False))
        assert effect == pytest.approx(bounds, abs=1e-6)
    assert (summary["rows"], summary["features"]) == (11_997, ["x1", "topic"])
    assert "<b>banner" not in (out / "report.html").read_text()

    predictions = pd.read_csv(out / "predictions.csv")
    assert predictions["row"].tolist() == list(range(4, 12_001))
    assert (predictions["status"].to_numpy()[used["wanted"] == 0] == "unchecked").all()

    written = (out / "report.md").read_text()
    (out / "report.md").unlink()
    assert CliRunner().invoke(app, ["report", str(out)]).exit_code == 0
    assert (out / "report.md").read_text() == written


def test_suppress_and_express_leaves_nothing_unchecked(tmp_path):
    report = analyze_holdback(table(design="suppress-and-express"), **ROLES, out=tmp_path)
    assert (report.summary["unchecked"], report.summary["unchecked_rows"]) == ([], 0)
    assert "commerce" not in (tmp_path / "report.md").read_text()


def test_a_noisy_score_is_corrected_with_its_propensity(tmp_path):
    frame = table(design="noisy-score", link="identity", rows=30_000, share=0.5)
    summary = analyze_holdback(frame, **ROLES, propensity="chance", out=tmp_path).summary
    assert summary["rows"] == len(frame)
    assert summary["effects"]["co-training"]["estimate"] == pytest.approx(0.5, abs=0.15)


def test_a_small_log_without_features_still_gets_its_contrast(tmp_path):
    frame = table(rows=1000, link="identity")[list(ROLES.values())]
    report = analyze_holdback(frame, **ROLES, out=tmp_path)
    means = frame.query("in_slice == 1 and wanted == 1").groupby("shown")["read"].mean()
    assert report.summary["effects"]["co-training"]["estimate"] == pytest.approx(
        means[1] - means[0]
    )
    assert "too small to check" in repr(report)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"in_slice": 0}, {}, "No row is randomised"),
        ({"shown": lambda f: f["wanted"]}, {}, "no randomised contrast"),
        ({"shown": lambda f: f.index % 3}, {}, "one treatment"),
        ({"wanted": lambda f: f.index % 3}, {}, "'wanted' holds '2'"),
        ({"read": 0}, {}, "same in every row"),
        ({"read": lambda f: f["read"] * f["shown"]}, {}, "odds ratio has no estimate"),
        ({"copy": lambda f: f["shown"]}, {}, "depends on 'copy'"),
        ({"seconds": lambda f: f["read"] * (1 + f.index % 90)}, {}, "read off 'seconds'"),
        ({"chance": 50.0}, {"propensity": "chance"}, "not a probability"),
        ({}, {"eligible": "shown"}, "both name 'shown'"),
        ({}, {"outcome": "reed"}, "Did you mean 'read'"),
    ],
)
def test_refusals_say_why_and_write_nothing(change, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        analyze_holdback(table().assign(**change), **ROLES | options, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_each_exclusion_counts_and_each_log_has_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = table(rows=1000, link="identity")
    frame.assign(a=frame["x1"], b=frame["x1"]).to_csv("log.2024-05.csv", index=False)
    options = [part for role, name in ROLES.items() for part in (f"--{role}", name)]
    options += ["--exclude", "a,b", "--exclude", "topic"]
    CliRunner().invoke(app, ["holdback", "log.2024-05.csv", *options])
    summary = json.loads((tmp_path / "runs/holdback-log.2024-05/summary.json").read_text())
    assert summary["features"] == ["x1"]
    one, two = (analyze_holdback(rows, **ROLES).folder for rows in (frame, frame[1:]))
    assert one != two


def test_the_plan_command():
    options = ["--rows", "1000000", "--eligible", "0.3", "--rate", "0.5", "--width", "0.0392"]
    assert "Randomise 3.33% of the rows" in CliRunner().invoke(app, ["plan", *options]).stdout
